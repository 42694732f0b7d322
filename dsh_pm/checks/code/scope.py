"""What the names in a JavaScript file stand for, and what that tells of a plugin, its `inject` and its services."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from dsh_pm.checks.code import syntax
from dsh_pm.checks.code.surface import Kind, Shape
from dsh_pm.checks.code.syntax import (
    Piece,
    argument,
    callee_of,
    first_part,
    key_of,
    line_of,
    part,
    parts,
    string_of,
    text_of,
)

_STATICS = ("inject", "Config", "provide")
_MEMBERS = (*_STATICS, "apply", "default", "__esModule")
_DATA = ("array", "null", "string", "template_string", "number", "true", "false")
_MAX_NAMES = 60
_MAX_DEPTH = 6
_RUNS_CALLS = frozenset(
    {"expression_statement", "await_expression", "return_statement", "sequence_expression", "variable_declarator"}
    | {"assignment_expression", *syntax.DECLARATIONS}
)
_PROVIDING_WORDS = (b"provide", b"super", b".plugin", b"new ")
_EMPTY_FUNCTION = b"(() => {})"
_CHANGES = rb"\b%s\s*(?:\.\s*(?:pop|shift|splice)\b|(?:\.length|\[\d+\])\s*=(?!=))"

_Kept = Node | Piece | None


class Value(NamedTuple):
    """What an expression stands for."""

    node: Node | None
    names: list[str]
    """The names that lead to it. The first is empty if it was written as an expression."""
    origin: tuple[str, str] | None
    """If it is imported, the specifier and its name there."""

    @property
    def type(self) -> str:
        return self.node.type if self.node else ""

    @property
    def line(self) -> int:
        return line_of(self.node) if self.node else 1


class Scope:
    """Names with their values. A value that has no name of its own, such as `module.exports`, gets one with a dot."""

    def __init__(self, language: str, is_split: bool = False) -> None:
        self._language = language
        self._is_split = is_split
        self.values: dict[str, _Kept] = {}
        self.imports: dict[str, tuple[str, str]] = {}
        self._assignments: list[tuple[int, str, str, _Kept]] = []
        self._members: dict[str, dict[str, _Kept]] = {}
        self._parse = lru_cache(maxsize=8)(syntax.parse)

    def _keep(self, node: Node | None) -> _Kept:
        """A node holds the whole tree of its piece in memory, so of a large file only the text is kept."""
        if node is None or not self._is_split:
            return node
        if node.type in syntax.FUNCTIONS and not syntax.mentions(node, *_PROVIDING_WORDS):
            # Functions are most of a bundle, and only one that may provide a service is ever looked into.
            return Piece(0, line_of(node), _EMPTY_FUNCTION)
        return Piece(0, line_of(node), b"(%s)" % (node.text or b""))

    def _node(self, kept: _Kept) -> Node | None:
        if isinstance(kept, Piece):
            return first_part(first_part(self._parse(self._language, kept.source, kept.first_line)))
        return kept

    def declare(self, name: str, value: Node | None) -> None:
        self.values[name] = self._keep(value)
        self.imports.pop(name, None)

    def declared(self, name: str) -> Node | None:
        return self._node(self.values.get(name))

    def assign(self, line: int, name: str, member: str, value: Node | None) -> None:
        """Note `name.member = value`, or with an empty member, `name = value`."""
        if not member or member in _MEMBERS:
            self._assignments.append((line, name, member, self._keep(value)))

    def apply_assignments(self) -> None:
        """Apply the assignments in the file's order, once every piece has been read."""
        for _line, name, member, value in sorted(self._assignments, key=lambda assignment: assignment[0]):
            if name in self.values and member:
                self._members.setdefault(self.named(name).names[-1], {})[member] = value
            elif name in self.values:
                self.values[name] = value
                self.imports.pop(name, None)
                self._members.pop(name, None)

    def named(self, name: str) -> Value:
        return self.value(self.declared(name), name)

    def value(self, node: Node | None, name: str = "") -> Value:
        """Follow names as far as their values are known."""
        names = [name]
        for _ in range(_MAX_DEPTH):
            node = syntax.unwrapped(node)
            behind = None
            if node and node.type in syntax.NAMES:
                names.append(text_of(node))
                behind = self.declared(names[-1])
            elif callee_of(node) in ("Object.freeze", "__toCommonJS"):
                behind = argument(node, 0)
            if behind is None:
                break
            node = behind
        specifier = required_module(node)
        if specifier:
            return Value(node, names, (specifier, "default"))
        return Value(node, names, self.imports.get(names[-1]))

    def member(self, holder: Value, key: str) -> Value | None:
        """Return a member that is assigned to the holder, or that the holder spells out."""
        assigned = self._members.get(holder.names[-1], {})
        if key in assigned:
            return self.value(self._node(assigned[key]))
        if holder.node is None or not syntax.mentions(holder.node, key.encode()):
            return None
        written = dict(_members_of(holder.node)).get(key)
        return written and self.value(written)


def required_module(node: Node | None) -> str | None:
    return string_of(argument(node, 0)) if callee_of(node) == "require" else None


def _members_of(node: Node) -> Iterator[tuple[str, Node | None]]:
    if node.type == "object":
        for member in parts(node):
            yield key_of(member), part(member, "value") or member
    elif node.type in syntax.CLASSES:
        for member in parts(part(node, "body")):
            yield from _statics(member)
    elif callee_of(node) == "Object.assign" and _function(node):
        added = argument(node, 1)
        if added and _is_plain_object(added):
            yield from _members_of(added)


def _statics(member: Node) -> Iterator[tuple[str, Node | None]]:
    """A static field or getter, or the assignments of a static block, which compilers write for fields."""
    if member.type == "class_static_block":
        for assignment in map(first_part, parts(part(member, "body"))):
            key = text_of(part(assignment, "left")).removeprefix("this.")
            if key in _STATICS:
                yield key, part(assignment, "right")
    elif key_of(member) in _STATICS and any(child.type.startswith("static") for child in member.children):
        statements = parts(part(member, "body"))
        if len(statements) == 1 and statements[0].type == "return_statement":
            yield key_of(member), first_part(statements[0])
        else:
            yield key_of(member), part(member, "value") or member


def _function(node: Node | None) -> Node | None:
    """Return the function or the class that the node is, or that it adds members to."""
    kinds = syntax.FUNCTIONS | syntax.CLASSES
    if callee_of(node) == "Object.assign" and not argument(node, 2):
        node = argument(node, 0)
        kinds = syntax.FUNCTIONS
    return node if node and node.type in kinds else None


def _is_plain_object(node: Node | None) -> bool:
    if node is None or node.type != "object" or node.named_child_count > _MAX_NAMES:
        return False
    # A spread, a computed key or a prototype can bring any member.
    return not any(key in ("", "__proto__") or key.startswith("[") for key in map(key_of, parts(node)))


def base_of(definition: Node | None) -> str:
    """Return the name of the class that a class extends."""
    if definition is None or definition.type not in syntax.CLASSES:
        return ""
    match = re.match(r"extends\s*\(?([\w$.]+)", text_of(syntax.part_of_type(definition, "class_heritage")))
    return match[1] if match else ""


class TopLevel(Scope):
    """The names of a file's top level, or of a browser part's factory."""

    def __init__(self, language: str, is_split: bool, source: bytes) -> None:
        super().__init__(language, is_split)
        self._source = source

    def is_top_name(self, node: Node, is_class: bool = False) -> bool:
        """Whether the node is a name that no block around it declares."""
        if node.type != "identifier":
            return False
        name = text_of(node)
        if self._is_split:
            # A piece lacks some of the blocks around it, so only a class or a name in capitals is trusted.
            return is_class or (len(name) > 2 and name.isupper())
        return name not in syntax.inner_names(node)

    def member(self, holder: Value, key: str) -> Value | None:
        """Return only a member that is certain."""
        member = super().member(holder, key)
        if member and holder.type == "object" and not _is_plain_object(holder.node):
            return super().member(holder._replace(node=None), key)
        return member

    def origin(self, name: str) -> tuple[str, str]:
        """The module and the export behind `Name` or `module.Name`. Empty if it is not imported."""
        holder, _, member = name.partition(".")
        module, exported = self.named(holder).origin or ("", "")
        return module, member or exported

    def is_service_class(self, name: str) -> bool:
        module, exported = self.origin(name)
        return module.endswith("cordis") and exported == "Service"

    def shape(self, value: Value | None, is_main: bool = False, depth: int = 0) -> Shape | None:
        """None if nothing about it is worth knowing. `is_main` is for a value that DSH takes for the plugin."""
        if value is None or depth > _MAX_DEPTH:
            return None
        if value.origin:
            return Shape(Kind.IMPORTED, value.line, value.origin)
        is_function = _function(value.node)
        if not (is_function or value.type in _DATA or _is_plain_object(value.node)):
            return None
        if is_main and self.member(value, "__esModule") and self.member(value, "default"):
            return self.shape(self.member(value, "default"), is_main, depth + 1)
        apply = self.member(value, "apply")
        if is_function or (apply and apply.type not in _DATA):
            return self._plugin(value, depth)
        if apply:
            return Shape(Kind.DATA, value.line)
        if is_main and value.type == "object" and any(map(self._may_gain_members, value.names)):
            return None
        if "inject" in value.names and self._loses_items("inject"):
            return None
        return self._data(value)

    def _may_gain_members(self, name: str) -> bool:
        """It is named in more places than its declaration and its export."""
        is_variable = bool(name) and "." not in name
        return is_variable and len(re.findall(rb"%s(?![\w$])" % re.escape(name.encode()), self._source)) > 2

    def _loses_items(self, name: str) -> bool:
        return bool(re.search(_CHANGES % re.escape(name.encode()), self._source))

    def _data(self, value: Value) -> Shape:
        if value.type == "null":
            return Shape(Kind.NULL, value.line)
        text = string_of(value.node)
        if text:
            return Shape(Kind.TEXT, value.line, (text[:_MAX_NAMES],))
        imported = [item.origin for item in self._items(value) if item.origin]
        return Shape(Kind.DATA, value.line, tuple(filter(None, self._strings(value))), tuple(imported))

    def _items(self, value: Value) -> Iterator[Value]:
        """Yield the items of a list. One that is neither a string nor a name is unknown, and so is what is no list."""
        if value.node is None or value.type != "array" or value.node.named_child_count > _MAX_NAMES:
            yield self.value(None)
            return
        for item in parts(value.node):
            if item.type == "spread_element":
                item = parts(item)[0]
            yield self.value(item if item.type == "identifier" or string_of(item) else None)

    def _strings(self, value: Value) -> Iterator[str | None]:
        """Yield the keys of an object, or the strings of a list and of those in it. None stands for computed ones."""
        if _is_plain_object(value.node):
            yield from map(key_of, parts(value.node))
            return
        lists = [value]
        for outer in lists:
            for item in self._items(outer):
                if item.type == "array" and len(lists) < _MAX_NAMES:
                    lists.append(item)
                else:
                    yield string_of(item.node)

    def awaited(self, plugin: Value) -> list[tuple[str | None, int]]:
        """Return the services in a plugin's `inject`, each with its line. None stands for computed names."""
        plugin = self.member(plugin, "default") or plugin
        is_known = _function(plugin.node) or _is_plain_object(plugin.node)
        if is_known and not (self.member(plugin, "inject") or base_of(plugin.node)):
            return []
        inject = self._inherited(plugin, "inject")
        if inject is None or inject.node is None:
            return [(None, plugin.line)]
        if any(map(self._loses_items, {"inject", *inject.names} - {""})):
            return [(None, inject.line)]
        return [(name, inject.line) for name in self._strings(inject)]

    def _plugin(self, value: Value, depth: int) -> Shape | None:
        inject = self.shape(self._inherited(value, "inject"), depth=depth + 1)
        config = self.shape(self._inherited(value, "Config"), depth=depth + 1)
        if config and (config.kind is Kind.IMPORTED or b"~standard" in self._source):
            config = None
        services, started = self._provided(value)
        if not (inject or config or services or started):
            return None
        return Shape(Kind.PLUGIN, value.line, tuple(services), tuple(started), inject, config)

    def _inherited(self, value: Value, key: str) -> Value | None:
        for _ in range(_MAX_DEPTH):
            member = self.member(value, key)
            base = base_of(value.node)
            if member or not base:
                return member
            value = self.named(base)
        return None

    def _provided(self, first: Value) -> tuple[list[str], list[tuple[str, str]]]:
        """Return the services that a plugin always provides, and the imported plugins that it always starts."""
        services = []
        imported = []
        plugins = [first]
        seen = {""}
        for plugin in plugins:
            if plugin.type == "object":
                plugin = self.member(plugin, "apply") or plugin
            for call, context in _certain_calls(_function(plugin.node)):
                value = self._given_to(call, context, plugin) or self.value(None)
                service = string_of(value.node)
                if value.origin:
                    imported.append(value.origin)
                elif service and (callee_of(call) != "super" or self.is_service_class(base_of(plugin.node))):
                    services.append(service)
                elif value.names[-1] not in seen:
                    seen.add(value.names[-1])
                    plugins.append(value)
        return services, imported

    def _given_to(self, call: Node, context: str, plugin: Value) -> Value | None:
        """Return the name of the service that a call provides, or the plugin that it starts."""
        callee = callee_of(call)
        given = argument(call, 0)
        takes_context = given and syntax.short(given) == context
        if takes_context and call.type == "new_expression":
            return self.named(callee)
        if takes_context and callee == "super":
            given = argument(call, 1)
            if given is None:
                return self.member(plugin, "provide")
        elif callee not in (f"{context}.plugin", f"{context}.provide", f"{context}.reflect.provide"):
            return None
        is_class = callee.endswith(".plugin")
        if given and (self.is_top_name(given, is_class) or (string_of(given) and not is_class)):
            return self.value(given)
        return None


def _certain_calls(function: Node | None) -> Iterator[tuple[Node, str]]:
    """Yield the outermost calls that a function or a constructor always makes, each with the name of its context."""
    if function is None or not syntax.mentions(function, *_PROVIDING_WORDS):
        return
    if function.type in syntax.CLASSES:
        function = next((member for member in parts(part(function, "body")) if key_of(member) == "constructor"), None)
    body = part(function, "body")
    if body is None:
        return
    context = syntax.first_parameter(function)
    end = syntax.end_of_certainty(body)
    pending = [node for node in _statements_of(body) if node.start_byte < end]
    for node in pending:
        if node.type in _RUNS_CALLS:
            pending += parts(node)
        elif callee_of(node) == f"{context}.effect":
            # An effect runs at once.
            pending += _statements_of(part(argument(node, 0), "body"))[:1]
        elif node.type in ("call_expression", "new_expression"):
            yield node, context


def _statements_of(body: Node | None) -> list[Node]:
    """An arrow function may have one expression in place of a block."""
    return [body] if body and body.type != "statement_block" else parts(body)

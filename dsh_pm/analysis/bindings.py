"""What a file's top-level names stand for, as far as it takes to tell a plugin, its `inject` and its services."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from enum import Enum, auto

from tree_sitter import Node

from dsh_pm.analysis import tree as nodes
from dsh_pm.analysis.surface import Kind, Shape
from dsh_pm.analysis.tree import Tree, argument, key_of, part, parts, string_of
from dsh_pm.formats.syntax import text_of

_MEMBERS = ("apply", "inject", "default", "__esModule")
_MAX_NAMES = 60
_MAX_DEPTH = 6


class Form(Enum):
    FUNCTION = auto()
    OBJECT = auto()
    LIST = auto()
    SCALAR = auto()
    NAME = auto()
    IMPORTED = auto()
    UNKNOWN = auto()


@dataclass(slots=True)
class Expression:
    """It holds no node, so the tree of a piece can be freed."""

    form: Form
    line: int = 0
    names: tuple[str, ...] = ()
    members: dict[str, Expression] = field(default_factory=dict)
    provides: list[Expression] = field(default_factory=list)
    """The names of the services that a function always provides, and the plugins that it always starts."""
    base: str | None = None
    """The class that a class extends."""


def is_constant_name(name: str) -> bool:
    """Blocks are not told apart, so only a name such as SERVICE is taken for the top-level one."""
    return len(name) > 2 and name.isupper()


def expression(tree: Tree, node: Node | None, depth: int = 0) -> Expression:
    node = nodes.unwrapped(node)
    if node is None or depth > _MAX_DEPTH:
        return Expression(Form.UNKNOWN)
    line, kind = tree.line(node), node.type
    if kind in ("identifier", "shorthand_property_identifier"):
        return Expression(Form.NAME, line, (text_of(node),))
    if kind in nodes.FUNCTIONS:
        return Expression(Form.FUNCTION, line, provides=_provided(tree, node))
    if kind in nodes.CLASSES:
        return _class(tree, node, depth)
    if kind == "object":
        return _object(tree, node, depth)
    if kind == "array":
        items = parts(node) if node.named_child_count <= _MAX_NAMES else []
        return Expression(Form.LIST, line, tuple(filter(None, map(string_of, items))))
    if kind in ("string", "template_string", "number", "true", "false"):
        return Expression(Form.SCALAR, line, (text,) if (text := string_of(node)) else ())
    if kind == "call_expression" and _callee(node) == "require" and (specifier := string_of(argument(node, 0))):
        return Expression(Form.IMPORTED, line, (specifier, "default"))
    return Expression(Form.UNKNOWN, line)


def _callee(call: Node) -> str:
    function = part(call, "function") or part(call, "constructor")
    return text_of(function) if function and function.end_byte - function.start_byte < 80 else ""


def _object(tree: Tree, node: Node, depth: int) -> Expression:
    members = parts(node) if node.named_child_count <= _MAX_NAMES else []
    keys = [key_of(member) for member in members]
    if len(members) < node.named_child_count > _MAX_NAMES or any(key[:1] in "[" or key == "__proto__" for key in keys):
        return Expression(Form.UNKNOWN)
    values = {
        key: expression(tree, part(member, "value") or member, depth + 1)
        for key, member in zip(keys, members, strict=True)
        if key in _MEMBERS
    }
    return Expression(Form.OBJECT, tree.line(node), tuple(keys), values)


def _class(tree: Tree, node: Node, depth: int) -> Expression:
    found = Expression(Form.FUNCTION, tree.line(node), base=base_of(node))
    for member in parts(part(node, "body")) if tree.mentions(node, b"inject", b"provide", b"super") else ():
        key = key_of(member)
        if key == "constructor":
            found.provides = _provided(tree, member)
        elif key == "inject" and any(child.type == "static" for child in member.children):
            found.members[key] = expression(tree, part(member, "value"), depth + 1)
    return found


def base_of(definition: Node | None) -> str | None:
    heritage = next((child for child in parts(definition) if child.type == "class_heritage"), None)
    found = re.match(r"extends\s*\(?([\w$.]+)", text_of(heritage))
    return found[1] if found else None


def _provided(tree: Tree, function: Node) -> list[Expression]:
    body = part(function, "body")
    if body is None or not tree.mentions(body, b"provide", b"super", b".plugin", b"new "):
        return []
    context, end = nodes.first_parameter(function), tree.end_of_certainty(body)
    found = []
    for statement in parts(body) if body.type == "statement_block" else [body]:
        call: Node | None = statement
        while call and call.type in ("expression_statement", "await_expression", "return_statement"):
            call = next(iter(parts(call)), None)
        if call and call.start_byte < end and call.type in ("call_expression", "new_expression"):
            found.append(_provided_by_call(tree, call, context))
    return [each for each in found if each]


def _provided_by_call(tree: Tree, call: Node, context: str) -> Expression | None:
    callee, first = _callee(call), argument(call, 0)
    if callee == f"{context}.plugin":
        return Expression(Form.NAME, names=(text_of(first),)) if first and first.type == "identifier" else None
    if callee in (f"{context}.provide", f"{context}.reflect.provide"):
        name = first
    elif not (first and first.type == "identifier" and text_of(first) == context):
        return None
    elif callee == "super":
        name = argument(call, 1)
    else:
        return Expression(Form.NAME, names=(callee,)) if call.type == "new_expression" else None
    if not (name and (string_of(name) or is_constant_name(text_of(name)))):
        return None
    found = expression(tree, name)
    found.base = "super" if callee == "super" else None
    return found


class Bindings:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self.values: dict[str, Expression] = {}
        self._assigned: list[tuple[str, str | None, Expression]] = []

    def assign(self, name: str, member: str | None, value: Expression) -> None:
        """A top-level `name = value` or `name.member = value`."""
        if member is None or member in _MEMBERS:
            self._assigned.append((name, member, value))

    def settle(self) -> None:
        """Apply the assignments, once every piece has been read."""
        for name, member, value in sorted(self._assigned, key=lambda each: each[2].line):
            if name in self.values and member is None:
                self.values[name] = Expression(Form.UNKNOWN)
            elif name in self.values and member:
                self.behind(self.values[name]).members[member] = value

    def behind(self, value: Expression) -> Expression:
        for _ in range(_MAX_DEPTH):
            if value.form is not Form.NAME:
                return value
            value = self.values.get(value.names[0]) or Expression(Form.UNKNOWN)
        return Expression(Form.UNKNOWN)

    def origin(self, name: str | None) -> tuple[str, str]:
        """The module and the export behind `Name` or `module.Name`. Empty if it is not imported."""
        holder, _, member = (name or "").partition(".")
        value = self.behind(Expression(Form.NAME, names=(holder,)))
        return (value.names[0], member or value.names[1]) if value.form is Form.IMPORTED else ("", "")

    def is_service_class(self, name: str | None) -> bool:
        module, exported = self.origin(name)
        return module.endswith("cordis") and exported == "Service"

    def shape(self, written: Expression, is_main: bool = False, depth: int = 0) -> Shape | None:
        """None if nothing about it is worth knowing. `is_main` is for a value that DSH takes for the plugin."""
        value = self.behind(written)
        if value.form is Form.IMPORTED:
            return Shape(Kind.IMPORTED, value.line, value.names)
        if value.form is Form.UNKNOWN or depth > _MAX_DEPTH:
            return None
        if is_main and {"default", "__esModule"} <= value.members.keys():
            return self.shape(value.members["default"], depth=depth + 1)
        if value.form is Form.FUNCTION or "apply" in value.members:
            inject = self.shape(value.members["inject"], depth=depth + 1) if "inject" in value.members else None
            services = tuple(self._services(value, depth))
            return Shape(Kind.PLUGIN, value.line, services, inject) if inject or services else None
        if is_main and value.form is Form.OBJECT and written.form is Form.NAME and self._may_change(written.names[0]):
            return None
        return Shape(Kind.DATA, value.line, () if value.form is Form.SCALAR else value.names)

    def _may_change(self, name: str) -> bool:
        """It is named in more places than its declaration and its export."""
        return len(re.findall(rb"%s(?![\w$])" % re.escape(name.encode()), self._source)) > 2

    def _services(self, plugin: Expression, depth: int) -> list[str]:
        if plugin.form is Form.OBJECT:
            plugin = self.behind(plugin.members.get("apply", plugin))
        found: list[str] = []
        for given in plugin.provides if depth <= _MAX_DEPTH else ():
            value = self.behind(given)
            if value.form is not Form.SCALAR:
                found += self._services(value, depth + 1)
            elif given.base is None or self.is_service_class(plugin.base):
                found += value.names
        return found

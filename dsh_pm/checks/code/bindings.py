"""What a file's top-level names stand for, as far as it takes to tell a plugin, its `inject` and its services."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property

from tree_sitter import Node

from dsh_pm.checks.code import tree as nodes
from dsh_pm.checks.code.surface import Kind, Shape
from dsh_pm.checks.code.syntax import text_of
from dsh_pm.checks.code.tree import Tree, argument, first_part, key_of, part, part_of_type, parts, string_of

_MEMBERS = ("apply", "inject", "Config", "provide", "default", "__esModule")
_STATICS = ("inject", "Config", "provide")
_MAX_NAMES = 60
_MAX_DEPTH = 6
_RUNS_CALLS = frozenset(
    {"expression_statement", "await_expression", "return_statement", "sequence_expression", "variable_declarator"}
    | {"assignment_expression", *nodes.DECLARATIONS}
)
_CHANGES = rb"%s\s*(?:\.\s*(?:pop|shift|splice)\b|(?:\.length|\[\d+\])\s*=(?!=))"


class Form(Enum):
    FUNCTION = auto()
    OBJECT = auto()
    LIST = auto()
    SCALAR = auto()
    NULL = auto()
    NAME = auto()
    IMPORTED = auto()
    UNKNOWN = auto()


class Expression:
    """An expression holds no node, so the tree of a piece can be freed. A large bundle has many, so it has slots."""

    __slots__ = ("base", "form", "items", "line", "members", "names", "provides")

    def __init__(
        self,
        form: Form,
        line: int = 0,
        names: tuple[str, ...] = (),
        members: dict[str, Expression] | None = None,
        provides: list[Expression] | None = None,
        base: str | None = None,
        items: tuple[Expression, ...] = (),
    ) -> None:
        self.form = form
        self.line = line
        self.names = names
        self.members = members or {}
        self.provides = provides or []
        """The names of the services that a function always provides, and the plugins that it always starts."""
        self.base = base
        """The class that a class extends."""
        self.items = items
        """What a list has besides plain strings: names, lists that are spread into it, and computed items."""


_COMPUTED = Expression(Form.UNKNOWN)


def is_top_name(tree: Tree, node: Node, is_class: bool = False) -> bool:
    """Whether the node is a name that no block around it declares."""
    if node.type != "identifier":
        return False
    name = text_of(node)
    if tree.is_partial:
        # A piece lacks some of the blocks around it, so only a class or a name in capitals is trusted.
        return is_class or (len(name) > 2 and name.isupper())
    return name not in nodes.inner_names(node)


def expression(tree: Tree, node: Node | None, depth: int = 0) -> Expression:
    node = nodes.unwrapped(node)
    if node is None or depth > _MAX_DEPTH:
        return Expression(Form.UNKNOWN)
    line = tree.line(node)
    kind = node.type
    if kind in nodes.NAMES:
        return Expression(Form.NAME, line, (text_of(node),))
    if kind in nodes.FUNCTIONS:
        return Expression(Form.FUNCTION, line, provides=_provided(tree, node))
    if kind in nodes.CLASSES:
        return _class(tree, node, depth)
    if kind == "object":
        return _object(tree, node, depth)
    if kind == "array":
        return _list(tree, node)
    if kind == "null":
        return Expression(Form.NULL, line)
    if kind in ("string", "template_string", "number", "true", "false"):
        text = string_of(node)
        return Expression(Form.SCALAR, line, (text,) if text else ())
    if kind == "call_expression":
        return _call(tree, node, depth)
    return Expression(Form.UNKNOWN, line)


def _call(tree: Tree, node: Node, depth: int) -> Expression:
    callee = _callee(node)
    first = argument(node, 0)
    if callee == "require" and (specifier := string_of(first)):
        return Expression(Form.IMPORTED, tree.line(node), (specifier, "default"))
    if callee == "Object.freeze":
        return expression(tree, first, depth + 1)
    if callee == "Object.assign" and first and first.type in nodes.FUNCTIONS and not argument(node, 2):
        function = expression(tree, first, depth + 1)
        function.members = expression(tree, argument(node, 1), depth + 1).members
        return function
    return Expression(Form.UNKNOWN, tree.line(node))


def _list(tree: Tree, node: Node) -> Expression:
    if node.named_child_count > _MAX_NAMES:
        return Expression(Form.LIST, tree.line(node), items=(_COMPUTED,))
    strings = []
    variables = []
    for item in parts(node):
        text = string_of(item)
        if text:
            strings.append(text)
            continue
        if item.type == "spread_element":
            item = parts(item)[0]
        if item.type == "identifier":
            variables.append(Expression(Form.NAME, names=(text_of(item),)))
        else:
            variables.append(_COMPUTED)
    return Expression(Form.LIST, tree.line(node), tuple(strings), items=tuple(variables))


def _callee(call: Node) -> str:
    function = part(call, "function") or part(call, "constructor")
    return text_of(function) if function and function.end_byte - function.start_byte < 80 else ""


def _object(tree: Tree, node: Node, depth: int) -> Expression:
    if node.named_child_count > _MAX_NAMES:
        return Expression(Form.UNKNOWN)
    keys = []
    values = {}
    for member in parts(node):
        key = key_of(member)
        # A spread, a computed key or a prototype can bring any member.
        if not key or key.startswith("[") or key == "__proto__":
            return Expression(Form.UNKNOWN)
        keys.append(key)
        if key in _MEMBERS:
            values[key] = expression(tree, part(member, "value") or member, depth + 1)
    return Expression(Form.OBJECT, tree.line(node), tuple(keys), values)


def _class(tree: Tree, node: Node, depth: int) -> Expression:
    definition = Expression(Form.FUNCTION, tree.line(node), base=base_of(node))
    if not tree.mentions(node, b"inject", b"provide", b"super", b"Config"):
        return definition
    for member in parts(part(node, "body")):
        if key_of(member) == "constructor":
            definition.provides = _provided(tree, member)
            continue
        for key, value in _statics(member):
            if key in _STATICS:
                definition.members[key] = expression(tree, value, depth + 1)
    return definition


def _statics(member: Node) -> Iterator[tuple[str, Node | None]]:
    """A static field or getter, or the assignments of a static block, which compilers write for fields."""
    statements = parts(part(member, "body"))
    if member.type == "class_static_block":
        for statement in statements:
            if statement.type == "expression_statement":
                assignment = parts(statement)[0]
                yield text_of(part(assignment, "left")).removeprefix("this."), part(assignment, "right")
    elif key_of(member) in _STATICS and any(child.type.startswith("static") for child in member.children):
        if len(statements) == 1 and statements[0].type == "return_statement":
            yield key_of(member), first_part(statements[0])
        else:
            yield key_of(member), part(member, "value")


def base_of(definition: Node | None) -> str | None:
    match = re.match(r"extends\s*\(?([\w$.]+)", text_of(part_of_type(definition, "class_heritage")))
    return match[1] if match else None


def _provided(tree: Tree, function: Node) -> list[Expression]:
    words = (b"provide", b"super", b".plugin", b"new ")
    body = part(function, "body")
    if body is None or not tree.mentions(body, *words):
        return []
    context = nodes.first_parameter(function)
    end = tree.end_of_certainty(body)
    provided = []
    for statement in _statements_of(body):
        if statement.start_byte < end and tree.mentions(statement, *words):
            for call in _calls(statement, context):
                value = _provided_by_call(tree, call, context)
                if value:
                    provided.append(value)
    return provided


def _statements_of(body: Node) -> list[Node]:
    """An arrow function may have one expression in place of a block."""
    return parts(body) if body.type == "statement_block" else [body]


def _calls(statement: Node, context: str) -> Iterator[Node]:
    """The outermost calls that a statement always makes. An effect runs at once."""
    pending = [statement]
    for node in pending:
        if node.type in _RUNS_CALLS:
            pending += parts(node)
        elif node.type == "call_expression" and _callee(node) == f"{context}.effect":
            body = part(argument(node, 0), "body")
            if body:
                pending += _statements_of(body)[:1]
        elif node.type in ("call_expression", "new_expression"):
            yield node


def _provided_by_call(tree: Tree, call: Node, context: str) -> Expression | None:
    callee = _callee(call)
    first = argument(call, 0)
    if first is None:
        return None
    if callee == f"{context}.plugin":
        if is_top_name(tree, first, is_class=True):
            return Expression(Form.NAME, names=(text_of(first),))
        return None
    takes_context = first.type == "identifier" and text_of(first) == context
    if callee in (f"{context}.provide", f"{context}.reflect.provide"):
        name: Node | None = first
    elif takes_context and callee == "super":
        name = argument(call, 1)
    elif takes_context and call.type == "new_expression":
        return Expression(Form.NAME, names=(callee,))
    else:
        return None
    if name is None:
        # `super(ctx)` takes the name from the class's static `provide`.
        return Expression(Form.NULL, base="super")
    if not (string_of(name) or is_top_name(tree, name)):
        return None
    service = expression(tree, name)
    if callee == "super":
        service.base = "super"
    return service


class Bindings:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self.values: dict[str, Expression] = {}
        self._assigned: list[tuple[str, str | None, Expression]] = []

    def assign(self, name: str, member: str | None, value: Expression) -> None:
        """A top-level `name = value` or `name.member = value`."""
        if member is None or member in _MEMBERS:
            self._assigned.append((name, member, value))

    def apply_assignments(self) -> None:
        """Apply the assignments, once every piece has been read."""
        for name, member, value in sorted(self._assigned, key=lambda assignment: assignment[2].line):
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
        if value.form is not Form.IMPORTED:
            return "", ""
        module, exported = value.names
        return module, member or exported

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
            return self._plugin(value, depth)
        if is_main and value.form is Form.OBJECT and written.form is Form.NAME and self._may_change(written.names[0]):
            return None
        is_changed = written.form is Form.NAME and written.names[0] == "inject" and self._changes_inject
        return None if is_changed else self._data(value, depth)

    def _data(self, value: Expression, depth: int) -> Shape:
        if value.form is Form.NULL:
            return Shape(Kind.NULL, value.line)
        if value.form is Form.SCALAR and value.names:
            return Shape(Kind.TEXT, value.line, (value.names[0][:_MAX_NAMES],))
        imported = []
        for item in map(self.behind, value.items):
            if item.form is Form.IMPORTED:
                imported.append((item.names[0], item.names[1]))
        return Shape(Kind.DATA, value.line, tuple(self._strings(value, depth)), tuple(imported))

    @cached_property
    def _changes_inject(self) -> bool:
        return bool(re.search(_CHANGES % b"inject", self._source))

    def _strings(self, value: Expression, depth: int) -> Iterator[str]:
        yield from value.names
        if depth > _MAX_DEPTH:
            return
        for item in map(self.behind, value.items):
            if item.form in (Form.SCALAR, Form.LIST):
                yield from self._strings(item, depth + 1)

    def awaited(self, plugin: Expression) -> list[tuple[str | None, int]]:
        """Return the services in a plugin's `inject`, each with its line. None stands for computed names."""
        plugin = self.behind(plugin)
        plugin = self.behind(plugin.members.get("default", plugin))
        if plugin.form in (Form.OBJECT, Form.FUNCTION) and not (plugin.base or "inject" in plugin.members):
            return []
        written = self._inherited(plugin, "inject")
        inject = self.behind(written)
        line = inject.line or plugin.line or 1
        name = written.names[0] if written.form is Form.NAME else "inject"
        is_changed = self._changes_inject or re.search(rb"\b" + _CHANGES % re.escape(name.encode()), self._source)
        if is_changed or inject.form not in (Form.LIST, Form.OBJECT):
            return [(None, line)]
        names: list[str | None] = list(self._strings(inject, 0))
        if any(self.behind(item).form not in (Form.SCALAR, Form.LIST) for item in inject.items):
            names.append(None)
        return [(name, line) for name in names]

    def _plugin(self, value: Expression, depth: int) -> Shape | None:
        if value.form is Form.OBJECT:
            apply = self.behind(value.members.get("apply", value))
            if apply.form in (Form.SCALAR, Form.NULL, Form.LIST):
                return Shape(Kind.DATA, value.line)
        elif value.form in (Form.SCALAR, Form.NULL, Form.LIST):
            return Shape(Kind.DATA, value.line)
        inject = self.shape(self._inherited(value, "inject"), depth=depth + 1)
        config = self.shape(self._inherited(value, "Config"), depth=depth + 1)
        if config and (config.kind is Kind.IMPORTED or b"~standard" in self._source):
            config = None
        provided = list(self._provided(value, depth))
        if not (inject or config or provided):
            return None
        services: list[str] = []
        started = []
        for item in provided:
            if item.form is Form.IMPORTED:
                started.append((item.names[0], item.names[1]))
            else:
                services += item.names
        return Shape(Kind.PLUGIN, value.line, tuple(services), tuple(started), inject, config)

    def _inherited(self, value: Expression, key: str) -> Expression:
        for _ in range(_MAX_DEPTH):
            if key in value.members or not value.base:
                break
            value = self.behind(Expression(Form.NAME, names=(value.base,)))
        return value.members.get(key) or Expression(Form.UNKNOWN)

    def _may_change(self, name: str) -> bool:
        """It is named in more places than its declaration and its export."""
        return len(re.findall(rb"%s(?![\w$])" % re.escape(name.encode()), self._source)) > 2

    def _provided(self, plugin: Expression, depth: int) -> Iterator[Expression]:
        """The names of the services that it always provides, and the imported plugins that it always starts."""
        if plugin.form is Form.OBJECT:
            plugin = self.behind(plugin.members.get("apply", plugin))
        if depth > _MAX_DEPTH:
            return
        for given in plugin.provides:
            written = given
            if given.form is Form.NULL:
                written = plugin.members.get("provide", given)
            value = self.behind(written)
            if value.form is Form.IMPORTED:
                yield value
            elif value.form is not Form.SCALAR:
                yield from self._provided(value, depth + 1)
            elif given.base is None or self.is_service_class(plugin.base):
                yield value

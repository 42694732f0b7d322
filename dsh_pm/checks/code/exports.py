"""What a file imports, exports and declares, as an ES module or as CommonJS."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tree_sitter import Node

from dsh_pm.checks.code.bindings import Bindings, Expression, Form, expression
from dsh_pm.checks.code.surface import NAMESPACE, Import, Shape
from dsh_pm.checks.code.syntax import text_of
from dsh_pm.checks.code.tree import (
    CLASSES,
    DECLARATIONS,
    FUNCTIONS,
    Tree,
    argument,
    declared_names,
    first_part,
    key_of,
    name_of,
    part,
    part_of_type,
    parts,
    string_of,
)

_NAMED = {*FUNCTIONS, *CLASSES, "enum_declaration", "internal_module"}
_MAX_NAMES = 40_000
"""Past this many, memory would follow the size of the file. Only the names that DSH or Node looks for are then kept."""
_ALWAYS_KEPT = re.compile("apply|inject|default|module|exports|require|__dirname|__filename")

_NAME = re.compile(rb"""exports\s*(?:\.\s*([\w$\x80-\xff]+)\s*=|[\[,]\s*["']([^"'\n]*)["'])""")
_REEXPORT = re.compile(rb"exports\s*=\s*require\s*\(|__export(?:Star)?\(\s*require|exports\s*(?:\[|,)\s*[\w$]")
_BUNDLED = re.compile(rb"module\.exports\s*=\s*__toCommonJS\(([\w$]+)\)")
_SETS_INJECT = re.compile(rb"\.inject\s*=(?!=)|delete\s+[\w$.]+\.inject\b")
_BRANCHES = ("if_statement", "try_statement", "switch_statement", "statement_block")
_MENTION = re.compile(rb"exports(?![\w$])")


def _is_type_only(node: Node) -> bool:
    return any(child.type == "type" and not child.is_named for child in node.children)


class Statements:
    def __init__(self, source: bytes) -> None:
        self._source = source
        self.bindings = Bindings(source)
        self.imports: list[Import] = []
        self.exports: dict[str, Expression] = {}
        self.reexports: dict[str, tuple[str, str]] = {}
        self.stars: list[str] = []
        self.imported: dict[str, tuple[str, str]] = {}
        self.module_lines: list[int] = []
        self.commonjs_assignments: list[tuple[str | None, Expression]] = []
        """Each `module.exports = value` or `exports.member = value`."""
        self.export_lists: dict[str, dict[str, Expression]] = {}
        self.repeats: list[int] = []
        """The lines that declare or export a name for the second time."""
        self.listed: list[tuple[str, int]] = []
        """The local names in `export {...}`, each with its line."""
        self.drops_names = False
        self.first_dropped_export: int | None = None
        self._lexical: set[str] = set()

    def read(self, tree: Tree, block: Node) -> None:
        for node in block.named_children:
            if node.type == "import_statement":
                self._import(tree, node)
            elif node.type == "export_statement":
                self._export(tree, node)
            elif node.type == "expression_statement":
                self._assignment(tree, node.named_children[0])
            else:
                self._declare(tree, node)

    def read_imports(self, tree: Tree, before: int) -> None:
        """Of a piece that does not parse, only the imports above the error can be trusted."""
        for node in tree.root.named_children:
            if node.type == "import_statement" and tree.piece.first_line + node.end_point[0] < before:
                self._import(tree, node)
            elif node.type in ("import_statement", "export_statement"):
                self.module_lines.append(tree.line(node))

    def _bind(self, name: str, value: Expression, line: int, is_lexical: bool) -> None:
        if name in self.bindings.values:
            if is_lexical or name in self._lexical:
                self.repeats.append(line)
            value = Expression(Form.UNKNOWN)
        elif len(self.bindings.values) > _MAX_NAMES and not _ALWAYS_KEPT.search(name):
            self.drops_names = True
            return
        self.bindings.values[name] = value
        if is_lexical:
            self._lexical.add(name)

    def _declare(self, tree: Tree, node: Node) -> list[str]:
        if node.type in _NAMED and (name := text_of(part(node, "name"))):
            self._bind(name, expression(tree, node), tree.line(node), node.type in CLASSES)
            return [name]
        if node.type not in DECLARATIONS:
            return []
        declared = []
        for declarator in parts(node):
            pattern = part(declarator, "name")
            value = expression(tree, part(declarator, "value"))
            is_plain = pattern is not None and pattern.type == "identifier"
            for name in declared_names(pattern):
                bound = Expression(Form.UNKNOWN)
                if is_plain and (node.children[0].type != "let" or self._is_set_once(name)):
                    bound = value
                elif not is_plain and value.form is Form.IMPORTED:
                    bound = Expression(Form.IMPORTED, names=(value.names[0], name))
                self._bind(name, bound, tree.line(declarator), node.type != "variable_declaration")
                declared.append(name)
        return declared

    def _is_set_once(self, name: str) -> bool:
        """A search of the whole file is worth it only for the names that DSH reads."""
        return name in ("inject", "apply") and len(re.findall(rb"%s\s*=(?![=>])" % name.encode(), self._source)) == 1

    def _compiled(self, tree: Tree, call: Node) -> None:
        """How esbuild and Babel write a static field, and how esbuild lists the exports of CommonJS."""
        callee = text_of(part(call, "function"))
        holder = argument(call, 0)
        key = argument(call, 1)
        if callee in ("__publicField", "_defineProperty") and (member := string_of(key)):
            self.bindings.assign(text_of(holder), member, expression(tree, argument(call, 2)))
        elif callee == "__export" and key and key.type == "object":
            getters = {key_of(getter): part(part(getter, "value"), "body") for getter in parts(key)[:_MAX_NAMES]}
            exported: dict[str, Expression] = {}
            for name in ("apply", "inject", "default"):
                if name in getters:
                    exported[name] = expression(tree, getters[name])
            self.export_lists[text_of(holder)] = exported

    def _assignment(self, tree: Tree, node: Node) -> None:
        if node.type == "sequence_expression":
            for step in parts(node):
                self._assignment(tree, step)
        if node.type == "call_expression" and tree.piece.source.startswith(b"_", node.start_byte):
            self._compiled(tree, node)
        left = part(node, "left")
        if node.type != "assignment_expression" or left is None or left.end_byte - left.start_byte > 200:
            return
        target = text_of(left)
        value = expression(tree, part(node, "right"))
        holder, _, member = target.removeprefix("module.").partition(".")
        value.line = value.line or tree.line(node)
        if len(self.commonjs_assignments) > _MAX_NAMES and not _ALWAYS_KEPT.search(member or holder):
            return
        if holder == "exports" and target != "exports":
            self.commonjs_assignments.append((member or None, value))
        else:
            self.bindings.assign(holder, member or None, value)

    def _import(self, tree: Tree, node: Node) -> None:
        self.module_lines.append(tree.line(node))
        if _is_type_only(node):
            return
        specifier = string_of(part(node, "source"))
        clause = part_of_type(node, "import_clause")
        items = [child for child in parts(clause) if child.type != "named_imports"]
        items += parts(part_of_type(clause, "named_imports"))
        names = []
        for item in items:
            if _is_type_only(item):
                continue
            name, local = _imported_as(item)
            value = Expression(Form.IMPORTED if specifier else Form.UNKNOWN, names=(specifier or "", name))
            self._bind(local, value, tree.line(item), is_lexical=True)
            if name != NAMESPACE and specifier:
                names.append((name, tree.line(item)))
                self.imported[local] = (specifier, name)
        self._depend(tree, node, names)

    def _depend(self, tree: Tree, node: Node, names: list[tuple[str, int]]) -> None:
        source = part(node, "source")
        if source and (specifier := string_of(source)) and not (_is_type_only(node) or node.has_error):
            has_attributes = any(child.type == "import_attribute" for child in node.named_children)
            self.imports.append(Import(specifier, tree.line(source), names=tuple(names), has_attributes=has_attributes))

    def _export(self, tree: Tree, node: Node) -> None:
        line = tree.line(node)
        self.module_lines = [min([line, *self.module_lines])]
        if _is_type_only(node):
            return
        declaration = part(node, "declaration")
        declared = self._declare(tree, declaration) if declaration else []
        if part(node, "source"):
            self._export_from(tree, node)
        elif any(child.type == "default" for child in node.children):
            if declared:
                self._add("default", Expression(Form.NAME, line, (declared[0],)), line)
            elif part(node, "value"):
                self._add("default", expression(tree, part(node, "value")), line)
        else:
            for name in declared:
                self._add(name, Expression(Form.NAME, line, (name,)), line)
            for name, local, at in _specifiers(tree, node):
                self.listed.append((local, at))
                self._add(name, Expression(Form.NAME, at, (local,)), at)

    def _export_from(self, tree: Tree, node: Node) -> None:
        specifier = string_of(part(node, "source")) or ""
        line = tree.line(node)
        listed = _specifiers(tree, node)
        for name, original, at in listed:
            self._add(name, Expression(Form.IMPORTED, at, (specifier, original)), at)
            self.reexports[name] = (specifier, original)
        self._depend(tree, node, [(original, at) for _, original, at in listed])
        namespace = part_of_type(node, "namespace_export")
        if namespace:
            self._add(name_of(namespace.children[-1]), Expression(Form.IMPORTED, line, (specifier, NAMESPACE)), line)
        elif any(child.type == "*" for child in node.children):
            self.stars.append(specifier)

    def _add(self, name: str, value: Expression, line: int) -> None:
        if name in self.exports:
            self.repeats.append(line)
        if len(self.exports) > _MAX_NAMES and not _ALWAYS_KEPT.search(name):
            self.first_dropped_export = self.first_dropped_export or line
        else:
            self.exports[name] = value


def _imported_as(node: Node) -> tuple[str, str]:
    if node.type == "import_specifier":
        name = part(node, "name")
        return name_of(name), text_of(part(node, "alias") or name)
    if node.type == "namespace_import":
        return NAMESPACE, text_of(parts(node)[-1])
    return "default", text_of(node)


def _specifiers(tree: Tree, node: Node) -> list[tuple[str, str, int]]:
    """For `a as b`: b, a and the line."""
    specifiers = []
    for item in parts(part_of_type(node, "export_clause")):
        if not _is_type_only(item):
            name = part(item, "name")
            specifiers.append((name_of(part(item, "alias") or name), name_of(name), tree.line(item)))
    return specifiers


# Node finds the names that a CommonJS file exports without running it, from a few fixed spellings.


def assigned_names(source: bytes) -> set[str] | None:
    """None if it passes on the names of other modules."""
    if _REEXPORT.search(source):
        return None
    return {(dotted or quoted).decode(errors="replace") for dotted, quoted in _NAME.findall(source)}


def literal_names(tree: Tree) -> Iterator[str | None]:
    """The names in each `module.exports = {...}`. None stands for those of another module."""
    for word in tree.words(b"exports", rb"\s*=\s*\{"):
        assignment = word.parent.parent if word.parent else None
        value = part(assignment, "right")
        while value and value.type != "object":
            value = first_part(value)
        for member in parts(value):
            if member.type == "spread_element":
                if tree.mentions(member, b"require"):
                    yield None
            elif not _has_plain_start(part(member, "value")):
                break
            else:
                yield key_of(member)


def _has_plain_start(value: Node | None) -> bool:
    """Node stops reading at the first value that does not begin with a name."""
    return value is None or value.type == "call_expression" or bool(re.match(r"[^\W\d]|\$", text_of(value)[:1]))


def exported_value(source: bytes, statements: Statements) -> Shape | None:
    """`module.exports`, if only the top level touches it."""
    bundled = _BUNDLED.search(source) if statements.export_lists else None
    if bundled and (members := statements.export_lists.get(bundled[1].decode())):
        plugin = members.get("default") or Expression(Form.OBJECT, 1, members=members)
        return statements.bindings.shape(plugin) if members.keys() & {"default", "apply"} else None
    assignments = sorted(statements.commonjs_assignments, key=lambda assignment: assignment[1].line)
    is_marked = b'defineProperty(exports, "__esModule"' in source
    if len(_MENTION.findall(source)) > len(assignments) + is_marked or re.search(rb"this\s*[.,)]\s*apply", source):
        return _inject_only(assignments, statements) if is_marked else None
    value = written = Expression(Form.OBJECT, 1)
    for member, assigned in assignments:
        if member is None:
            written = assigned
            value = statements.bindings.behind(assigned)
        else:
            value.members[member] = assigned
    if is_marked:
        value.members["__esModule"] = Expression(Form.SCALAR)
    return statements.bindings.shape(written, is_main=True)


class PageFactory:
    """The function that a browser part hands to the page. What it returns is the plugin."""

    def __init__(self, source: bytes) -> None:
        self._source = source
        self.statements = Statements(source)
        self._results: list[Expression | None] = []
        """What each of its own `return` statements gives. None stands for `module.exports`."""
        self._has_branches = False
        self._inject_assignments = 0

    def read(self, tree: Tree, body: Node) -> None:
        """Read the function's body, or a piece of it."""
        if body.type not in ("statement_block", "program"):
            self._results.append(expression(tree, body))
            return
        self.statements.read(tree, body)
        for statement in parts(body):
            if statement.type == "return_statement":
                value = first_part(statement)
                is_exports = text_of(value) in ("module.exports", "exports")
                self._results.append(None if is_exports else expression(tree, value))
            elif statement.type in _BRANCHES and tree.mentions(statement, b"return", b"exports", b"inject"):
                self._has_branches = True
            elif statement.type == "expression_statement":
                steps = parts(statement)
                if steps[0].type == "sequence_expression":
                    steps = parts(steps[0])
                self._inject_assignments += sum(text_of(part(step, "left")).endswith(".inject") for step in steps)

    def awaited(self) -> list[tuple[str | None, int]]:
        """Return the services that the plugin waits for, each with its line. None stands for unknown ones."""
        is_set_elsewhere = len(_SETS_INJECT.findall(self._source)) > self._inject_assignments
        if len(self._results) != 1 or self._has_branches or is_set_elsewhere:
            return [(None, 1)]
        return self.statements.bindings.awaited(self._results[0] or self._module_exports())

    def _module_exports(self) -> Expression:
        statements = self.statements
        bundled = _BUNDLED.search(self._source)
        if bundled and bundled[1].decode() in statements.export_lists:
            return Expression(Form.OBJECT, 1, members=statements.export_lists[bundled[1].decode()])
        value = Expression(Form.OBJECT, 1)
        for member, assigned in sorted(statements.commonjs_assignments, key=lambda assignment: assignment[1].line):
            if member is None:
                value = statements.bindings.behind(assigned)
            else:
                value.members[member] = assigned
        if value.form is Form.OBJECT and value.members.keys().isdisjoint(("apply", "default")):
            # The exports are filled in some other way.
            return Expression(Form.UNKNOWN)
        return value


def _inject_only(assignments: list[tuple[str | None, Expression]], statements: Statements) -> Shape | None:
    """TypeScript's output names `exports` all over, but assigns each export at the top level."""
    members = {member or "default": value for member, value in assignments}
    if "default" in members or "apply" not in members:
        return None
    return statements.bindings.shape(Expression(Form.OBJECT, 1, members=members))

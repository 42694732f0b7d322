"""What a file imports, exports and declares: as an ES module, as CommonJS, or as the factory of a browser part."""

from __future__ import annotations

import re

from tree_sitter import Node

from dsh_pm.checks.code import syntax
from dsh_pm.checks.code.scope import TopLevel, required_module
from dsh_pm.checks.code.surface import NAMESPACE, Import, Shape
from dsh_pm.checks.code.syntax import Piece, argument, has_child, line_of, name_of, part, part_of_type, parts, text_of

_NAMED = {*syntax.FUNCTIONS, *syntax.CLASSES, "enum_declaration", "internal_module"}
_MAX_NAMES = 40_000
"""Past this many, memory would follow the size of the file. Only the names that DSH or Node looks for are then kept."""
_ALWAYS_KEPT = re.compile("apply|inject|default|module|exports|require|__dirname|__filename")

_EXPORTS = "module.exports"
_EMPTY_OBJECT = Piece(0, 1, b"({})")
_SETS_INJECT = re.compile(rb"\.inject\s*=(?!=)|delete\s+[\w$.]+\.inject\b")


class Statements:
    """What the statements of one block say. They are read piece by piece."""

    def __init__(self, language: str, is_split: bool, source: bytes) -> None:
        self._source = source
        self.scope = TopLevel(language, is_split, source)
        self.scope.values[_EXPORTS] = _EMPTY_OBJECT
        self.imports: list[Import] = []
        self.stars: list[str] = []
        self.module_lines: list[int] = []
        self.repeats: list[int] = []
        """The lines that declare or export a name for the second time."""
        self.listed: list[tuple[str, int]] = []
        """The local names in `export {...}`, each with its line."""
        self.drops_names = False
        self.first_dropped_export: int | None = None
        self._exports: dict[str, str] = {}
        """The name in the scope for each exported one."""
        self._passed_on: set[str] = set()
        """The names that `import` or `export from` takes from another module."""
        self._lexical: set[str] = set()
        self._commonjs_assignments = 0
        self._inject_assignments = 0
        self._bundled_exports: set[str] = set()
        """The objects in which esbuild lists the exports of CommonJS."""

    def read(self, block: Node) -> None:
        for node in block.named_children:
            if node.type == "import_statement":
                self._import(node)
            elif node.type == "export_statement":
                self._export(node)
            elif node.type == "expression_statement":
                self._assignment(node.named_children[0])
            else:
                self._declare(node)

    def read_imports(self, root: Node, before: int) -> None:
        """Of a piece that does not parse, only the imports above the error can be trusted."""
        for node in root.named_children:
            if node.type == "import_statement" and node.end_point[0] + 1 < before:
                self._import(node)
            elif node.type in ("import_statement", "export_statement"):
                self.module_lines.append(line_of(node))

    def _bind(self, name: str, line: int, is_lexical: bool, value: Node | None = None) -> None:
        if name in self.scope.values:
            if is_lexical or name in self._lexical:
                self.repeats.append(line)
            value = None
        elif len(self.scope.values) > _MAX_NAMES and not _ALWAYS_KEPT.search(name):
            self.drops_names = True
            return
        self.scope.declare(name, value)
        if is_lexical:
            self._lexical.add(name)

    def _declare(self, node: Node) -> list[str]:
        if node.type in _NAMED and (name := text_of(part(node, "name"))):
            self._bind(name, line_of(node), node.type in syntax.CLASSES, node)
            return [name]
        if node.type not in syntax.DECLARATIONS:
            return []
        is_lexical = node.type != "variable_declaration"
        declared = []
        for declarator in parts(node):
            pattern = part(declarator, "name")
            value = part(declarator, "value")
            line = line_of(declarator)
            for name in syntax.declared_names(pattern):
                declared.append(name)
                is_taken_apart = pattern is not None and pattern.type != "identifier"
                if is_taken_apart or (node.children[0].type == "let" and not self._is_set_once(name)):
                    self._bind(name, line, is_lexical)
                else:
                    self._bind(name, line, is_lexical, value)
                if is_taken_apart and (specifier := required_module(value)):
                    self.scope.imports[name] = (specifier, name)
        return declared

    def _is_set_once(self, name: str) -> bool:
        """A search of the whole file is worth it only for the names that DSH reads."""
        return name in ("inject", "apply") and len(re.findall(rb"%s\s*=(?![=>])" % name.encode(), self._source)) == 1

    def _assignment(self, node: Node) -> None:
        if node.type == "sequence_expression":
            for step in parts(node):
                self._assignment(step)
        elif node.type == "call_expression":
            self._compiled_assignment(node)
        elif node.type == "assignment_expression":
            target = syntax.short(part(node, "left"))
            value = part(node, "right")
            holder, _, member = target.removeprefix("module.").partition(".")
            if holder == "exports" and target != "exports":
                holder = _EXPORTS
                self._commonjs_assignments += 1
            elif not member:
                value = None  # A variable that changes has no certain value.
            self._inject_assignments += target.endswith(".inject")
            self.scope.assign(line_of(node), holder, member, value)

    def _compiled_assignment(self, call: Node) -> None:
        """Read how esbuild and Babel write a static field, and how esbuild lists the exports of CommonJS."""
        callee = syntax.callee_of(call)
        if callee in ("__publicField", "_defineProperty") and (member := syntax.string_of(argument(call, 1))):
            self.scope.assign(line_of(call), text_of(argument(call, 0)), member, argument(call, 2))
        elif callee == "__export":
            holder = text_of(argument(call, 0))
            self._bundled_exports.add(holder)
            for getter in parts(argument(call, 1)):
                name = syntax.key_of(getter)
                if name in ("apply", "inject", "default"):
                    self.scope.assign(line_of(call), holder, name, part(part(getter, "value"), "body"))

    def _import(self, node: Node) -> None:
        self.module_lines.append(line_of(node))
        if has_child(node, "type"):
            return
        specifier = syntax.string_of(part(node, "source"))
        clause = part_of_type(node, "import_clause")
        items = [child for child in parts(clause) if child.type != "named_imports"]
        items += parts(part_of_type(clause, "named_imports"))
        names = []
        for item in items:
            if has_child(item, "type"):
                continue
            name, local = _imported_as(item)
            self._bind(local, line_of(item), is_lexical=True)
            if specifier:
                self.scope.imports[local] = (specifier, name)
            if name != NAMESPACE:
                names.append((name, line_of(item)))
                self._passed_on.add(local)
        self._depend(node, names)

    def _depend(self, node: Node, names: list[tuple[str, int]]) -> None:
        source = part(node, "source")
        if source and (specifier := syntax.string_of(source)) and not node.has_error:
            has_attributes = has_child(node, "import_attribute")
            self.imports.append(Import(specifier, line_of(source), names=tuple(names), has_attributes=has_attributes))

    def _export(self, node: Node) -> None:
        line = line_of(node)
        self.module_lines.append(line)
        if has_child(node, "type"):
            return
        declaration = part(node, "declaration")
        value = syntax.unwrapped(part(node, "value"))
        if part(node, "source"):
            self._export_from(node)
        elif declaration:
            for name in self._declare(declaration):
                self._add("default" if has_child(node, "default") else name, name, line)
        elif value and value.type == "identifier":
            self._add("default", text_of(value), line)
        elif value:
            self.scope.declare("export.default", value)
            self._add("default", "export.default", line)
        else:
            for name, local, at in _specifiers(node):
                self.listed.append((local, at))
                self._add(name, local, at)

    def _export_from(self, node: Node) -> None:
        specifier = syntax.string_of(part(node, "source")) or ""
        listed = _specifiers(node)
        self._depend(node, [(original, at) for _, original, at in listed])
        self._passed_on.update(f"export.{name}" for name, _original, _at in listed)
        namespace = part_of_type(node, "namespace_export")
        if namespace:
            listed.append((name_of(namespace.children[-1]), NAMESPACE, line_of(node)))
        elif has_child(node, "*"):
            self.stars.append(specifier)
        for name, original, at in listed:
            self.scope.imports[f"export.{name}"] = (specifier, original)
            self._add(name, f"export.{name}", at)

    def _add(self, name: str, local: str, line: int) -> None:
        if name in self._exports:
            self.repeats.append(line)
        if len(self._exports) > _MAX_NAMES and not _ALWAYS_KEPT.search(name):
            self.first_dropped_export = self.first_dropped_export or line
        else:
            self._exports[name] = local

    def exports(self) -> tuple[dict[str, Shape | None], dict[str, tuple[str, str]]]:
        """Return the module's own exports, and those that it passes on."""
        own: dict[str, Shape | None] = {}
        passed_on = {}
        for name, local in self._exports.items():
            if local in self._passed_on and local in self.scope.imports:
                passed_on[name] = self.scope.imports[local]
            elif name == "Config" and b"~standard" in self._source:
                own[name] = None
            else:
                own[name] = self.scope.shape(self.scope.named(local), is_main=name == "default")
        return own, passed_on

    def commonjs_value(self) -> Shape | None:
        """Return `module.exports`, if only the top level touches it, or if a compiler wrote it."""
        scope = self.scope
        source = self._source
        exports = scope.named(_EXPORTS)
        default = scope.member(exports, "default")
        is_marked = b'defineProperty(exports, "__esModule"' in source
        is_named_elsewhere = len(re.findall(rb"exports(?![\w$])", source)) > self._commonjs_assignments + is_marked
        is_bundled = exports.names[-1] in self._bundled_exports
        is_plain = not (is_bundled or is_named_elsewhere or re.search(rb"this\s*[.,)]\s*apply", source))
        if default and (is_bundled or (is_plain and is_marked)):
            return scope.shape(default, is_main=True)
        # TypeScript's output names `exports` all over, but assigns each export at the top level.
        is_compiled = is_bundled or (is_marked and not default and scope.values[_EXPORTS] is _EMPTY_OBJECT)
        if is_plain or (is_compiled and scope.member(exports, "apply")):
            return scope.shape(exports, is_main=is_plain)
        return None


class Factory(Statements):
    """The function that a browser part hands to the page. What it returns is the plugin."""

    _returns = 0
    _has_branches = False

    def read(self, block: Node) -> None:
        """Read the function's body, or a piece of it."""
        if block.type not in syntax.BLOCKS:
            self._return(block)
            return
        super().read(block)
        for statement in parts(block):
            if statement.type == "return_statement":
                self._return(syntax.first_part(statement))
            elif statement.type in syntax.BRANCHES and syntax.mentions(statement, b"return", b"exports", b"inject"):
                self._has_branches = True

    def _return(self, value: Node | None) -> None:
        self._returns += 1
        if text_of(value) not in (_EXPORTS, "exports"):
            self.scope.declare("factory.result", value)

    def awaited(self) -> list[tuple[str | None, int]]:
        """Return the services that the plugin waits for, each with its line. None stands for unknown ones."""
        scope = self.scope
        is_set_elsewhere = len(_SETS_INJECT.findall(self._source)) > self._inject_assignments
        if self._returns != 1 or self._has_branches or is_set_elsewhere:
            return [(None, 1)]
        if "factory.result" in scope.values:
            return scope.awaited(scope.named("factory.result"))
        exports = scope.named(_EXPORTS)
        is_filled = scope.member(exports, "apply") or scope.member(exports, "default")
        if exports.type == "object" and not (is_filled or exports.names[-1] in self._bundled_exports):
            return [(None, 1)]  # The exports are filled in some other way.
        return scope.awaited(exports)


def _imported_as(node: Node) -> tuple[str, str]:
    if node.type == "import_specifier":
        name = part(node, "name")
        return name_of(name), text_of(part(node, "alias") or name)
    if node.type == "namespace_import":
        return NAMESPACE, text_of(parts(node)[-1])
    return "default", text_of(node)


def _specifiers(node: Node) -> list[tuple[str, str, int]]:
    """For `a as b`: b, a and the line."""
    specifiers = []
    for item in parts(part_of_type(node, "export_clause")):
        if not has_child(item, "type"):
            name = part(item, "name")
            specifiers.append((name_of(part(item, "alias") or name), name_of(name), line_of(item)))
    return specifiers

"""From the content of a file to its surface."""

from __future__ import annotations

import json
import re

from dsh_pm.analysis import calls, commonjs, early_errors, pieces
from dsh_pm.analysis.bindings import Expression, Form
from dsh_pm.analysis.pieces import Piece
from dsh_pm.analysis.statements import Statements
from dsh_pm.analysis.surface import EMPTY, UNREAD, Doubt, Import, Surface
from dsh_pm.analysis.tree import Tree
from dsh_pm.formats import syntax

_SETS_GLOBALS = re.compile(
    rb"""global(?:This)?\s*(?:\.|\[\s*["']|,\s*["']|,\s*\{[^}]{0,200}?)(?:require|module|exports|__dirname|__filename)\b"""
)
_NAME_LIST = re.compile(rb"(?:export|import)\s*\{[\w$\s,]*\}")
_KEYWORD = re.compile(
    rb"(?<![\w$])(null|true|false|this|super|void|typeof|new|delete|function|class|break|case|catch|const|continue"
    rb"|debugger|do|else|enum|extends|finally|for|if|in|instanceof|return|switch|throw|try|var|while|with"
    rb"|(?:import|export)(?!\s*\{))(?![\w$])"
)


def read(language: str, source: bytes) -> Surface:
    source = source.removeprefix(b"\xef\xbb\xbf")
    if language == "json":
        return _json(source)
    reading = _Reading(language, source)
    for piece in pieces.split(source):
        if pieces.is_dense(piece.source):
            reading.skip(piece)
        else:
            reading.add(_parsed(language, piece))
    return reading.surface()


def _parsed(language: str, piece: Piece) -> Tree:
    """The grammar rejects `export { _null as null }`, which popular libraries write, but takes the name in quotes."""
    tree = Tree(language, piece)
    if not tree.root.has_error:
        return tree
    quoted = _NAME_LIST.sub(lambda found: _KEYWORD.sub(rb'"\1"', found[0]), piece.source)
    return tree if quoted == piece.source else Tree(language, piece._replace(source=quoted))


def _json(source: bytes) -> Surface:
    try:
        if not pieces.is_dense(source):
            json.loads(source.decode(errors="replace"), parse_int=str)
    except json.JSONDecodeError as error:
        return EMPTY._replace(doubt=Doubt(error.lineno, True))
    except RecursionError:
        return UNREAD
    return EMPTY


class _Reading:
    def __init__(self, language: str, source: bytes) -> None:
        self.language, self.source = language, source
        self.statements = Statements(source)
        self._skipped: list[int] = []
        self._errors: list[int] = []
        self._doubts: list[Doubt] = []
        self._returns: list[int] = []
        self._top_pieces = {0}
        self._factory_pieces: dict[int, str] = {}
        self._required: list[Import] = []
        self._has_own_require = False
        self._globals: list[tuple[str, int]] = []
        self._literal_names: set[str | None] = set()
        self._provisions: list[calls.Provision] = []
        self._page_ids: list[tuple[str | None, int]] = []
        self._page_requires: list[Import] = []

    def skip(self, piece: Piece) -> None:
        self._skipped.append(piece.first_line)
        self._note_hidden_services(piece)

    def _note_hidden_services(self, piece: Piece) -> None:
        if re.search(rb"provide\b|Service\b", piece.source):
            self._provisions.append(calls.Provision(Expression(Form.UNKNOWN), piece.first_line))

    def add(self, tree: Tree) -> None:
        is_top = tree.piece.number in self._top_pieces
        self._provisions += calls.provisions(tree)
        if line := syntax.first_error(tree.root):
            # After an error, the parser may take any statement for a top-level one.
            self._errors.append(tree.piece.first_line + line - 1)
            self._note_hidden_services(tree.piece)
            if is_top:
                self.statements.read_imports(tree, before=self._errors[-1])
            return
        find = early_errors.in_any_piece if self.language == "javascript" else early_errors.in_typescript
        self._doubts += find(tree)
        self.statements.module_lines += early_errors.module_lines(tree, is_top)
        self._literal_names.update(commonjs.literal_names(tree))
        if is_top:
            self._add_top_level(tree)
        self._add_page(tree)

    def _add_top_level(self, tree: Tree) -> None:
        self._top_pieces.update(tree.markers(tree.root))
        self.statements.read(tree)
        self.statements.imports += calls.awaited(tree)
        self._required += calls.required(tree, tree.root)
        self._has_own_require |= calls.is_own_require(tree)
        self._globals += calls.commonjs_globals(tree)
        self._returns += filter(None, [early_errors.top_level_return(tree)])

    def _add_page(self, tree: Tree) -> None:
        require = self._factory_pieces.get(tree.piece.number)
        factories = [calls.Factory(tree.root, require)] if require else []
        for page_id, line, factory in calls.registrations(tree):
            self._page_ids.append((page_id, line))
            factories += [factory] if factory else []
        for body, require in factories:
            self._page_requires += calls.required(tree, body, require)
            self._factory_pieces.update(dict.fromkeys(tree.markers(body), require))

    def surface(self) -> Surface:
        source, statements, bindings = self.source, self.statements, self.statements.bindings
        bindings.settle()
        unread = min(filter(None, [*self._skipped, *self._errors, statements.first_dropped_export]), default=None)
        is_module = bool(statements.module_lines)
        is_node_require = self._has_own_require or not (is_module or "require" in bindings.values)
        imports = [*statements.imports, *(self._required if is_node_require else ())]
        names = None if unread or is_module or None in self._literal_names else commonjs.assigned_names(source)
        local = {name: value.names[0] for name, value in statements.exports.items() if value.form is Form.NAME}
        passed_on = {name: statements.imported[held] for name, held in local.items() if held in statements.imported}
        if not self._page_ids and b"__ModuleLoader__" in source:
            self._page_ids.append((None, 1))
        return Surface(
            imports=tuple(sorted(imports, key=lambda each: each.line)),
            lazy_imports=tuple(sorted(set(calls.lazy_imports(source)) - {each.specifier for each in imports})),
            exports={
                name: None if name == "Config" and b"~standard" in source else bindings.shape(value, name == "default")
                for name, value in statements.exports.items()
            },
            reexports={**passed_on, **statements.reexports},
            stars=tuple(statements.stars),
            commonjs_names=None if names is None else tuple(sorted(names.union(filter(None, self._literal_names)))),
            commonjs_value=None if unread or is_module else commonjs.exported_value(source, statements),
            module_syntax=min(statements.module_lines, default=None),
            commonjs_globals=() if unread else tuple(each for each in self._globals if not self._declares(each[0])),
            sets_globals=bool(_SETS_GLOBALS.search(source)),
            services=tuple(dict.fromkeys(calls.services(source, self._provisions, bindings))),
            page_ids=tuple(self._page_ids),
            page_requires=tuple((each.specifier, each.line) for each in self._page_requires),
            doubt=self._doubt(),
            unread=unread,
        )

    def _declares(self, name: str) -> bool:
        """A `var` counts for the whole file, in whatever block it stands."""
        hoisted = rb"var\s+%s(?![\w$])" % re.escape(name.encode())
        return name in self.statements.bindings.values or bool(re.search(hoisted, self.source))

    def _doubt(self) -> Doubt | None:
        statements = self.statements
        if self._errors:
            return Doubt(min(self._errors), pieces.has_unmatched_bracket(self.source))
        doubts = self._doubts
        if self.language == "javascript":
            lines = [*statements.repeats, *(self._returns if statements.module_lines else ())]
            undeclared = (
                []
                if self._skipped or statements.drops_names
                else [line for name, line in statements.listed if not self._declares(name)]
            )
            doubts += [*(Doubt(line, True) for line in lines), *(Doubt(line, False) for line in undeclared)]
        return min(doubts, default=None)

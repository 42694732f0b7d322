"""From the content of a file to its surface."""

from __future__ import annotations

import json
import re

from dsh_pm.analysis import calls, commonjs, early_errors, pieces
from dsh_pm.analysis.bindings import Expression, Form
from dsh_pm.analysis.pieces import Piece
from dsh_pm.analysis.statements import Statements
from dsh_pm.analysis.surface import EMPTY, UNREAD, Doubt, Import, Shape, Surface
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
    quoted = _NAME_LIST.sub(lambda match: _KEYWORD.sub(rb'"\1"', match[0]), piece.source)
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
        self.language = language
        self.source = source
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
        line = syntax.first_error(tree.root)
        if line:
            # After an error, the parser may take any statement for a top-level one.
            self._errors.append(tree.piece.first_line + line - 1)
            self._note_hidden_services(tree.piece)
            if is_top:
                self.statements.read_imports(tree, before=self._errors[-1])
            return
        if self.language == "javascript":
            self._doubts += early_errors.javascript_doubts(tree)
        else:
            self._doubts += early_errors.typescript_doubts(tree)
        self.statements.module_lines += early_errors.module_lines(tree, is_top)
        self._literal_names.update(commonjs.literal_names(tree))
        if is_top:
            self._add_top_level(tree)
        self._add_page(tree)

    def _add_top_level(self, tree: Tree) -> None:
        self._top_pieces.update(tree.markers(tree.root))
        self.statements.read(tree)
        self.statements.imports += calls.awaited_imports(tree)
        self._required += calls.required_imports(tree, tree.root)
        self._has_own_require |= calls.is_own_require(tree)
        self._globals += calls.commonjs_globals(tree)
        return_line = early_errors.top_level_return(tree)
        if return_line:
            self._returns.append(return_line)

    def _add_page(self, tree: Tree) -> None:
        require = self._factory_pieces.get(tree.piece.number)
        factories = [calls.Factory(tree.root, require)] if require else []
        for page_id, line, factory in calls.registrations(tree):
            self._page_ids.append((page_id, line))
            if factory:
                factories.append(factory)
        for body, require in factories:
            self._page_requires += calls.required_imports(tree, body, require)
            self._factory_pieces.update(dict.fromkeys(tree.markers(body), require))

    def surface(self) -> Surface:
        source = self.source
        statements = self.statements
        bindings = statements.bindings
        bindings.apply_assignments()
        unread = min(filter(None, [*self._skipped, *self._errors, statements.first_dropped_export]), default=None)
        is_module = bool(statements.module_lines)
        imports = list(statements.imports)
        if self._has_own_require or not (is_module or "require" in bindings.values):
            imports += self._required

        exports: dict[str, Shape | None] = {}
        reexports = {}
        for name, value in statements.exports.items():
            if name == "Config" and b"~standard" in source:
                exports[name] = None
            else:
                exports[name] = bindings.shape(value, is_main=name == "default")
            if value.form is Form.NAME and value.names[0] in statements.imported:
                reexports[name] = statements.imported[value.names[0]]
        reexports.update(statements.reexports)

        is_commonjs = not (unread or is_module)
        if not self._page_ids and b"__ModuleLoader__" in source:
            self._page_ids.append((None, 1))
        return Surface(
            imports=tuple(sorted(imports, key=lambda item: item.line)),
            lazy_imports=tuple(sorted(set(calls.lazy_imports(source)) - {item.specifier for item in imports})),
            exports=exports,
            reexports=reexports,
            stars=tuple(statements.stars),
            commonjs_names=self._commonjs_names() if is_commonjs else None,
            commonjs_value=commonjs.exported_value(source, statements) if is_commonjs else None,
            module_syntax=min(statements.module_lines, default=None),
            commonjs_globals=tuple(
                (name, line) for name, line in self._globals if not (unread or self._declares(name))
            ),
            sets_globals=bool(_SETS_GLOBALS.search(source)),
            services=tuple(dict.fromkeys(calls.possible_services(source, self._provisions, bindings))),
            page_ids=tuple(self._page_ids),
            page_requires=tuple((item.specifier, item.line) for item in self._page_requires),
            doubt=self._doubt(),
            unread=unread,
        )

    def _commonjs_names(self) -> tuple[str, ...] | None:
        names = commonjs.assigned_names(self.source)
        if names is None or None in self._literal_names:
            return None
        return tuple(sorted(names.union(filter(None, self._literal_names))))

    def _declares(self, name: str) -> bool:
        """A `var` counts for the whole file, in whatever block it stands."""
        hoisted = rb"var\s+%s(?![\w$])" % re.escape(name.encode())
        return name in self.statements.bindings.values or bool(re.search(hoisted, self.source))

    def _doubt(self) -> Doubt | None:
        if self._errors:
            return Doubt(min(self._errors), pieces.has_unmatched_bracket(self.source))
        statements = self.statements
        doubts = list(self._doubts)
        if self.language == "javascript":
            doubts += [Doubt(line, True) for line in statements.repeats]
            if statements.module_lines:
                doubts += [Doubt(line, True) for line in self._returns]
            if not (self._skipped or statements.drops_names):
                doubts += [Doubt(line, False) for name, line in statements.listed if not self._declares(name)]
        return min(doubts, default=None)

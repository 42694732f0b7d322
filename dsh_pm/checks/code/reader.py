"""From the content of a file to its surface."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from dsh_pm.checks.code import syntax
from dsh_pm.checks.code import tree as nodes
from dsh_pm.checks.code.bindings import Bindings, Expression, Form, base_of, expression, is_top_name
from dsh_pm.checks.code.exports import PageFactory, Statements, assigned_names, exported_value, literal_names
from dsh_pm.checks.code.surface import EMPTY, REMOTES, UNREAD, Doubt, Import, Loading, Shape, Surface
from dsh_pm.checks.code.tree import (
    Piece,
    Tree,
    always_runs,
    argument,
    call_of,
    first_part,
    key_of,
    part,
    parts,
    string_of,
)

_SETS_GLOBALS = re.compile(
    rb"""global(?:This)?\s*(?:\.|\[\s*["']|,\s*["']|,\s*\{[^}]{0,200}?)(?:require|module|exports|__dirname|__filename)\b"""
)
_NAME_LIST = re.compile(rb"(?:export|import)\s*\{[\w$\s,]*\}")
_KEYWORD = re.compile(
    rb"(?<![\w$])(null|true|false|this|super|void|typeof|new|delete|function|class|break|case|catch|const|continue"
    rb"|debugger|do|else|enum|extends|finally|for|if|in|instanceof|return|switch|throw|try|var|while|with"
    rb"|(?:import|export)(?!\s*\{))(?![\w$])"
)

_HAS_OWN_AWAIT = nodes.FUNCTIONS | {"class_body"}
_AWAITS = rb"""\s+[\w$]"""
"""`await (x)` may be a call of a function of that name."""

COMMONJS_GLOBALS = ("module", "exports", "require", "__dirname", "__filename")
_OPENS = rb"\s*(?:\?\.)?\("
_ANY_LOAD = re.compile(rb"""(?:import|require)\s*\(\s*["'`]([\w@#.][^"'`\s$]*)["'`]""")
_STATIC_PROVIDE = re.compile(rb"""provide["']?\s*[=:,]\s*["']([\w.:/-]+)["']""")
_INDIRECT = re.compile(rb"""provide(?:["']\]|\.(?:call|apply|bind)\()|loader\.(?:create|import)\(""")
_COMPUTED_IMPORT = re.compile(rb"""import\(\s*(?:[\w$]|`[^`]*\$\{)|require\.async\(""")
_BUILDS_ON = re.compile(rb"(?:extends\s+|plugin\(\s*)([\w$.]+)")


def read_surface(language: str, source: bytes) -> Surface:
    source = source.removeprefix(codecs.BOM_UTF8)
    if language == "json":
        return _json(source)
    reading = _Reading(language, source)
    for piece in nodes.split(source):
        if nodes.is_dense(piece.source):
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
        if not nodes.is_dense(source):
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
        self._provisions: list[Provision] = []
        self._page_ids: list[tuple[str | None, int]] = []
        self._page_requires: list[Import] = []
        self._factory = PageFactory(source)

    def skip(self, piece: Piece) -> None:
        self._skipped.append(piece.first_line)
        self._note_hidden_services(piece)

    def _note_hidden_services(self, piece: Piece) -> None:
        if re.search(rb"provide\b|Service\b", piece.source):
            self._provisions.append(Provision(Expression(Form.UNKNOWN), piece.first_line))

    def add(self, tree: Tree) -> None:
        is_top = tree.piece.number in self._top_pieces
        self._provisions += provisions(tree)
        line = syntax.first_error(tree.root)
        if line:
            # After an error, the parser may take any statement for a top-level one.
            self._errors.append(tree.piece.first_line + line - 1)
            self._note_hidden_services(tree.piece)
            if is_top:
                self.statements.read_imports(tree, before=self._errors[-1])
            return
        if self.language == "javascript":
            self._doubts += javascript_doubts(tree)
        else:
            self._doubts += typescript_doubts(tree)
        self.statements.module_lines += module_lines(tree, is_top)
        self._literal_names.update(literal_names(tree))
        if is_top:
            self._add_top_level(tree)
        self._add_page(tree)

    def _add_top_level(self, tree: Tree) -> None:
        self._top_pieces.update(tree.markers(tree.root))
        self.statements.read(tree, tree.root)
        self.statements.imports += awaited_imports(tree)
        self._required += required_imports(tree, tree.root)
        self._has_own_require |= is_own_require(tree)
        self._globals += commonjs_globals(tree)
        return_line = top_level_return(tree)
        if return_line:
            self._returns.append(return_line)

    def _add_page(self, tree: Tree) -> None:
        require = self._factory_pieces.get(tree.piece.number)
        factories = [] if require is None else [Factory(tree.root, require)]
        for page_id, line, factory in registrations(tree):
            self._page_ids.append((page_id, line))
            if factory:
                factories.append(factory)
        for body, require in factories:
            if require:
                self._page_requires += required_imports(tree, body, require)
            self._factory.read(tree, body)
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
        services = list(possible_services(source, self._provisions, bindings))
        if self._page_ids:
            services += self._page_services()
        loaded_at_start = {item.specifier for item in imports}
        loaded_later = set(lazy_imports(source)) - loaded_at_start
        undeclared = []
        if not unread:
            undeclared = [(name, line) for name, line in self._globals if not self._declares(name)]
        return Surface(
            imports=tuple(sorted(imports, key=lambda item: item.line)),
            lazy_imports=tuple(sorted(loaded_later)),
            exports=exports,
            reexports=reexports,
            stars=tuple(statements.stars),
            commonjs_names=self._commonjs_names() if is_commonjs else None,
            commonjs_value=exported_value(source, statements) if is_commonjs else None,
            module_syntax=min(statements.module_lines, default=None),
            commonjs_globals=tuple(undeclared),
            sets_globals=bool(_SETS_GLOBALS.search(source)),
            services=tuple(dict.fromkeys(services)),
            page_ids=tuple(self._page_ids),
            page_requires=tuple((item.specifier, item.line) for item in self._page_requires),
            page_awaits=tuple(self._page_awaits(unread)),
            ctx_root=_ctx_root(source),
            doubt=self._doubt(),
            unread=unread,
        )

    def _page_services(self) -> Iterator[tuple[str | None, int]]:
        """A browser part declares its names inside its factory."""
        bindings = self._factory.statements.bindings
        bindings.apply_assignments()
        yield from possible_services(self.source, self._provisions, bindings)
        if b"$mount" in self.source:
            yield REMOTES, 1

    def _page_awaits(self, unread: int | None) -> list[tuple[str | None, int]]:
        if not self._page_ids or b"inject" not in self.source:
            return []
        if unread or len(self._page_ids) > 1:
            return [(None, unread or 1)]
        return self._factory.awaited()

    def _commonjs_names(self) -> tuple[str, ...] | None:
        names = assigned_names(self.source)
        if names is None or None in self._literal_names:
            return None
        return tuple(sorted(names.union(filter(None, self._literal_names))))

    def _declares(self, name: str) -> bool:
        """A `var` counts for the whole file, in whatever block it stands."""
        hoisted = rb"var\s+%s(?![\w$])" % re.escape(name.encode())
        return name in self.statements.bindings.values or bool(re.search(hoisted, self.source))

    def _doubt(self) -> Doubt | None:
        if self._errors:
            return Doubt(min(self._errors), nodes.has_unmatched_bracket(self.source))
        statements = self.statements
        doubts = list(self._doubts)
        if self.language == "javascript":
            doubts += [Doubt(line, True) for line in statements.repeats]
            if statements.module_lines:
                doubts += [Doubt(line, True) for line in self._returns]
            if not (self._skipped or statements.drops_names):
                doubts += [Doubt(line, False) for name, line in statements.listed if not self._declares(name)]
        return min(doubts, default=None)


def _ctx_root(source: bytes) -> int | None:
    # A plugin that knows the new way keeps the old one for older hosts.
    if b"ctx.root" not in source or b"cordis.root" in source or b"Context.root" in source:
        return None
    reading = re.search(rb"\bctx\.root\b", source)
    return source.count(b"\n", 0, reading.start()) + 1 if reading else None


def javascript_doubts(tree: Tree) -> Iterator[Doubt]:
    for word in [*tree.words(b"</"), *tree.words(b"/>"), *tree.words(b"@", rb"\w")]:
        if word.parent and word.parent.type.startswith(("jsx_", "decorator")):
            yield Doubt(tree.line(word), word.parent.type != "decorator")
    for word in tree.words(b"await", _AWAITS):
        function = nodes.enclosing(word, _HAS_OWN_AWAIT) if word.type == "await" else None
        if function and function.type != "class_body" and all(child.type != "async" for child in function.children):
            yield Doubt(tree.line(word), True)
    for word in [*tree.words(b"import", rb"""\s*[\w${*"']"""), *tree.words(b"export", rb"[\s{*]")]:
        statement = word.parent
        if statement and statement.type == f"{word.type}_statement" and statement.parent != tree.root:
            yield Doubt(tree.line(word), True)


def typescript_doubts(tree: Tree) -> Iterator[Doubt]:
    """Node only strips types. It does not compile what has a meaning at run time."""
    for word in tree.words(b"enum", rb"\s"):
        if word.type == "enum" and not nodes.enclosing(word, frozenset({"ambient_declaration"})):
            yield Doubt(tree.line(word), True)


def top_level_return(tree: Tree) -> int | None:
    for statement in parts(tree.root):
        if statement.type == "return_statement":
            return tree.line(statement)
    return None


def module_lines(tree: Tree, is_top: bool) -> Iterator[int]:
    for word in tree.words(b"import", rb"\.meta\b"):
        yield tree.line(word)
        break
    if not is_top:
        return
    for word in tree.words(b"await", _AWAITS):
        if word.type == "await" and not nodes.enclosing(word, _HAS_OWN_AWAIT):
            yield tree.line(word)
            break


class Provision(NamedTuple):
    name: Expression
    line: int
    base: str | None = None
    """For `super(ctx, name)`, the class that is extended."""
    is_top_name: bool = False


class Factory(NamedTuple):
    body: Node
    """A block, or the one expression of an arrow function."""
    require: str
    """The name of its parameter. It is empty if the function has none."""


def lazy_imports(source: bytes) -> list[str]:
    return list(dict.fromkeys(name.decode(errors="replace") for name in _ANY_LOAD.findall(source)))


def required_imports(tree: Tree, block: Node, function: str = "require") -> Iterator[Import]:
    """What the block always requires."""
    end = None
    for word in tree.words(function.encode(), rb"""\s*\(\s*["'`]"""):
        call = call_of(word) if word.type == "identifier" else None
        if call and (specifier := string_of(argument(call, 0))) and (call == block or always_runs(call, block)):
            end = end or tree.end_of_certainty(block)
            if call.start_byte < end:
                yield Import(specifier, tree.line(call), Loading.REQUIRED)


def awaited_imports(tree: Tree) -> Iterator[Import]:
    for word in tree.words(b"await", rb"\s+import\s*\("):
        call = first_part(word.parent)
        function = part(call, "function")
        if not (call and function and function.type == "import"):
            continue
        specifier = string_of(argument(call, 0))
        if specifier and always_runs(call, tree.root):
            yield Import(specifier, tree.line(call), Loading.AWAITED, has_attributes=argument(call, 1) is not None)


def commonjs_globals(tree: Tree) -> Iterator[tuple[str, int]]:
    """The first line where the top level always reads each of CommonJS's global names."""
    for name in COMMONJS_GLOBALS:
        for word in tree.words(name.encode(), rb"(?![\w$])"):
            if word.type == "identifier" and always_runs(word, tree.root):
                yield name, tree.line(word)
                break


def provisions(tree: Tree) -> Iterator[Provision]:
    for word in tree.words(b"provide", _OPENS):
        name = argument(call_of(word), 0)
        # Some of DSH's services have a `provide` of their own, which takes an object.
        if name and name.type != "object":
            yield Provision(expression(tree, name), tree.line(word), None, is_top_name(tree, name))
    for word in tree.words(b"super", rb"\s*\(\s*[\w$]"):
        name = argument(call_of(word), 1)
        if name:
            base = base_of(nodes.enclosing(word, nodes.CLASSES)) or ""
            if not base.endswith("Error"):
                yield Provision(expression(tree, name), tree.line(word), base, is_top_name(tree, name))


def possible_services(
    source: bytes, candidates: list[Provision], bindings: Bindings
) -> Iterator[tuple[str | None, int]]:
    """Each service that the file may provide, and None for each whose name it does not spell out."""
    for written, line, base, is_top in candidates:
        value = bindings.behind(written)
        is_named = value.form is Form.SCALAR and bool(value.names)
        if is_named:
            yield value.names[0], line
        is_sure = is_named and (written.form is Form.SCALAR or is_top)
        if not is_sure and (base is None or base.endswith("Service") or bindings.is_service_class(base)):
            yield None, line
    for match in _STATIC_PROVIDE.finditer(source):
        yield match[1].decode(), source.count(b"\n", 0, match.start()) + 1
    yield from _unnamed_services(source, bindings)


def _unnamed_services(source: bytes, bindings: Bindings) -> Iterator[tuple[None, int]]:
    """It reaches `provide` in another way, or starts plugins whose code is not among its imports."""
    indirect = _INDIRECT.search(source) or (b".plugin(" in source and _COMPUTED_IMPORT.search(source))
    if indirect:
        yield None, source.count(b"\n", 0, indirect.start()) + 1
    if b"@deepseek-ai/dsh-" not in source:
        return
    for match in _BUILDS_ON.finditer(source):
        # A class or a plugin of the host's names its service itself.
        module, name = bindings.origin(match[1].decode())
        if module.startswith("@deepseek-ai/dsh-") and not name.endswith("Error"):
            yield None, source.count(b"\n", 0, match.start()) + 1
            return


def registrations(tree: Tree) -> Iterator[tuple[str | None, int, Factory | None]]:
    """Each use of the page's module loader: the id, the line and the factory, as far as they are spelled out."""
    for word in tree.words(b"__ModuleLoader__"):
        loader = word.parent if word.type == "property_identifier" else word
        method = part(loader.parent, "property") if loader else None
        options = argument(call_of(method), 0)
        members = {}
        if options and options.type == "object":
            members = {key_of(member): member for member in parts(options)}
        yield string_of(part(members.get("id"), "value")), tree.line(word), _factory(members.get("factory"))


def _factory(member: Node | None) -> Factory | None:
    function = nodes.unwrapped(part(member, "value") or member)
    if function is None or function.type not in nodes.FUNCTIONS:
        return None
    body = part(function, "body")
    return Factory(body, nodes.first_parameter(function)) if body else None


def is_own_require(tree: Tree) -> bool:
    """Whether the piece has `const require = createRequire(import.meta.url)`."""
    for word in tree.words(b"require", rb"\s*=\s*[\w$.]*[cC]reateRequire[\w$]*\(\s*import\.meta\.url\s*\)"):
        if word.parent and word.parent.type == "variable_declarator" and always_runs(word, tree.root):
            return True
    return False

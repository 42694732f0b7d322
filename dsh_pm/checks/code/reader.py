"""From the content of a file to its surface."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from dsh_pm.checks.code import syntax
from dsh_pm.checks.code.exports import Factory, Statements
from dsh_pm.checks.code.scope import TopLevel, base_of
from dsh_pm.checks.code.surface import EMPTY, REMOTES, UNREAD, Doubt, Import, Surface
from dsh_pm.checks.code.syntax import (
    Piece,
    always_runs,
    argument,
    call_of,
    line_of,
    part,
    parts,
    string_of,
    text_of,
    words,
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

_HAS_OWN_AWAIT = syntax.FUNCTIONS | {"class_body"}
_AWAITS = rb"""\s+[\w$]"""
"""`await (x)` may be a call of a function of that name."""

_COMMONJS_GLOBALS = ("module", "exports", "require", "__dirname", "__filename")
# Node finds the names that a CommonJS file exports without running it, from a few fixed spellings.
_COMMONJS_NAME = re.compile(rb"""exports\s*(?:\.\s*([\w$\x80-\xff]+)\s*=|[\[,]\s*["']([^"'\n]*)["'])""")
_COMMONJS_REEXPORT = re.compile(rb"exports\s*=\s*require\s*\(|__export(?:Star)?\(\s*require|exports\s*(?:\[|,)\s*[\w$]")
_MARKER = re.compile(re.escape(syntax.MARKER.decode()) + r"(\d+);")
_ANY_LOAD = re.compile(rb"""(?:import|require)\s*\(\s*["'`]([\w@#.][^"'`\s$]*)["'`]""")
_STATIC_PROVIDE = re.compile(rb"""provide["']?\s*[=:,]\s*["']([\w.:/-]+)["']""")
_INDIRECT = re.compile(rb"""provide(?:["']\]|\.(?:call|apply|bind)\()|loader\.(?:create|import)\(""")
_COMPUTED_IMPORT = re.compile(rb"""import\(\s*(?:[\w$]|`[^`]*\$\{)|require\.async\(""")
_BUILDS_ON = re.compile(rb"(?:extends\s+|plugin\(\s*)([\w$.]+)")


class _Provision(NamedTuple):
    """A call that may provide a service."""

    text: str | None
    written: str = ""
    is_top_name: bool = False
    base: str | None = None
    """For `super(ctx, name)`, the class that is extended."""


def read_surface(language: str, source: bytes) -> Surface:
    source = source.removeprefix(codecs.BOM_UTF8)
    if language == "json":
        return _json(source)
    reading = _Reading(language, source)
    for piece in syntax.split(source):
        reading.add(piece)
    return reading.surface()


def _parse(language: str, piece: Piece) -> Node | None:
    if syntax.is_dense(piece.source):
        return None
    root = syntax.parse(language, piece.source, piece.first_line)
    if not root.has_error:
        return root
    # The grammar rejects `export { _null as null }`, which popular libraries write, but takes the name in quotes.
    quoted = _NAME_LIST.sub(lambda match: _KEYWORD.sub(rb'"\1"', match[0]), piece.source)
    if quoted != piece.source:
        return syntax.parse(language, quoted, piece.first_line)
    return root


def _json(source: bytes) -> Surface:
    try:
        if not syntax.is_dense(source):
            json.loads(source.decode(errors="replace"), parse_int=str)
    except json.JSONDecodeError as error:
        return EMPTY._replace(doubt=Doubt(error.lineno, True))
    except RecursionError:
        return UNREAD
    return EMPTY


class _Reading:
    def __init__(self, language: str, source: bytes) -> None:
        self._language = language
        self._source = source
        is_split = syntax.is_dense(source)
        self._top = Statements(language, is_split, source)
        self._factory = Factory(language, is_split, source)
        self._top_pieces = {0}
        self._factory_pieces: dict[int, str] = {}
        """For each piece of a factory's own statements, the name of the factory's `require`."""
        self._skipped: list[int] = []
        self._errors: list[int] = []
        self._doubts: list[Doubt] = []
        self._returns: list[int] = []
        self._required: list[Import] = []
        self._has_own_require = False
        self._globals: list[tuple[int, str]] = []
        self._literal_names: set[str | None] = set()
        self._provisions: set[_Provision] = set()
        self._page_ids: list[tuple[str | None, int]] = []
        self._page_requires: list[tuple[str, int]] = []

    def add(self, piece: Piece) -> None:
        is_top = piece.number in self._top_pieces
        root = _parse(self._language, piece)
        if (root is None or root.has_error) and re.search(rb"provide\b|Service\b", piece.source):
            self._provisions.add(_Provision(None))
        if root is None:
            self._skipped.append(piece.first_line)
            return
        self._provisions.update(_provisions(root, self._top.scope))
        error_line = syntax.first_error(root)
        if error_line:
            # After an error, the parser may take any statement for a top-level one.
            self._errors.append(error_line)
            if is_top:
                self._top.read_imports(root, before=error_line)
            return
        if self._language == "javascript":
            self._doubts += _javascript_doubts(root)
        else:
            self._doubts += _typescript_doubts(root)
        self._top.module_lines += map(line_of, words(root, b"import", rb"\.meta\b"))
        self._literal_names.update(_literal_names(root))
        if is_top:
            self._add_top_level(root)
        if piece.number in self._factory_pieces:
            self._add_factory(root, self._factory_pieces[piece.number])
        for word in words(root, b"__ModuleLoader__"):
            self._add_registration(word)

    def _add_top_level(self, root: Node) -> None:
        self._top_pieces.update(_markers(root))
        self._top.read(root)
        self._top.imports += _awaited_imports(root)
        self._required += _required_imports(root, "require")
        self._returns += [line_of(statement) for statement in parts(root) if statement.type == "return_statement"]
        for word in words(root, b"await", _AWAITS):
            if word.type == "await" and not syntax.enclosing(word, _HAS_OWN_AWAIT):
                self._top.module_lines.append(line_of(word))
        for word in words(root, b"require", rb"\s*=\s*[\w$.]*[cC]reateRequire[\w$]*\(\s*import\.meta\.url\s*\)"):
            if word.parent and word.parent.type == "variable_declarator" and always_runs(word, root):
                self._has_own_require = True
        for name in _COMMONJS_GLOBALS:
            for word in words(root, name.encode(), rb"(?![\w$])"):
                if word.type == "identifier" and always_runs(word, root):
                    self._globals.append((line_of(word), name))
                    break

    def _add_registration(self, word: Node) -> None:
        """Read a use of the page's module loader: the id and the factory, as far as they are spelled out."""
        loader = word.parent if word.type == "property_identifier" else word
        options = argument(call_of(part(loader.parent, "property")), 0) if loader else None
        members = {}
        if options and options.type == "object":
            members = {syntax.key_of(member): part(member, "value") or member for member in parts(options)}
        self._page_ids.append((string_of(members.get("id")), line_of(word)))
        function = syntax.unwrapped(members.get("factory"))
        body = part(function, "body")
        if function and function.type in syntax.FUNCTIONS and body:
            self._add_factory(body, syntax.first_parameter(function))

    def _add_factory(self, body: Node, require: str) -> None:
        if require:
            self._page_requires += [(item.specifier, item.line) for item in _required_imports(body, require)]
        self._factory.read(body)
        self._factory_pieces.update(dict.fromkeys(_markers(body), require))

    def surface(self) -> Surface:
        source = self._source
        top = self._top
        top.scope.apply_assignments()
        self._factory.scope.apply_assignments()
        unread = min(filter(None, [*self._skipped, *self._errors, top.first_dropped_export]), default=None)
        is_commonjs = not (unread or top.module_lines)
        imports = list(top.imports)
        if self._has_own_require or not (top.module_lines or "require" in top.scope.values):
            imports += self._required
        named_anywhere = {name.decode(errors="replace") for name in _ANY_LOAD.findall(source)}
        undeclared = [(line, name) for line, name in self._globals if not (unread or self._declares(name))]
        exports, reexports = top.exports()
        if not self._page_ids and b"__ModuleLoader__" in source:
            self._page_ids.append((None, 1))
        return Surface(
            imports=tuple(sorted(imports, key=lambda item: item.line)),
            lazy_imports=tuple(sorted(named_anywhere - {item.specifier for item in imports})),
            exports=exports,
            reexports=reexports,
            stars=tuple(top.stars),
            commonjs_names=self._commonjs_names() if is_commonjs else None,
            commonjs_value=top.commonjs_value() if is_commonjs else None,
            module_syntax=min(top.module_lines, default=None),
            commonjs_global=min(undeclared, key=lambda use: use[0], default=None),
            sets_globals=bool(_SETS_GLOBALS.search(source)),
            services=tuple(sorted(set(self._services()), key=str)),
            page_ids=tuple(self._page_ids),
            page_requires=tuple(self._page_requires),
            page_awaits=tuple(self._page_awaits(unread)),
            ctx_root=_ctx_root(source),
            doubt=self._doubt(),
            unread=unread,
        )

    def _services(self) -> Iterator[str | None]:
        """Yield each service that the file may provide, and None if it does not spell out all their names."""
        source = self._source
        yield from map(bytes.decode, _STATIC_PROVIDE.findall(source))
        # It reaches `provide` in another way, or starts plugins whose code is not among its imports.
        if _INDIRECT.search(source) or (b".plugin(" in source and _COMPUTED_IMPORT.search(source)):
            yield None
        yield from self._services_in(self._top.scope)
        if self._page_ids:
            # A browser part declares its names inside its factory.
            yield from self._services_in(self._factory.scope)
            if b"$mount" in source:
                yield REMOTES

    def _services_in(self, scope: TopLevel) -> Iterator[str | None]:
        for text, written, is_top_name, base in self._provisions:
            name = text or string_of(scope.named(written).node)
            if name:
                yield name
            is_sure = text or (name and is_top_name)
            if not is_sure and (base is None or base.endswith("Service") or scope.is_service_class(base)):
                yield None
        if b"@deepseek-ai/dsh-" in self._source:
            for built_on in set(_BUILDS_ON.findall(self._source)):
                # A class or a plugin of the host's names its service itself.
                module, exported = scope.origin(built_on.decode())
                if module.startswith("@deepseek-ai/dsh-") and not exported.endswith("Error"):
                    yield None

    def _page_awaits(self, unread: int | None) -> list[tuple[str | None, int]]:
        if not self._page_ids or b"inject" not in self._source:
            return []
        if unread or len(self._page_ids) > 1:
            return [(None, unread or 1)]
        return self._factory.awaited()

    def _commonjs_names(self) -> tuple[str, ...] | None:
        if None in self._literal_names or _COMMONJS_REEXPORT.search(self._source):
            return None
        names = set(filter(None, self._literal_names))
        for dotted, quoted in _COMMONJS_NAME.findall(self._source):
            names.add((dotted or quoted).decode(errors="replace"))
        return tuple(sorted(names))

    def _declares(self, name: str) -> bool:
        """A `var` counts for the whole file, in whatever block it stands."""
        hoisted = rb"var\s+%s(?![\w$])" % re.escape(name.encode())
        return name in self._top.scope.values or bool(re.search(hoisted, self._source))

    def _doubt(self) -> Doubt | None:
        if self._errors:
            return Doubt(min(self._errors), syntax.has_unmatched_bracket(self._source))
        top = self._top
        doubts = list(self._doubts)
        if self._language == "javascript":
            doubts += [Doubt(line, True) for line in top.repeats]
            if top.module_lines:
                doubts += [Doubt(line, True) for line in self._returns]
            if not (self._skipped or top.drops_names):
                doubts += [Doubt(line, False) for name, line in top.listed if not self._declares(name)]
        return min(doubts, default=None)


def _markers(block: Node) -> Iterator[int]:
    """Yield the numbers of the pieces that were taken from among a block's own statements."""
    if syntax.mentions(block, syntax.MARKER):
        for statement in block.named_children:
            marker = _MARKER.match(syntax.short(statement))
            if marker:
                yield int(marker[1])


def _ctx_root(source: bytes) -> int | None:
    # A plugin that knows the new way keeps the old one for older hosts.
    if b"ctx.root" not in source or b"cordis.root" in source or b"Context.root" in source:
        return None
    reading = re.search(rb"\bctx\.root\b", source)
    return source.count(b"\n", 0, reading.start()) + 1 if reading else None


def _javascript_doubts(root: Node) -> Iterator[Doubt]:
    for word in [*words(root, b"</"), *words(root, b"/>"), *words(root, b"@", rb"\w")]:
        if word.parent and word.parent.type.startswith(("jsx_", "decorator")):
            yield Doubt(line_of(word), word.parent.type != "decorator")
    for word in words(root, b"await", _AWAITS):
        function = syntax.enclosing(word, _HAS_OWN_AWAIT) if word.type == "await" else None
        if function and function.type != "class_body" and not syntax.has_child(function, "async"):
            yield Doubt(line_of(word), True)
    for word in [*words(root, b"import", rb"""\s*[\w${*"']"""), *words(root, b"export", rb"[\s{*]")]:
        statement = word.parent
        if statement and statement.type == f"{word.type}_statement" and statement.parent != root:
            yield Doubt(line_of(word), True)


def _typescript_doubts(root: Node) -> Iterator[Doubt]:
    """Node only strips types. It does not compile what has a meaning at run time."""
    for word in words(root, b"enum", rb"\s"):
        if word.type == "enum" and not syntax.enclosing(word, frozenset({"ambient_declaration"})):
            yield Doubt(line_of(word), True)


def _required_imports(block: Node, function: str) -> Iterator[Import]:
    """Yield what a block, or the one expression of an arrow function, always requires."""
    is_expression = block.type not in syntax.BLOCKS
    holder = block.parent if is_expression and block.parent else block
    end = None
    for word in words(block, function.encode(), rb"""\s*\(\s*["'`]"""):
        call = call_of(word)
        specifier = string_of(argument(call, 0))
        if word.type == "identifier" and call and specifier and always_runs(call, holder):
            end = end or syntax.end_of_certainty(block)
            if call.start_byte < end:
                yield Import(specifier, line_of(call), is_require=True)


def _awaited_imports(root: Node) -> Iterator[Import]:
    for word in words(root, b"await", rb"\s+import\s*\("):
        call = syntax.first_part(word.parent)
        specifier = string_of(argument(call, 0))
        if call and syntax.callee_of(call) == "import" and specifier and always_runs(call, root):
            yield Import(specifier, line_of(call), has_attributes=argument(call, 1) is not None)


def _literal_names(root: Node) -> Iterator[str | None]:
    """Yield the names in each `module.exports = {...}`. None stands for those of another module."""
    for word in words(root, b"exports", rb"\s*=\s*\{"):
        literal = part(word.parent and word.parent.parent, "right")
        while literal and literal.type != "object":
            literal = syntax.first_part(literal)
        for member in parts(literal):
            value = part(member, "value")
            if member.type == "spread_element":
                if syntax.mentions(member, b"require"):
                    yield None
            elif value and value.type != "call_expression" and not re.match(r"[^\W\d]|\$", text_of(value)):
                break  # Node stops reading at the first value that does not begin with a name.
            else:
                yield syntax.key_of(member)


def _provisions(root: Node, scope: TopLevel) -> Iterator[_Provision]:
    names: list[tuple[Node, str | None]] = []
    for word in words(root, b"provide", rb"\s*(?:\?\.)?\("):
        name = argument(call_of(word), 0)
        # Some of DSH's services have a `provide` of their own, which takes an object.
        if name and name.type != "object":
            names.append((name, None))
    for word in words(root, b"super", rb"\s*\(\s*[\w$]"):
        name = argument(call_of(word), 1)
        if name:
            names.append((name, base_of(syntax.enclosing(word, syntax.CLASSES))))
    for name, extended in names:
        if not (extended and extended.endswith("Error")):
            yield _Provision(string_of(name), syntax.short(name), scope.is_top_name(name), extended)

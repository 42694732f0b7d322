"""The calls that matter at load: `require`, `import`, providing a service, and registering with the page."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from dsh_pm.analysis import tree as nodes
from dsh_pm.analysis.bindings import Bindings, Expression, Form, base_of, expression, is_top_name
from dsh_pm.analysis.surface import Import, Loading
from dsh_pm.analysis.tree import Tree, always_runs, argument, call_of, first_part, key_of, part, parts, string_of

COMMONJS_GLOBALS = ("module", "exports", "require", "__dirname", "__filename")
_OPENS = rb"\s*(?:\?\.)?\("
_ANY_LOAD = re.compile(rb"""(?:import|require)\s*\(\s*["'`]([\w@#.][^"'`\s$]*)["'`]""")
_STATIC_PROVIDE = re.compile(rb"""provide["']?\s*[=:,]\s*["']([\w.:/-]+)["']""")
_INDIRECT = re.compile(rb"""provide(?:["']\]|\.(?:call|apply|bind)\()|loader\.(?:create|import)\(""")
_COMPUTED_IMPORT = re.compile(rb"""import\(\s*(?:[\w$]|`[^`]*\$\{)""")
_BUILDS_ON = re.compile(rb"(?:extends\s+|plugin\(\s*)([\w$.]+)")


class Provision(NamedTuple):
    name: Expression
    line: int
    base: str | None = None
    """For `super(ctx, name)`, the class that is extended."""
    is_top_name: bool = False


class Factory(NamedTuple):
    """The function that a browser half hands to the page."""

    body: Node
    require: str


def lazy_imports(source: bytes) -> list[str]:
    return list(dict.fromkeys(name.decode(errors="replace") for name in _ANY_LOAD.findall(source)))


def required_imports(tree: Tree, block: Node, function: str = "require") -> Iterator[Import]:
    """What the block always requires."""
    end = None
    for word in tree.words(function.encode(), rb"""\s*\(\s*["'`]"""):
        call = call_of(word) if word.type == "identifier" else None
        if call and (specifier := string_of(argument(call, 0))) and always_runs(call, block):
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
        if name:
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
    require = nodes.first_parameter(function)
    if body and require and body.type == "statement_block":
        return Factory(body, require)
    return None


def is_own_require(tree: Tree) -> bool:
    """Whether the piece has `const require = createRequire(import.meta.url)`."""
    for word in tree.words(b"require", rb"\s*=\s*[\w$.]*[cC]reateRequire[\w$]*\(\s*import\.meta\.url\s*\)"):
        if word.parent and word.parent.type == "variable_declarator" and always_runs(word, tree.root):
            return True
    return False

"""Syntax errors that the grammar lets through, and the marks of an ES module beyond `import` and `export`."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.analysis import tree as nodes
from dsh_pm.analysis.surface import Doubt
from dsh_pm.analysis.tree import Tree, parts

_HAS_OWN_AWAIT = nodes.FUNCTIONS | {"class_body"}
_AWAITS = rb"""\s+[\w$]"""
"""`await (x)` may be a call of a function of that name."""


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

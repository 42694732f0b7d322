"""JavaScript, TypeScript and shell as syntax trees, so that comments and prose are not taken for code."""

from __future__ import annotations

import importlib
from functools import cache

from tree_sitter import Language, Node, Parser, Query, QueryCursor

_GRAMMARS = {
    "javascript": ("tree_sitter_javascript", "language"),
    "typescript": ("tree_sitter_typescript", "language_typescript"),
    "tsx": ("tree_sitter_typescript", "language_tsx"),
    "shell": ("tree_sitter_bash", "language"),
}


@cache
def _language(name: str) -> Language:
    module, function = _GRAMMARS[name]
    return Language(getattr(importlib.import_module(module), function)())


@cache
def _query(language: str, pattern: str) -> Query:
    return Query(_language(language), pattern)


def parse(language: str, source: bytes) -> Node:
    return Parser(_language(language)).parse(source).root_node


def captures(language: str, pattern: str, root: Node) -> dict[str, list[Node]]:
    return QueryCursor(_query(language, pattern)).captures(root)


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def first_error(node: Node) -> int | None:
    """The line of the first part that did not parse."""
    if not node.has_error:
        return None
    while broken := next((child for child in node.children if child.has_error), None):
        node = broken
    return line_of(node)

"""JavaScript, TypeScript and shell as syntax trees, so that comments and prose are not taken for code."""

from __future__ import annotations

import importlib
import re
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tree_sitter import Language, Node, Query

_GRAMMARS = {
    "javascript": ("tree_sitter_javascript", "language"),
    "typescript": ("tree_sitter_typescript", "language_typescript"),
    "tsx": ("tree_sitter_typescript", "language_tsx"),
    "shell": ("tree_sitter_bash", "language"),
}
_MAYBE_IMPORT = (
    re.compile(rb"""from\s*["']([^"'\s]+)["']"""),
    re.compile(rb"""import\s*["']([^"'\s]+)["']"""),
    re.compile(rb"""require\(\s*["']([^"'\s]+)["']\s*\)"""),
)
_EAGER_IMPORTS = """
(program [(import_statement source: (string) @name) (export_statement source: (string) @name)])
(program (_ [
  (variable_declarator value: (call_expression function: (identifier) @call arguments: (arguments . (string) @name)))
  (call_expression function: (identifier) @call arguments: (arguments . (string) @name))
  (assignment_expression right: (call_expression function: (identifier) @call arguments: (arguments . (string) @name)))
]) (#eq? @call "require"))
"""


@cache
def _language(name: str) -> Language:
    from tree_sitter import Language

    module, function = _GRAMMARS[name]
    return Language(getattr(importlib.import_module(module), function)())


@cache
def _query(language: str, pattern: str) -> Query:
    from tree_sitter import Query

    return Query(_language(language), pattern)


def parse(language: str, source: bytes) -> Node:
    from tree_sitter import Parser

    return Parser(_language(language)).parse(source).root_node


def captures(language: str, pattern: str, root: Node) -> dict[str, list[Node]]:
    from tree_sitter import QueryCursor

    return QueryCursor(_query(language, pattern)).captures(root)


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def possible_imports(source: bytes) -> dict[str, int]:
    """A quick superset of `eager_imports`, without lines, which spares healthy code the parse."""
    return {name.decode(errors="replace"): 0 for pattern in _MAYBE_IMPORT for name in pattern.findall(source)}


def eager_imports(source: bytes) -> dict[str, int]:
    """What a JavaScript module imports as soon as it loads, each with its line."""
    found = captures("javascript", _EAGER_IMPORTS, parse("javascript", source)).get("name", [])
    return {text_of(node)[1:-1]: line_of(node) for node in found}


def first_error(node: Node) -> int | None:
    """The line of the first part that did not parse."""
    if not node.has_error:
        return None
    while broken := next((child for child in node.children if child.has_error), None):
        node = broken
    return line_of(node)

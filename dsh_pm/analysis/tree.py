"""The syntax tree of one piece, and the questions that several readers ask of it.

Walking a whole tree from Python is slow, and so is compiling a query. So a reader finds a word in the bytes, and looks
only at the nodes around it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property

from tree_sitter import Node

from dsh_pm.analysis.pieces import MARKER, Piece
from dsh_pm.formats import syntax
from dsh_pm.formats.syntax import text_of

FUNCTIONS = frozenset(
    {"function_declaration", "function_expression", "arrow_function", "method_definition"}
    | {"generator_function", "generator_function_declaration"}
)
NAMES = ("identifier", "shorthand_property_identifier")
CLASSES = frozenset({"class", "class_declaration", "abstract_class_declaration"})
DECLARATIONS = ("lexical_declaration", "variable_declaration", "using_declaration")
_WRAPPERS = ("parenthesized_expression", "as_expression", "satisfies_expression", "non_null_expression")
_RUNS_ALL_PARTS = frozenset(
    {"expression_statement", "export_statement", "return_statement", "variable_declarator", "assignment_expression"}
    | {"call_expression", "new_expression", "arguments", "member_expression", "subscript_expression"}
    | {"sequence_expression", "await_expression", "object", "pair", "array", "spread_element"}
    | {"template_string", "template_substitution", *DECLARATIONS, *_WRAPPERS}
)
_RUNS_FIRST_PART = ("binary_expression", "ternary_expression", "if_statement")
_MARKER_STATEMENT = re.compile(re.escape(MARKER) + rb"(\d+);")
_MAX_DEPTH = 40


class Tree:
    def __init__(self, language: str, piece: Piece) -> None:
        self.piece = piece
        self.root = syntax.parse(language, piece.source)

    @cached_property
    def is_partial(self) -> bool:
        return self.piece.number > 0 or MARKER in self.piece.source

    def line(self, node: Node) -> int:
        return self.piece.first_line + node.start_point[0]

    def words(self, word: bytes, followed_by: bytes = b"") -> Iterator[Node]:
        """The tokens that are this word, and not a part of a comment, a string or a longer name."""
        for match in re.finditer(re.escape(word) + b"(?=%s)" % followed_by, self.piece.source):
            node = self.root.descendant_for_byte_range(*match.span())
            if node and node.byte_range == match.span() and node.type != "string_fragment":
                yield node

    def mentions(self, node: Node, *words: bytes) -> bool:
        return any(self.piece.source.find(word, *node.byte_range) >= 0 for word in words)

    def markers(self, block: Node) -> list[int]:
        """The pieces that were taken from among a block's own statements."""
        if not self.mentions(block, MARKER):
            return []
        numbers = []
        for statement in block.named_children:
            marker = _MARKER_STATEMENT.match(self.piece.source, statement.start_byte)
            if marker:
                numbers.append(int(marker[1]))
        return numbers

    def end_of_certainty(self, block: Node) -> int:
        """The offset of the first statement that may leave the block early."""
        for child in block.named_children:
            if child.type in ("if_statement", "try_statement") and self.mentions(child, b"return"):
                return child.end_byte
        return block.end_byte


def part(node: Node | None, field: str) -> Node | None:
    return node.child_by_field_name(field) if node else None


def parts(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []


def first_part(node: Node | None) -> Node | None:
    return next(iter(parts(node)), None)


def part_of_type(node: Node | None, node_type: str) -> Node | None:
    for child in parts(node):
        if child.type == node_type:
            return child
    return None


def unwrapped(node: Node | None) -> Node | None:
    while node and node.type in _WRAPPERS:
        node = first_part(node)
    return node


def string_of(node: Node | None) -> str | None:
    """The value of a string that is written plainly."""
    node = unwrapped(node)
    if node is None or node.type not in ("string", "template_string") or node.end_byte - node.start_byte > 1000:
        return None
    return text_of(node)[1:-1] if all(child.type == "string_fragment" for child in node.named_children) else None


def name_of(node: Node | None) -> str:
    """A name, whether it is written bare or in quotes."""
    return text_of(node)[1:-1] if node and node.type == "string" else text_of(node)


def key_of(member: Node) -> str:
    """The key of a member of an object or a class."""
    if member.type == "shorthand_property_identifier":
        return text_of(member)
    return name_of(part(member, "key") or part(member, "name") or part(member, "property"))


def call_of(callee: Node | None) -> Node | None:
    """The call that a name, or the member that it ends, is the function of."""
    if callee and callee.type == "property_identifier":
        callee = callee.parent
    call = callee.parent if callee else None
    return call if call and call.type == "call_expression" and part(call, "function") == callee else None


def argument(call: Node | None, index: int) -> Node | None:
    given = parts(part(call, "arguments"))
    return given[index] if index < len(given) else None


def first_parameter(function: Node | None) -> str:
    first = part(function, "parameter") or first_part(part(function, "parameters"))
    return text_of(part(first, "pattern") or first)


def always_runs(node: Node, block: Node) -> bool:
    """Whether running the block evaluates the node, with no condition, function or `try` in between."""
    for _ in range(_MAX_DEPTH):
        parent = node.parent
        if parent is None or parent == block:
            return parent is not None
        if parent.type == "call_expression" and b"?." in (parent.text or b"")[: node.start_byte - parent.start_byte]:
            return False
        if parent.type not in _RUNS_ALL_PARTS and not (parent.type in _RUNS_FIRST_PART and parts(parent)[0] == node):
            return False
        node = parent
    return False


def enclosing(node: Node, types: frozenset[str]) -> Node | None:
    above = node.parent
    while above and above.type not in types:
        above = above.parent
    return above


def inner_names(node: Node) -> Iterator[str]:
    """The names that the functions and blocks around a node declare, without those of the top level."""
    above = node.parent
    while above and above.parent:
        yield from declared_names(part(above, "parameter") or part(above, "parameters"))
        if above.type == "for_in_statement":
            yield from declared_names(part(above, "left"))
        yield from _declared_by(part(above, "initializer"))
        if above.type in ("statement_block", "switch_case", "switch_default"):
            for statement in parts(above):
                yield from _declared_by(statement)
        above = above.parent


def _declared_by(statement: Node | None) -> Iterator[str]:
    if statement and statement.type in DECLARATIONS:
        for declarator in parts(statement):
            yield from declared_names(part(declarator, "name"))
    else:
        yield from declared_names(part(statement, "name"))


def declared_names(pattern: Node | None) -> Iterator[str]:
    """The names that a declaration binds, however it takes its value apart."""
    pending = [pattern]
    for node in pending:
        if node and node.type in ("identifier", "type_identifier", "shorthand_property_identifier_pattern"):
            yield text_of(node)
        elif node and (inner := part(node, "left") or part(node, "value")):
            pending.append(inner)
        else:
            pending.extend(parts(node))

"""JavaScript, TypeScript and shell as syntax trees, so that comments and prose are not taken for code.

A large file is cut into pieces, so that memory holds the tree of one piece at a time.
"""

from __future__ import annotations

import importlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from tree_sitter import Language, Node, Parser, Query, QueryCursor, Range

FUNCTIONS = frozenset(
    {"function_declaration", "function_expression", "arrow_function", "method_definition"}
    | {"generator_function", "generator_function_declaration"}
)
NAMES = ("identifier", "shorthand_property_identifier")
CLASSES = frozenset({"class", "class_declaration", "abstract_class_declaration"})
DECLARATIONS = ("lexical_declaration", "variable_declaration", "using_declaration")
BLOCKS = ("program", "statement_block")
BRANCHES = frozenset(
    {"if_statement", "try_statement", "switch_statement", "statement_block", "labeled_statement"}
    | {"for_statement", "for_in_statement", "while_statement", "do_statement"}
)
_WRAPPERS = ("parenthesized_expression", "as_expression", "satisfies_expression", "non_null_expression")
_RUNS_ALL_PARTS = frozenset(
    {"expression_statement", "export_statement", "return_statement", "variable_declarator", "assignment_expression"}
    | {"call_expression", "new_expression", "arguments", "member_expression", "subscript_expression"}
    | {"sequence_expression", "await_expression", "object", "pair", "array", "spread_element"}
    | {"template_string", "template_substitution", *DECLARATIONS, *_WRAPPERS}
)
_RUNS_FIRST_PART = ("binary_expression", "ternary_expression", "if_statement")
_MAX_DEPTH = 40
_NO_END = 2**32 - 1
_GRAMMARS = {
    "javascript": ("tree_sitter_javascript", "language"),
    "typescript": ("tree_sitter_typescript", "language_typescript"),
    "tsx": ("tree_sitter_typescript", "language_tsx"),
    "shell": ("tree_sitter_bash", "language"),
}

MARKER = b"$dshpm_piece_"
"""With a number, the statement that stands where a piece was taken out."""

_PIECE_BYTES = 64 << 10
_PUNCTUATION = b",;()[]{}+-*=<>!&|?:."
_MAX_PUNCTUATION = 150_000
"""A syntax tree takes some 400 bytes for each of these marks."""

_SKIPPED = rb"""//[^\n]*|/\*(?s:.*?)\*/|"(?:[^"\\\n]++|\\\r?(?s:.))*+"|'(?:[^'\\\n]++|\\\r?(?s:.))*+'|`|/"""
_GAP = rb"(?:\s++|//[^\n]*+|/\*(?s:.*?)\*/)*+"
_DECLARATION = (
    _GAP + rb"(?:(?:var|let|const|class|function|async function|export|import)\s+[\w$]|export\s*[{*]|import[{*])"
)
_STATEMENT_START = rb"|;(?=" + _DECLARATION + rb"|\r?\n(?!else\b|while\b)[\w$])|\n(?=(?:var|let|const|export|import) )"
_BLOCKS = re.compile(_SKIPPED + rb"|\{|\}" + _STATEMENT_START)
_BRACKETS = re.compile(_SKIPPED + rb"|[(){}\[\]]")
_DECLARATION_FOLLOWS = re.compile(_DECLARATION)
_CASES = re.compile(_GAP + rb"(?:case|default)\b")
_TEMPLATE_TEXT = re.compile(rb"(?:[^`\\$]++|\\(?s:.)|\$(?!\{))*+(`|\$\{)?")
_REGEX = re.compile(rb"(?:[^/\\\[\n]++|\\.|\[(?:[^\]\\\n]++|\\.)*+\])++/")
_OPERAND_END = re.compile(rb"""(?:[\w$)\]"'`\x80-\xff]|\+\+|--)\Z""")
_KEYWORD_END = re.compile(rb"(?<![\w$.])(?:return|typeof|case|in|of|do|else|void|delete|throw|yield|await|default)\Z")
_OPENER = {b")": b"(", b"]": b"[", b"}": b"{"}


@cache
def _language(name: str) -> Language:
    module, function = _GRAMMARS[name]
    return Language(getattr(importlib.import_module(module), function)())


@cache
def _query(language: str, pattern: str) -> Query:
    return Query(_language(language), pattern)


def parse(language: str, source: bytes, first_line: int = 1) -> Node:
    whole = Range((first_line - 1, 0), (_NO_END, _NO_END), 0, _NO_END)
    return Parser(_language(language), included_ranges=[whole]).parse(source).root_node


def captures(language: str, pattern: str, root: Node) -> dict[str, list[Node]]:
    return QueryCursor(_query(language, pattern)).captures(root)


def words(root: Node, word: bytes, followed_by: bytes = b"") -> Iterator[Node]:
    """Yield the tokens that are this word, and not a part of a comment, a string or a longer name.

    Walking a whole tree from Python is slow, and so is compiling a query. So this finds the word in the bytes.
    """
    for match in re.finditer(re.escape(word) + b"(?=%s)" % followed_by, root.text or b""):
        span = (root.start_byte + match.start(), root.start_byte + match.end())
        node = root.descendant_for_byte_range(*span)
        if node and node.byte_range == span and node.type != "string_fragment":
            yield node


def mentions(node: Node, *choices: bytes) -> bool:
    text = node.text or b""
    return any(word in text for word in choices)


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def short(node: Node | None, limit: int = 200) -> str:
    """Return the text of a node, unless it is long: in a chain of calls, copying would take quadratic time."""
    return text_of(node) if node and node.end_byte - node.start_byte <= limit else ""


def line_of(node: Node) -> int:
    return node.start_point[0] + 1


def first_error(node: Node) -> int | None:
    """The line of the first part that did not parse."""
    if not node.has_error:
        return None
    while broken := next((child for child in node.children if child.has_error), None):
        node = broken
    return line_of(node)


def part(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def parts(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"] if node else []


def first_part(node: Node | None) -> Node | None:
    return next(iter(parts(node)), None)


def part_of_type(node: Node | None, node_type: str) -> Node | None:
    for child in parts(node):
        if child.type == node_type:
            return child
    return None


def has_child(node: Node, node_type: str) -> bool:
    """Whether the node has this keyword, or a part of this type."""
    return any(child.type == node_type for child in node.children)


def unwrapped(node: Node | None) -> Node | None:
    while node and node.type in _WRAPPERS:
        node = first_part(node)
    return node


def string_of(node: Node | None) -> str | None:
    """The value of a string that is written plainly."""
    node = unwrapped(node)
    if node is None or node.type not in ("string", "template_string") or node.end_byte - node.start_byte > 1000:
        return None
    if any(child.type != "string_fragment" for child in node.named_children):
        return None
    return text_of(node)[1:-1]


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
    if call and call.type == "call_expression" and part(call, "function") == callee:
        return call
    return None


def callee_of(call: Node | None) -> str:
    return short(part(call, "function") or part(call, "constructor"))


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


def end_of_certainty(block: Node) -> int:
    """The offset after the first statement that may leave the block early."""
    for child in block.named_children:
        if child.type in BRANCHES and mentions(child, b"return"):
            return child.end_byte
    return block.end_byte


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


class Piece(NamedTuple):
    number: int
    first_line: int
    source: bytes


class _Span(NamedTuple):
    start: int
    end: int
    number: int
    holes: list[_Span]


@dataclass
class _Block:
    start: int
    cuts: tuple[int, int] | None = None
    """Where the current run of statements starts, and where its last statement starts."""
    holes: list[_Span] = field(default_factory=list)


def is_dense(source: bytes, limit: int | None = None) -> bool:
    """Whether the source is too much for one syntax tree. `limit` is a number of punctuation marks."""
    if len(source) > 8 << 20:
        return True
    punctuation = len(source) - len(source.translate(None, _PUNCTUATION))
    return punctuation > (limit or _MAX_PUNCTUATION)


def split(source: bytes) -> Iterator[Piece]:
    """Piece 0 is what remains of the file. A piece comes after the one that holds its marker."""
    if not is_dense(source):
        yield Piece(0, 1, source)
        return
    spans = _spans(source)
    edges: set[int] = set()
    for span in spans:
        edges.update((span.start, span.end))
    lines = {0: 1}
    for before, offset in pairwise(sorted(edges)):
        lines[offset] = lines[before] + source.count(b"\n", before, offset)
    for span in reversed(spans):
        chunks = []
        position = span.start
        for hole in span.holes:
            marker = b";%s%d;" % (MARKER, hole.number)
            chunks += [source[position : hole.start], marker, b"\n" * (lines[hole.end] - lines[hole.start])]
            position = hole.end
        yield Piece(span.number, lines[span.start], b"".join([*chunks, source[position : span.end]]))


def _spans(source: bytes) -> list[_Span]:
    spans: list[_Span] = []
    blocks = [_Block(0, (0, 0))]
    for token, end in _tokens(source, _BLOCKS):
        if token == b"{":
            blocks.append(_Block(end))
            continue
        if token == b"}" and len(blocks) > 1:
            blocks[-2].holes.extend(blocks.pop().holes)
        if token != b"}" or _DECLARATION_FOLLOWS.match(source, end):
            _cut(source, blocks[-1], end, spans)
    holes = []
    for block in blocks:
        holes += block.holes
    return [*spans, _Span(0, len(source), 0, holes)]


def _cut(source: bytes, block: _Block, position: int, spans: list[_Span]) -> None:
    """A statement starts at the position. Take out the run before it, once that is long enough."""
    start, last = block.cuts or (position, position)
    block.cuts = (start, position)
    if position - start < _PIECE_BYTES or _CASES.match(source, block.start):
        return
    # A huge statement goes alone: if it proves too dense, its neighbours are still read.
    edges = [start, position]
    if position - last > _PIECE_BYTES and last > start:
        edges = [start, last, position]
    for first, end in pairwise(edges):
        inside = []
        outside = []
        for hole in block.holes:
            if first <= hole.start < end:
                inside.append(hole)
            else:
                outside.append(hole)
        span = _Span(first, end, len(spans) + 1, inside)
        spans.append(span)
        block.holes = sorted([*outside, span])
    block.cuts = (position, position)


def has_unmatched_bracket(source: bytes) -> bool:
    """True of no version of JavaScript, so it tells a syntax error from a gap in the grammar."""
    opened: list[bytes] = []
    for token, _ in _tokens(source, _BRACKETS):
        if token not in _OPENER:
            opened.append(token)
        elif not opened or opened.pop() != _OPENER[token]:
            return True
    return bool(opened)


def _tokens(source: bytes, pattern: re.Pattern[bytes]) -> Iterator[tuple[bytes, int]]:
    """The marks that lie outside comments, strings and regular expressions, each with its end."""
    position = source.find(b"\n") + 1 if source.startswith(b"#!") else 0
    in_template: list[bool] = []
    while match := pattern.search(source, position):
        start, position = match.span()
        if position - start > 1:
            continue
        token = match[0]
        if token == b"/":
            position = _past_slash(source, start)
        elif token == b"`" or (token == b"}" and in_template and in_template.pop()):
            text = _TEMPLATE_TEXT.match(source, position)
            assert text
            position = text.end()
            if text[1] == b"${":
                in_template.append(True)
        else:
            if token == b"{":
                in_template.append(False)
            yield token, position


def _past_slash(source: bytes, slash: int) -> int:
    before = source[max(0, slash - 80) : slash].rstrip()[-12:]
    is_division = _OPERAND_END.search(before) and not _KEYWORD_END.search(before)
    literal = None if is_division else _REGEX.match(source, slash + 1)
    return literal.end() if literal else slash + 1

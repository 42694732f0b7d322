"""Cutting a large JavaScript file into pieces, so that memory holds the syntax tree of one piece at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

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

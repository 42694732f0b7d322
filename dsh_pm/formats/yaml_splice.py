"""The changes to a YAML text that set, add or cut one member. `yaml_edit` makes them, and checks the result."""

from __future__ import annotations

import re

from dsh_pm.formats.values import KeyPath, Splice, Value
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_parse import Node
from dsh_pm.formats.yaml_render import after_colon, block, entry, indent, inline, list_item

_FIRST_LINE_COMMENT = re.compile(r"- [^#'\"\n]*?([ \t]+#[^\r\n]*)(?=\r?\n)")


def joined(document: Document, lines: list[str], column: int) -> str:
    return document.eol.join([lines[0], *indent(lines[1:], column)])


def replaced(document: Document, path: KeyPath, value: Value) -> str:
    """Return the text with another value at the path."""
    text = document.text
    node = document.node(path)
    if node is None or (not path and node.start == node.end):
        if text and not text.endswith("\n"):
            text += document.eol
        return text + joined(document, block(value), 0) + document.eol
    if document.comments(node.start, node.end) and not node.children:
        # A comment between empty brackets stays between them.
        return text[: node.start] + inline(value, in_flow=True)[:-1] + text[node.start + 1 :]
    start = node.start
    column = document.column(start)
    lines = block(value)
    member = document.member(path)
    if member:
        parent, position = member
        if parent.style == "flow":
            space = " " if node.start == node.end else ""
            return text[: node.start] + space + inline(value, in_flow=True) + text[node.end :]
        opening = document.opening(parent, position)
        column = document.column(opening)
        if parent.keys:
            member_start = _end_of_colon(document, parent, position)
            member_lines = after_colon(value)
        else:
            member_start = opening
            member_lines = list_item(value)
        # One line can take the very place of a value that stands beside its key or dash.
        if len(member_lines) > 1 or node.start == node.end or "\n" in text[member_start : node.start]:
            start = member_start
            lines = member_lines
    end = node.end
    if len(lines) > 1:
        # What followed the old value on its line, such as a comment, stays on that line.
        end = document.line_end(node.end)
        lines[0] += text[node.end : end]
    return text[:start] + joined(document, lines, column) + text[end:]


def _end_of_colon(document: Document, parent: Node, position: int) -> int:
    return document.text.index(":", parent.keys[position].end) + 1


def value_span(document: Document, parent: Node, position: int) -> tuple[int, int]:
    """Return where the value of a block mapping's key starts and ends, with the comments above and below it."""
    start = _end_of_colon(document, parent, position)
    node = parent.children[position]
    if node.style == "block":
        start = document.line_end(start)
    column = document.column(document.opening(parent, position))
    return start, _after_comments(document, document.line_end(node.end), column)


def _after_comments(document: Document, index: int, column: int) -> int:
    """Comments that are indented under a member belong to it."""
    comments = re.compile(rf"(?:(?:\r?\n)+ {{{column + 1},}}#[^\r\n]*)+").match(document.text, index)
    return comments.end() if comments else index


def addition(document: Document, parent: Node, position: int, key: str | None, value: Value) -> Splice:
    """Return the splice that adds a member before the one that is at the position. A list's item has no key."""
    first = document.opening(parent, 0)
    if parent.style == "flow":
        member = inline(value, in_flow=True)
        if key is not None:
            member = f"{inline(key, in_flow=True)}: {member}"
        if position == 0:
            return first, first, member + ", "
        at = parent.children[position - 1].end
        return at, at, ", " + member
    column = document.column(first)
    lines = list_item(value) if key is None else entry(key, value)
    member = joined(document, lines, column)
    line_break = document.eol + " " * column
    if position == 0:
        return first, first, member + line_break
    at = _after_comments(document, document.line_end(parent.children[position - 1].end), column)
    return at, at, line_break + member


def simple_cut(document: Document, parent: Node, position: int, next_stays: bool) -> Splice | None:
    """Return a cut that touches no other member, so that many can be made at once. Another member must stay."""
    start = document.opening(parent, position)
    end = parent.children[position].end
    if parent.style == "flow":
        if position:
            start = parent.children[position - 1].end
        elif next_stays:
            end = document.opening(parent, 1)
        else:
            return None
        if document.comments(start, end):
            return None
        return start, end, ""
    line_start = document.line_start(start)
    if line_start == 0 or document.text[line_start:start].strip():
        return None
    line_break = "\r\n" if document.text.endswith("\r\n", 0, line_start) else "\n"
    return line_start - len(line_break), document.line_end(end), ""


def cut(document: Document, path: KeyPath, parent: Node, position: int, keep_comments: bool) -> str:
    """Return the text without one member of `parent`, which is at the path."""
    text = document.text
    start = document.opening(parent, position)
    end = parent.children[position].end
    if parent.style == "flow":
        return _cut_flow(document, parent, position, start, end)
    end = document.line_end(end)
    margin = text[document.line_start(start) : start]
    kept = []
    if keep_comments:
        for comment in document.comments(start, end):
            kept.append(" " * len(margin) + comment)
    # The first item's first line may carry the comment of the `[] # note` that it replaced.
    first_line = _FIRST_LINE_COMMENT.match(text, start, end)
    note = ""
    if first_line and not path and position == 0 and not kept:
        note = first_line[1]
    if len(parent.children) == 1:
        brackets = "{}" if parent.keys else "[]"
        return _emptied(document, path, start, end, document.eol.join([brackets + note, *kept]))
    if note:
        kept = [margin + note.lstrip()]
    if margin.strip():
        # The member shares its line with a dash, which the next member takes over.
        following = document.opening(parent, position + 1)
        if kept or "#" in text[end:following]:
            return text[:start].rstrip(" ") + document.eol.join(["", *kept]) + text[end:]
        return text[:start] + text[following:]
    start -= len(margin)
    if kept:
        return text[:start] + document.eol.join(kept) + text[end:]
    return _without_lines(text, start, end)


def _without_lines(text: str, start: int, end: int) -> str:
    """Take out whole lines, and one line break with them."""
    if end == len(text):
        return text[:start].removesuffix("\n").removesuffix("\r")
    return text[:start] + text[text.index("\n", end) + 1 :]


def _emptied(document: Document, path: KeyPath, start: int, end: int, empty: str) -> str:
    """Put `empty` in the place of the last member, beside its key if only space lies between them."""
    text = document.text
    member = document.member(path)
    if member:
        holder, position = member
        if holder.keys:
            colon_end = _end_of_colon(document, holder, position)
            if not text[colon_end:start].strip():
                return text[:colon_end] + " " + empty + text[end:]
    return text[:start] + empty + text[end:]


def _cut_flow(document: Document, parent: Node, position: int, start: int, end: int) -> str:
    text = document.text
    if position and position == len(parent.children) - 1:
        previous = parent.children[position - 1].end
        if "#" not in text[previous:start]:
            return text[:previous] + text[end:]
    comma = document.skip_gap(end)
    if text[comma] != ",":
        return text[:start] + text[end:]
    if comma == end:
        return text[:start] + text[comma + 1 :].lstrip(" ")
    return text[:start] + text[end:comma] + text[comma + 1 :]

"""The changes to a YAML text that set, add or cut one member. `yaml_edit` makes them, and checks the result."""

from __future__ import annotations

import re

from dsh_pm.formats.values import KeyPath, Splice, Value, js_string, mapping
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_parse import Node
from dsh_pm.formats.yaml_render import after_colon, block, entry, indent, inline, list_item


def joined(document: Document, lines: list[str], column: int) -> str:
    return document.eol.join([lines[0], *indent(lines[1:], column)])


def _in_flow(value: Value) -> str:
    return inline(value, in_flow=True)


def replaced(document: Document, path: KeyPath, value: Value) -> str:
    text, node = document.text, document.node(path)
    if node is None or (not path and node.start == node.end):
        lead = document.eol if text and not text.endswith("\n") else ""
        return text + lead + joined(document, block(value), 0) + document.eol
    if document.comments(node.start, node.end) and not node.children:
        # A comment between empty brackets stays between them.
        return text[: node.start] + _in_flow(value)[:-1] + text[node.start + 1 :]
    parent = document.node(path[:-1]) if path else None
    start, column, lines = node.start, document.column(node.start), block(value)
    if parent is not None:
        position = document.position(parent, path[-1]) or 0
        if parent.style == "flow":
            return text[: node.start] + (" " if node.start == node.end else "") + _in_flow(value) + text[node.end :]
        opening = document.opening(parent, position)
        column = document.column(opening)
        if parent.keys:
            start, lines = text.index(":", parent.keys[position].end) + 1, after_colon(value)
        else:
            start, lines = opening, list_item(value)
        if len(lines) == 1 and node.start < node.end and "\n" not in text[start : node.start]:
            start, lines = node.start, block(value)
    end = node.end
    if len(lines) > 1:
        # What followed the old value on its line, such as a comment, stays on that line.
        end = document.line_end(node.end)
        lines[0] += text[node.end : end]
    return text[:start] + joined(document, lines, column) + text[end:]


def addition(document: Document, parent: Node, position: int, key: str | None, value: Value) -> Splice:
    """A new member before the one that is at the position. A list's item has no key."""
    first = document.opening(parent, 0)
    if parent.style == "flow":
        member = _in_flow(value) if key is None else f"{_in_flow(key)}: {_in_flow(value)}"
        at = parent.children[position - 1].end if position else first
        return at, at, ", " + member if position else member + ", "
    column = document.column(first)
    member = joined(document, list_item(value) if key is None else entry(key, value), column)
    if not position:
        return first, first, member + document.eol + " " * column
    at = document.line_end(parent.children[position - 1].end)
    # Comments that are indented under the member above belong to it.
    if under := re.compile(rf"(?:\r?\n {{{column + 1},}}#[^\r\n]*)+").match(document.text, at):
        at = under.end()
    return at, at, document.eol + " " * column + member


def simple_cut(document: Document, parent: Node, position: int, next_stays: bool) -> Splice | None:
    """A cut that touches no other member, so that many can be made at once. Another member must stay."""
    start, end = document.opening(parent, position), parent.children[position].end
    if parent.style == "flow":
        if position:
            start = parent.children[position - 1].end
        elif next_stays:
            end = document.opening(parent, 1)
        else:
            return None
        return None if document.comments(start, end) else (start, end, "")
    line = document.line_start(start)
    if not line or document.text[line:start].strip():
        return None
    return line - (2 if document.text.endswith("\r\n", 0, line) else 1), document.line_end(end), ""


def cut(document: Document, path: KeyPath, parent: Node, position: int, keep_comments: bool) -> str:
    text, count = document.text, len(parent.children)
    start, end = document.opening(parent, position), parent.children[position].end
    if parent.style == "flow":
        return _cut_flow(document, parent, position, start, end)
    end = document.line_end(end)
    margin = text[document.line_start(start) : start]
    kept = [" " * len(margin) + comment for comment in document.comments(start, end)] if keep_comments else []
    # The first item's first line may carry the comment of the `[] # note` that it replaced.
    note = None if path or position or kept else re.match(r"- [^#'\"\n]*?([ \t]+#[^\r\n]*)(?=\r?\n)", text[start:end])
    if note and count > 1:
        kept = [margin + note[1].lstrip()]
    if count == 1:
        return _emptied(document, path, (start, end), ("{}" if parent.keys else "[]") + (note[1] if note else ""), kept)
    if margin.strip():
        # The member shares its line with a dash, which the next member takes over.
        following = document.opening(parent, position + 1)
        if kept or "#" in text[end:following]:
            return text[:start].rstrip(" ") + document.eol.join(["", *kept]) + text[end:]
        return text[:start] + text[following:]
    start -= len(margin)
    if kept:
        return text[:start] + document.eol.join(kept) + text[end:]
    if end == len(text):
        return text[:start].removesuffix("\n").removesuffix("\r")
    return text[:start] + text[text.index("\n", end) + 1 :]


def _emptied(document: Document, path: KeyPath, span: tuple[int, int], empty: str, comments: list[str]) -> str:
    text, (start, end) = document.text, span
    holder = document.node(path[:-1]) if path else None
    if holder and holder.keys:
        colon = text.index(":", holder.keys[list(mapping(holder.value)).index(js_string(path[-1]))].end) + 1
        if not text[colon:start].strip():
            start, empty = colon, " " + empty
    return text[:start] + document.eol.join([empty, *comments]) + text[end:]


def _cut_flow(document: Document, parent: Node, position: int, start: int, end: int) -> str:
    text = document.text
    if position and position == len(parent.children) - 1:
        previous = parent.children[position - 1].end
        if "#" not in text[previous:start]:
            return text[:previous] + text[end:]
    comma = document.skip_gap(end)
    if text[comma] != ",":
        return text[:start] + text[end:]
    return text[:start] + text[end:comma] + text[comma + 1 :].lstrip(" " if end == comma else "")

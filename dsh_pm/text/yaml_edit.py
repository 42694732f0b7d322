"""Edits that splice the original text. Each is parsed again and must give the intended value."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress

from dsh_pm.text.values import MISSING, KeyPath, TextError, Value, assigned, js_string, lookup, same
from dsh_pm.text.yaml_document import Document
from dsh_pm.text.yaml_parse import Node
from dsh_pm.text.yaml_render import Written, after_colon, block, entry, indent, inline, list_item, plain


def put(document: Document, path: KeyPath, value: Value) -> Document:
    """Make the path hold the value, touching as few lines as possible."""
    new, old = plain(value), lookup(document.value, path)
    if same(old, new):
        return document
    node = document.node(path)
    if node is None and path:
        parent = document.node(path[:-1])
        whole = assigned(lookup(document.value, path[:-1]), path[-1:], value)
        if parent is None or not parent.children:
            return put(document, path[:-1], whole)
        return _add(document, path[:-1], len(parent.children), str(path[-1]) if parent.keys else None, value)
    if node and node.children and new and type(new) is type(old):
        members = new if isinstance(value, Written) else value
        return (_put_keys if node.keys else _put_items)(document, path, old, members)
    return _verified(document, path, new, value, lambda spelt: _replace(document, path, spelt))


def insert(document: Document, path: KeyPath, index: int, value: Value) -> Document:
    """Add an item to the list at the path, before the one that is now at `index`."""
    node = document.node(path)
    if node and node.children:
        return _add(document, path, index, None, value)
    items = old if isinstance(old := lookup(document.value, path), list) else []
    return put(document, path, [*items[:index], value, *items[index:]])


def delete(document: Document, path: KeyPath, keep_comments: bool = False) -> Document:
    """Take out a key or an item. Comments around it stay; those inside it stay only on request."""
    if lookup(document.value, path) is MISSING:
        return document
    remainder = assigned(lookup(document.value, path[:-1]), path[-1:], MISSING)
    parent = document.node(path[:-1])
    if parent is None or (position := document.position(parent, path[-1])) is None:
        return put(document, path[:-1], remainder)
    text = _cut(document, path[:-1], parent, position, keep_comments)
    return _verified(document, path[:-1], remainder, None, lambda _: text)


def lift(document: Document, path: KeyPath, shell: KeyPath) -> Document:
    """Move a nested value up into the top-level list, and delete `shell`, which is it or holds only it.

    The value keeps its spelling, anchors and comments, and the other comments of the shell stay too.
    """
    value, position = lookup(document.value, path), int(path[0]) + 1
    node, parent, top = document.node(path), document.node(shell[:-1]), document.root
    expected = assigned([*document.value[:position], value, *document.value[position:]], shell, MISSING)
    if node and parent and top and {node.style, parent.style, top.style} == {"block"} and len(shell) == 1:
        start, inner = document.opening(top, position - 1), document.opening(node, 0)
        lines = [*document.comments(start, inner), *list_item(document.written(path, value))]
        end = document.line_end(node.end)
        text = document.text[:start] + _joined(document, lines, document.column(start)) + document.text[end:]
        with suppress(TextError):
            return _verified(document, (), expected, None, lambda _: text)
    spelt = document.written(path, value)
    document = delete(document, shell, keep_comments=not isinstance(spelt, Written))
    return insert(document, (), position - (len(shell) == 1), spelt)


def _put_keys(document: Document, path: KeyPath, old: dict[str, Value], new: dict[str, Value]) -> Document:
    for key, value in new.items():
        document = put(document, (*path, key), value)
    for key in [key for key in old if key not in new]:
        document = delete(document, (*path, key))
    return document


def _put_items(document: Document, path: KeyPath, old: list[Value], new: list[Value]) -> Document:
    from difflib import SequenceMatcher

    matcher = SequenceMatcher(None, [inline(item) for item in old], [inline(item) for item in new], autojunk=False)
    for verb, start, end, new_start, new_end in reversed(matcher.get_opcodes()):
        if verb == "equal":
            continue
        paired = min(end - start, new_end - new_start)
        for offset in range(new_end - new_start):
            value = new[new_start + offset]
            if offset < paired:
                document = put(document, (*path, start + offset), value)
            else:
                document = insert(document, path, start + offset, value)
        for index in reversed(range(start + paired, end)):
            document = delete(document, (*path, index))
    return document


def _verified(document: Document, path: KeyPath, new: Value, value: Value, splice: Callable[[Value], str]) -> Document:
    """Try the value as it was written, then in block style, then on one line."""
    expected = assigned(document.value, path, new)
    for spelt in (value, plain(value), Written(plain(value), (inline(value),), False)):
        with suppress(TextError):
            edited = Document(document.bom + splice(spelt))
            if same(edited.value, expected):
                return edited
    if re.search("\r(?!\n)", document.text):
        raise TextError("its lines end in a bare CR; save it with LF or CRLF line ends", 1)
    raise TextError("the edit would change other values too, as when an alias shares them", document.line(path))


def _joined(document: Document, lines: list[str], column: int) -> str:
    return document.eol.join([lines[0], *indent(lines[1:], column)])


def _in_flow(value: Value) -> str:
    return inline(value, in_flow=True)


def _replace(document: Document, path: KeyPath, value: Value) -> str:
    text, node = document.text, document.node(path)
    if node is None or (not path and node.start == node.end):
        lead = document.eol if text and not text.endswith("\n") else ""
        return text + lead + _joined(document, block(value), 0) + document.eol
    if document.comments(node.start, node.end) and not node.children:
        # A comment between empty brackets stays between them.
        return text[: node.start] + _in_flow(value)[:-1] + text[node.start + 1 :]
    parent = document.node(path[:-1]) if path else None
    start, column, lines = node.start, document.column(node.start), block(value)
    if parent is not None:
        position = document.position(parent, path[-1]) or 0
        if parent.style == "flow":
            return text[: node.start] + " " * (node.start == node.end) + _in_flow(value) + text[node.end :]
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
    return text[:start] + _joined(document, lines, column) + text[end:]


def _add(document: Document, path: KeyPath, position: int, key: str | None, value: Value) -> Document:
    parent, text = document.node(path), document.text
    assert parent is not None
    old, new = parent.value, plain(value)
    whole = {**old, key: new} if key is not None else [*old[:position], new, *old[position:]]

    def splice(spelt: Value) -> str:
        first = document.opening(parent, 0)
        if parent.style == "flow":
            member = _in_flow(spelt) if key is None else f"{_in_flow(key)}: {_in_flow(spelt)}"
            at = parent.children[position - 1].end if position else first
            return text[:at] + (", " + member if position else member + ", ") + text[at:]
        column = document.column(first)
        member = _joined(document, list_item(spelt) if key is None else entry(key, spelt), column)
        if not position:
            return text[:first] + member + document.eol + " " * column + text[first:]
        at = document.line_end(parent.children[position - 1].end)
        # Comments that are indented under the member above belong to it.
        if under := re.compile(rf"(?:\r?\n {{{column + 1},}}#[^\r\n]*)+").match(text, at):
            at = under.end()
        return text[:at] + document.eol + " " * column + member + text[at:]

    return _verified(document, path, whole, value, splice)


def _cut(document: Document, path: KeyPath, parent: Node, position: int, keep_comments: bool) -> str:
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
        empty = ("{}" if parent.keys else "[]") + (note[1] if note else "")
        holder = document.node(path[:-1]) if path else None
        if holder and holder.keys:
            colon = text.index(":", holder.keys[list(holder.value).index(js_string(path[-1]))].end) + 1
            if not text[colon:start].strip():
                start, empty = colon, " " + empty
        return text[:start] + document.eol.join([empty, *kept]) + text[end:]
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

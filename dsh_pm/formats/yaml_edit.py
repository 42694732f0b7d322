"""Edits that splice the original text. Each is parsed again and must give the intended value."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable
from contextlib import suppress

from dsh_pm.formats.matching import Matcher
from dsh_pm.formats.values import (
    MISSING,
    Fields,
    KeyPath,
    Splice,
    TextError,
    Value,
    assigned,
    lookup,
    mapping,
    same,
    sequence,
    spliced,
)
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_parse import Node
from dsh_pm.formats.yaml_render import Written, inline, list_item, plain
from dsh_pm.formats.yaml_splice import addition, cut, joined, replaced, simple_cut
from dsh_pm.language import _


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
        if node.keys:
            return _put_keys(document, path, mapping(old), mapping(members))
        return _put_items(document, path, sequence(old), sequence(members))
    return _verified(document, path, new, value, lambda spelt: replaced(document, path, spelt))


def insert(document: Document, path: KeyPath, index: int, value: Value) -> Document:
    """Add an item to the list at the path, before the one that is now at `index`."""
    node = document.node(path)
    if node and node.children:
        return _add(document, path, index, None, value)
    items = sequence(lookup(document.value, path))
    return put(document, path, [*items[:index], value, *items[index:]])


def delete(document: Document, path: KeyPath, keep_comments: bool = False) -> Document:
    """Take out a key or an item. Comments around it stay; those inside it stay only on request."""
    if lookup(document.value, path) is MISSING:
        return document
    remainder = assigned(lookup(document.value, path[:-1]), path[-1:], MISSING)
    parent = document.node(path[:-1])
    if parent is None or (position := document.position(parent, path[-1])) is None:
        return put(document, path[:-1], remainder)
    text = cut(document, path[:-1], parent, position, keep_comments)
    return _verified(document, path[:-1], remainder, None, lambda _spelt: text)


def delete_all(document: Document, paths: Iterable[KeyPath]) -> Document:
    """Take out many items of lists. The paths are those of the document as it is given."""
    wanted = set(paths)
    outermost = [path for path in wanted if not any(path[:depth] in wanted for depth in range(len(path)))]
    counts = Counter(path[:-1] for path in outermost)
    run: dict[KeyPath, Splice] = {}
    # From the bottom up, so that no cut moves one that is still to come.
    for path in sorted(outermost, reverse=True):
        parent, position = document.node(path[:-1]), int(path[-1])
        is_special = not parent or (
            not position and (len(path) == 1 or counts[path[:-1]] >= len(sequence(parent.value)))
        )
        if parent and parent.children and not is_special and (splice := simple_cut(document, parent, position)):
            run[path] = splice
        else:
            document, run = delete(_delete_run(document, run), path), {}
    return _delete_run(document, run)


def lift(document: Document, path: KeyPath, shell: KeyPath) -> Document:
    """Move a nested value up into the top-level list, and delete `shell`, which is it or holds only it.

    The value keeps its spelling, anchors and comments, and the other comments of the shell stay too.
    """
    value, position = lookup(document.value, path), int(path[0]) + 1
    node, parent, top = document.node(path), document.node(shell[:-1]), document.root
    items = sequence(document.value)
    expected = assigned([*items[:position], value, *items[position:]], shell, MISSING)
    if node and parent and top and {node.style, parent.style, top.style} == {"block"} and len(shell) == 1:
        start, inner = document.opening(top, position - 1), document.opening(node, 0)
        lines = [*document.comments(start, inner), *list_item(document.written(path, value))]
        end = document.line_end(node.end)
        text = document.text[:start] + joined(document, lines, document.column(start)) + document.text[end:]
        with suppress(TextError):
            return _verified(document, (), expected, None, lambda _spelt: text)
    spelt = document.written(path, value)
    document = delete(document, shell, keep_comments=not isinstance(spelt, Written))
    return insert(document, (), position - (len(shell) == 1), spelt)


def _put_keys(document: Document, path: KeyPath, old: Fields, new: Fields) -> Document:
    for key, value in new.items():
        document = put(document, (*path, key), value)
    for key in [key for key in old if key not in new]:
        document = delete(document, (*path, key))
    return document


def _put_items(document: Document, path: KeyPath, old: list[Value], new: list[Value]) -> Document:
    """Change items, then add, then delete. Each of the three steps parses the text once."""
    changed: dict[int, Value] = {}
    added: list[tuple[int, Value]] = []
    gone: list[KeyPath] = []
    for verb, start, end, new_start, new_end in Matcher([*map(inline, old)], [*map(inline, new)]).get_opcodes():
        if verb != "equal":
            paired = min(end - start, new_end - new_start)
            changed.update((start + offset, new[new_start + offset]) for offset in range(paired))
            added += [(end, value) for value in new[new_start + paired : new_end]]
            gone += [(*path, index + len(added)) for index in range(start + paired, end)]
    return delete_all(_insert_all(_change_all(document, path, changed), path, added), gone)


def _change_all(document: Document, path: KeyPath, changed: dict[int, Value]) -> Document:
    parent = document.node(path)
    if parent and len(changed) > 1:
        items, splices = list(sequence(parent.value)), []
        for index, value in changed.items():
            with suppress(TextError):  # An item that uses an alias is left for the loop below.
                splices.append(_changed_alone(document, parent, index, value))
                items[index] = plain(value)
        document = _at_once(document, splices, assigned(document.value, path, items)) or document
    for index, value in reversed(changed.items()):
        document = put(document, (*path, index), value)
    return document


def _changed_alone(document: Document, parent: Node, index: int, value: Value) -> Splice:
    """Edit an item as a document of its own, which is quick to parse."""
    start, end = document.opening(parent, index), parent.children[index].end
    if parent.style == "flow":
        return start, end, put(Document(f"[{document.text[start:end]}]"), (0,), value).text[1:-1]
    margin, end = " " * document.column(start), document.line_end(end)
    edited = put(Document(margin + document.text[start:end] + document.eol), (0,), value)
    return start, end, edited.text.removeprefix(margin).removesuffix(document.eol)


def _insert_all(document: Document, path: KeyPath, added: list[tuple[int, Value]]) -> Document:
    parent = document.node(path)
    if parent and len(added) > 1:
        items = list(sequence(parent.value))
        for index, value in reversed(added):
            items.insert(index, plain(value))
        for spelling in (added, [(index, plain(value)) for index, value in added]):
            splices = [addition(document, parent, index, None, value) for index, value in spelling]
            if edited := _at_once(document, splices, assigned(document.value, path, items)):
                return edited
    for index, value in reversed(added):
        document = insert(document, path, index, value)
    return document


def _delete_run(document: Document, run: dict[KeyPath, Splice]) -> Document:
    if len(run) > 1:
        parents = {path[:depth] for path in run for depth in range(len(path))}
        if edited := _at_once(document, run.values(), _without(document.value, (), run, parents)):
            return edited
    for path in run:
        document = delete(document, path)
    return document


def _without(value: Value, here: KeyPath, gone: Container[KeyPath], parents: set[KeyPath]) -> Value:
    if here not in parents:
        return value
    members = value.items() if isinstance(value, dict) else enumerate(sequence(value))
    kept = {key: _without(item, (*here, key), gone, parents) for key, item in members if (*here, key) not in gone}
    return kept if isinstance(value, dict) else list(kept.values())


def _at_once(document: Document, splices: Iterable[Splice], expected: Value) -> Document | None:
    with suppress(TextError):
        edited = Document(document.bom + spliced(document.text, splices))
        if same(edited.value, expected):
            return edited
    return None


def _verified(document: Document, path: KeyPath, new: Value, value: Value, splice: Callable[[Value], str]) -> Document:
    """Try the value as it was written, then in block style, then on one line."""
    expected = assigned(document.value, path, new)
    for spelt in (value, plain(value), Written(plain(value), (inline(value),), False)):
        with suppress(TextError):
            edited = Document(document.bom + splice(spelt))
            if same(edited.value, expected):
                return edited
    if re.search("\r(?!\n)", document.text):
        raise TextError(_("its lines end in a bare CR; save it with LF or CRLF line ends"), 1)
    raise TextError(
        _("the edit would also change other values, such as those that an alias shares"), document.line(path)
    )


def _add(document: Document, path: KeyPath, position: int, key: str | None, value: Value) -> Document:
    parent = document.node(path)
    assert parent is not None
    old, new = parent.value, plain(value)
    whole = (
        {**mapping(old), key: new} if key is not None else [*sequence(old)[:position], new, *sequence(old)[position:]]
    )

    def splice(spelt: Value) -> str:
        return spliced(document.text, [addition(document, parent, position, key, spelt)])

    return _verified(document, path, whole, value, splice)

"""Edits that splice the original text. Each is parsed again and must give the intended value."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress

from dsh_pm.formats.merge import Matcher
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
from dsh_pm.formats.yaml_render import Written, block, inline, list_item, plain
from dsh_pm.formats.yaml_splice import addition, cut, joined, replaced, simple_cut, value_span
from dsh_pm.language import _


def put(document: Document, path: KeyPath, value: Value) -> Document:
    """Make the path hold the value, touching as few lines as possible."""
    old = lookup(document.value, path)
    new = plain(value)
    if same(old, new):
        return document
    node = document.node(path)
    if node is None and path:
        parent = document.node(path[:-1])
        whole = assigned(lookup(document.value, path[:-1]), path[-1:], value)
        if parent is None or not parent.children:
            return put(document, path[:-1], whole)
        key = str(path[-1]) if parent.keys else None
        return _add(document, path[:-1], parent, len(parent.children), key, value)
    if node and node.children and new and type(new) is type(old):
        members = new if isinstance(value, Written) else value
        if node.keys:
            return _put_keys(document, path, mapping(old), mapping(members))
        return _put_items(document, path, sequence(old), sequence(members))
    return _verified(document, path, new, value, lambda spelt: replaced(document, path, spelt))


def get_lines(document: Document, path: KeyPath) -> list[str]:
    """Return the value of a key, with its comments, as the lines of a document of its own."""
    value = lookup(document.value, path)
    member = document.member(path)
    if member is None or member[0].style == "flow":
        return block(value)
    parent, position = member
    start, end = value_span(document, parent, position)
    margin = 0
    if parent.children[position].style == "block":
        margin = document.column(document.opening(parent.children[position], 0))
    first, *rest = re.split(r"\r?\n", document.text[start:end])
    lines = [re.sub(f"^ {{0,{margin}}}", "", line) for line in rest]
    if first.strip():
        lines.insert(0, first.strip())
    with suppress(TextError):
        if same(Document("\n".join(lines) + "\n").value, value):
            return lines
    # An alias needs its anchor, which is somewhere else in the file.
    return [*document.comments(start, end), *block(value)]


def put_lines(document: Document, path: KeyPath, value: Written) -> Document:
    """Make a key hold the value as it is written, comments included. This is the reverse of `get_lines`."""
    document = _with_block_parents(put(document, path, plain(value)), path)
    member = document.member(path)
    if member is None:
        return document
    parent, position = member
    start, end = value_span(document, parent, position)
    column = document.column(document.opening(parent, position)) + 2
    if parent.children[position].style == "block":
        column = max(column, document.column(document.opening(parent.children[position], 0)))
    lines = joined(document, ["", *value.lines], column)
    return _at_once(document, [(start, end, lines)], document.value) or document


def _with_block_parents(document: Document, path: KeyPath) -> Document:
    """Lines cannot stand between brackets, so write what holds the path in block style."""
    for depth in range(len(path)):
        node = document.node(path[:depth])
        if node and node.style == "flow":
            lines = (*document.comments(node.start, node.end), *block(node.value))
            text = replaced(document, path[:depth], Written(node.value, lines, is_block=True))
            return _at_once(document, [(0, len(document.text), text)], document.value) or document
    return document


def insert(document: Document, path: KeyPath, index: int, value: Value) -> Document:
    """Add an item to the list at the path, before the one that is now at `index`."""
    node = document.node(path)
    if node and node.children:
        return _add(document, path, node, index, None, value)
    items = sequence(lookup(document.value, path))
    return put(document, path, [*items[:index], value, *items[index:]])


def delete(document: Document, path: KeyPath, keep_comments: bool = False) -> Document:
    """Take out a key or an item. Comments around it stay; those inside it stay only on request."""
    if lookup(document.value, path) is MISSING:
        return document
    remainder = assigned(lookup(document.value, path[:-1]), path[-1:], MISSING)
    member = document.member(path)
    if member is None:
        return put(document, path[:-1], remainder)
    parent, position = member
    text = cut(document, path[:-1], parent, position, keep_comments)
    return _verified(document, path[:-1], remainder, None, lambda _spelt: text)


def delete_all(document: Document, paths: Iterable[KeyPath]) -> Document:
    """Take out many keys or items. The paths are those of the document as it is given."""
    wanted = set(paths)
    by_position: dict[KeyPath, KeyPath] = {}
    for path in wanted:
        goes_with_a_parent = any(path[:depth] in wanted for depth in range(len(path)))
        if not goes_with_a_parent:
            member = document.member(path)
            last_step = member[1] if member else path[-1]
            by_position[(*path[:-1], last_step)] = path
    counts = Counter(path[:-1] for path in by_position)
    run: dict[KeyPath, Splice] = {}
    # From the bottom up, so that no cut moves one that is still to come.
    for place in sorted(by_position, key=_sort_key, reverse=True):
        path = by_position[place]
        member = document.member(path)
        splice = None
        if member:
            parent, position = member
            # The last member to go leaves [] or {} behind, and the first line of a file may carry a comment.
            is_special = position == 0 and (len(path) == 1 or counts[path[:-1]] >= len(parent.children))
            if not is_special:
                splice = simple_cut(document, parent, position, next_stays=(*path[:-1], 1) not in by_position)
        if splice:
            run[path] = splice
        else:
            document = delete(_delete_run(document, run), path)
            run = {}
    return _delete_run(document, run)


def _sort_key(path: KeyPath) -> list[tuple[bool, str | int]]:
    """Python cannot compare a key with a position, so positions sort first."""
    return [(isinstance(step, str), step) for step in path]


def lift_all(document: Document, paths: Iterable[KeyPath], emptied: Container[int]) -> Document:
    """Move nested values up into the top-level list, below the items that hold them. The `emptied` items go.

    Each value keeps its spelling, anchors and comments.
    """
    held: dict[int, list[KeyPath]] = {}
    for path in sorted(paths):
        held.setdefault(int(path[0]), []).append(path)
    items: list[Value] = []
    splices: list[Splice] = []
    added: list[tuple[int, Value]] = []
    gone: list[KeyPath] = []
    for index, item in enumerate(sequence(document.value)):
        own_paths = held.get(index, [])
        new_index = len(items) + len(added)
        if index in emptied:
            splice = _unwrapped(document, index, own_paths)
            if splice:
                splices.append(splice)
                for path in own_paths:
                    items.append(lookup(document.value, path))
                continue
            gone.append((new_index,))
        items.append(item)
        for path in own_paths:
            added.append((len(items), _with_comments(document, path)))
            if index not in emptied:
                gone.append((new_index, *path[1:]))
    if splices:
        text = spliced(document.text, splices)
        document = _verified(document, (), items, None, lambda _spelt: text)
    return delete_all(_insert_all(document, (), added), gone)


def _with_comments(document: Document, path: KeyPath) -> Written:
    """Return the value as the text spells it or, where that cannot be moved, in block style below its comments."""
    value = lookup(document.value, path)
    spelt = document.written(path, value)
    if isinstance(spelt, Written):
        return spelt
    node = document.node(path)
    comments = document.comments(node.start, node.end) if node else []
    return Written(value, (*comments, *block(value)), is_block=True)


def _unwrapped(document: Document, index: int, paths: list[KeyPath]) -> Splice | None:
    """Return the splice that puts these values in the place of the item that holds them, and keeps its comments."""
    top = document.root
    if top is None or top.style != "block":
        return None
    start = document.opening(top, index)
    end = document.line_end(top.children[index].end)
    lines: list[str] = []
    done = start
    for path in paths:
        node = document.node(path)
        if node is None:
            return None
        lines += document.comments(done, node.start)
        lines += list_item(_with_comments(document, path))
        done = document.line_end(node.end) if node.style == "block" else node.end
    lines += document.comments(done, end)
    return start, end, joined(document, lines, document.column(start))


def _put_keys(document: Document, path: KeyPath, old: Fields, new: Fields) -> Document:
    """Change keys, then add, then delete. Each of the three steps parses the text once."""
    changed: dict[str | int, Value] = {}
    added: list[tuple[str | int, Value]] = []
    for key, value in new.items():
        if key not in old:
            added.append((key, value))
        elif not same(old[key], plain(value)):
            changed[key] = value
    document = _change_all(document, path, changed)
    document = _insert_all(document, path, added)
    return delete_all(document, [(*path, key) for key in old if key not in new])


def _put_items(document: Document, path: KeyPath, old: list[Value], new: list[Value]) -> Document:
    """Change items, then add, then delete. Each of the three steps parses the text once."""
    changed: dict[str | int, Value] = {}
    added: list[tuple[int, Value]] = []
    gone: list[KeyPath] = []
    matcher = Matcher([inline(item) for item in old], [inline(item) for item in new])
    for verb, start, end, new_start, new_end in matcher.get_opcodes():
        if verb == "equal":
            continue
        paired = min(end - start, new_end - new_start)
        for offset in range(paired):
            changed[start + offset] = new[new_start + offset]
        for value in new[new_start + paired : new_end]:
            added.append((end, value))
        for index in range(start + paired, end):
            gone.append((*path, index + len(added)))
    document = _change_all(document, path, changed)
    document = _insert_all(document, path, added)
    return delete_all(document, gone)


def _change_all(document: Document, path: KeyPath, changed: dict[str | int, Value]) -> Document:
    parent = document.node(path)
    if parent and len(changed) > 1:
        members = dict(_members(parent.value))
        splices = []
        for step, value in changed.items():
            with suppress(TextError):  # A member that cannot stand alone is left for the loop below.
                splices.append(_changed_alone(document, parent, step, value))
                members[step] = plain(value)
        whole = members if parent.keys else list(members.values())
        document = _at_once(document, splices, assigned(document.value, path, whole)) or document
    for step, value in reversed(changed.items()):
        document = put(document, (*path, step), value)
    return document


def _members(value: Value) -> Iterable[tuple[str | int, Value]]:
    if isinstance(value, dict):
        return value.items()
    return enumerate(sequence(value))


def _changed_alone(document: Document, parent: Node, step: str | int, value: Value) -> Splice:
    """Edit a member in a document of its own, which is quick to parse. A first member there defines its aliases."""
    position = document.position(parent, step) or 0
    member = parent.children[position]
    anchors = {}
    for node in member.walk():
        if node.style == "alias":
            name = document.text[node.start + 1 : node.end]
            anchors[name] = f"&{name} {inline(node.value, in_flow=True)}"
    first = "[" + ", ".join(anchors.values()) + "]"
    if parent.keys:
        unused_key = inline(f"{step} anchors", in_flow=True)
        first = f"{unused_key}: {first}"
        brackets = "{}"
        dash = ""
    else:
        step = 1
        brackets = "[]"
        dash = "- "
    start = document.opening(parent, position)
    if parent.style == "flow":
        end = member.end
        before = brackets[0] + first + ", "
        after = brackets[1]
    else:
        end = document.line_end(member.end)
        margin = " " * document.column(start)
        before = margin + dash + first + document.eol + margin
        after = document.eol
    alone = Document(before + document.text[start:end] + after)
    edited = put(alone, (step,), value)
    return start, end, edited.text.removeprefix(before).removesuffix(after)


def _insert_all(document: Document, path: KeyPath, added: Sequence[tuple[str | int, Value]]) -> Document:
    """Add keys at the end of a mapping, or items before the given positions of a list."""
    parent = document.node(path)
    if parent and parent.children and len(added) > 1:
        unspelt = [(step, plain(value)) for step, value in added]
        expected = assigned(document.value, path, _with_members(parent.value, unspelt))
        for spelling in (added, unspelt):
            splices = []
            for step, value in spelling:
                if isinstance(step, str):
                    splices.append(addition(document, parent, len(parent.children), step, value))
                else:
                    splices.append(addition(document, parent, step, None, value))
            edited = _at_once(document, splices, expected)
            if edited:
                return edited
    if isinstance(lookup(document.value, path), dict):
        for key, value in added:
            document = put(document, (*path, key), value)
    else:
        for index, value in reversed(added):
            document = insert(document, path, int(index), value)
    return document


def _with_members(old: Value, added: Sequence[tuple[str | int, Value]]) -> Value:
    if isinstance(old, dict):
        return {**old, **dict(added)}
    items = list(sequence(old))
    for index, value in reversed(added):
        items.insert(int(index), value)
    return items


def _delete_run(document: Document, run: dict[KeyPath, Splice]) -> Document:
    if len(run) > 1:
        parents = set()
        for path in run:
            for depth in range(len(path)):
                parents.add(path[:depth])
        expected = _without(document.value, (), run, parents)
        edited = _at_once(document, run.values(), expected)
        if edited:
            return edited
    for path in run:
        document = delete(document, path)
    return document


def _without(value: Value, here: KeyPath, gone: Container[KeyPath], parents: set[KeyPath]) -> Value:
    if here not in parents:
        return value
    kept = {}
    for key, item in _members(value):
        if (*here, key) not in gone:
            kept[key] = _without(item, (*here, key), gone, parents)
    return kept if isinstance(value, dict) else list(kept.values())


def _at_once(document: Document, splices: Iterable[Splice], expected: Value) -> Document | None:
    with suppress(TextError):
        edited = document.with_text(spliced(document.text, splices))
        if same(edited.value, expected):
            return edited
    return None


def _verified(document: Document, path: KeyPath, new: Value, value: Value, splice: Callable[[Value], str]) -> Document:
    """Try the value as it was written, then in block style, then on one line."""
    expected = assigned(document.value, path, new)
    for spelt in (value, plain(value), Written(plain(value), (inline(value),), is_block=False)):
        with suppress(TextError):
            edited = document.with_text(splice(spelt))
            if same(edited.value, expected):
                return edited
    if re.search("\r(?!\n)", document.text):
        raise TextError(_("its lines end in a bare CR; save it with LF or CRLF line ends"), 1)
    raise TextError(
        _("the edit would also change other values, such as those that an alias shares"), document.line(path)
    )


def _add(document: Document, path: KeyPath, parent: Node, position: int, key: str | None, value: Value) -> Document:
    step = position if key is None else key
    whole = _with_members(parent.value, [(step, plain(value))])

    def splice(spelt: Value) -> str:
        return spliced(document.text, [addition(document, parent, position, key, spelt)])

    return _verified(document, path, whole, value, splice)

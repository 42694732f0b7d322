"""Edits that splice the original text. The result is parsed again and must give the intended value."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from dsh_pm.formats.merge import Matcher
from dsh_pm.formats.values import (
    MISSING,
    KeyPath,
    Splice,
    TextError,
    Value,
    assigned,
    leaves,
    lookup,
    same,
    sequence,
    spliced,
)
from dsh_pm.formats.yaml_document import Document, Member, Node
from dsh_pm.formats.yaml_render import Written, after_colon, block, entry, indent, inline, list_item, plain
from dsh_pm.language import _

_FIRST_LINE_COMMENT = re.compile(r"- [^#'\"\n]*?([ \t]+#[^\r\n]*)(?=\r?\n)")


class _Edit(NamedTuple):
    """One value that is replaced, added or cut. All edits of a list have the paths of the same text, from the top down."""

    path: KeyPath
    value: Value = MISSING
    """MISSING cuts the key or item."""
    before: int | None = None
    """For a new key or item, the position of the one that it goes before."""
    keeps_comments: bool = False


def put(document: Document, path: KeyPath, value: Value) -> Document:
    """Make the path hold the value, touching as few lines as possible."""
    node = document.node(path)
    if node:
        return _apply(document, list(_edits(node, path, value)))
    if not path:
        return _apply(document, [_Edit(path, value)])
    whole = assigned(lookup(document.value, path[:-1]), path[-1:], value)
    parent = document.node(path[:-1])
    if parent and parent.children:
        return _apply(document, [_Edit(path, value, len(parent.children))])
    return put(document, path[:-1], whole)


def insert(document: Document, path: KeyPath, index: int, value: Value) -> Document:
    """Add an item to the list at the path, before the one that is now at `index`."""
    node = document.node(path)
    if node and node.children:
        return _apply(document, [_Edit((*path, index), value, index)])
    items = sequence(lookup(document.value, path))
    return put(document, path, [*items[:index], value, *items[index:]])


def delete(document: Document, path: KeyPath, keep_comments: bool = False) -> Document:
    """Take out a key or an item. Comments around it stay; those inside it stay only on request."""
    return delete_all(document, [path], keep_comments)


def delete_all(document: Document, paths: Iterable[KeyPath], keep_comments: bool = False) -> Document:
    """Take out many keys or items. The paths are those of the document as it is given."""
    wanted = set(paths)
    edits = []
    for path in sorted(wanted):
        goes_with_a_parent = any(path[:depth] in wanted for depth in range(len(path)))
        if not goes_with_a_parent and lookup(document.value, path) is not MISSING:
            edits.append(_Edit(path, keeps_comments=keep_comments))
    return _apply(document, edits)


def get_lines(document: Document, path: KeyPath) -> list[str]:
    """Return the value of a key, with its comments, as the lines of a document of its own."""
    value = lookup(document.value, path)
    member = document.member(path)
    if member is None or member.parent.style == "flow":
        return block(value)
    start, end, margin = _value_lines(document, member)
    first, *lines = document.lines(start, end, margin)
    if first.strip():
        lines.insert(0, first.strip())
    with suppress(TextError):
        if same(Document("\n".join(lines) + "\n").value, value):
            return lines
    # An alias needs its anchor, which is somewhere else in the file.
    return [*document.comments(start, end), *block(value)]


def put_lines(document: Document, path: KeyPath, value: Written) -> Document:
    """Make a key hold the value as it is written, comments included. This is the reverse of `get_lines`."""
    document = put(document, path, plain(value))
    for depth in range(len(path)):
        node = document.node(path[:depth])
        if node and node.style == "flow":  # Lines cannot stand between brackets.
            splice = _replacement(document, path[:depth], _in_block_style(document, node))
            document = _checked(document, [splice], document.value) or document
            break
    member = document.member(path)
    if member is None:
        return document
    start, end, margin = _value_lines(document, member)
    lines = _joined(document, ["", *value.lines], max(margin, document.column(member.start) + 2))
    return _checked(document, [(start, end, lines)], document.value) or document


def _value_lines(document: Document, member: Member) -> tuple[int, int, int]:
    """Return where the value of a key starts and ends, with the comments above and below it, and its indent."""
    start = _end_of_colon(document, member)
    end = _after_comments(document, member.node, document.column(member.start))
    if member.node.style == "block":
        return document.line_end(start), end, document.column(document.opening(member.node, 0))
    return start, end, 0


def _in_block_style(document: Document, node: Node) -> Written:
    return Written(node.value, (*document.comments(node.start, node.end), *block(node.value)), is_block=True)


def lift_all(document: Document, paths: Iterable[KeyPath], emptied: Container[int]) -> Document:
    """Move nested values up into the top-level list, below the items that hold them. The `emptied` items go.

    Each value keeps its spelling, anchors and comments.
    """
    held: dict[int, list[KeyPath]] = {}
    for path in sorted(paths):
        held.setdefault(int(path[0]), []).append(path)
    items: list[Value] = []
    splices = []
    edits = []
    for index, item in enumerate(sequence(document.value)):
        own_paths = held.get(index, [])
        splice = _unwrapped(document, index, own_paths) if index in emptied else None
        if splice:
            splices.append(splice)
            items += [lookup(document.value, path) for path in own_paths]
            continue
        if index in emptied:
            edits.append(_Edit((len(items),)))
        else:
            edits += [_Edit((len(items), *path[1:])) for path in own_paths]
        items.append(item)
        edits += [_Edit((len(items),), _with_comments(document, path), len(items)) for path in own_paths]
    unwrapped = _checked(document, splices, items)
    if unwrapped is None:
        raise _refusal(document, ())
    return _apply(unwrapped, edits)


def _with_comments(document: Document, path: KeyPath) -> Value:
    """Return the value as the text spells it or, where that cannot be moved, in block style below its comments."""
    node = document.node(path)
    value = document.written(path, lookup(document.value, path))
    if node is None or isinstance(value, Written):
        return value
    return _in_block_style(document, node)


def _unwrapped(document: Document, index: int, paths: list[KeyPath]) -> Splice | None:
    """Return the splice that puts these values in the place of the item that holds them, and keeps its comments."""
    item = document.member((index,))
    if item is None or item.parent.style != "block":
        return None
    lines: list[str] = []
    done = item.start
    for path in paths:
        node = document.node(path)
        if node is None:
            return None
        lines += document.comments(done, node.start)
        lines += list_item(_with_comments(document, path))
        done = document.line_end(node.end) if node.style == "block" else node.end
    end = document.line_end(item.node.end)
    lines += document.comments(done, end)
    return item.start, end, _joined(document, lines, document.column(item.start))


def _edits(node: Node, path: KeyPath, value: Value) -> Iterator[_Edit]:
    """Yield the fewest edits that give the node this value."""
    old = node.value
    new = plain(value)
    if same(old, new):
        return
    members = new if isinstance(value, Written) else value
    if node.children and isinstance(old, dict) and isinstance(members, dict) and members:
        for key, child in zip(old, node.children, strict=True):
            yield from _edits(child, (*path, key), members.get(key, MISSING))
        for key in members:
            if key not in old:
                yield _Edit((*path, key), members[key], len(old))
    elif node.children and isinstance(old, list) and isinstance(members, list) and members:
        matcher = Matcher(list(map(inline, old)), list(map(inline, members)))
        for _verb, start, end, new_start, new_end in matcher.get_opcodes():
            new_items = iter(members[new_start:new_end])
            for index in range(start, end):
                yield from _edits(node.children[index], (*path, index), next(new_items, MISSING))
            for item in new_items:
                yield _Edit((*path, end), item, end)
    else:
        yield _Edit(path, value)


def _apply(document: Document, edits: list[_Edit]) -> Document:
    """Make all edits at once, so that the time is linear. Only where that fails are they made in parts."""
    if not edits:
        return document
    if len(edits) == 1:
        return _apply_one(document, edits[0])
    edited = _apply_together(document, edits)
    if edited:
        return edited
    # The lower half goes first, so that the paths of the upper half still hold.
    middle = len(edits) // 2
    return _apply(_apply(document, edits[middle:]), edits[:middle])


def _apply_one(document: Document, edit: _Edit) -> Document:
    path = edit.path
    if edit.value is MISSING and not document.member(path):  # It lies inside an alias.
        return put(document, path[:-1], assigned(lookup(document.value, path[:-1]), path[-1:], MISSING))
    edited = _in_one_round(document, [edit])
    if edited is None and edit.value is not MISSING:
        on_one_line = Written(plain(edit.value), (inline(edit.value),), is_block=False)
        edited = _in_one_round(document, [edit._replace(value=on_one_line)])
    if edited is None:
        raise _refusal(document, path)
    return edited


def _apply_together(document: Document, edits: list[_Edit]) -> Document | None:
    """What becomes of a first member's dash or comma depends on the others. So it is cut in a second round."""
    first_round = []
    with_marks = []
    for edit in edits:
        member = document.member(edit.path)
        if edit.value is MISSING and member is None:
            return None
        if edit.value is MISSING and member and member.position == 0:
            with_marks.append(_Edit(edit.path, edit))
        else:
            first_round.append(edit)
            with_marks.append(edit)
    # The first round moves the items of lists. The marks show where those that wait have gone.
    second_round = []
    for path, leaf in leaves(_edited_value(document.value, with_marks)):
        if isinstance(leaf, _Edit):
            second_round.append(leaf._replace(path=path))
    edited = _in_one_round(document, first_round)
    return edited and _in_one_round(edited, second_round)


def _in_one_round(document: Document, edits: list[_Edit]) -> Document | None:
    """Try the values as they were written, and then in block style."""
    expected = _edited_value(document.value, edits)
    as_written = [_splice(document, edit, edit.value) for edit in edits]
    edited = _checked(document, as_written, expected)
    return edited or _checked(document, [_splice(document, edit, plain(edit.value)) for edit in edits], expected)


def _edited_value(value: Value, edits: list[_Edit]) -> Value:
    holder = [plain(value)]
    for edit in reversed(edits):
        path = (0, *edit.path)
        parent: Any = lookup(holder, path[:-1])
        step = str(path[-1]) if isinstance(parent, dict) else path[-1]
        if edit.value is MISSING:
            del parent[step]
        elif edit.before is not None and isinstance(parent, list):
            parent.insert(edit.before, plain(edit.value))
        else:
            parent[step] = plain(edit.value)
    return holder[0]


def _checked(document: Document, splices: list[Splice], expected: Value) -> Document | None:
    if not splices:
        return document
    with suppress(TextError):
        edited = document.with_text(spliced(document.text, splices))
        if same(edited.value, expected):
            return edited
    return None


def _refusal(document: Document, path: KeyPath) -> TextError:
    if re.search("\r(?!\n)", document.text):
        return TextError(_("its lines end in a bare CR"), 1, _("Save it with LF or CRLF line ends."))
    cause = _("the edit would also change other values, such as those that an alias shares")
    hint = _("Make this edit by hand, or replace the YAML alias with its value first.")
    return TextError(cause, document.line(path), hint)


def _splice(document: Document, edit: _Edit, value: Value) -> Splice:
    parent = document.node(edit.path[:-1])
    if parent and edit.before is not None:
        return _addition(document, parent, edit.before, str(edit.path[-1]), value)
    member = document.member(edit.path)
    if member is None or value is not MISSING:
        return _replacement(document, edit.path, value)
    if member.parent.style == "flow":
        return _flow_cut(document, member)
    return _block_cut(document, member, edit)


def _replacement(document: Document, path: KeyPath, value: Value) -> Splice:
    text = document.text
    node = document.node(path)
    if node is None or (not path and node.start == node.end):
        line_break = document.eol if text and not text.endswith("\n") else ""
        return len(text), len(text), line_break + _joined(document, block(value), 0) + document.eol
    if document.comments(node.start, node.end) and not node.children:
        # A comment between empty brackets stays between them.
        return node.start, node.start + 1, inline(value, in_flow=True)[:-1]
    start = node.start
    column = document.column(start)
    lines = block(value)
    member = document.member(path)
    if member and member.parent.style == "flow":
        space = " " if node.start == node.end else ""
        return node.start, node.end, space + inline(value, in_flow=True)
    if member:
        column = document.column(member.start)
        member_start = member.start
        member_lines = list_item(value)
        if member.parent.keys:
            member_start = _end_of_colon(document, member)
            member_lines = after_colon(value)
        # One line can take the very place of a value that stands beside its key or dash.
        if len(member_lines) > 1 or node.start == node.end or "\n" in text[member_start : node.start]:
            start = member_start
            lines = member_lines
    end = node.end
    if len(lines) > 1:
        # What followed the old value on its line, such as a comment, stays on that line.
        end = document.line_end(node.end)
        lines[0] += text[node.end : end]
    return start, end, _joined(document, lines, column)


def _addition(document: Document, parent: Node, position: int, key: str, value: Value) -> Splice:
    first = document.opening(parent, 0)
    previous = parent.children[position - 1]
    if parent.style == "flow":
        member = inline({key: value} if parent.keys else [value])[1:-1]
        separator = ", "
        at = previous.end
    else:
        column = document.column(first)
        member = _joined(document, entry(key, value) if parent.keys else list_item(value), column)
        separator = document.eol + " " * column
        at = _after_comments(document, previous, column)
    if position == 0:
        return first, first, member + separator
    return at, at, separator + member


def _flow_cut(document: Document, member: Member) -> Splice:
    """Cut a member with the comma before it. Where a comment is in the way, the comma after it goes."""
    text = document.text
    end = member.node.end
    comma = document.skip_gap(end)
    has_comma = text[comma] == ","
    if member.position:
        previous = member.parent.children[member.position - 1].end
        after = text[end : document.skip_gap(comma + 1)] if has_comma else ""
        if "#" not in text[previous : member.start] + after:
            return previous, end, ""
    if not has_comma:
        return member.start, end, ""
    if comma > end:
        return member.start, comma + 1, text[end:comma]
    while text[comma + 1].isspace():
        comma += 1
    return member.start, comma + 1, ""


def _block_cut(document: Document, member: Member, edit: _Edit) -> Splice:
    text = document.text
    start = member.start
    end = document.line_end(member.node.end)
    line_start = document.line_start(start)
    margin = text[line_start:start]
    kept = []
    if edit.keeps_comments:
        kept = [" " * len(margin) + comment for comment in document.comments(start, end)]
    # The first item's first line may carry the comment of the `[] # note` that it replaced.
    first_line = _FIRST_LINE_COMMENT.match(text, start, end)
    note = ""
    if first_line and edit.path == (0,) and not kept:
        note = first_line[1]
    if len(member.parent.children) == 1:
        empty = document.eol.join([("{}" if member.parent.keys else "[]") + note, *kept])
        return _emptied(document, document.member(edit.path[:-1]), start, end, empty)
    if note:
        kept = [margin + note.lstrip()]
    if margin.strip():
        # The member shares its line with a dash, which the next member takes over.
        following = document.opening(member.parent, member.position + 1)
        if kept or "#" in text[end:following]:
            return line_start + len(margin.rstrip(" ")), end, document.eol.join(["", *kept])
        return start, following, ""
    if kept:
        return line_start, end, document.eol.join(kept)
    if line_start == 0:
        return 0, text.find("\n", end) + 1, ""
    # The line break before the member goes, since the last line may have none after it.
    line_break = "\r\n" if text.endswith("\r\n", 0, line_start) else "\n"
    return line_start - len(line_break), end, ""


def _emptied(document: Document, holder: Member | None, start: int, end: int, empty: str) -> Splice:
    """Put `[]` or `{}` in the place of the last member of a block."""
    if not holder or not holder.parent.keys:
        return start, end, empty
    after_colon = _end_of_colon(document, holder)
    if not document.text[after_colon:start].strip():
        return after_colon, end, " " + empty
    if document.column(start) == document.column(holder.start):
        return start, end, "  " + empty  # A dash may stand in the column of its key, but a bracket may not.
    return start, end, empty


def _joined(document: Document, lines: list[str], column: int) -> str:
    return document.eol.join([lines[0], *indent(lines[1:], column)])


def _end_of_colon(document: Document, member: Member) -> int:
    return document.text.index(":", member.parent.keys[member.position].end) + 1


def _after_comments(document: Document, node: Node, column: int) -> int:
    """Return the end of a value's last line, or of the comments below it that are indented beyond `column`."""
    end = document.line_end(node.end)
    comments = re.compile(rf"(?:(?:\r?\n)+ {{{column + 1},}}#[^\r\n]*)+").match(document.text, end)
    return comments.end() if comments else end

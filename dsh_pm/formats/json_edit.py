"""JSON objects that keep their layout through an edit."""

from __future__ import annotations

import json
import re
from functools import lru_cache
from typing import NamedTuple, NoReturn

from dsh_pm.formats.values import MAX_BYTES, MAX_DEPTH, Fields, KeyPath, TextError, Value, same, too_deep, too_large
from dsh_pm.language import _


def _reject(word: str) -> NoReturn:
    raise ValueError(_("{word} is not a valid value").format(word=word))


_DECODER = json.JSONDecoder(parse_constant=_reject)
_SEPARATOR = re.compile(r"[\s,:]*")
_STRING = rb'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = rb"(?://[^\r\n]*+|/\*(?s:.*?)(?:\*/|\Z))"
_COMMENT_WITH_INDENT = rb"(?:\r?\n|(?<![ \t]))[ \t]*+" + _COMMENT
_TRAILING_COMMA = rb",(?=\s*+[\]}])"


class _Member(NamedTuple):
    key: str | int
    start: int
    value_start: int
    end: int


def load(data: bytes) -> Fields:
    """Read a JSON object, with or without a BOM."""
    if len(data) > MAX_BYTES:
        raise too_large()
    try:
        value = _DECODER.decode(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise TextError(_("it is not saved as UTF-8"), data.count(b"\n", 0, error.start) + 1) from None
    except json.JSONDecodeError as error:
        raise TextError(_("it is not valid JSON: {cause}").format(cause=error.msg.lower()), error.lineno) from None
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise TextError(_("it is not valid JSON: {cause}").format(cause=error)) from None
    if not isinstance(value, dict):
        raise TextError(_("it does not hold a JSON object"), 1)
    # To count brackets is much quicker than to walk the value.
    if data.count(b"{") + data.count(b"[") >= MAX_DEPTH and _is_too_deep(value):
        raise too_deep()
    return value


def _is_too_deep(value: Fields) -> bool:
    level: list[Fields | list[Value]] = [value]
    for _depth in range(MAX_DEPTH):
        next_level: list[Fields | list[Value]] = []
        for parent in level:
            children = parent.values() if isinstance(parent, dict) else parent
            for child in children:
                if isinstance(child, (dict, list)):
                    next_level.append(child)
        level = next_level
    return bool(level)


def repaired(data: bytes) -> bytes | None:
    """Return the text without its comments and trailing commas, or None if it is still not a JSON object."""
    for unwanted in (_COMMENT_WITH_INDENT, _TRAILING_COMMA):
        # A string is matched too, and put back, so that nothing inside one is taken out.
        data = re.sub(b"(%b)|%b" % (_STRING, unwanted), rb"\1", data)
    try:
        load(data)
    except TextError:
        return None
    return data.lstrip()


def without_comments(data: bytes) -> bytes:
    """Take out comments and trailing commas for reading. All else stays on its line."""
    for unwanted in (_COMMENT, _TRAILING_COMMA):
        data = re.sub(b"(%b)|%b" % (_STRING, unwanted), _string_or_line_breaks, data)
    return data


def _string_or_line_breaks(match: re.Match[bytes]) -> bytes:
    return match[1] or b"\n" * match[0].count(b"\n")


def dump(value: Value) -> bytes:
    return (json.dumps(value, indent=2, ensure_ascii=False) + "\n").encode("utf-8", "backslashreplace")


def rewrite(data: bytes, value: Fields) -> bytes:
    """Return the text with another value. Members that stay keep their spelling. A BOM goes: DSH cannot read one."""
    text = data.decode("utf-8-sig")
    start = text.index("{")
    old, end = _DECODER.raw_decode(text, start)
    return (text[:start] + _rewrite(text, start, end, old, value) + text[end:]).encode("utf-8", "backslashreplace")


def line(data: bytes, path: KeyPath) -> int:
    """Return the line of the path's key or item, or of the deepest part of it that exists."""
    text = _decoded(data)
    at = start = text.index("{")
    for step in path:
        member = _members_by_key(text, start).get(step)
        if member is None:
            break
        at = member.start
        start = member.value_start
    return text.count("\n", 0, at) + 1


# A caller may ask for the line of each of many keys, so a file is not parsed again for each.
@lru_cache(maxsize=1)
def _decoded(data: bytes) -> str:
    return data.decode("utf-8-sig")


@lru_cache(maxsize=16)
def _members_by_key(text: str, opening: int) -> dict[str | int, _Member]:
    if text[opening] not in "{[":
        return {}
    return {member.key: member for member in _members(text, opening)}


def _skip(text: str, index: int) -> int:
    gap = _SEPARATOR.match(text, index)
    return gap.end() if gap else index


def _members(text: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    start = _skip(text, opening + 1)
    while text[start] not in "]}":
        if text[opening] == "{":
            key, key_end = _DECODER.raw_decode(text, start)
            value_start = _skip(text, key_end)
        else:
            key = len(members)
            value_start = start
        _value, end = _DECODER.raw_decode(text, value_start)
        members.append(_Member(key, start, value_start, end))
        start = _skip(text, end)
    return members


def _spell(text: str, beside: int, value: Value) -> str:
    """Write a new value in the file's own indent and line ends, for the line that `beside` is on."""
    first_indent = re.search(r"(\r?\n)([ \t]+)", text)
    if not first_indent:
        return json.dumps(value, ensure_ascii=False)
    eol, indent = first_indent.groups()
    before = text[text.rfind("\n", 0, beside) + 1 : beside]
    margin = before.removesuffix(before.lstrip())
    return json.dumps(value, indent=indent, ensure_ascii=False).replace("\n", eol + margin)


def _rewrite(text: str, start: int, end: int, old: Value, new: Value) -> str:
    if same(old, new):
        return text[start:end]
    if not (isinstance(old, (dict, list)) and type(old) is type(new) and old and new):
        return _spell(text, start, new)
    members = _members(text, start)
    first = members[0]
    lead = text[start + 1 : first.start]
    separator = "," + (lead or " ")
    if len(members) > 1:
        separator = text[first.end : members[1].start]
    pieces = []
    if isinstance(new, dict):
        by_key = {member.key: member for member in members}
        for key, item in new.items():
            if key in by_key:
                member = by_key[key]
                value = _rewrite(text, member.value_start, member.end, old[key], item)
                pieces.append(text[member.start : member.value_start] + value)
            else:
                pieces.append(f"{json.dumps(key, ensure_ascii=False)}: {_spell(text, first.start, item)}")
    else:
        for item in new:
            pieces.append(_spell(text, first.start, item))
    return text[start] + lead + separator.join(pieces) + text[members[-1].end : end]

"""YAML scalars as js-yaml 4 reads them, and values as YAML text in the style of DSH's own files."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass

from dsh_pm.formats.values import Js, Value, map_leaves

_HARMLESS = dict.fromkeys(map(ord, "\xa0\u3000\u200c\u200d"))
"""Spaces and joiners of ordinary text, which Python does not count as printable."""
_PLAIN = re.compile(r"(?!\.\.\.)[\w./$(][^#]*(?<![ :])")

_WORDS: dict[str, Value] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], math.nan),
    **dict.fromkeys([".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF"], math.inf),
    **dict.fromkeys(["-.inf", "-.Inf", "-.INF"], -math.inf),
}
_NUMBER = (
    r"(?P<radix>[-+]?0(?:b[01]+|o[0-7]+|x[0-9a-fA-F]+))|(?P<whole>[-+]?[0-9]+)"
    r"|(?:[-+]?[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
)


@dataclass(frozen=True)
class Written:
    """A value with the lines that spelt it somewhere else, to be restated as they were."""

    value: Value
    lines: tuple[str, ...]
    is_block: bool


def plain(value: Value) -> Value:
    """Return a copy that holds no spellings."""
    return map_leaves(value, _without_spelling)


def _without_spelling(value: Value) -> Value:
    return value.value if isinstance(value, Written) else value


def dump(value: Value) -> str:
    return "\n".join(block(value)) + "\n"


def inline(value: Value, in_flow: bool = False) -> str:
    """Write the value on one line. `in_flow` says that it will stand between brackets."""
    value = _without_spelling(value)
    if isinstance(value, dict):
        members = []
        for key, item in value.items():
            members.append(f"{inline(key, in_flow=True)}: {inline(item, in_flow=True)}")
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(inline(item, in_flow=True) for item in value) + "]"
    if isinstance(value, Js):
        return "!!js " + inline(value.source, in_flow)
    if isinstance(value, str):
        return _string(value, in_flow)
    if isinstance(value, float) and not math.isfinite(value):
        return str(value).replace("inf", ".inf").replace("nan", ".nan")
    return json.dumps(value)


def block(value: Value) -> list[str]:
    """Write the value as lines that start in column 0."""
    if isinstance(value, Written):
        return list(value.lines)
    lines = []
    if isinstance(value, dict) and value:
        for key, item in value.items():
            lines += entry(key, item)
    elif isinstance(value, list) and value:
        for item in value:
            lines += list_item(item)
    elif isinstance(value, str) and _fits_literal(value):
        lines.append("|" if value.endswith("\n") else "|-")
        lines += indent(value.removesuffix("\n").split("\n"), 2)
    else:
        lines.append(inline(value))
    return lines


def entry(key: str, value: Value) -> list[str]:
    first, *rest = after_colon(value)
    return [f"{inline(key)}:{first}", *rest]


def after_colon(value: Value) -> list[str]:
    """Write what follows a key's colon: the rest of that line, and then the lines below it."""
    lines = block(value)
    is_nested = isinstance(value, (dict, list)) and bool(value)
    if is_nested or (isinstance(value, Written) and value.is_block):
        return ["", *indent(lines, 2)]
    return [" " + lines[0], *lines[1:]]


def list_item(value: Value) -> list[str]:
    first, *rest = block(value)
    return ["- " + first, *indent(rest, 2)]


def indent(lines: list[str], columns: int) -> list[str]:
    return [" " * columns + line if line else line for line in lines]


def _string(text: str, in_flow: bool) -> str:
    if not text.translate(_HARMLESS).isprintable():
        return _double_quoted(text)
    # js-yaml leaves a number that is too large as text, but a newer DSH reads it as infinity.
    is_text = text not in _WORDS and not re.fullmatch(_NUMBER, text)
    reads_back = _PLAIN.fullmatch(text) and ": " not in text and is_text
    breaks_flow = in_flow and re.search(r"[,\[\]{}:?]", text)
    if reads_back and "\\" not in text and not breaks_flow:
        return text
    return single_quoted(text)


def single_quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _double_quoted(text: str) -> str:
    characters = []
    for character in json.dumps(text, ensure_ascii=False):
        if character.isprintable():
            characters.append(character)
        else:
            characters.append(f"\\U{ord(character):08x}")
    return "".join(characters)


def in_ascii(text: str) -> str:
    """Return YAML text with the same value, in which every character outside ASCII is written as an escape."""
    from ruamel.yaml import YAML, tokens

    pieces = []
    position = 0
    for token in YAML(typ="safe", pure=True).scan(text):
        if isinstance(token, tokens.ScalarToken) and not token.value.isascii():
            pieces += [text[position : token.start_mark.index], _double_quoted(token.value)]
            if token.style in ("|", ">"):
                pieces.append("\n")  # The last line break belongs to such a text.
            position = token.end_mark.index
    pieces.append(text[position:])
    # Python and YAML have the same escapes for a character's number.
    return "".join(pieces).encode("ascii", "backslashreplace").decode()


def _fits_literal(text: str) -> bool:
    body = text.removesuffix("\n")
    return "\n" in body and body == body.strip() and body.replace("\n", "").isprintable()


def resolve(text: str) -> Value:
    """Return the value of a scalar that has no quotes. A number too large for JavaScript stays text."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "0123456789+-.":
        return text
    number = re.fullmatch(_NUMBER, text)
    if not number:
        return text
    if number["radix"]:
        whole = int(text, 0)
        if whole.bit_length() > 1024:
            return text
        return whole
    if math.isinf(float(text)):
        return text
    if number["whole"] and len(text) < 400:
        return int(text)
    return float(text)

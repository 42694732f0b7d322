"""YAML scalars as js-yaml 4 reads them, and values as YAML text in the style of DSH's own files."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass

from dsh_pm.formats.values import Js, Value

_HARMLESS = dict.fromkeys(map(ord, "\xa0\u3000\u200c\u200d"))
"""Spaces and joiners of ordinary text, which Python does not count as printable."""
_PLAIN = re.compile(r"(?!\.\.\.)[\w./$(][^#]*(?<![ :])")

_WORDS: dict[str, Value] = {
    **dict.fromkeys(["", "~", "null", "Null", "NULL"]),
    **dict.fromkeys(["true", "True", "TRUE"], True),
    **dict.fromkeys(["false", "False", "FALSE"], False),
    **dict.fromkeys([".nan", ".NaN", ".NAN"], math.nan),
    **{sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")},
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
    if isinstance(value, Written):
        return value.value
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list) else value


def dump(value: Value) -> str:
    return "\n".join(block(value)) + "\n"


def inline(value: Value, in_flow: bool = False) -> str:
    """One line."""
    value = plain(value)
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline(key, True)}: {inline(item, True)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(inline(item, True) for item in value) + "]"
    if isinstance(value, Js):
        return "!!js " + inline(value.source, in_flow)
    if isinstance(value, str):
        return _string(value, in_flow)
    if isinstance(value, float) and value - value != 0:
        return str(value).replace("inf", ".inf").replace("nan", ".nan")
    return json.dumps(value)


def block(value: Value) -> list[str]:
    """Lines that start in column 0."""
    if isinstance(value, Written):
        return list(value.lines)
    if isinstance(value, dict) and value:
        return [line for key, item in value.items() for line in entry(key, item)]
    if isinstance(value, list) and value:
        return [line for item in value for line in list_item(item)]
    if isinstance(value, str) and _fits_literal(value):
        return ["|" if value.endswith("\n") else "|-", *indent(value.removesuffix("\n").split("\n"), 2)]
    return [inline(value)]


def entry(key: str, value: Value) -> list[str]:
    first, *rest = after_colon(value)
    return [f"{inline(key)}:{first}", *rest]


def after_colon(value: Value) -> list[str]:
    first, *rest = lines = block(value)
    nests = value.is_block if isinstance(value, Written) else isinstance(value, (dict, list)) and bool(value)
    return ["", *indent(lines, 2)] if nests else [" " + first, *rest]


def list_item(value: Value) -> list[str]:
    first, *rest = block(value)
    return ["- " + first, *indent(rest, 2)]


def indent(lines: list[str], columns: int) -> list[str]:
    return [" " * columns + line if line else line for line in lines]


def _string(text: str, in_flow: bool) -> str:
    if not text.translate(_HARMLESS).isprintable():
        quoted = json.dumps(text, ensure_ascii=False)
        return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)
    reads_back = _PLAIN.fullmatch(text) and ": " not in text and isinstance(resolve(text), str)
    if reads_back and "\\" not in text and not (in_flow and set(text) & set(",[]{}:?")):
        return text
    return "'" + text.replace("'", "''") + "'"


def _fits_literal(text: str) -> bool:
    body = text.removesuffix("\n")
    return "\n" in body and body == body.strip() and body.replace("\n", "").isprintable()


def resolve(text: str) -> Value:
    if text in _WORDS:
        return _WORDS[text]
    number = re.fullmatch(_NUMBER, text) if text[0] in "0123456789+-." else None
    if not number:
        return text
    if number["radix"]:
        whole = int(text, 0)
        return whole if whole.bit_length() <= 1024 else text
    if math.isinf(float(text)):
        return text
    return int(text) if number["whole"] and len(text) < 400 else float(text)

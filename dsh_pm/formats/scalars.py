"""Plain YAML scalars as js-yaml 4 resolves them under its JSON schema."""

from __future__ import annotations

import math
import re

from dsh_pm.formats.values import Value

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

"""Text with environment variables in it, and the `!!js` expression that makes DSH fill them in when it starts."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from dsh_pm.formats.values import Js, Value, leaves

NAME = "[A-Za-z_][A-Za-z0-9_]*"
Text = str | Js

_REFERENCE = re.compile(rf"(\$?)\$\{{env:({NAME})\}}")
_READ = rf'process\.env\.({NAME}) \?\? ""'


def variable(name: str, default: str = "") -> Js:
    """DSH's client rejects an undefined value, and older hosts then do not start. So an unset variable is empty."""
    return Js(f"process.env.{name} || {json.dumps(default)}" if default else f'process.env.{name} ?? ""')


def joined(parts: Iterable[Text]) -> Text:
    """One value. No text in it can become code."""
    merged: list[Text] = []
    for part in filter(None, parts):
        if merged and isinstance(part, str) and isinstance(merged[-1], str):
            merged[-1] += part
        else:
            merged.append(part)
    if len(merged) < 2:
        return merged[0] if merged else ""
    return Js("`" + "".join(f"${{{part.source}}}" if isinstance(part, Js) else _quoted(part) for part in merged) + "`")


def substituted(text: str, pattern: re.Pattern[str], fill: Callable[[re.Match[str]], Text]) -> Text:
    """`re.sub`, where a replacement may be an expression."""
    parts: list[Text] = []
    end = 0
    for found in pattern.finditer(text):
        parts += [text[end : found.start()], fill(found)]
        end = found.end()
    return joined([*parts, text[end:]])


def parse(text: str) -> Text:
    """`${env:NAME}` is a variable, and `$${env:NAME}` is that text itself."""
    return substituted(text, _REFERENCE, lambda found: found[0][1:] if found[1] else variable(found[2]))


def split(expression: Js) -> list[str] | None:
    """Text and names of variables in turn, or None if `joined` would not write this expression."""
    if whole := re.fullmatch(_READ, expression.source):
        return ["", whole[1], ""]
    pieces = re.split(rf"\$\{{{_READ}\}}", expression.source[1:-1])
    with suppress(ValueError):
        pieces[::2] = map(_unquoted, pieces[::2])
        if joined(variable(piece) if index % 2 else piece for index, piece in enumerate(pieces)) == expression:
            return pieces
    return None


def shown(value: Value) -> str:
    """A value as `mcp add` takes it."""
    if not isinstance(value, Js):
        return str(value)
    if not (pieces := split(value)):
        return f"!!js {value.source}"
    return "".join(f"${{env:{piece}}}" if index % 2 else piece for index, piece in enumerate(pieces))


def names(value: Value, with_default: bool = True) -> list[str]:
    """The variables that the expressions in a value read."""
    pattern = rf"""process\.env(?:\.|\[['"])({NAME})\b""" + ("" if with_default else r"(?! \|\|)")
    sources = (leaf.source for _path, leaf in leaves(value) if isinstance(leaf, Js))
    return list(dict.fromkeys(name for source in sources for name in re.findall(pattern, source)))


def _quoted(text: str) -> str:
    escaped = json.dumps(text, ensure_ascii=False)[1:-1]
    return escaped.replace('\\"', '"').replace("`", "\\`").replace("${", "$\\{")


def _unquoted(source: str) -> str:
    as_json = re.sub(r'\\.|"', lambda found: {"\\`": "`", "\\{": "{", '"': '\\"'}.get(found[0], found[0]), source)
    return str(json.loads(f'"{as_json}"'))

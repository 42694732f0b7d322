"""One server as people describe it, and as a row of DSH's client."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from dsh_pm.diagnostics import config_codes
from dsh_pm.diagnostics.config_codes import NO_TARGET
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats.values import Fields, Js, Value, leaves
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import CLIENT, find_server

STDIO, HTTP = "stdio", "streamable-http"
KEYS = {STDIO: ("command", "args", "env", "cwd"), HTTP: ("url", "headers")}
"""The keys that say how to reach a server, by transport. The client's other keys tune the connection."""
CONNECTION_KEYS = (*KEYS[STDIO], *KEYS[HTTP])
LONGEST_NAME = 32

_KEY_PATTERNS = {"env": r"[^=\s\0]+", "headers": r"[A-Za-z0-9!#$%&'*+.^_`|~-]+"}

NAME = "[A-Za-z_][A-Za-z0-9_]*"
Text = str | Js

_REFERENCE = re.compile(rf"(\$?)\$\{{env:({NAME})\}}")
_READ = rf'process\.env\.({NAME}) \?\? ""'

TWO_TARGETS = NO_TARGET.variant("server '{name}' has both a command and a URL", "Keep one of the two.")
BAD_NAME = NO_TARGET.variant(
    "'{name}' is not a valid server name", "Use up to 32 letters, digits, '_' and '-', such as '{valid}'."
)
NOT_FOR_URL = NO_TARGET.variant(
    "server '{name}' has a URL, and '{key}' is only for a command", "To send a token to a URL, use a header."
)
NOT_FOR_COMMAND = NO_TARGET.variant(
    "server '{name}' has a command, and '{key}' is only for a URL", "To give a token to a command, use 'env'."
)
BAD_URL = NO_TARGET.variant("the URL of server '{name}' is not valid", "Write it like this: https://example.com/mcp")
BAD_CHARACTER = NO_TARGET.variant(
    "'{key}' of server '{name}' has an empty name, or a character that cannot be sent",
    "Check for spaces in names and for line breaks. A header must be in Latin letters.",
)


@dataclass(frozen=True)
class Server:
    name: str
    fields: Mapping[str, Value]
    """The client's config, without `serverName` and `transport`."""
    enabled: bool | None = None
    """None leaves it as it is, which for a new server is on."""
    at: Place | None = None
    id: str | None = None
    """Of its row, where a set-up file chooses one."""

    @property
    def transport(self) -> str:
        return HTTP if "url" in self.fields else STDIO

    @property
    def config(self) -> Fields:
        return {"serverName": self.name, "transport": self.transport, **self.fields}

    def row(self, row_id: str) -> Fields:
        return {"id": row_id, "name": CLIENT, "config": self.config} | (
            {"disabled": True} if self.enabled is False else {}
        )

    def checked(self) -> Server:
        """Refuse what the client would reject, and what it would accept and then never connect to."""
        name, fields, at = self.name, self.fields, self.at
        if valid_name(name) != name:
            raise BAD_NAME.refusal(name=name, valid=valid_name(name), at=at)
        if bool(fields.get("command")) == bool(fields.get("url")):
            raise (TWO_TARGETS if fields.get("url") else config_codes.NO_TARGET).refusal(name=name, at=at)
        other = STDIO if self.transport == HTTP else HTTP
        if foreign := [key for key in KEYS[other] if key in fields]:
            raise (NOT_FOR_URL if other == STDIO else NOT_FOR_COMMAND).refusal(name=name, key=foreign[0], at=at)
        if isinstance(url := fields.get("url"), str) and not _is_web_address(url):
            raise BAD_URL.refusal(name=name, at=at)
        for path, value in leaves(dict(fields)):
            is_bad_key = (
                path[1:] and path[0] in _KEY_PATTERNS and not re.fullmatch(_KEY_PATTERNS[str(path[0])], str(path[1]))
            )
            forbidden = "[\0\r\n\u0100-\U0010ffff]" if path[0] == "headers" else "[\0\ud800-\udfff]"
            if is_bad_key or (isinstance(value, str) and re.search(forbidden, value)):
                raise BAD_CHARACTER.refusal(name=name, key=path[0], at=at)
        return self


def valid_name(name: str) -> str:
    """The end of a long name, such as a repository's address, says the most."""
    if re.fullmatch(f"[A-Za-z0-9_-]{{1,{LONGEST_NAME}}}", name):
        return name
    last = name.rstrip("/").rpartition("/")[2]
    return re.sub("[^A-Za-z0-9_-]+", "-", last)[:LONGEST_NAME].strip("-") or "server"


def default_id(name: str) -> str:
    return f"mcp-{name}"


def row_id(profile: Profile, name: str) -> str:
    """The id of the profile's own row for this server, or else one that no row has."""
    row = find_server(profile, name)
    if row and row.id and row.origin.layer is profile.user_layers[0]:
        return row.id
    return unused_id(name, profile.tree.rows_by_id)


def unused_id(name: str, taken: Container[str]) -> str:
    candidate = default_id(name)
    number = 1
    while candidate in taken:
        number += 1
        candidate = default_id(f"{name}-{number}")
    return candidate


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and " " not in parts.netloc
        )
    except ValueError:
        return False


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

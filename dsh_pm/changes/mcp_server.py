"""One server as people describe it, and as a row of DSH's client."""

from __future__ import annotations

import json
import os
import re
import sys
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from dsh_pm.diagnostics.config_codes import NO_TARGET
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats.values import Fields, Js, Value, leaves
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import MCP_CLIENT, find_server
from dsh_pm.system import context

STDIO = "stdio"
HTTP = "streamable-http"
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
    """The id of its row, where a set-up file chooses one."""

    @property
    def transport(self) -> str:
        return HTTP if "url" in self.fields else STDIO

    @property
    def config(self) -> Fields:
        return {"serverName": self.name, "transport": self.transport, **self.fields}

    def row(self, row_id: str) -> Fields:
        fields: Fields = {"id": row_id, "name": MCP_CLIENT, "config": self.config}
        if self.enabled is False:
            fields["disabled"] = True
        return fields

    def with_full_paths(self, folder: Path) -> Server:
        """DSH may start in any folder. A command is found from `cwd` if there is one, and a bare name on PATH."""
        key = "cwd" if "cwd" in self.fields else "command"
        path = self.fields.get(key)
        if not isinstance(path, str) or re.match(r"[/\\]|[A-Za-z]:", path):
            return self
        if key == "command" and not os.path.dirname(path):
            return self
        return replace(self, fields={**self.fields, key: os.path.normpath(folder / context.expand_user(path))})

    def checked(self) -> Server:
        """Refuse what the client would reject, and what it would accept and then never connect to."""
        name = self.name
        fields = self.fields
        at = self.at
        if valid_name(name) != name:
            raise BAD_NAME.refusal(name=name, valid=valid_name(name), at=at)
        url = fields.get("url")
        if url and fields.get("command"):
            raise TWO_TARGETS.refusal(name=name, at=at)
        if not url and not fields.get("command"):
            raise NO_TARGET.refusal(name=name, at=at)
        misplaced = NOT_FOR_URL if self.transport == HTTP else NOT_FOR_COMMAND
        for key in CONNECTION_KEYS:
            if key in fields and key not in KEYS[self.transport]:
                raise misplaced.refusal(name=name, key=key, at=at)
        if isinstance(url, str) and not _is_web_address(url):
            raise BAD_URL.refusal(name=name, at=at)
        for path, value in leaves(dict(fields)):
            key_pattern = _KEY_PATTERNS.get(str(path[0]))
            is_bad_key = key_pattern and len(path) > 1 and not re.fullmatch(key_pattern, str(path[1]))
            forbidden = "[\0\r\n\u0100-\U0010ffff]" if path[0] == "headers" else "[\0\ud800-\udfff]"
            if is_bad_key or (isinstance(value, str) and re.search(forbidden, value)):
                raise BAD_CHARACTER.refusal(name=name, key=path[0], at=at)
        return self


def valid_name(name: str) -> str:
    """Return a name that DSH takes. The end of a long name, such as a repository's address, says the most."""
    if re.fullmatch(f"[A-Za-z0-9_-]{{1,{LONGEST_NAME}}}", name):
        return name
    last = name.rstrip("/").rpartition("/")[2]
    return re.sub("[^A-Za-z0-9_-]+", "-", last)[:LONGEST_NAME].strip("-") or "server"


def default_id(name: str) -> str:
    return f"mcp-{name}"


def row_id(profile: Profile, name: str) -> str:
    """Return the id of the profile's own row for this server, or else one that no row has."""
    row = find_server(profile, name)
    if row and row.id and row.origin.layer is profile.user_layers[0]:
        return row.id
    return unused(default_id(name), profile.tree.rows_by_id)


def unused(name: str, taken: Container[str], longest: int = sys.maxsize) -> str:
    """Return the name, or else the name with the first number that makes it free."""
    candidate = name
    number = 1
    while candidate in taken:
        number += 1
        suffix = f"-{number}"
        candidate = name[: longest - len(suffix)] + suffix
    return candidate


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0 and " " not in parts.netloc
    except ValueError:
        return False
    return has_host and parts.scheme in ("http", "https")


def variable(name: str, default: str = "") -> Js:
    """Return the expression that reads a variable."""
    if default:
        return Js(f"process.env.{name} || {json.dumps(default)}")
    # DSH's client rejects an undefined value, and older hosts then do not start. So an unset variable is empty.
    return Js(f'process.env.{name} ?? ""')


def joined(parts: Iterable[Text]) -> Text:
    """Join texts and expressions into one value. No text in it can become code."""
    merged: list[Text] = []
    for part in parts:
        if merged and isinstance(part, str) and isinstance(merged[-1], str):
            merged[-1] += part
        elif part:
            merged.append(part)
    if not merged:
        return ""
    if len(merged) == 1:
        return merged[0]
    template = ""
    for part in merged:
        if isinstance(part, Js):
            template += "${" + part.source + "}"
        else:
            template += _quote(part)
    return Js(f"`{template}`")


def substituted(text: str, pattern: re.Pattern[str], fill: Callable[[re.Match[str]], Text]) -> Text:
    """Do what `re.sub` does, where a replacement may be an expression."""
    parts: list[Text] = []
    end = 0
    for match in pattern.finditer(text):
        parts += [text[end : match.start()], fill(match)]
        end = match.end()
    return joined([*parts, text[end:]])


def parse(text: str) -> Text:
    """Read a value in which `${env:NAME}` is a variable, and `$${env:NAME}` is that text itself."""
    return substituted(text, _REFERENCE, _read_reference)


def _read_reference(match: re.Match[str]) -> Text:
    escape, name = match.groups()
    if escape:
        return match[0].removeprefix(escape)
    return variable(name)


def split(expression: Js) -> list[str] | None:
    """Return text and names of variables in turn, or None if `joined` would not write this expression."""
    whole = re.fullmatch(_READ, expression.source)
    if whole:
        return ["", whole[1], ""]
    pieces = re.split(rf"\$\{{{_READ}\}}", expression.source[1:-1])
    try:
        pieces[::2] = map(_unquote, pieces[::2])
    except ValueError:
        return None
    parts: list[Text] = list(pieces)
    parts[1::2] = map(variable, pieces[1::2])
    return pieces if joined(parts) == expression else None


def shown(value: Value) -> str:
    """Return a value as `mcp add` takes it."""
    if not isinstance(value, Js):
        return str(value)
    pieces = split(value)
    if not pieces:
        return f"!!js {value.source}"
    for index in range(1, len(pieces), 2):
        pieces[index] = "${env:" + pieces[index] + "}"
    return "".join(pieces)


def names(value: Value, with_default: bool = True) -> list[str]:
    """Return the variables that the expressions in a value read."""
    pattern = rf"""process\.env(?:\.|\[['"])({NAME})\b"""
    if not with_default:
        pattern += r"(?! \|\|)"
    variables = []
    for _path, leaf in leaves(value):
        if isinstance(leaf, Js):
            variables += re.findall(pattern, leaf.source)
    return list(dict.fromkeys(variables))


def _quote(text: str) -> str:
    escaped = json.dumps(text, ensure_ascii=False)[1:-1]
    return escaped.replace('\\"', '"').replace("`", "\\`").replace("${", "$\\{")


def _unquote(source: str) -> str:
    in_json = {"\\`": "`", "\\{": "{", '"': '\\"'}
    as_json = re.sub(r'\\.|"', lambda match: in_json.get(match[0], match[0]), source)
    return str(json.loads(f'"{as_json}"'))

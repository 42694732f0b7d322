"""One server as people describe it, and as a row of DSH's client."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from urllib.parse import urlsplit

from dsh_pm.dataclasses import dataclass
from dsh_pm.diagnostics import mcp as codes
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats.values import Fields, Value, leaves
from dsh_pm.profile.model import Profile
from dsh_pm.profile.servers import CLIENT, find_server

STDIO, HTTP = "stdio", "streamable-http"
KEYS = {STDIO: ("command", "args", "env", "cwd"), HTTP: ("url", "headers")}
"""The keys that say how to reach a server, by transport. The client's other keys tune the connection."""
CONNECTION_KEYS = (*KEYS[STDIO], *KEYS[HTTP])
LONGEST_NAME = 32

_KEY_PATTERNS = {"env": r"[^=\s\0]+", "headers": r"[A-Za-z0-9!#$%&'*+.^_`|~-]+"}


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
            raise codes.BAD_NAME.refusal(name=name, valid=valid_name(name), at=at)
        if bool(fields.get("command")) == bool(fields.get("url")):
            raise (codes.TWO_TARGETS if fields.get("url") else codes.NO_TARGET).refusal(name=name, at=at)
        other = STDIO if self.transport == HTTP else HTTP
        if foreign := [key for key in KEYS[other] if key in fields]:
            raise (codes.NOT_FOR_URL if other == STDIO else codes.NOT_FOR_COMMAND).refusal(
                name=name, key=foreign[0], at=at
            )
        if isinstance(url := fields.get("url"), str) and not _is_web_address(url):
            raise codes.BAD_URL.refusal(name=name, at=at)
        for path, value in leaves(dict(fields)):
            is_bad_key = (
                path[1:] and path[0] in _KEY_PATTERNS and not re.fullmatch(_KEY_PATTERNS[str(path[0])], str(path[1]))
            )
            forbidden = "[\0\r\n\u0100-\U0010ffff]" if path[0] == "headers" else "[\0\ud800-\udfff]"
            if is_bad_key or (isinstance(value, str) and re.search(forbidden, value)):
                raise codes.BAD_CHARACTER.refusal(name=name, key=path[0], at=at)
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

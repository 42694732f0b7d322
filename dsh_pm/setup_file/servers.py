"""The `mcp` key of a set-up file: rows of DSH's MCP client as short entries, and back."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping

from dsh_pm.changes import mcp_server
from dsh_pm.changes.mcp_server import Server
from dsh_pm.diagnostics.finding import Place, Refusal
from dsh_pm.formats.values import Fields, Js, Value, from_json, mapping, sequence
from dsh_pm.profile.model import Profile

REFERENCE = re.compile(r"(\$?)\$\{env:(?![0-9]\w*\|start)(\w+)(\|number|\|start)?\}", re.ASCII)
"""As everywhere in the file, sync fills in `${env:NAME}`. `${env:NAME|start}` is left for DSH to fill in."""
_AT_START = re.compile(r"(?<!\$)(\$\{env:\w+\|start\})")
_ROW_KEYS = ("id", "enabled", "config")


def read(name: str, entry: Fields, at: Place | None = None) -> Server:
    fields = {key: value for key, value in entry.items() if key not in _ROW_KEYS} | mapping(entry.get("config"))
    enabled, row_id = entry.get("enabled"), entry.get("id")
    return Server(
        name, mapping(from_json(fields)), None if enabled is None else bool(enabled), at, str(row_id or "") or None
    )


def placed_by(item: Fields) -> list[str]:
    """The servers of an item `- mcp: NAME` of `patch`, which stands for the insert of their rows."""
    names = item["mcp"] if item.keys() == {"mcp"} else []
    return [names] if isinstance(names, str) else [str(name) for name in sequence(names)]


def with_rows(profile: Profile, patch: list[Fields], servers: Mapping[str, Server]) -> list[Fields]:
    """Servers that have no place in `patch` come first, so that its overrides reach them."""
    placed = {name for item in patch for name in placed_by(item)}
    items: list[Fields] = [{"mcp": name} for name in servers if name not in placed]
    items += patch

    def row(server: Server) -> Fields:
        return server.row(server.id or mcp_server.row_id(profile, server.name))

    return [
        {"insert": [row(servers[name]) for name in names]} if (names := placed_by(item)) else item for item in items
    ]


def entries(item: Fields) -> dict[str, Fields]:
    """The entries that say exactly what an item of the patch file says. None do, if the result is empty."""
    rows = item["insert"] if item.keys() == {"insert"} and isinstance(item["insert"], list) else []
    found = dict(filter(None, (_entry(mapping(row)) for row in rows)))
    return found if len(found) == len(rows) else {}


def _entry(row: Fields) -> tuple[str, Fields] | None:
    config = mapping(row.get("config"))
    name, row_id = config.get("serverName"), row.get("id")
    if not (isinstance(name, str) and isinstance(row_id, str) and row_id):
        return None
    entry = {key: value for key, value in config.items() if key in mcp_server.CONNECTION_KEYS}
    if not all(_is_text(key, value) for key, value in entry.items()):
        return None
    if others := {key: value for key, value in config.items() if key not in (*entry, "serverName", "transport")}:
        entry["config"] = others
    if row.get("disabled") is True:
        entry["enabled"] = False
    if row_id != mcp_server.default_id(name):
        entry["id"] = row_id
    try:
        return (name, entry) if read(name, entry).checked().row(row_id) == row else None
    except Refusal:
        return None


def _is_text(key: str, value: Value) -> bool:
    kind = {"args": list, "env": dict, "headers": dict}.get(key)
    if kind and not isinstance(value, kind):
        return False
    return all(
        isinstance(each, (str, Js)) for each in (mapping(value).values() or sequence(value) if kind else [value])
    )


def with_references(value: Value, escape: Callable[[Js], Js]) -> Value:
    """A value of an entry as the file spells it. An expression that no reference stands for stays one."""
    if not isinstance(value, (str, Js)):
        return value
    pieces = [value] if isinstance(value, str) else mcp_server.split(value)
    # After a $, a reference would be read as text.
    if isinstance(value, Js) and (not pieces or any(piece.endswith("$") for piece in pieces[:-1])):
        return escape(value)
    return "".join(
        f"${{env:{piece}|start}}" if index % 2 else REFERENCE.sub(r"$\g<0>", piece)
        for index, piece in enumerate(pieces or ())
    )


def without_secret(secret: Value, refer: Callable[[Value], str]) -> str:
    """A variable is not a secret, and nor is a word such as 'Bearer' before it. Any other text beside it may be."""
    pieces = _AT_START.split(secret) if isinstance(secret, str) else []
    if len(pieces) < 2:
        return refer(secret)
    pieces[::2] = (text if re.fullmatch(r"\W*|[A-Za-z-]{1,12} ", text) else refer(text) for text in pieces[::2])
    return "".join(pieces)

"""The `mcp` key of a set-up file: rows of DSH's MCP client as short entries, and back."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress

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
    fields = {key: value for key, value in entry.items() if key not in _ROW_KEYS}
    fields.update(mapping(entry.get("config")))
    enabled = entry.get("enabled")
    if enabled is not None:
        enabled = bool(enabled)
    return Server(name, mapping(from_json(fields)), enabled, at, str(entry.get("id") or "") or None)


def placed_by(item: Fields) -> list[str]:
    """Return the servers of an item `- mcp: NAME` of `patch`, which stands for the insert of their rows."""
    if item.keys() != {"mcp"}:
        return []
    if isinstance(item["mcp"], str):
        return [item["mcp"]]
    return [str(name) for name in sequence(item["mcp"])]


def with_rows(profile: Profile, patch: list[Fields], servers: Mapping[str, Server]) -> list[Fields]:
    """Servers that have no place in `patch` come first, so that its overrides reach them."""
    rows = {}
    for name, server in servers.items():
        rows[name] = server.row(server.id or mcp_server.row_id(profile, server.name))
    placed = set()
    items: list[Fields] = []
    for item in patch:
        names = placed_by(item)
        placed.update(names)
        if names:
            items.append({"insert": [rows[name] for name in names]})
        else:
            items.append(item)
    first: list[Fields] = [{"insert": [row]} for name, row in rows.items() if name not in placed]
    return first + items


def entries(item: Fields) -> dict[str, Fields]:
    """Return the entries that say exactly what an item of the patch file says, or none if no entries can."""
    if item.keys() != {"insert"}:
        return {}
    by_name = {}
    for row in sequence(item["insert"]):
        name = mapping(mapping(row).get("config")).get("serverName")
        if not isinstance(name, str) or name in by_name:
            return {}
        entry = _entry(name, mapping(row))
        if entry is None:
            return {}
        by_name[name] = entry
    return by_name


def _entry(name: str, row: Fields) -> Fields | None:
    row_id = row.get("id")
    if not isinstance(row_id, str) or not row_id:
        return None
    entry: Fields = {}
    others = {}
    for key, value in mapping(row.get("config")).items():
        if key in mcp_server.CONNECTION_KEYS:
            if not _is_text(key, value):
                return None
            entry[key] = value
        elif key not in ("serverName", "transport"):
            others[key] = value
    if others:
        entry["config"] = others
    if row.get("disabled") is True:
        entry["enabled"] = False
    if row_id != mcp_server.default_id(name):
        entry["id"] = row_id
    with suppress(Refusal):
        if read(name, entry).checked().row(row_id) == row:
            return entry
    return None


def _is_text(key: str, value: Value) -> bool:
    if key == "args":
        return isinstance(value, list) and all(isinstance(item, (str, Js)) for item in value)
    if key in ("env", "headers"):
        return isinstance(value, dict) and all(isinstance(item, (str, Js)) for item in value.values())
    return isinstance(value, (str, Js))


def with_references(value: Value, escape: Callable[[Js], Value]) -> Value:
    """Spell a value of an entry as the file does. An expression that no reference stands for stays one."""
    if isinstance(value, str):
        return REFERENCE.sub(r"$\g<0>", value)
    if not isinstance(value, Js):
        return value
    pieces = mcp_server.split(value)
    # After a $, a reference would be read as text.
    if not pieces or any(piece.endswith("$") for piece in pieces[:-1]):
        return escape(value)
    text = ""
    for index, piece in enumerate(pieces):
        if index % 2:  # Every second piece is the name of a variable.
            text += f"${{env:{piece}|start}}"
        else:
            text += REFERENCE.sub(r"$\g<0>", piece)
    return text


def without_secret(secret: Value, refer: Callable[[Value], str]) -> str:
    """A variable is not a secret, and nor is a word such as 'Bearer' before it. Any other text beside it may be."""
    if not isinstance(secret, str) or not _AT_START.search(secret):
        return refer(secret)
    pieces = _AT_START.split(secret)
    for index in range(0, len(pieces), 2):  # The pieces between them are the variables.
        if not re.fullmatch(r"\W*|[A-Za-z-]{1,12} ", pieces[index]):
            pieces[index] = refer(pieces[index])
    return "".join(pieces)

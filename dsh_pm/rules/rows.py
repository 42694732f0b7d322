"""Rows that collide, or that miss one another."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.diagnostics.finding import Caution, Finding
from dsh_pm.formats.values import KeyPath, Value, lookup
from dsh_pm.presets import model as presets
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner
from dsh_pm.rules.files import FIX


def _inserter(row: Row) -> str:
    return str(row.origin.layer.package or row.origin.layer)


def is_mcp_client(row: Row) -> bool:
    return "mcp-client" in str(row.module)


def duplicate_ids(profile: Profile) -> Iterator[Finding]:
    host = profile.host
    for first, *later in profile.tree.rows_by_id.values():
        for row in later:
            outcome = "does not start" if host.is_strict and row.parent is first.parent else "silently drops one"
            message = (
                f"{_inserter(row)} inserts row '{row.id}', which {_inserter(first)} already inserts; {host} {outcome}"
            )
            if row.origin.layer.is_users:
                hint = FIX if row.module == first.module else "Give your row another id. Disabling it does not help."
            else:
                hint = "Only one of the two can be on: remove or disable the other plugin, or tell the authors."
            at, see = row.origin.place(), first.origin.place()
            yield Finding("duplicate-id", message, hint, at, see, owner(profile, row), row.id)


def nameless_rows(profile: Profile) -> Iterator[Finding]:
    for row in profile.tree.rows:
        if not (isinstance(row.module, str) and row.module) and row.is_on is not False:
            message = f"row '{row.label}' has no name, so there is no module to load"
            hint = "Add 'name: PACKAGE', or move it out of insert: if it is meant as an override."
            yield Finding("row-without-name", message, hint, row.origin.place(), None, owner(profile, row), row.id)


def _sharing(profile: Profile, path: KeyPath) -> Iterator[tuple[Value, list[Row]]]:
    groups: dict[str | int, list[Row]] = {}
    for row in profile.tree.rows:
        if (value := lookup(row.fields, path)) and isinstance(value, (str, int)) and row.is_on:
            groups.setdefault(value, []).append(row)
    return ((value, rows) for value, rows in groups.items() if len({row.id or id(row) for row in rows}) > 1)


def repeated_modules(profile: Profile) -> Iterator[Finding]:
    for module, rows in _sharing(profile, ("name",)):
        first, layers = rows[0], [row.origin.layer.name for row in rows if not row.origin.layer.is_users]
        # A bundle that loads a module twice shows that the module is made for it.
        is_meant = len(set(layers)) < len(layers) or str(module).startswith("cordis:") or module == presets.MODULE
        for row in () if is_meant or is_mcp_client(first) else rows[1:]:
            if row.origin.layer.tier is not Tier.IN_BOX:
                message = (
                    f"{module} runs twice, as '{first.label}' and '{row.label}', which fails if it provides a service"
                )
                hint = f"Unless that is meant, run 'dshpm disable {row.label}'."
                at, see = row.origin.place(), first.origin.place()
                yield Caution("repeated-module", message, hint, at, see, owner(profile, row), row.id)


def shared_settings(profile: Profile) -> Iterator[Finding]:
    for code, key, what in (("port-clash", "port", "port"), ("mcp-name-clash", "serverName", "MCP server name")):
        for value, (first, *later) in _sharing(profile, ("config", key)):
            for row in later:
                message = f"rows '{first.label}' and '{row.label}' both set the {what} {value}"
                at, see = (each.setters("config")[-1].place("config", key) for each in (row, first))
                hint = f"Change one: dshpm config set {row.label} {key} VALUE"
                yield Caution(code, message, hint, at, see, owner(profile, row), row.id)


RULES = (duplicate_ids, nameless_rows, repeated_modules, shared_settings)

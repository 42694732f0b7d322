"""Config values that a row's schema rejects. These rules read tables and the cache, and never run a plugin."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from dsh_pm.config import report, rows
from dsh_pm.config.schema import Schema
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import config as codes
from dsh_pm.diagnostics.finding import Finding, Severity
from dsh_pm.profile.compose import Row
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner
from dsh_pm.profile.servers import CLIENT as MCP_CLIENT
from dsh_pm.rules import needed


def failure_severity(profile: Profile, row: Row) -> Severity:
    """An error if DSH certainly does not start when this row fails."""
    is_fatal = row.is_on and (profile.host.abilities.dies_on_faulty_row or row in _vital_rows(profile))
    return Severity.ERROR if is_fatal else Severity.WARNING


@lru_cache(maxsize=4)
def _vital_rows(profile: Profile) -> list[Row]:
    """The rows that DSH requires, and those that provide a service which one of them waits for."""
    surface, running = profile.host.surface, [row for row in profile.tree.rows if row.is_on]
    required = surface.required_rows or ()
    vital = [row for row in running if row.id in required]
    for row in vital:
        awaited = needed.awaited_by(profile, row)
        providers = {module for service in awaited for module in surface.providers(service) or ()}
        vital += [other for other in running if str(other.module) in providers and other not in vital]
    return vital


def is_refused(profile: Profile, finding: Finding) -> bool:
    """Whether it is a value that makes its row fail. No change may add one, even where DSH starts without the row."""
    if finding.code == codes.MCP_NAME_CLASH.code:
        return (row := profile.tree.row(finding.subject or "")) is not None and row.module == MCP_CLIENT
    return codes.INVALID.matches(finding)


def config_values(profile: Profile) -> Iterator[Finding]:
    for each in rows.all_rows(profile, in_box=False):
        if each.is_on is False:
            continue
        # A plugin is taken to know its own config. It may not know this version of the host's modules.
        if not (each.is_overridden or profile.host.owns(each.row.package_name or "")):
            continue
        schema = rows.schema_of(profile, each)
        if isinstance(schema, Schema):
            yield from _judge(profile, each, schema)
        elif schema.reason is not rows.Reason.NOT_FOUND and each.is_overridden:
            yield report.unchecked(profile, each, schema, each.is_on)


def _judge(profile: Profile, each: rows.ConfiguredRow, schema: Schema) -> Iterator[Finding]:
    for found in report.rejections(profile, each, schema):
        if each.preset:
            yield codes.INVALID_IN_PRESET(cause=found.message, advice=found.hint, at=found.at, subject=each.preset.id)
        else:
            yield replace(found, severity=failure_severity(profile, each.row), row=each.row.id)
    if each.is_overridden:
        yield from report.unknown_keys(profile, each, schema)


def mcp_server_names(profile: Profile) -> Iterator[Finding]:
    first_rows: dict[str, Row] = {}
    for row in profile.tree.rows:
        name = row.config.get("serverName")
        if not (isinstance(name, str) and name and row.is_on):
            continue
        first = first_rows.setdefault(name, row)
        if first is not row and (first.id != row.id or row.id is None):
            # Another module with such a key may or may not start an MCP client.
            is_certain = first.module == row.module == MCP_CLIENT
            at, see = (each.setters("config")[-1].place("config", "serverName") for each in (row, first))
            yield codes.MCP_NAME_CLASH(
                first=first.label,
                row=row.label,
                name=name,
                at=at,
                see=see,
                plugin=owner(profile, row),
                subject=row.id,
                severity=failure_severity(profile, row) if is_certain else Severity.WARNING,
            )


RULES = (config_values, mcp_server_names)

"""Which plugins a change imports for their schemas, and what it then says of their configs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from dsh_pm.checks import config_values, rules
from dsh_pm.checks.config import report, rows
from dsh_pm.diagnostics.config_codes import INVALID, MCP_NAME_CLASH
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.language import _
from dsh_pm.profile.model import Profile


def for_plan(before: Profile, after: Profile) -> list[Finding]:
    """Import the plugins whose config changes, and return a note for each changed config that stays unchecked.

    It imports only code that is on before the change. That includes the version that it replaces, since
    the faults of that one are not the change's.
    """
    arriving = [name for name, install in after.installs.items() if install]
    changed = rows.changed(before, after, arriving)
    wanted = {(row.label, row.row.module) for row in changed}
    if wanted:
        old_rows = [row for row in rows.all_rows(before) if (row.label, row.row.module) in wanted]
        rows.import_schemas(before, old_rows)

    # The rules give the same note for the old config, so they alone would not show it as new.
    notes = []
    for row in changed:
        schema = rows.schema_of(after, row)
        if isinstance(schema, rows.NoSchema) and schema.reason is not rows.Reason.NOT_FOUND:
            notes.append(report.unchecked(after, row, schema, is_on=True))
    return notes


def for_result(before: Profile, real: Profile, arriving: Collection[str]) -> bool:
    """Import the code that a real run has installed or is switching on. Return True if any ran."""
    return rows.import_schemas(real, rows.changed(before, real, arriving))


def for_refusal(findings: Iterable[Finding], before: Profile, after: Profile) -> list[Finding]:
    """Give another hint where 'config set' cannot help, because the plugin's first install is refused."""
    first_installs = [name for name in after.installs if not before.packages.get(name)]
    reworded = []
    for finding in findings:
        if INVALID.matches(finding) and finding.plugin in first_installs:
            advice = _("Give it a valid config. An add takes one with --config KEY=VALUE.")
            reworded.append(replace(finding, hint=advice))
        else:
            reworded.append(finding)
    return reworded


def tolerating(profile: Profile, keys: Sequence[str]) -> list[str]:
    """Add the keys of the profile's wrong values, since their schemas may have been unknown when `keys` was made."""
    tolerated = list(keys)
    for finding in rules.blocking(profile):
        is_wrong_value = INVALID.matches(finding) or MCP_NAME_CLASH.matches(finding)
        if is_wrong_value and finding.key not in keys:
            tolerated.append(finding.key)
    return tolerated


def once_applied(findings: Sequence[Finding], before: Profile, result: Profile | None = None) -> tuple[Finding, ...]:
    """Return a plan's findings, with each note of an unchecked config replaced by what the check shows now."""
    waiting = {finding.key for finding in findings if report.is_awaited(finding)}
    if not waiting:
        return tuple(findings)
    result = result or Profile.open(before.layout, before.host)
    old_findings = config_values.config_values(before, rows.gather_schemas(before))
    known = {finding.key for finding in (*findings, *old_findings)}

    updated = [finding for finding in findings if finding.key not in waiting]
    for finding in config_values.config_values(result, rows.gather_schemas(result)):
        if finding.key in waiting or finding.key not in known:
            updated.append(finding)
    return tuple(updated)

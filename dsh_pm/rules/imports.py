"""Modules that will not load: the one that a row names, or one that it imports."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from dsh_pm.analysis import row_code
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import loading as codes
from dsh_pm.diagnostics.finding import Finding, Severity
from dsh_pm.language import _
from dsh_pm.presets import model as presets
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner


def plugin_rows(rows: Iterable[Row]) -> list[Row]:
    """The rows that may be on, and load a module that DSH itself did not choose."""
    return [
        row
        for row in rows
        if row.origin.layer.tier is not Tier.IN_BOX
        and row.is_on is not False
        and isinstance(row.module, str)
        and row.module != presets.MODULE
    ]


def about(profile: Profile, row: Row, finding: Finding) -> Finding:
    """Tie a finding to its row. It is no error while a `!!js` condition may keep the row off."""
    at, see = (finding.at, finding.see or row.origin.place()) if finding.at else (row.origin.place(), None)
    severity = Severity.WARNING if finding.is_error and not row.is_on else finding.severity
    return replace(finding, at=at, see=see, plugin=owner(profile, row), subject=row.label, severity=severity)


def as_cause(row: Row, finding: Finding) -> Finding:
    if finding.severity is Severity.INFO:
        return finding
    text = _("row '{row}' will not load: {cause}") if finding.is_error else _("row '{row}' may not load: {cause}")
    return replace(finding, message=text.format(row=row.label, cause=finding.message))


def of_rows(profile: Profile, rows: Iterable[Row]) -> Iterator[Finding]:
    if added := plugin_rows(rows):
        row_code.of_profile(profile).read_all(added)
    for row in added:
        for finding in row_code.of_profile(profile).of(row).findings:
            yield about(profile, row, as_cause(row, finding))
        if (name := row.package_name) and not profile.packages.get(name) and profile.host.provides(name) is None:
            yield about(profile, row, codes.ROW_MODULE_UNKNOWN(host=profile.host, name=name, row=row.label))


def row_modules(profile: Profile) -> Iterator[Finding]:
    return of_rows(profile, profile.tree.rows)


def keep_readings(profile: Profile) -> None:
    """Save what the rules have read, so that the next command need not open those files."""
    if plugin_rows(profile.tree.rows):
        row_code.of_profile(profile).save()


RULES = (row_modules,)

"""The moments at which plugins are imported for their schemas. The rules then find those in the cache."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from dsh_pm.checks import config_values, rules
from dsh_pm.checks.config import report, rows
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.profile.model import Profile
from dsh_pm.system import context


def for_doctor(profile: Profile) -> Profile:
    _import(profile, rows.overridden(profile))
    return profile


def for_plan(before: Profile, after: Profile) -> list[Finding]:
    """Import the plugins whose config changes, and return a note for each changed config that stays unchecked.

    It imports only code that is on before the change. A real run also imports the version that it replaces, since
    the faults of that one are not the change's.
    """
    arriving = [name for name, install in after.installs.items() if install]
    changed = rows.changed(before, after, arriving)
    is_dry_run = context.imports() is not context.Imports.ANY
    wanted = set()
    for row in changed:
        if not (is_dry_run and row.row.package_name in arriving):
            wanted.add((row.label, row.row.module))
    if wanted:
        _import(before, [row for row in rows.all_rows(before) if (row.label, row.row.module) in wanted])

    # The rules give the same note for the old config, so they alone would not show it as new.
    notes = []
    for row in changed:
        schema = rows.schema_of(after, row)
        if isinstance(schema, rows.NoSchema) and schema.reason is not rows.Reason.NOT_FOUND:
            notes.append(report.unchecked(after, row, schema, is_on=True))
    return notes


def for_result(before: Profile, real: Profile, arriving: Collection[str]) -> bool:
    """The code that a real run has installed or is switching on. True if any ran."""
    return _import(real, rows.changed(before, real, arriving))


def _import(profile: Profile, wanted: Sequence[rows.ConfiguredRow]) -> bool:
    if has_run := rows.import_schemas(profile, wanted):
        rules.check.cache_clear()
    return has_run


def tolerating(profile: Profile, keys: Sequence[str]) -> list[str]:
    """The keys, and those of the profile's wrong values. Their schemas may have been unknown when `keys` was made."""
    wrong = (found.key for found in rules.check(profile) if config_values.is_refused(profile, found))
    return [*keys, *(key for key in wrong if key not in keys)]


def once_applied(findings: Sequence[Finding], before: Profile, result: Profile | None = None) -> tuple[Finding, ...]:
    """A plan's findings, with each note of an unchecked config replaced by what the check has found since."""
    if not (waiting := {found.key for found in findings if report.is_awaited(found)}):
        return tuple(findings)
    known = {found.key for found in (*findings, *config_values.config_values(before))}
    now = config_values.config_values(result or Profile.open(before.layout, before.host))
    new = [found for found in now if found.key in waiting or found.key not in known]
    return (*(found for found in findings if found.key not in waiting), *new)

"""Plugins that wait for a service which nobody provides, or provide one that is taken."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.analysis import row_code, services
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.rules import imports


def _services(profile: Profile, rows: list[Row]) -> services.Services:
    code = row_code.of_profile(profile)
    return services.Services(profile, rows, {row: code.of(row) for row in imports.plugin_rows(rows)})


def provided_by_plugins(profile: Profile) -> tuple[set[str], bool]:
    """The services that rows other than DSH's own may provide, and whether they may provide still others."""
    rows = imports.plugin_rows(profile.tree.rows)
    found = list(map(_services(profile, profile.tree.rows).provisions, rows)) if rows else []
    return {name for each in found for name in each.names}, any(each.is_open for each in found)


def of_rows(profile: Profile, rows: list[Row], is_alone: bool = False) -> Iterator[tuple[Row, Finding]]:
    if not imports.plugin_rows(rows):
        return
    linked = _services(profile, rows)
    for row, finding in linked.missing(is_alone):
        yield row, imports.about(profile, row, imports.as_cause(row, finding))
    for row, finding in () if is_alone else linked.clashes():
        yield row, imports.about(profile, row, finding)


def of_overrides(profile: Profile, rows: list[Row], bundle: str) -> Iterator[Finding]:
    """The services that a bundle makes DSH's own rows wait for in vain."""
    for row in rows:
        is_overridden = len(row.origins) > 1 and row.origin.layer.tier is Tier.IN_BOX and row.is_on
        if is_overridden and any(setter.layer.name == bundle for setter in row.setters("inject")[-1:]):
            yield from (imports.as_cause(row, each) for each in _services(profile, rows).missing_by_override(row))


def plugin_services(profile: Profile) -> Iterator[Finding]:
    if not profile.has_readable_patches:
        return  # A provider's row may be in the file that cannot be read.
    for _row, finding in of_rows(profile, profile.tree.rows):
        yield finding


RULES = (plugin_services,)

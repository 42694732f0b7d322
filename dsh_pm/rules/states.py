"""A plugin's true state, which takes the rules to tell."""

from __future__ import annotations

from enum import StrEnum

from dsh_pm import rules
from dsh_pm.diagnostics import packages as codes
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import Plugin, plugins


class State(StrEnum):
    ENABLED = "enabled"
    DISABLED = "disabled"
    INACTIVE = "inactive"
    """Installed, and no row loads it."""
    UNKNOWN = "unknown"
    """A `!!js` condition decides."""
    INCOMPATIBLE = "incompatible"
    MISSING = "missing"
    BROKEN = "broken"


def states(profile: Profile) -> dict[str, State]:
    errors: dict[str | None, set[str]] = {}
    for finding in rules.check_without_config(profile):
        if finding.is_error:
            errors.setdefault(finding.plugin, set()).add(finding.code)
    clashing = {row for copies in profile.tree.rows_by_id.values() if len(copies) > 1 for row in copies}
    return {
        name: _state(plugin, errors.get(name, set()), not clashing.isdisjoint(plugin.rows))
        for name, plugin in plugins(profile).items()
    }


def _state(plugin: Plugin, errors: set[str], clashes: bool) -> State:
    if not (plugin.package or plugin.is_in_box):
        return State.MISSING
    if errors or clashes:
        return State.INCOMPATIBLE if errors == {codes.INCOMPATIBLE.code} else State.BROKEN
    switches = {row.is_on for row in plugin.rows if not row.is_group}
    if not switches:
        return State.ENABLED if plugin.is_listed else State.DISABLED if plugin.is_bundle else State.INACTIVE
    return State.ENABLED if True in switches else State.UNKNOWN if None in switches else State.DISABLED

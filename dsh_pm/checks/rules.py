"""What is wrong with a profile. The same rules serve `doctor` and every change."""

from __future__ import annotations

from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache

from dsh_pm.checks import bundles, config_values, files, host, loading, packages, presets, rows
from dsh_pm.diagnostics import plugin_codes
from dsh_pm.diagnostics.finding import Finding, Severity
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import Plugin, plugins

_RULES = (
    *files.RULES,
    *files.RECORD_RULES,
    *files.SCALAR_RULES,
    *host.RULES,
    *bundles.RULES,
    *packages.RULES,
    *rows.RULES,
    *host.NEEDED_RULES,
    *rows.OVERRIDE_RULES,
    *loading.IMPORT_RULES,
    *loading.SERVICE_RULES,
    *loading.BROWSER_RULES,
    *presets.RULES,
)
_CONFIG_RULES = (*config_values.RULES, *config_values.HOME_FILE_RULES)


@lru_cache(maxsize=4)
def check_without_config(profile: Profile) -> tuple[Finding, ...]:
    """For `list`, which has no time to load schemas."""
    found = _sorted(finding for rule in _RULES for finding in rule(profile))
    loading.keep_readings(profile)
    return found


@lru_cache(maxsize=4)
def check(profile: Profile) -> tuple[Finding, ...]:
    """Every finding, errors first."""
    more = (finding for rule in _CONFIG_RULES for finding in rule(profile))
    return _sorted([*check_without_config(profile), *more])


def _sorted(found: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(dict.fromkeys(found), key=lambda finding: list(Severity).index(finding.severity)))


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
    for finding in check_without_config(profile):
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
        return State.INCOMPATIBLE if errors == {plugin_codes.INCOMPATIBLE.code} else State.BROKEN
    switches = {row.is_on for row in plugin.rows if not row.is_group}
    if not switches:
        return State.ENABLED if plugin.is_listed else State.DISABLED if plugin.is_bundle else State.INACTIVE
    return State.ENABLED if True in switches else State.UNKNOWN if None in switches else State.DISABLED

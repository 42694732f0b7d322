"""What is wrong with a profile. The same rules serve `doctor` and every change."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache

from dsh_pm import lazy
from dsh_pm.diagnostics.finding import Finding, Severity
from dsh_pm.profile.model import Profile

lazy.package(__name__)  # Before the rules are named, so that `list` loads only those that it runs.

from dsh_pm.rules import (  # noqa: E402
    browser,
    bundles,
    config,
    files,
    host,
    imports,
    needed,
    overrides,
    packages,
    presets,
    records,
    rows,
    scalars,
    services,
    settings,
)

_MODULES = (
    files,
    records,
    scalars,
    host,
    bundles,
    packages,
    rows,
    needed,
    overrides,
    imports,
    services,
    browser,
    presets,
)
_CONFIG_MODULES = (config, settings)


@lru_cache(maxsize=4)
def check_without_config(profile: Profile) -> tuple[Finding, ...]:
    """For `list`, which has no time to load schemas."""
    found = _sorted(finding for module in _MODULES for rule in module.RULES for finding in rule(profile))
    imports.keep_readings(profile)
    return found


@lru_cache(maxsize=4)
def check(profile: Profile) -> tuple[Finding, ...]:
    """Every finding, errors first."""
    more = (finding for module in _CONFIG_MODULES for rule in module.RULES for finding in rule(profile))
    return _sorted([*check_without_config(profile), *more])


def _sorted(found: Iterable[Finding]) -> tuple[Finding, ...]:
    return tuple(sorted(dict.fromkeys(found), key=lambda finding: list(Severity).index(finding.severity)))

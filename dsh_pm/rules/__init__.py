"""What is wrong with a profile. The same rules serve `doctor` and every change."""

from __future__ import annotations

from functools import lru_cache

from dsh_pm.diagnostics.finding import Finding, Severity
from dsh_pm.profile.model import Profile
from dsh_pm.rules import (
    browser,
    bundles,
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


@lru_cache(maxsize=4)
def check(profile: Profile) -> tuple[Finding, ...]:
    """Every finding, errors first."""
    found = dict.fromkeys(finding for module in _MODULES for rule in module.RULES for finding in rule(profile))
    imports.keep_readings(profile)
    return tuple(sorted(found, key=lambda finding: list(Severity).index(finding.severity)))

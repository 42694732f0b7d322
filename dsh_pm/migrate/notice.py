"""What has stopped loading since DSH's version changed."""

from __future__ import annotations

from dsh_pm import rules
from dsh_pm.diagnostics import migrate as codes
from dsh_pm.diagnostics import presets
from dsh_pm.diagnostics.finding import Finding, first_few
from dsh_pm.host.model import Host
from dsh_pm.planning import plan
from dsh_pm.profile.model import Profile
from dsh_pm.rules import config

_MAX_NAMES = 3


def since(profile: Profile, version: str, command: str) -> Finding | None:
    """`version` is the DSH of the last change. A fault that it would have too is not the new one's doing."""
    if not (faults := _faults(profile)):
        return None
    earlier = _faults(Profile(profile.layout, Host(version), profile.disk))
    added = plan.new_findings(faults, (each.key for each in earlier))
    if not (names := list(dict.fromkeys(each.plugin or each.subject or each.code for each in added))):
        return None
    return codes.DSH_CHANGED(host=profile.host, version=version, names=first_few(names, _MAX_NAMES), command=command)


def _faults(profile: Profile) -> list[Finding]:
    """DSH starts without a preset or with a wrong value, so those are no errors, but they do not load either."""
    unread = (presets.FOLDER_NOT_READ.code, presets.PRESET_BROKEN.code, presets.PRESET_PERSONA.code)
    return [
        each
        for each in rules.check(profile)
        if each.is_error or each.code in unread or config.is_refused(profile, each)
    ]

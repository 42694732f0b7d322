"""After a revert: dealing with what pnpm or an install script broke beyond the change itself."""

from __future__ import annotations

from dsh_pm.diagnostics import history as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.planning import plan as plans
from dsh_pm.planning.plan import Plan
from dsh_pm.profile import files
from dsh_pm.profile.model import Profile
from dsh_pm.transaction import interim, revert, revert_files, writes


def salvage(plan: Plan) -> list[Finding]:
    """While there are new errors: reinstall packages, restore files byte for byte, and at last switch plugins off."""
    layout, notes = plan.before.layout, []
    if not (damage := _new_errors(plan)):
        return []
    if damaged := _plugins(damage):
        notes += revert.reinstall(layout, damaged)
    for path in (layout.compatibility, layout.home_patch, layout.patch, layout.manifest):
        old = plan.before.disk.read(path)
        if files.read(path) != old and _new_errors(plan):
            notes += revert_files.keep_aside(layout, path, old)
            writes.put(layout, path, old)
    off = _switch_off(plan, _plugins(_new_errors(plan)))
    notes += [codes.SWITCHED_OFF(plugin=name) for name in off]
    left = [finding for finding in _new_errors(plan) if finding.plugin not in off]
    return notes + [codes.DAMAGE_REMAINS(cause=finding.message, at=finding.at) for finding in left[:1]]


def _switch_off(plan: Plan, names: list[str]) -> list[str]:
    profile = Profile.open(plan.before.layout, plan.before.host)
    if not (names and profile.exists and (edits := interim.switched_off(profile, names).edits)):
        return []
    for path, data in writes.in_safe_order(profile.layout, dict(edits)):
        writes.put(profile.layout, path, data)
    return names


def _new_errors(plan: Plan) -> list[Finding]:
    return plans.added_errors(Profile.open(plan.before.layout, plan.before.host), plan.old_errors)


def _plugins(findings: list[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.plugin for finding in findings if finding.plugin))

"""Trial boots: what is wrong with the start of a profile, or of the result of a change."""

from __future__ import annotations

from functools import reduce

from dsh_pm.boot import blame, runs
from dsh_pm.boot.search import Search
from dsh_pm.diagnostics import boot as codes
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.edits import toggle
from dsh_pm.profile.model import Profile


def try_profile(profile: Profile) -> list[Finding]:
    with runs.trials(profile) as trials:
        return diagnose(profile, trials)


def diagnose(profile: Profile, booter: runs.Booter) -> list[Finding]:
    """What ends DSH comes first. Only the worst fault that the log leaves unclear is searched for."""
    search = Search(profile, booter)
    can_search = profile.has_readable_manifest and profile.has_readable_patches
    found = []
    for fault in blame.essential(profile, search.only(search.suspects)):
        if booter.is_hosts_fault(fault):
            found.append(codes.HOST_ROW_FAILS(host=profile.host, subject=fault.row, cause=fault.cause))
        elif can_search and not blame.is_clear(profile, fault):
            found.append(blame.finding(profile, fault, search.smallest(search.suspects, fault)))
            can_search = False
        else:
            found.append(blame.finding(profile, fault))
    return found


def try_change(after: Profile, before: Profile | None = None) -> Finding:
    """Refuse what the change breaks. What was broken before it is only a warning."""
    found = first = try_profile(after)
    while found:
        known = {finding.key for finding in try_profile(before)} if before and before.exists else set()
        if added := [finding for finding in found if finding.key not in known or finding.plugin in after.installs]:
            raise Refusal(*added)
        # An older host stops at the first fault, which would hide a new one.
        names = sorted(set(blame.running(after)) & {finding.plugin for finding in found})
        if not (before and names):
            return codes.NOT_FULLY_TRIED(fault=found[0].message, advice=found[0].hint, at=found[0].at)
        after, before = reduce(toggle.disable, names, after), reduce(toggle.disable, names, before)
        found = try_profile(after)
    if first:
        return codes.FAILED_BEFORE(fault=first[0].message, advice=first[0].hint, at=first[0].at)
    return codes.BOOT(host=after.host)


def bisect(profile: Profile) -> tuple[list[tuple[list[str], str]], int]:
    """Each smallest set that breaks the start, with its cause; and the number of boots."""
    with runs.trials(profile.require_rows()) as trials:
        return Search(profile, trials).groups(), trials.count

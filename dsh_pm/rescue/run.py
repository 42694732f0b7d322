"""A rescue from its first start to its verdict."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dsh_pm import rules
from dsh_pm.boot import blame, search
from dsh_pm.boot.boot_log import Fault
from dsh_pm.boot.runs import Booter
from dsh_pm.boot.trial import Verdict
from dsh_pm.diagnostics import boot
from dsh_pm.diagnostics import rescue as codes
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.language import _
from dsh_pm.presets import model as presets
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins, used_elsewhere
from dsh_pm.rescue import by_rules, salvage
from dsh_pm.rescue.by_boots import Rescuer


class Rescue(NamedTuple):
    profile: Profile
    disabled: list[str]
    verdict: Verdict
    findings: list[Finding]
    """What the last start says of the result, and what the rescue cost beyond its edits."""


def by_reading(profile: Profile) -> Rescue:
    """For a profile that no DSH can start here."""
    return _result(profile, by_rules.repair(profile), Verdict.UNKNOWN, [])


def by_starting(profile: Profile, rescuer: Rescuer, faults: list[Fault]) -> Rescue:
    """`faults` are those of the first start. If there are none, the profile comes back as it is."""
    after, left = rescuer.rescue(faults)
    findings = [_finding(after, fault, rescuer.starts.booter) for fault in left]
    findings += [search.unknown(fault).as_warning() for fault in rescuer.starts.left_out.values()]
    if any(fault.is_fatal and not fault.doubt for fault in left):
        verdict = Verdict.FAILS
    elif rescuer.starts.left_out or any(fault.doubt for fault in left):
        verdict = Verdict.UNKNOWN
    else:
        verdict = Verdict.STARTS

    errors = [finding for finding in rules.check(after) if finding.is_error]
    if errors and not left and after is profile:
        findings.append(codes.ERRORS_BY_READING(cause=errors[0].message, at=errors[0].at))
    return _result(profile, after, verdict, findings)


def _finding(profile: Profile, fault: Fault, booter: Booter) -> Finding:
    """Name a fault that the rescue could not end."""
    cause = blame.cause_of(fault)
    if fault.doubt:
        return codes.START_UNKNOWN(cause=cause, reason=fault.doubt.reason) if fault.is_real else search.unknown(fault)
    if not fault.is_fatal:
        return codes.FAULT_STAYS(cause=blame.testimony(fault), subject=fault.key)

    file = blame.file_of(profile, fault)
    if file and profile.layout.home not in file.parents:
        advice = _("That file is not in DSH's home, so dshpm leaves it alone. Fix it, or start DSH in another folder.")
    elif file:
        advice = _("Fix that file by hand.")
    else:
        booter.boot_clean_again()
        if booter.is_hosts_fault(fault):
            return boot.HOST_ROW_FAILS(host=profile.host, subject=fault.row, cause=fault.cause)
        advice = _(
            "A clean profile starts. Look for other files in the profile's folder, such as a package in node_modules."
        )
    at = Place(file) if file else None
    return codes.STILL_FAILS(host=profile.host, cause=blame.testimony(fault), advice=advice, at=at)


def _result(original: Profile, after: Profile, verdict: Verdict, findings: list[Finding]) -> Rescue:
    if after is original:
        return Rescue(after, [], verdict, findings)
    readable = by_rules.readable(original)
    # To a DSH that reads presets from folders, the module of a preset's row looks like a missing plugin.
    running = {*blame.running(after), presets.MODULE}
    disabled = [name for name in blame.running(readable) if name not in running]
    losses = list(_off_elsewhere(readable, after))
    for name in _lost_with_their_rows(original, after):
        disabled.append(name)
        losses.append(codes.ROW_LOST(plugin=name, command=after.layout.command("enable", name)))
    return Rescue(after, disabled, verdict, [*losses, *findings])


def _off_elsewhere(before: Profile, after: Profile) -> Iterator[Finding]:
    """No layer comes after the home patch file, so its rows cannot be switched off for one profile alone."""
    for row in after.tree.rows:
        old = before.tree.row(row.label)
        if row.origin.layer.tier is Tier.HOME and row.is_on is False and old and old.is_on is not False:
            is_plugin = row.package_name and after.host.provides(row.package_name) is False
            others = [other.name for other in after.layout.others()]
            if names := used_elsewhere(after, row.package_name or "") if is_plugin else others:
                yield codes.OFF_ELSEWHERE(subject=row.label, profiles=", ".join(names), at=row.origin.place())


def _lost_with_their_rows(original: Profile, after: Profile) -> list[str]:
    """The plugins that a broken patch file named, and that nothing loads now."""
    broken = [layer.file for layer in original.user_layers if layer.file and layer.file.error]
    named = {name for file in broken for name in salvage.module_names(file.data or b"")}
    return [name for name, plugin in plugins(after).items() if name in named and not (plugin.rows or plugin.is_bundle)]

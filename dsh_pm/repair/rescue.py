"""A rescue from its first start to its verdict."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from dsh_pm.checks import rules
from dsh_pm.diagnostics import boot_codes
from dsh_pm.diagnostics.boot_codes import PLUGIN_OFF
from dsh_pm.diagnostics.finding import WARNING, Finding, Place
from dsh_pm.formats.values import to_text
from dsh_pm.language import _
from dsh_pm.profile import presets
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins, used_elsewhere
from dsh_pm.repair import by_rules
from dsh_pm.repair.by_boots import Rescuer
from dsh_pm.trial import blame, doubts
from dsh_pm.trial.boot_log import Fault
from dsh_pm.trial.runs import Witness
from dsh_pm.trial.verdict import Verdict

_MODULE_OF_A_ROW = r"""(?m)^[^#\n]*\bname:[ \t]*['"]?([@\w./-]+)"""

OFF_ELSEWHERE = PLUGIN_OFF.variant(
    "row '{subject}' is in the home patch file, so it is now off in these profiles too: {profiles}",
    "To keep it there, move the row into the patch file of each profile that needs it.",
)
ROW_LOST = PLUGIN_OFF.variant(
    "{plugin} is now off: its row was in a part of the patch file that could not be saved",
    "To get it back: '{command}'. Its config is in the original file.",
)
STILL_FAILS = boot_codes.BOOT_FAILED.variant("{host} does not start: {cause}", "{advice}")
FAULT_STAYS = boot_codes.BOOT_FAILED.variant(
    "DSH came up with a fault that no plugin or override explains: {cause}",
    "'dshpm doctor' may say more.",
    WARNING,
)
ERRORS_BY_READING = boot_codes.BOOT_FAILED.variant(
    "the start did not show a fault that reading the files finds: {cause}", "'dshpm doctor' lists all of them.", WARNING
)
PAGE_BY_READING = PLUGIN_OFF.variant(
    "reading the files, and not a start, showed that {plugin} kept DSH's page from loading",
    "dshpm does not open the page. Restart DSH, and load the page again.",
)


class Rescue(NamedTuple):
    profile: Profile
    disabled: list[str]
    verdict: Verdict
    findings: list[Finding]
    """What the last start says of the result, and what the rescue cost beyond its edits."""


def by_reading(profile: Profile) -> Rescue:
    """Rescue a profile that no DSH can start here."""
    return _result(profile, by_rules.repair(profile), Verdict.UNKNOWN, [])


def by_starting(
    witness: Witness,
    trials: Witness,
    faults: list[Fault],
    apply: Callable[[Profile], object],
    edits_private_files: bool = True,
) -> Rescue:
    """`faults` are those of the first start. If there are none, the profile comes back as it is."""
    profile = witness.profile
    (after, left), page_faults = Rescuer(witness, trials, apply, edits_private_files).rescue(faults)
    findings = [_finding(after, fault, witness) for fault in left]
    for fault in witness.left_out.values():
        findings.append(blame.unknown(fault).as_warning())
    for name in dict.fromkeys(finding.plugin or finding.row for finding in page_faults):
        findings.append(PAGE_BY_READING(plugin=name))
    if any(fault.is_fatal and not fault.doubt for fault in left):
        verdict = Verdict.FAILS
    elif witness.left_out or any(fault.doubt for fault in left):
        verdict = Verdict.UNKNOWN
    else:
        verdict = Verdict.STARTS

    errors = [finding for finding in rules.check(after) if finding.is_error]
    if errors and not left and after is profile:
        findings.append(ERRORS_BY_READING(cause=errors[0].message, at=errors[0].at))
    return _result(profile, after, verdict, [*findings, *doubts.taken_ports(after)])


def _finding(profile: Profile, fault: Fault, witness: Witness) -> Finding:
    """Name a fault that the rescue could not end."""
    if fault.doubt:
        return blame.unknown(fault)
    if not fault.is_fatal:
        return FAULT_STAYS(cause=blame.testimony(fault), subject=fault.key)

    file = blame.file_of(profile, fault)
    if file and profile.layout.home not in file.parents:
        advice = _("That file is not in DSH's home, so dshpm leaves it alone. Fix it, or start DSH in another folder.")
    elif file:
        advice = _("Fix that file by hand.")
    else:
        witness.boot_clean_again()
        hosts_fault = witness.blame_host(fault)
        if hosts_fault:
            return hosts_fault
        advice = _(
            "A clean profile starts. Look for other files in the profile's folder, such as a package in node_modules."
        )
    return STILL_FAILS(host=profile.host, cause=blame.testimony(fault), advice=advice, at=Place(file) if file else None)


def _result(original: Profile, after: Profile, verdict: Verdict, findings: list[Finding]) -> Rescue:
    if after is original:
        return Rescue(after, [], verdict, findings)
    readable = by_rules.readable(original)
    # To a DSH that reads presets from folders, the module of a preset's row looks like a missing plugin.
    disabled = [name for name in blame.switched_off(readable, after) if name != presets.MODULE]
    losses = list(_off_elsewhere(readable, after))
    # A broken patch file may have named plugins that nothing loads now.
    named = set()
    for layer in original.user_layers:
        if layer.file and layer.file.error:
            named.update(re.findall(_MODULE_OF_A_ROW, to_text(layer.file.data or b"")))
    for name, plugin in plugins(after).items():
        if name in named and not (plugin.rows or plugin.is_bundle):
            disabled.append(name)
            losses.append(ROW_LOST(plugin=name, command=after.layout.command("enable", name)))
    return Rescue(after, disabled, verdict, [*losses, *findings])


def _off_elsewhere(before: Profile, after: Profile) -> Iterator[Finding]:
    """No layer comes after the home patch file, so its rows cannot be switched off for one profile alone."""
    for row in after.tree.rows:
        old = before.tree.row(row.label)
        if row.origin.layer.tier is Tier.HOME and row.is_on is False and old and old.is_on is not False:
            if row.package_name and after.host.provides(row.package_name) is False:
                names = used_elsewhere(after, row.package_name)
            else:
                names = [other.name for other in after.layout.others()]
            if names:
                yield OFF_ELSEWHERE(subject=row.label, profiles=", ".join(names), at=row.origin.place())

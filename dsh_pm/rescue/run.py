"""The steps of a rescue, in the order of what they cost the user."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import NamedTuple

from dsh_pm.boot import blame, runs
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import boot, host, packages
from dsh_pm.diagnostics import rescue as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.edits import repair
from dsh_pm.planning import config_check
from dsh_pm.presets import model as presets
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins, used_elsewhere
from dsh_pm.rescue import by_rules, remedies, salvage
from dsh_pm.rescue.by_boots import Boots

Trials = Callable[[Profile], AbstractContextManager[runs.Booter]]


class Rescue(NamedTuple):
    profile: Profile
    disabled: list[str]
    boots: int


def rescue(profile: Profile, trials: Trials | None) -> Rescue:
    """With no `trials`, only the rules are asked. A profile that is healthy comes back as it is."""
    is_proven_broken = bool(by_rules.proven(config_check.for_doctor(profile)))
    readable = by_rules.readable(profile) if is_proven_broken else profile
    after = _by_rules(profile, readable) if is_proven_broken else profile
    count = 0
    if trials:
        with trials(after) as booter:
            boots = Boots(booter)
            if not is_proven_broken and boots.faults(after):
                after = _by_rules(profile, readable)
            after, count = boots.settle(after), booter.count
    # To a DSH that reads presets from folders, the module of a preset's row looks like a missing plugin.
    running = [*blame.running(after), presets.MODULE]
    after = after.noting(*_off_elsewhere(readable, after))
    lost = _lost_with_their_rows(profile, after)
    after = after.noting(
        *(codes.ROW_LOST(plugin=name, command=after.layout.command(f"enable {name}")) for name in lost)
    )
    return Rescue(after, [*(name for name in blame.running(readable) if name not in running), *lost], count)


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


def _by_rules(original: Profile, profile: Profile) -> Profile:
    config_check.for_doctor(profile.require_rows())
    profile = _hosts_own_rows(original, profile)
    listed = [name for name in blame.running(profile) if name in profile.manifest.bundles]
    profile = repair.without_network(by_rules.restore_presets(profile))
    # What has no safe repair is dealt with below.
    profile = replace(profile, notes=tuple(note for note in profile.notes if not packages.NOT_FIXED.matches(note)))
    for name in (name for name in listed if name not in blame.running(profile)):
        profile = profile.noting(codes.NOT_INSTALLED(plugin=name, command=profile.layout.command(f"add {name}")))
    return by_rules.settle(profile)


def _hosts_own_rows(original: Profile, profile: Profile) -> Profile:
    """A DSH that cannot start by itself is left alone, unless its row's switch may have been in a broken file."""
    layout = original.layout
    may_have_lost_switch = any(by_rules.is_broken(original, path) for path in (layout.patch, layout.home_patch))
    for finding in filter(host.HOST_ROW_BROKEN.matches, by_rules.proven(profile)):
        if not (may_have_lost_switch and (row := profile.tree.row(finding.subject or ""))):
            raise boot.HOST_ROW_FAILS.refusal(host=profile.host, subject=finding.subject, cause=finding.message)
        profile = remedies.row_off(profile, row, finding.message)
    return profile

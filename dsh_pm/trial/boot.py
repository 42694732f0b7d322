"""Trial boots: what a profile adds to the complaints of a clean one, and which plugins are to blame."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce

from dsh_pm import cache, progress
from dsh_pm.changes import toggle
from dsh_pm.findings import Caution, Finding, Note, Refusal, refuse
from dsh_pm.host.model import BASE_BUNDLE, WEB_BUNDLE
from dsh_pm.profile import modules
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner, plugins
from dsh_pm.trial import complaints, sandbox, scratch
from dsh_pm.trial.complaints import Complaint

_WARNING = "A trial boot runs the plugins' code, in a scratch copy of the profile."
_CLASH = re.compile("(?i)already|has been registered|duplicate|conflict|EADDRINUSE")
_ALIBIS = {
    "EADDRINUSE": "The DSH that is running may hold that port: stop it, and try again.",
    r"(?i)api.?key|credential|\btoken\b|environment variable": "A trial has neither your credentials nor DSH's .env "
    "file: if the plugin needs them, export the variable or leave --boot out.",
}
"""Failures that may be the trial's doing."""


def obstacle(profile: Profile) -> Finding | None:
    """Why no trial is possible."""
    if not profile.host.command:
        return Finding("cannot-boot", "a trial boot needs an installed DSH", "Name one with --dsh PATH.")
    if profile.unknown_bundles or not (WEB_BUNDLE in profile.manifest.bundles or profile.manifest_file.error):
        message = f"profile {profile.layout.name} cannot be tried: only a web profile shows when it is up"
        return Finding("cannot-boot", message, "Leave --boot out, or try the same plugins in the web profile.")
    return None


def _running(profile: Profile) -> list[str]:
    return [name for name, plugin in plugins(profile).items() if toggle.is_running(plugin)]


@dataclass
class Trials:
    profile: Profile
    copy: Layout
    usual: Collection[str]
    count: int = 0
    _seen: dict[frozenset[str], list[Complaint]] = field(default_factory=dict)

    @property
    def suspects(self) -> list[str]:
        return _running(self.profile)

    def only(self, names: Collection[str]) -> list[Complaint]:
        """Start with every other plugin switched off."""
        if (key := frozenset(names)) not in self._seen:
            variant = self.profile
            for name in self.suspects:
                variant = variant if name in key else toggle.disable(variant, name)
            self.count += 1
            with progress.step(f"Boot {self.count}: {len(key)} of {len(self.suspects)} plugins on"):
                start = sandbox.start(variant, self.copy)
            found = [complaint for complaint in complaints.read(start) if complaint.key not in self.usual]
            self._seen[key] = found if found or start.is_up else [complaints.last_words(start)]
        return self._seen[key]

    def smallest(self, among: list[str]) -> list[str]:
        """A set that fails, and from which no plugin can be spared."""
        # A plugin that only waits for one that was switched off is not to blame.
        whole = self.only(among)
        waits = {complaint.key for complaint in whole} if all(complaint.is_waiting for complaint in whole) else set()

        def fails(names: list[str]) -> bool:
            return any(not complaint.is_waiting or complaint.key in waits for complaint in self.only(names))

        culprits: list[str] = []
        while among and not fails(culprits):
            low, high = 0, len(among)  # With the culprits, the first `high` fail, and the first `low` do not.
            while high - low > 1:
                middle = (low + high) // 2
                low, high = (low, middle) if fails([*among[:middle], *culprits]) else (middle, high)
            culprits, among = [among[low], *culprits], among[:low]
        return culprits

    def plugin_of(self, complaint: Complaint) -> str | None:
        known = plugins(self.profile)
        rows = [
            row
            for row in self.profile.tree.rows
            if row.id == complaint.row or (not complaint.row and row.module == complaint.module)
        ]
        names = [*(owner(self.profile, row) for row in reversed(rows)), modules.package_name(complaint.module)]
        return next((name for name in names if name in known), None)


@contextmanager
def trials(profile: Profile) -> Iterator[Trials]:
    if found := obstacle(profile):
        raise refuse(found.code, found.message, found.hint)
    progress.announce(_WARNING)
    with scratch.copy_of(profile) as copy:
        yield Trials(profile, copy, _usual(profile))


def _usual(profile: Profile) -> list[str]:
    """What the host complains of with no plugin at all."""

    def boot() -> list[str]:
        with progress.step("Booting a clean profile to compare with (once)"), scratch.copy_of(profile, False) as copy:
            clean = Profile(copy, profile.host, edits=copy.template([BASE_BUNDLE, WEB_BUNDLE]))
            start = sandbox.start(clean, copy)
        if not start.is_up:
            message = f"{profile.host} does not start even with a clean profile: {complaints.last_words(start).cause}"
            raise refuse("host-failed", message, "Reinstall DSH, or check the Node.js version that it needs.")
        return [complaint.key for complaint in complaints.read(start)]

    return cache.remembered("clean-boot", cache.identity(profile.host.command or ()), boot)


def try_profile(profile: Profile) -> list[Finding]:
    with trials(profile) as runs:
        found = runs.only(runs.suspects)
        blamed = [(complaint, runs.plugin_of(complaint)) for complaint in found]
        # In-box rows that fall with a plugin's row would only drown it out.
        named = [pair for pair in blamed if pair[1]] or blamed[:3]
        is_unclear = any(not plugin or _CLASH.search(complaint.cause) for complaint, plugin in named)
        can_vary = (
            not any(layer.file and layer.file.error for layer in profile.user_layers)
            and not profile.manifest_file.error
        )
        group = runs.smallest(runs.suspects) if is_unclear and can_vary else []
    return [_finding(profile, complaint, plugin, group) for complaint, plugin in named]


def try_change(after: Profile, before: Profile | None = None) -> Finding:
    """Refuse what the change breaks. What was broken before it is only a warning."""
    found = first = try_profile(after)
    while found:
        known = {finding.key for finding in try_profile(before)} if before and before.exists else set()
        if added := [finding for finding in found if finding.key not in known or finding.plugin in after.installs]:
            raise Refusal(*added)
        # An older host stops at the first fault, which would hide a new one.
        names = sorted(set(_running(after)) & {finding.plugin for finding in found})
        if not (before and names):
            message = f"the change could not be tried in full, since as before it, {found[0].message}"
            return Caution("boot-failed", message, found[0].hint, found[0].at)
        after, before = reduce(toggle.disable, names, after), reduce(toggle.disable, names, before)
        found = try_profile(after)
    if first:
        return Caution("boot-failed", f"as before this change, {first[0].message}", first[0].hint, first[0].at)
    return Note("boot", f"{after.host} started with the result")


def _finding(profile: Profile, complaint: Complaint, plugin: str | None, group: list[str]) -> Finding:
    plugin = plugin or (group[-1] if group else None)
    others = [name for name in group if name != plugin] if plugin in group else []
    who = f"{plugin} breaks the start" if plugin else f"{profile.host} does not start cleanly"
    who += f" together with {', '.join(others)}" * bool(others) + f" (row '{complaint.row}')" * bool(complaint.row)
    row = profile.tree.row(complaint.row)
    hint = f"Do without it: dshpm disable {plugin}" if plugin else "'dshpm doctor' may find the cause in a file."
    hint = "Use another version of it, or tell its author." if plugin in profile.installs else hint
    hint = next((alibi for sign, alibi in _ALIBIS.items() if re.search(sign, complaint.cause)), hint)
    return Finding(
        "boot-failed",
        f"{who}: {complaint.cause}",
        hint,
        row.origin.place() if row else None,
        None,
        plugin,
        complaint.key,
    )


def bisect(profile: Profile) -> tuple[list[tuple[list[str], str]], int]:
    """Each smallest set that breaks the start, with its cause; and the number of boots."""
    groups = []
    with trials(profile.require_rows()) as runs:
        rest = runs.suspects
        while runs.only(rest):
            if not (group := runs.smallest(rest)):
                message = f"the start fails even with every plugin off: {runs.only([])[0].cause}"
                raise refuse("boot-failed", message, "'dshpm doctor' may find the cause in a file.")
            complaint = runs.only(group)[0]
            group.sort(key=lambda name: name == runs.plugin_of(complaint))  # The last is the one to do without.
            groups.append((group, complaint.cause))
            rest = [name for name in rest if name != group[-1]]
        return groups, runs.count

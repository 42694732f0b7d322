"""The two witnesses that start DSH: trials on a copy, and real starts of the user's own home."""

from __future__ import annotations

import re
import time
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TypedDict

from dsh_pm.changes import activate
from dsh_pm.diagnostics.boot_codes import CANNOT_BOOT, HOST_ROW_FAILS, TRIAL_UNKNOWN
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.diagnostics.general import HOST_FAILED
from dsh_pm.formats.values import Fields, Value, same
from dsh_pm.language import _, plural
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.layout import ORIGINAL
from dsh_pm.profile.model import Profile
from dsh_pm.system import cache, context, desktop
from dsh_pm.trial import blame, boot_log, doubts, scratch
from dsh_pm.trial.boot_log import Doubt, Fault, Kind
from dsh_pm.trial.start import PROBE_ROW, SESSIONS, Site, Start, held_rows, start_dsh, time_limit, web_servers

_MAX_BROKEN_ROWS = 3
_MAX_CAUSE = 2000
_UNSET: Fields = {"config": {}, "disabled": False}
"""An override cannot take a field away, but these values mean the same."""

CLEAN_PROFILE_SLOW = TRIAL_UNKNOWN.variant(
    "the trial could not tell, because even a clean profile was too slow: {cause}",
    "Try again when this machine is less busy, or give DSH more seconds with DSHPM_BOOT_TIMEOUT.",
)
OTHER_HOSTS_BUNDLE = CANNOT_BOOT.variant(
    "the profile lists {bundle}, which is not a part of {host}", "Name the DSH that runs this profile with --dsh PATH."
)
ROW_NEEDS_ID = CANNOT_BOOT.variant(
    "a trial boot cannot control the row of {module}, because the row has no id", "Give the row an id."
)
ONLY_THE_APP_STARTS = CANNOT_BOOT.variant(
    "only the Desktop app can start the profile 'desktop'", "Open the app to see whether it starts."
)
UNSAFE_NAME = CANNOT_BOOT.variant(
    "the name '{name}' cannot be passed safely to dsh.cmd", "Start DSH yourself to see whether it starts."
)
CLEAN_PROFILE_FAILS = HOST_FAILED.variant(
    "the fault is in DSH itself: {host} does not start even with a clean profile: {cause}",
    "Reinstall DSH, or check the Node.js version that it needs.",
)


class _CleanStart(TypedDict):
    usual: list[str]
    """The keys of what DSH complains of with no plugin at all."""
    broken: list[str]
    """Its own rows that must be off before it starts."""


def obstacle(profile: Profile) -> Finding | None:
    """Return why no trial is possible."""
    if not profile.host.command:
        return CANNOT_BOOT()
    if profile.unknown_bundles:
        return OTHER_HOSTS_BUNDLE(bundle=profile.unknown_bundles[0], host=profile.host)
    for row in (*held_rows(profile), *web_servers(profile)):
        if row.id is None:
            return ROW_NEEDS_ID(module=row.module, at=row.origin.place())
    return None


def obstacle_to_real_start(profile: Profile) -> Finding | None:
    """Return why DSH can at most be tried on a copy."""
    name = profile.layout.name
    if name.lower() == desktop.PROFILE:
        return ONLY_THE_APP_STARTS()
    command = profile.host.command
    # cmd.exe would act on these characters.
    if command and command[0].lower().endswith((".cmd", ".bat")) and re.search(r"[&%^!()]", name):
        return UNSAFE_NAME(name=name)
    return None


@contextmanager
def trials(profile: Profile, is_sealed: bool = False) -> Iterator[Witness]:
    """The profile is copied only when the witness first starts DSH."""
    problem = obstacle(profile)
    if problem:
        raise Refusal(problem)
    with cache.temporary("boot") as folder:
        yield Witness(profile, Site.for_copy(folder, profile.layout.name, is_sealed))


@contextmanager
def real_starts(profile: Profile, cwd: Path) -> Iterator[Witness]:
    context.announce(_("Starting DSH in your own home, with no browser. This runs your plugins."))
    with cache.temporary("boot") as folder:
        yield Witness(profile, Site(profile.layout, folder, cwd))


class Witness:
    """Starts each variant of a profile once, and says what is wrong with that start and not with a clean one.

    In the real home it edits no file: `profile` must be what is on disk, and a variant is laid over that with --patch.
    """

    def __init__(self, profile: Profile, site: Site) -> None:
        self.profile = profile
        self.site = site
        self.is_real = not site.is_copy
        self.count = 0
        self.last_start = Start(is_up=False, output="")
        self.left_out: dict[str, Fault] = {}
        """The plugins and rows that stay off in every trial, each with the doubtful fault that it had."""
        self._seen: dict[Hashable, list[Fault]] = {}
        self._written: set[Path] = set()
        self._limit = time_limit()
        self._slowest = 0.0
        """The seconds that the slowest good start took."""

    def now_on_disk(self, variant: Profile) -> None:
        self.profile = variant
        self._seen.clear()

    def faults(self, variant: Profile) -> list[Fault]:
        """Like `boot`, but a trial goes on without the plugins that it cannot judge, as long as that ends a doubt."""
        if self.is_real:
            return self._boot_once(variant)
        while True:
            left_out_before = len(self.left_out)
            faults = []
            for fault in self._boot_once(self._without_left_out(variant)):
                if fault.is_waiting and not fault.doubt:
                    fault = fault._replace(doubt=doubts.about_waiting(variant, fault, self.left_out))
                if fault.doubt and fault.doubt.suspect:
                    self.left_out.setdefault(fault.doubt.suspect, fault)
                faults.append(fault)
            if len(self.left_out) == left_out_before:
                return faults

    def _without_left_out(self, variant: Profile) -> Profile:
        for name in self.left_out:
            with suppress(Refusal):
                variant = activate.disable(variant, name)
        return variant

    def _boot_once(self, variant: Profile) -> list[Fault]:
        # dshpm's own records do not decide how a variant starts.
        edits = [(path, data) for path, data in variant.edits.items() if variant.layout.records not in path.parents]
        key = (frozenset(edits), frozenset(variant.installs))
        if key not in self._seen:
            self._seen[key] = self.boot(variant)
        return self._seen[key]

    def shows(self, variant: Profile, fault: Fault) -> bool:
        """A start that could not tell counts as showing the fault, so that nothing is blamed for its absence."""
        return any((seen.doubt and seen.is_fatal) or fault.resembles(seen) for seen in self.faults(variant))

    def boot(self, variant: Profile) -> list[Fault]:
        """Start DSH once, and return the faults, worst first."""
        start = self._start(variant)
        self.last_start = start
        faults = _read_faults(variant, start)
        error = _error_of_probe(start, faults)
        if error:
            doubt = Doubt(_("dshpm's own probe failed on this DSH"))
            faults = [Fault(Kind.CRASHED, "", "", error, is_fatal=True, doubt=doubt)]
        else:
            faults = self._with_doubts(variant, start, self._without_usual(variant, start, faults))
        causes = _printable(variant, [fault.cause for fault in faults])
        return [
            fault._replace(cause=cause, is_real=self.is_real, opened=start.opened)
            for fault, cause in zip(faults, causes, strict=True)
        ]

    def _without_usual(self, variant: Profile, start: Start, faults: list[Fault]) -> list[Fault]:
        """Leave out the warnings that this DSH gives for a clean profile too."""
        # What is known to be broken in this DSH needs no clean start to compare with.
        faults = [fault for fault in faults if fault.is_fatal or not _is_known(variant, fault)]
        if self.site.is_sealed and not start.is_up:
            return faults  # Where DSH has died in the default trial, its warnings decide nothing.
        warnings = [fault for fault in faults if not fault.is_fatal]
        if not any(blame.is_dshs_own(variant, warning) for warning in warnings):
            return faults
        return [fault for fault in faults if fault.is_fatal or fault.key not in self._clean["usual"]]

    def _with_doubts(self, variant: Profile, start: Start, faults: list[Fault]) -> list[Fault]:
        has_timed_out = start.timed_out_after is not None
        if has_timed_out and not start.refused and not self._starts_quickly(variant):
            doubt = Doubt(_("this machine may be too busy, and DSHPM_BOOT_TIMEOUT gives DSH more seconds"))
            return [fault._replace(doubt=doubt) for fault in faults]
        judged = []
        for fault in faults:
            judged.append(fault._replace(doubt=fault.doubt or doubts.about(variant, fault, start, self.site)))
        return judged

    def blame_host(self, fault: Fault) -> Finding | None:
        """Return a finding if the fault ends a clean profile too."""
        if blame.is_clear(self.profile, fault) or blame.plugin_of(self.profile, fault):
            return None
        if _is_known(self.profile, fault) or fault.row in self._clean["broken"]:
            return HOST_ROW_FAILS(host=self.profile.host, subject=fault.row, cause=fault.cause)
        return None

    def boot_clean_again(self) -> None:
        """DSH can break with no change to its own files, as when Node is replaced."""
        self._clean = _boot_clean(self.profile)
        cache.save("clean-start", self._clean_key, self._clean)

    @cached_property
    def _clean(self) -> _CleanStart:
        return cache.remembered("clean-start", self._clean_key, lambda: _boot_clean(self.profile))

    @property
    def _clean_key(self) -> str:
        return f"{self.profile.host.identity} {self.profile.template}"

    def _start(self, variant: Profile) -> Start:
        hidden = []
        if self.is_real:
            overrides = _difference(self.profile, variant)
            hidden = [path for path in variant.edits if _can_hide(variant, path)]
        else:
            overrides = self._write_copy(variant)
        self.count += 1
        count = len(blame.running(variant))
        if self.is_real:
            label = plural("Real start {number}: {count} plugin on", "Real start {number}: {count} plugins on", count)
        else:
            label = plural("Trial {number}: {count} plugin on", "Trial {number}: {count} plugins on", count)
        began = time.monotonic()
        # The default trial has one line of progress for all its starts.
        with nullcontext() if self.site.is_sealed else context.step(label.format(number=self.count, count=count)):
            start = start_dsh(variant, self.site, self._limit, overrides, hidden)
        if start.is_up:
            self._slowest = max(self._slowest, time.monotonic() - began)
        return start

    def _write_copy(self, variant: Profile) -> list[Fields]:
        """Make the copy hold the variant, and return the overrides that keep it out of the real home."""
        copy = self.site.layout
        if not self.count:
            if not self.site.is_sealed:
                context.announce(_("A trial boot runs the plugins' code, in a scratch copy of the profile."))
            scratch.fill(self.profile, copy, self.site.is_sealed)
        if variant.installs != self.profile.installs:
            scratch.overlay_installs(variant, copy)
        self._written.update(variant.edits)
        scratch.write_files(variant, copy, self._written)
        return list(scratch.moved_configs(variant, copy))

    def _starts_quickly(self, variant: Profile) -> bool:
        """A time-out shows a hang only if DSH needs far less time on this machine when the plugins are off."""
        if not self._slowest:
            try:
                bare = activate.disable_all(variant)
            except Refusal:
                return False
            if bare is not variant:
                self._start(bare)
        if not self._slowest or 2 * self._slowest > self._limit:
            return False
        # The search for the plugin that hangs would otherwise wait out the whole limit at every other boot.
        whole_limit = time_limit()
        self._limit = min(whole_limit, round(max(whole_limit / 3, 4 * self._slowest)))
        return True


def _printable(profile: Profile, causes: list[str]) -> list[str]:
    """Mask the causes, and only then cut them, so that no cut goes through a secret."""
    return [cause[:_MAX_CAUSE] for cause in scratch.masked(profile, *causes)]


def _error_of_probe(start: Start, faults: list[Fault]) -> str | None:
    for fault in faults:
        if fault.row == PROBE_ROW and fault.kind is Kind.FAILED:
            return fault.cause
    return start.probe_error


def _is_known(profile: Profile, fault: Fault) -> bool:
    row = profile.tree.row(fault.row)
    return bool(row and row.origin.layer.tier is Tier.IN_BOX and fault.module in profile.host.broken_modules)


def _boot_clean(profile: Profile) -> _CleanStart:
    """Start the profile's template. Each row of DSH that ends the start is switched off for the next try."""
    with context.step(_("Booting a clean profile to compare with (once)")), cache.temporary("boot") as folder:
        site = Site.for_copy(folder, profile.layout.name)
        copy = site.layout
        clean = Profile(copy, profile.host, edits=copy.template(profile.template))
        fatal: list[Fault] = []
        while len(fatal) <= _MAX_BROKEN_ROWS:
            scratch.write_files(clean, copy)
            start = start_dsh(clean, site, time_limit())
            faults = _read_faults(clean, start)
            if start.timed_out_after is not None:
                raise CLEAN_PROFILE_SLOW.refusal(cause=faults[0].cause)
            if boot_log.is_up(faults):
                return {"usual": [fault.key for fault in faults], "broken": [fault.row for fault in fatal]}
            worst = faults[0]
            fatal.append(worst)
            if worst.kind is not Kind.FAILED:
                break
            clean = clean.edit(copy.patch, partial(patch.append, item={"id": worst.row, "disabled": True}))
    raise CLEAN_PROFILE_FAILS.refusal(host=profile.host, cause=fatal[0].cause[:_MAX_CAUSE])


def _read_faults(profile: Profile, start: Start) -> list[Fault]:
    """Return what the log says, and the rows that do not run although it says nothing of them."""
    faults = []
    for fault in boot_log.read(start, profile.tree.rows_by_id):
        row = blame.row_of(profile, fault)
        if fault.row and row and row.id is None:
            # DSH gives such a row a new random id at each start, and one fault would look like two.
            fault = fault._replace(row=row.label)
        if fault not in faults:
            faults.append(fault)
    if not start.is_up:
        return faults

    explained = {fault.row for fault in faults} | {row.id for row in held_rows(profile)}
    settled = start.off | {row_id for row_id, _module in start.active}
    for row in profile.tree.rows:
        should_run = row.is_on and not row.is_group
        # dshpm switches telemetry off.
        if not row.id or not should_run or row.id in explained or "telemetry" in row.id:
            continue
        module = str(row.module)
        if row.origin.layer.tier is Tier.IN_BOX:
            if (row.id, module) not in start.active:
                faults.append(Fault(Kind.STOPPED, row.id, module, _("this row of DSH itself was stopped or replaced")))
        elif profile.host.abilities.dies_on_faulty_row and row.id not in settled:
            # On a busy machine, such a DSH can look ready for a while before it dies of this row.
            doubt = Doubt(_("DSH had not yet said why"))
            faults.append(Fault(Kind.FAILED, row.id, module, _("it did not become active"), doubt=doubt))
    return faults


def _difference(on_disk: Profile, variant: Profile) -> list[Fields]:
    """Return the overrides that make the profile on disk start like the variant, as far as overrides can."""
    overrides: list[Fields] = []
    for row in on_disk.tree.rows:
        if row.id is None:
            continue
        wanted = variant.tree.row(row.id)
        if wanted is None:
            overrides.append({"id": row.fields["id"], "disabled": True})
            continue
        fields: Fields = {}
        for key in {**row.fields, **wanted.fields}:
            # The rows of a group get overrides of their own.
            if key in ("id", "name") or (key == "config" and row.is_group):
                continue
            value = wanted.fields.get(key, _UNSET.get(key))
            if not same(value, row.fields.get(key, _UNSET.get(key))):
                fields[key] = value
        if fields:
            overrides.append({"id": row.fields["id"], **fields})
    return overrides


def _can_hide(variant: Profile, path: Path) -> bool:
    """Whether it is a conversation that the variant lacks. Any other file, DSH would write anew if it were hidden."""
    is_deleted = path in variant.edits and variant.edits[path] is None
    return is_deleted and variant.layout.home / SESSIONS in path.parents


def can_imitate(on_disk: Profile, variant: Profile) -> bool:
    """Whether `_difference`, and hiding conversations, give exactly the variant's start."""
    for path in {*variant.edits, *on_disk.edits}:
        is_applied = path in variant.edits and path in on_disk.edits and variant.edits[path] == on_disk.edits[path]
        if not (is_applied or _can_hide(variant, path) or _matters_only_through_rows(on_disk, path)):
            return False

    # DSH fails on a bundle that it cannot load, or on an id that is there twice, whatever a later layer says.
    bundles = on_disk.manifest.bundles
    dropped = set(bundles) - set(variant.manifest.bundles)
    loaded = {layer.name for layer in on_disk.tree.layers}
    if len(set(bundles)) < len(bundles) or not dropped <= loaded:
        return False
    if any(len(copies) > 1 for copies in on_disk.tree.rows_by_id.values()):
        return False

    present = {(row.id, str(row.module)) for row in on_disk.tree.rows}
    if any((row.id, str(row.module)) not in present for row in variant.tree.rows):
        return False
    return variant.installs == on_disk.installs and same(_rows_without_id(on_disk), _rows_without_id(variant))


def _matters_only_through_rows(on_disk: Profile, path: Path) -> bool:
    layout = on_disk.layout
    if path in (layout.patch, layout.home_patch):
        return patch.loads(on_disk.yaml(path))
    if path == layout.manifest:
        return on_disk.has_readable_manifest and not on_disk.manifest_file.has_bom
    return ORIGINAL in path.name or layout.records in path.parents


def _rows_without_id(profile: Profile) -> list[Value]:
    return [row.fields for row in profile.tree.rows if row.id is None]

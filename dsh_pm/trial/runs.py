"""The two witnesses that start DSH: trials on a copy, and real starts of the user's own home."""

from __future__ import annotations

import re
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol, TypedDict

from dsh_pm.changes import activate
from dsh_pm.diagnostics.boot_codes import CANNOT_BOOT, TRIAL_UNKNOWN
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.diagnostics.general import HOST_FAILED
from dsh_pm.language import _, plural
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.model import Profile
from dsh_pm.system import cache, context, desktop
from dsh_pm.trial import blame, boot_log, doubts, overlay, scratch
from dsh_pm.trial.boot_log import Doubt, Fault, Kind
from dsh_pm.trial.start import Site, Start, start_dsh, time_limit

_MAX_BROKEN_ROWS = 3
_MAX_CAUSE = 2000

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


class Booter(Protocol):
    """All that a search needs of a witness."""

    count: int
    is_real: bool

    def boot(self, variant: Profile) -> list[Fault]:
        """Return what is wrong with this start and not with a clean one, worst first."""

    def is_hosts_fault(self, fault: Fault) -> bool:
        """Whether it ends a clean profile too."""

    def boot_clean_again(self) -> None:
        """DSH can break with no change to its own files, as when Node is replaced."""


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
    rows = overlay.unreachable_rows(profile)
    if rows:
        return ROW_NEEDS_ID(module=rows[0].module, at=rows[0].origin.place())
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
def trials(profile: Profile) -> Iterator[Trials]:
    problem = obstacle(profile)
    if problem:
        raise Refusal(problem)
    context.announce(_("A trial boot runs the plugins' code, in a scratch copy of the profile."))
    with cache.temporary("boot") as folder:
        copy = scratch.layout_in(folder, profile.layout.name)
        scratch.fill(profile, copy)
        yield Trials(profile, Site.of_copy(copy))


@contextmanager
def sealed_trials(profile: Profile) -> Iterator[Trials]:
    """Like `trials`, but the copy has only the packages that its rows need, and no way to the network."""
    problem = obstacle(profile)
    if problem:
        raise Refusal(problem)
    with cache.temporary("boot") as folder:
        copy = scratch.layout_in(folder, profile.layout.name)
        scratch.fill_with_needed(profile, copy)
        yield Trials(profile, Site.of_copy(copy)._replace(is_sealed=True))


@contextmanager
def real_starts(profile: Profile, cwd: Path) -> Iterator[RealStarts]:
    context.announce(_("Starting DSH in your own home, with no browser. This runs your plugins."))
    with cache.temporary("boot") as folder:
        yield RealStarts(profile, Site(profile.layout, folder, cwd))


class Witness(ABC):
    """Starts variants of a profile, and compares each start with that of a clean profile."""

    is_real: bool

    def __init__(self, profile: Profile, site: Site) -> None:
        self.profile = profile
        self.site = site
        self.count = 0
        self.last_start = Start(is_up=False, output="")
        self._limit = time_limit()
        self._slowest = 0.0
        """The seconds that the slowest good start took."""

    @abstractmethod
    def _start(self, variant: Profile) -> Start: ...

    def boot(self, variant: Profile) -> list[Fault]:
        start = self._timed_start(variant)
        self.last_start = start
        faults = _faults(variant, start)
        error = _error_of_probe(start, faults)
        if error:
            (cause,) = _printable([error], variant)
            probe_failed = Doubt(_("dshpm's own probe failed on this DSH"))
            return [Fault(Kind.CRASHED, "", "", cause, is_fatal=True, doubt=probe_failed, is_real=self.is_real)]

        # What is known to be broken in this DSH needs no clean boot to compare with.
        faults = [fault for fault in faults if fault.is_fatal or not _is_known(variant, fault)]
        # Where DSH has died in the default trial, its warnings decide nothing.
        needs_comparison = start.is_up or not self.site.is_sealed
        if needs_comparison and any(not fault.is_fatal and blame.is_dshs_own(variant, fault) for fault in faults):
            faults = [fault for fault in faults if fault.is_fatal or fault.key not in self._clean["usual"]]

        is_machine_slow = start.timed_out_after is not None and not start.refused and not self._starts_quickly(variant)
        causes = _printable([fault.cause for fault in faults], variant)
        judged = []
        for fault, cause in zip(faults, causes, strict=True):
            doubt = fault.doubt or doubts.about(variant, fault, start, self.site)
            if is_machine_slow:
                doubt = Doubt(_("this machine may be too busy, and DSHPM_BOOT_TIMEOUT gives DSH more seconds"))
            judged.append(fault._replace(cause=cause, doubt=doubt, is_real=self.is_real, opened=start.opened))
        return judged

    def is_hosts_fault(self, fault: Fault) -> bool:
        if blame.is_clear(self.profile, fault) or blame.plugin_of(self.profile, fault):
            return False
        return _is_known(self.profile, fault) or fault.row in self._clean["broken"]

    def boot_clean_again(self) -> None:
        self._clean = _boot_clean(self.profile)
        cache.save("clean-start", self._clean_key, self._clean)

    def _timed_start(self, variant: Profile) -> Start:
        self.count += 1
        count = len(blame.running(variant))
        label = plural("Boot {number}: {count} plugin on", "Boot {number}: {count} plugins on", count)
        began = time.monotonic()
        # The default trial has one line of progress for all its starts.
        with nullcontext() if self.site.is_sealed else context.step(label.format(number=self.count, count=count)):
            start = self._start(variant)
        if start.is_up:
            self._slowest = max(self._slowest, time.monotonic() - began)
        return start

    def _starts_quickly(self, variant: Profile) -> bool:
        """A time-out shows a hang only if DSH needs far less time on this machine when the plugins are off."""
        if not self._slowest:
            try:
                bare = activate.disable_all(variant)
            except Refusal:
                return False
            if bare is not variant:
                self._timed_start(bare)
        if not self._slowest or 2 * self._slowest > self._limit:
            return False
        # The search for the plugin that hangs would otherwise wait out the whole limit at every other boot.
        whole_limit = time_limit()
        self._limit = min(whole_limit, round(max(whole_limit / 3, 4 * self._slowest)))
        return True

    @cached_property
    def _clean(self) -> _CleanStart:
        return cache.remembered("clean-start", self._clean_key, lambda: _boot_clean(self.profile))

    @property
    def _clean_key(self) -> str:
        return f"{self.profile.host.identity} {self.profile.template}"


class Trials(Witness):
    is_real = False

    def __init__(self, profile: Profile, site: Site) -> None:
        super().__init__(profile, site)
        self._written: set[Path] = set()

    def _start(self, variant: Profile) -> Start:
        self._written.update(variant.edits)
        copy = self.site.layout
        if variant.installs != self.profile.installs:
            scratch.overlay_installs(variant, copy)
        scratch.write_files(variant, copy, self._written)
        return start_dsh(variant, self.site, self._limit, list(scratch.moved_configs(variant, copy)))


class RealStarts(Witness):
    """It edits no file. `profile` must be what is on disk, and a variant is laid over that with --patch."""

    is_real = True

    def _start(self, variant: Profile) -> Start:
        hidden = [path for path in variant.edits if overlay.can_hide(variant, path)]
        return start_dsh(variant, self.site, self._limit, overlay.difference(self.profile, variant), hidden)


def _printable(causes: list[str], profile: Profile) -> list[str]:
    """Mask the causes, and only then cut them, so that no cut goes through a secret."""
    return [cause[:_MAX_CAUSE] for cause in scratch.masked_texts(causes, profile)]


def _error_of_probe(start: Start, faults: list[Fault]) -> str | None:
    for fault in faults:
        if fault.row == overlay.PROBE_ROW and fault.kind is Kind.FAILED:
            return fault.cause
    if start.timed_out_after is None:
        # Once DSH has failed by itself, the probe may well fail too.
        return None
    return start.probe_error


def _is_known(profile: Profile, fault: Fault) -> bool:
    row = profile.tree.row(fault.row)
    return bool(row and row.origin.layer.tier is Tier.IN_BOX and fault.module in profile.host.broken_modules)


def _boot_clean(profile: Profile) -> _CleanStart:
    """Start the profile's template. Each row of DSH that ends the start is switched off for the next try."""
    with context.step(_("Booting a clean profile to compare with (once)")), cache.temporary("boot") as folder:
        copy = scratch.layout_in(folder, profile.layout.name)
        clean = Profile(copy, profile.host, edits=copy.template(profile.template))
        fatal: list[Fault] = []
        while len(fatal) <= _MAX_BROKEN_ROWS:
            scratch.write_files(clean, copy)
            start = start_dsh(clean, Site.of_copy(copy), time_limit())
            faults = _faults(clean, start)
            if start.timed_out_after is not None:
                raise CLEAN_PROFILE_SLOW.refusal(cause=faults[0].cause)
            if not faults or not faults[0].is_fatal:
                return {"usual": [fault.key for fault in faults], "broken": [fault.row for fault in fatal]}
            worst = faults[0]
            fatal.append(worst)
            if worst.kind is not Kind.FAILED:
                break
            clean = clean.edit(copy.patch, partial(patch.append, item={"id": worst.row, "disabled": True}))
    raise CLEAN_PROFILE_FAILS.refusal(host=profile.host, cause=fatal[0].cause[:_MAX_CAUSE])


def _faults(profile: Profile, start: Start) -> list[Fault]:
    """Return what the log says, and the rows that do not run although it says nothing of them."""
    faults = boot_log.read(start)
    if not start.is_up:
        return faults
    explained: set[str | None] = {fault.row for fault in faults}
    for row in overlay.held_rows(profile):
        explained.add(row.id)
    settled = set(start.off)
    for row_id, _module in start.active:
        settled.add(row_id)
    for row in profile.tree.rows:
        # dshpm switches telemetry off.
        if not row.id or not row.is_on or row.is_group or row.id in explained or "telemetry" in row.label:
            continue
        module = str(row.module)
        if row.origin.layer.tier is Tier.IN_BOX:
            if (row.label, module) not in start.active:
                cause = _("this row of DSH itself was stopped or replaced")
                faults.append(Fault(Kind.STOPPED, row.label, module, cause))
        elif profile.host.abilities.dies_on_faulty_row and row.id not in settled:
            # On a busy machine, such a DSH can look ready for a while before it dies of this row.
            doubt = Doubt(_("DSH had not yet said why"))
            faults.append(Fault(Kind.FAILED, row.label, module, _("it did not become active"), doubt=doubt))
    return faults

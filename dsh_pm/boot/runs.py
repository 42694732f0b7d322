"""Boots of a profile and its variants in one scratch copy, compared with a clean profile."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol, TypedDict

from dsh_pm.boot import blame, boot_log, home_files, overlay, sandbox, scratch
from dsh_pm.boot.boot_log import Fault, Kind
from dsh_pm.dataclasses import dataclass, field
from dsh_pm.diagnostics import boot as codes
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.language import _, plural
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.system import cache, progress

_MAX_BROKEN_ROWS = 3


class Booter(Protocol):
    """All that a search needs of a trial."""

    count: int

    def boot(self, variant: Profile) -> list[Fault]:
        """What is wrong with this start and not with a clean one, worst first."""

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
    """Why no trial is possible."""
    if not profile.host.command:
        return codes.CANNOT_BOOT()
    if profile.unknown_bundles:
        return codes.OTHER_HOSTS_BUNDLE(bundle=profile.unknown_bundles[0], host=profile.host)
    if rows := overlay.unreachable_rows(profile):
        return codes.ROW_NEEDS_ID(module=rows[0].module, at=rows[0].origin.place())
    return None


@contextmanager
def trials(profile: Profile) -> Iterator[Trials]:
    if found := obstacle(profile):
        raise Refusal(found)
    progress.announce(_("A trial boot runs the plugins' code, in a scratch copy of the profile."))
    with scratch.copy_of(profile) as copy:
        yield Trials(profile, copy, sandbox.time_limit())


@dataclass
class Trials:
    profile: Profile
    copy: Layout
    limit: float
    count: int = 0
    _slowest: float = 0
    _written: set[Path] = field(default_factory=set)

    def boot(self, variant: Profile) -> list[Fault]:
        self.count += 1
        self._written.update(variant.edits)
        began = time.monotonic()
        count = len(blame.running(variant))
        label = plural("Boot {number}: {count} plugin on", "Boot {number}: {count} plugins on", count)
        with progress.step(label.format(number=self.count, count=count)):
            scratch.write_files(variant, self.copy, self._written)
            start = sandbox.start(variant, self.copy, self.limit)
        self._adjust_limit(start, time.monotonic() - began)
        # What is known to be broken in this DSH needs no clean boot to compare with.
        found = [each for each in _faults(variant, start) if each.is_fatal or not _is_known(variant, each)]
        if any(not (each.is_fatal or blame.plugin_of(variant, each)) for each in found):
            found = [each for each in found if each.is_fatal or each.key not in self._clean["usual"]]
        return [each._replace(cause=home_files.masked(each.cause, variant)) for each in found]

    def is_hosts_fault(self, fault: Fault) -> bool:
        if blame.is_clear(self.profile, fault) or blame.plugin_of(self.profile, fault):
            return False
        return _is_known(self.profile, fault) or fault.row in self._clean["broken"]

    def boot_clean_again(self) -> None:
        self._clean = _boot_clean(self.profile, self.profile.template)
        cache.save("clean-start", self._clean_key, self._clean)

    def _adjust_limit(self, start: sandbox.Start, seconds: float) -> None:
        """The search for a plugin that hangs would otherwise wait out the whole limit at every other boot."""
        if start.is_up:
            self._slowest = max(self._slowest, seconds)
        if self._slowest and (start.timed_out_after or self.limit < sandbox.time_limit()):
            self.limit = min(sandbox.time_limit(), round(max(sandbox.time_limit() / 3, 4 * self._slowest)))

    @cached_property
    def _clean(self) -> _CleanStart:
        return cache.remembered(
            "clean-start", self._clean_key, partial(_boot_clean, self.profile, self.profile.template)
        )

    @property
    def _clean_key(self) -> str:
        return f"{self.profile.host.identity} {self.profile.template}"


def _is_known(profile: Profile, fault: Fault) -> bool:
    row = profile.tree.row(fault.row)
    return bool(row and row.origin.layer.tier is Tier.IN_BOX and fault.module in profile.host.broken_modules)


def _boot_clean(profile: Profile, bundles: list[str]) -> _CleanStart:
    with progress.step(_("Booting a clean profile to compare with (once)")), scratch.copy_of(profile, False) as copy:
        clean = Profile(copy, profile.host, edits=copy.template(bundles))
        fatal: list[Fault] = []
        while len(fatal) <= _MAX_BROKEN_ROWS:
            scratch.write_files(clean, copy)
            found = _faults(clean, sandbox.start(clean, copy, sandbox.time_limit()))
            if not (found and found[0].is_fatal):
                return {"usual": [each.key for each in found], "broken": [each.row for each in fatal]}
            fatal.append(found[0])
            if found[0].kind is not Kind.FAILED:
                break
            clean = clean.edit(copy.patch, partial(patch.append, item={"id": found[0].row, "disabled": True}))
    raise codes.CLEAN_PROFILE_FAILS.refusal(host=profile.host, cause=fatal[0].cause)


def _faults(profile: Profile, start: sandbox.Start) -> list[Fault]:
    found = boot_log.read(start)
    if not start.is_up:
        return found
    explained = {each.row for each in found} | {row.id for row in overlay.held_rows(profile)}
    for row in profile.tree.rows:
        is_expected = row.id and row.is_on and not row.is_group and row.origin.layer.tier is Tier.IN_BOX
        # A trial switches telemetry off.
        if (
            is_expected
            and row.id not in explained
            and "telemetry" not in row.label
            and (row.label, str(row.module)) not in start.active
        ):
            cause = _("this row of DSH itself was stopped or replaced")
            found.append(Fault(Kind.STOPPED, row.label, str(row.module), cause))
    return found

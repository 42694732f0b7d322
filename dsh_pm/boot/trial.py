"""Trials: whether a profile, or the result of a change, starts on a copy."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from enum import StrEnum
from functools import reduce
from typing import NamedTuple

from dsh_pm.boot import blame, runs
from dsh_pm.boot.search import Search, Starts, unknown
from dsh_pm.diagnostics import boot as codes
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.edits import toggle
from dsh_pm.formats.values import same
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner


class Verdict(StrEnum):
    STARTS = "starts"
    FAILS = "fails"
    UNKNOWN = "unknown"


class Trial(NamedTuple):
    failures: list[Finding]
    """The faults that the copy cannot have caused. What ends DSH comes first."""
    doubts: list[Finding]
    """Why the trial could not tell anything more."""
    left_out: Mapping[str, Finding]
    """Why it could not judge these plugins or rows. It went on without them."""
    is_up: bool
    """Whether DSH came up, perhaps with rows that failed."""

    @property
    def verdict(self) -> Verdict:
        if self.failures:
            return Verdict.FAILS
        return Verdict.UNKNOWN if self.doubts or self.left_out else Verdict.STARTS

    @property
    def findings(self) -> list[Finding]:
        unknowns = dict.fromkeys([*self.doubts, *self.left_out.values()])
        if self.failures:
            return [*self.failures, *(finding.as_warning() for finding in unknowns)]
        return list(unknowns)


class Bisection(NamedTuple):
    groups: list[tuple[list[str], str]]
    """Each smallest set of plugins that breaks the start, with its cause."""
    boots: int
    warnings: list[Finding]


def try_profile(profile: Profile) -> Trial:
    with runs.trials(profile) as trials:
        return diagnose(profile, trials)


def diagnose(profile: Profile, booter: runs.Booter) -> Trial:
    """Only the worst fault that the log leaves unclear is searched for."""
    starts = Starts(booter)
    search = Search(profile, starts)
    faults = starts.faults(profile)
    left_out = {name: unknown(fault) for name, fault in starts.left_out.items()}
    can_search = profile.has_readable_manifest and profile.has_readable_patches
    failures = []
    doubts = []
    for fault in blame.essential(profile, faults):
        if fault.doubt:
            doubts.append(unknown(fault))
        elif booter.is_hosts_fault(fault):
            failures.append(codes.HOST_ROW_FAILS(host=profile.host, subject=fault.row, cause=fault.cause))
        elif can_search and not blame.is_clear(profile, fault):
            can_search = False
            try:
                group = search.smallest(search.suspects, fault)
            except Refusal:
                group = []  # The fault stands, though its culprit is not known.
            failures.append(blame.finding(profile, fault, group))
        else:
            failures.append(blame.finding(profile, fault))
    return Trial(failures, doubts, left_out, not any(fault.is_fatal for fault in faults))


def try_change(after: Profile, before: Profile) -> list[Finding]:
    """Refuse what the change breaks, and what the trial cannot judge. What was broken before is only a warning."""
    changed = _changed(before, after)
    warnings: list[Finding] = []
    while True:
        trial = try_profile(after)
        if trial.verdict is not Verdict.FAILS:
            warnings += _require_judged(trial, changed)
            return warnings or [codes.BOOT(host=after.host)]

        # New code cannot have failed before, so no trial of the old profile is needed to refuse it.
        if new_code := [failure for failure in trial.failures if failure.plugin in after.installs]:
            raise Refusal(*new_code)
        old_failures = try_profile(before).failures if before.exists else []
        known = {failure.key for failure in old_failures}
        if added := [failure for failure in trial.failures if failure.key not in known]:
            raise Refusal(*added)

        first = trial.failures[0]
        warnings.append(codes.FAILED_BEFORE(fault=first.message, advice=first.hint, at=first.at))
        if trial.is_up:
            return warnings + _require_judged(trial, changed)
        # DSH stopped at the old fault, which would hide a new one.
        names = sorted(set(blame.running(after)) & {failure.plugin for failure in trial.failures})
        if not names or changed.intersection(names):
            raise codes.NOT_FULLY_TRIED.refusal(fault=first.message, advice=first.hint, at=first.at)
        after = reduce(toggle.disable, names, after)
        before = reduce(toggle.disable, names, before)


def try_installed(profile: Profile, arriving: Collection[str]) -> None:
    """Like `try_change`, for a change whose packages are already in place. Any failure refuses it."""
    trial = try_profile(profile)
    if trial.failures:
        raise Refusal(*trial.failures)
    _require_judged(trial, arriving or trial.left_out)


def _require_judged(trial: Trial, changed: Collection[str]) -> list[Finding]:
    """Return a warning for each plugin that was left out, unless the change is about that plugin."""
    doubts = [*trial.doubts, *(finding for name, finding in trial.left_out.items() if name in changed)]
    if doubts:
        raise Refusal(*doubts, codes.NO_CHANGE_WITHOUT_PROOF())
    return [codes.LEFT_OUT(name=name, why=finding.message, subject=name) for name, finding in trial.left_out.items()]


def _changed(before: Profile, after: Profile) -> set[str]:
    """The plugins and rows whose code or fields the change touches."""
    names = set(after.installs)
    for row in after.tree.rows:
        old = before.tree.row(row.label)
        if old is None or not same(old.fields, row.fields):
            names.update((row.label, owner(after, row) or row.label))
    return names


def bisect(profile: Profile) -> Bisection:
    with runs.trials(profile.require_rows()) as trials:
        starts = Starts(trials)
        groups = Search(profile, starts).groups()
    unknowns = [unknown(fault) for fault in starts.left_out.values()]
    if unknowns and not groups:
        raise Refusal(*unknowns)
    return Bisection(groups, trials.count, [finding.as_warning() for finding in unknowns])

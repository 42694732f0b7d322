"""Trials: whether a profile, or the result of a change, starts on a copy."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import NamedTuple

from dsh_pm.changes import activate
from dsh_pm.diagnostics.boot_codes import BOOT_FAILED, TRIAL_UNKNOWN
from dsh_pm.diagnostics.finding import INFO, WARNING, Diagnostic, Finding, Refusal
from dsh_pm.diagnostics.plugin_codes import RISK_ACCEPTED
from dsh_pm.formats.values import same
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package, unmet_ranges
from dsh_pm.profile.plugins import owner, plugins
from dsh_pm.system import cache
from dsh_pm.trial import blame, runs
from dsh_pm.trial.boot_log import Fault, is_up
from dsh_pm.trial.runs import Witness

BOOT = Diagnostic(
    "boot",
    INFO,
    message="{host} started with the result, in a trial on a copy",
    hint="",
    explanation="DSH started in a trial boot, and every row that should run did. There is nothing to do.",
)
FAILS_WITHOUT_PLUGINS = BOOT_FAILED.variant(
    "in a trial, the start fails even with every plugin off: {cause}",
    "'dshpm doctor' may find the cause in a file, and 'dshpm rescue' makes DSH start again.",
)
FAILED_BEFORE = BOOT_FAILED.variant("as before this change, {fault}", "{advice}", WARNING)
NO_CHANGE_WITHOUT_PROOF = TRIAL_UNKNOWN.variant(
    "--boot makes a change only if the trial shows that it starts", "To make it anyway, leave out --boot."
)
NOT_FULLY_TRIED = TRIAL_UNKNOWN.variant(
    "the change could not be tried in full, because of a fault that was there before it: {fault}", "{advice}"
)
MAY_NOT_START = RISK_ACCEPTED.variant(
    "{host} may not start: {package} runs although its declared range excludes that DSH, and no trial has started it",
    "Run 'dshpm doctor --boot' to try it, or 'dshpm disable {plugin}'.",
    WARNING,
)
LEFT_OUT = TRIAL_UNKNOWN.variant("the result was tried without {name}: {why}", TRIAL_UNKNOWN.hint, WARNING)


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
    def findings(self) -> list[Finding]:
        unknowns = list(dict.fromkeys([*self.doubts, *self.left_out.values()]))
        if self.failures:
            return [*self.failures, *map(Finding.as_warning, unknowns)]
        return unknowns


def remember_started(profile: Profile, names: Collection[str]) -> None:
    """Keep the proof for each plugin that runs outside its declared range, so that `doctor` need not doubt it."""
    for package in _exempted(profile):
        if package.name in names:
            cache.save("started", f"{profile.host.identity} {package}", True)


def _exempted(profile: Profile) -> list[Package]:
    """Return the running plugins whose declared range excludes this DSH, and that the user has exempted."""
    version = profile.host.version
    packages = []
    if version and profile.exemptions.fields:
        for name in blame.running(profile):
            package = plugins(profile)[name].package
            if package and unmet_ranges(package.fields, version) and not profile.excludes_host(package):
                packages.append(package)
    return packages


def untried_exemptions(profile: Profile) -> list[Finding]:
    findings = []
    for package in _exempted(profile):
        try:
            cache.load("started", f"{profile.host.identity} {package}")
        except KeyError:
            findings.append(MAY_NOT_START(package=package, plugin=package.name, host=profile.host))
    return findings


def try_profile(profile: Profile) -> Trial:
    with runs.trials(profile) as trials:
        trial = diagnose(trials)
    if not trial.failures and not trial.doubts:
        remember_started(profile, set(blame.running(profile)).difference(trial.left_out))
    return trial


def diagnose(trials: Witness) -> Trial:
    """Start the profile and explain its faults. Only the worst fault that the log leaves unclear is searched for."""
    profile = trials.profile
    faults = trials.faults(profile)
    left_out = {name: blame.unknown(fault) for name, fault in trials.left_out.items()}
    can_search = profile.has_readable_manifest and profile.has_readable_patches
    failures = []
    doubts = []
    for fault in blame.essential(profile, faults):
        if fault.doubt:
            doubts.append(blame.unknown(fault))
            continue
        hosts_fault = trials.blame_host(fault)
        group = []
        if can_search and not hosts_fault and not blame.is_clear(profile, fault):
            can_search = False
            with suppress(Refusal):  # The fault stands, though its culprit is not known.
                group = _smallest_group(trials, blame.running(profile), fault)
        failures.append(hosts_fault or blame.finding(profile, fault, group))
    return Trial(failures, doubts, left_out, is_up(faults))


def try_change(after: Profile, before: Profile) -> list[Finding]:
    """Refuse what the change breaks, and what the trial cannot judge. What was broken before is only a warning."""
    changed = _changed(before, after)
    warnings: list[Finding] = []
    while True:
        trial = try_profile(after)
        if not trial.failures:
            warnings += _require_judged(trial, changed)
            return warnings or [BOOT(host=after.host)]

        # New code cannot have failed before, so no trial of the old profile is needed to refuse it.
        in_new_code = [failure for failure in trial.failures if failure.plugin in after.installs]
        if in_new_code:
            raise Refusal(*in_new_code)
        known = set()
        if before.exists:
            known = {failure.key for failure in try_profile(before).failures}
        added = [failure for failure in trial.failures if failure.key not in known]
        if added:
            raise Refusal(*added)

        first = trial.failures[0]
        warnings.append(FAILED_BEFORE(fault=first.message, advice=first.hint, at=first.at))
        if trial.is_up:
            return warnings + _require_judged(trial, changed)
        # DSH stopped at the old fault, which would hide a new one.
        names = sorted(set(blame.running(after)) & {failure.plugin for failure in trial.failures})
        if not names or changed.intersection(names):
            raise NOT_FULLY_TRIED.refusal(fault=first.message, advice=first.hint, at=first.at)
        after = _switch_off(after, names)
        before = _switch_off(before, names)


def _switch_off(profile: Profile, names: Iterable[str]) -> Profile:
    for name in names:
        profile = activate.disable(profile, name)
    return profile


def try_installed(profile: Profile, arriving: Collection[str]) -> None:
    """Like `try_change`, for a change whose packages are already in place. Any failure refuses it."""
    trial = try_profile(profile)
    if trial.failures:
        raise Refusal(*trial.failures)
    _require_judged(trial, arriving or trial.left_out)


def _require_judged(trial: Trial, changed: Collection[str]) -> list[Finding]:
    """Return a warning for each plugin that was left out, unless the change is about that plugin."""
    unknowns = list(trial.doubts)
    warnings = []
    for name, finding in trial.left_out.items():
        if name in changed:
            unknowns.append(finding)
        else:
            warnings.append(LEFT_OUT(name=name, why=finding.message, subject=name))
    if unknowns:
        raise Refusal(*unknowns, NO_CHANGE_WITHOUT_PROOF())
    return warnings


def _changed(before: Profile, after: Profile) -> set[str]:
    """Return the plugins and rows whose code or fields the change touches."""
    names = set(after.installs)
    for row in after.tree.rows:
        old = before.tree.row(row.label)
        if old is None or not same(old.fields, row.fields):
            names.update((row.label, owner(after, row) or row.label))
    return names


def with_only(profile: Profile, names: Collection[str]) -> Profile:
    """Switch every other plugin off."""
    return _switch_off(profile, [name for name in blame.running(profile) if name not in names])


def fewest_that_fail(most: int, fails: Callable[[int], bool], least: int = 0) -> int:
    """Return the smallest number of suspects with which a start fails. It must fail with `most`."""
    return bisect_left(range(most), True, lo=least, key=fails)


def breaking_groups(trials: Witness) -> list[tuple[list[str], str]]:
    """Return each smallest set of plugins that breaks the start, with its cause."""
    profile = trials.profile
    groups: list[tuple[list[str], str]] = []
    rest = blame.running(profile)
    while True:
        faults = blame.essential(profile, trials.faults(with_only(profile, rest)))
        if not faults:
            return groups
        fault = faults[0]
        if fault.doubt:
            raise Refusal(blame.unknown(fault))
        hosts_fault = trials.blame_host(fault)
        if hosts_fault:
            raise Refusal(hosts_fault)
        group = _smallest_group(trials, rest, fault)
        if not group:
            raise FAILS_WITHOUT_PLUGINS.refusal(cause=blame.cause_of(fault))
        groups.append((group, fault.cause))
        rest.remove(group[-1])


def _smallest_group(trials: Witness, suspects: Sequence[str], fault: Fault) -> list[str]:
    """Return a set that shows the fault, and from which no plugin can be spared. The one to drop comes last."""
    named = blame.plugin_of(trials.profile, fault)
    among = list(suspects)
    culprits = []
    # The plugin that the log names is a part of every such set.
    if named and named in among and not fault.is_clash:
        culprits.append(named)
        among.remove(named)

    def fails(count: int) -> bool:
        faults = trials.faults(with_only(trials.profile, [*among[:count], *culprits]))
        # A boot that could not tell would lead the search to a healthy plugin.
        if faults and faults[0].doubt and faults[0].is_fatal:
            raise Refusal(blame.unknown(faults[0]))
        return any(map(fault.resembles, faults))

    while among and not fails(0):
        *among, culprit = among[: fewest_that_fail(len(among), fails, least=1)]
        culprits.insert(0, culprit)
    return sorted(culprits, key=lambda name: name == named)

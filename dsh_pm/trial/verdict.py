"""Trials: whether a profile, or the result of a change, starts on a copy."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, TypeVar

from dsh_pm.changes import activate
from dsh_pm.diagnostics import boot_codes
from dsh_pm.diagnostics.boot_codes import BOOT_FAILED, TRIAL_UNKNOWN
from dsh_pm.diagnostics.finding import INFO, WARNING, Diagnostic, Finding, Refusal
from dsh_pm.diagnostics.plugin_codes import RISK_ACCEPTED
from dsh_pm.formats.values import same
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package, unmet_ranges
from dsh_pm.profile.plugins import owner, plugins
from dsh_pm.system import cache
from dsh_pm.trial import blame, doubts, runs
from dsh_pm.trial.boot_log import Fault
from dsh_pm.trial.runs import Booter

T = TypeVar("T")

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
    def verdict(self) -> Verdict:
        if self.failures:
            return Verdict.FAILS
        if self.doubts or self.left_out:
            return Verdict.UNKNOWN
        return Verdict.STARTS

    @property
    def findings(self) -> list[Finding]:
        findings = list(self.failures)
        for finding in dict.fromkeys([*self.doubts, *self.left_out.values()]):
            if self.failures:
                finding = finding.as_warning()
            findings.append(finding)
        return findings


class Bisection(NamedTuple):
    groups: list[tuple[list[str], str]]
    """Each smallest set of plugins that breaks the start, with its cause."""
    boots: int
    warnings: list[Finding]


def remember_started(profile: Profile, names: Collection[str]) -> None:
    """Keep the proof for each plugin that runs outside its declared range, so that `doctor` need not doubt it."""
    for package in exempted(profile):
        if package.name in names:
            cache.save("started", f"{profile.host.identity} {package}", True)


def exempted(profile: Profile) -> list[Package]:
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
    for package in exempted(profile):
        try:
            cache.load("started", f"{profile.host.identity} {package}")
        except KeyError:
            findings.append(MAY_NOT_START(package=package, plugin=package.name, host=profile.host))
    return findings


def try_profile(profile: Profile) -> Trial:
    with runs.trials(profile) as trials:
        trial = diagnose(profile, trials)
    if not trial.failures and not trial.doubts:
        remember_started(profile, [name for name in blame.running(profile) if name not in trial.left_out])
    return trial


def diagnose(profile: Profile, booter: Booter) -> Trial:
    """Start the profile and explain its faults. Only the worst fault that the log leaves unclear is searched for."""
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
            failures.append(boot_codes.HOST_ROW_FAILS(host=profile.host, subject=fault.row, cause=fault.cause))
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


def bisect(profile: Profile) -> Bisection:
    with runs.trials(profile.require_rows()) as trials:
        starts = Starts(trials)
        groups = Search(profile, starts).groups()
    unknowns = [unknown(fault) for fault in starts.left_out.values()]
    if unknowns and not groups:
        raise Refusal(*unknowns)
    return Bisection(groups, trials.count, [finding.as_warning() for finding in unknowns])


def first_failing(among: Sequence[T], fails: Callable[[Sequence[T]], bool]) -> int:
    """Return the index of the last item of the shortest prefix that fails. The whole must fail, and no items pass."""
    passing = 0
    failing = len(among)
    while failing - passing > 1:
        middle = (passing + failing) // 2
        if fails(among[:middle]):
            failing = middle
        else:
            passing = middle
    return passing


def unknown(fault: Fault) -> Finding:
    """Return the finding for a trial's fault that has a doubt. It names no plugin and no place as the culprit."""
    assert fault.doubt
    return boot_codes.TRIAL_UNKNOWN(cause=blame.cause_of(fault), reason=fault.doubt.reason, subject=fault.key)


class Starts:
    """Asks a witness once for each variant. A trial goes on without the plugins that it cannot judge."""

    def __init__(self, booter: Booter) -> None:
        self.booter = booter
        self.left_out: dict[str, Fault] = {}
        """The plugins and rows that stay off in every trial, each with the doubtful fault that it had."""
        self._seen: dict[Hashable, list[Fault]] = {}

    def remember(self, variant: Profile, faults: list[Fault]) -> None:
        """Take note of a real start that was made before."""
        if self.booter.is_real:
            self._seen[_key(variant)] = faults

    def forget(self) -> None:
        self._seen.clear()

    def faults(self, variant: Profile) -> list[Fault]:
        """A fault in the result has a doubt only where leaving a plugin out cannot remove the doubt."""
        while True:
            tried = variant
            for name in self.left_out:
                with suppress(Refusal):
                    tried = activate.disable(tried, name)
            faults = self._boot(tried)
            count = len(self.left_out)
            if not self.booter.is_real:
                faults = self._leave_out(variant, faults)
            if len(self.left_out) == count:
                return faults

    def shows(self, variant: Profile, fault: Fault) -> bool:
        """A start that could not tell counts as showing the fault, so that nothing is blamed for its absence."""
        for seen in self.faults(variant):
            could_not_tell = seen.doubt and seen.is_fatal
            if could_not_tell or fault.resembles(seen):
                return True
        return False

    def _boot(self, variant: Profile) -> list[Fault]:
        key = _key(variant)
        if key not in self._seen:
            self._seen[key] = self.booter.boot(variant)
        return self._seen[key]

    def _leave_out(self, profile: Profile, faults: list[Fault]) -> list[Fault]:
        judged = []
        for fault in faults:
            if fault.is_waiting and not fault.doubt:
                fault = fault._replace(doubt=doubts.about_waiting(profile, fault, self.left_out))
            if fault.doubt:
                for name in fault.doubt.suspects:
                    self.left_out.setdefault(name, fault)
            judged.append(fault)
        return judged


def _key(variant: Profile) -> Hashable:
    """Return what decides how a variant starts. dshpm's own records do not."""
    records = variant.layout.records
    edits = set()
    for path, data in variant.edits.items():
        if records not in path.parents:
            edits.add((path, data))
    return frozenset(edits), frozenset(variant.installs)


@dataclass
class Search:
    profile: Profile
    starts: Starts

    @cached_property
    def suspects(self) -> list[str]:
        return blame.running(self.profile)

    def only(self, names: Collection[str]) -> list[Fault]:
        """Start with every other plugin switched off."""
        others = [name for name in self.suspects if name not in names]
        return self.starts.faults(_switch_off(self.profile, others))

    def smallest(self, among: list[str], fault: Fault) -> list[str]:
        """Return a set that shows the fault, and from which no plugin can be spared. The one to drop comes last."""
        named = blame.plugin_of(self.profile, fault)
        # The plugin that the log names is a part of every such set.
        culprits = []
        among = list(among)
        if named and named in among and not fault.is_clash:
            culprits.append(named)
            among.remove(named)

        def fails(names: Sequence[str]) -> bool:
            faults = self.only([*names, *culprits])
            # A boot that could not tell would lead the search to a healthy plugin.
            if faults and faults[0].doubt and faults[0].is_fatal:
                raise Refusal(unknown(faults[0]))
            return any(fault.resembles(seen) for seen in faults)

        while among and not fails([]):
            index = first_failing(among, fails)
            culprits.insert(0, among[index])
            among = among[:index]
        return sorted(culprits, key=lambda name: name == named)

    def groups(self) -> list[tuple[list[str], str]]:
        """Return each smallest set that breaks the start, with its cause."""
        groups = []
        rest = list(self.suspects)
        while faults := blame.essential(self.profile, self.only(rest)):
            fault = faults[0]
            if fault.doubt:
                raise Refusal(unknown(fault))
            if self.starts.booter.is_hosts_fault(fault):
                raise boot_codes.HOST_ROW_FAILS.refusal(host=self.profile.host, subject=fault.row, cause=fault.cause)
            group = self.smallest(rest, fault)
            if not group:
                raise FAILS_WITHOUT_PLUGINS.refusal(cause=blame.cause_of(fault))
            groups.append((group, fault.cause))
            rest.remove(group[-1])
        return groups

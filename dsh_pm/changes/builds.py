"""Deciding which install scripts run, and recording that as pnpm wants it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from dsh_pm.diagnostics.finding import ERROR, INFO, Diagnostic, Finding, Refusal
from dsh_pm.diagnostics.source_codes import AUTO_INSTALL_PEERS
from dsh_pm.formats import yaml_edit
from dsh_pm.language import _
from dsh_pm.pnpm.settings import package_of
from dsh_pm.profile import workspace
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import OFF, Package

if TYPE_CHECKING:
    from dsh_pm.sources.resolver import Candidate
    from dsh_pm.sources.stage import Build

T = TypeVar("T")

BUILD_UNDECIDED = Diagnostic(
    "build-undecided",
    ERROR,
    message="{package} wants to run code to install:\n{scripts}",
    hint="{how}",
    explanation="A package has install scripts, and there is no terminal to ask you. Give `--allow-build NAME` or "
    "`--deny-build NAME`.",
)
DEPENDENCY_BUILD_UNDECIDED = BUILD_UNDECIDED.variant(
    "{package}, which {plugin} needs, wants to run code to install:\n{scripts}", "{how}"
)
BUILD_RUNS = Diagnostic(
    "build",
    INFO,
    message="{package} runs:\n{scripts}",
    hint="",
    explanation="These are the install scripts of a package, and whether they run. To change that, add the plugin "
    "again with `--allow-build` or `--deny-build`.",
)
BUILD_SKIPPED = BUILD_RUNS.variant("{package} does not run:\n{scripts}")
ALL_BUILDS_ALLOWED = AUTO_INSTALL_PEERS.variant(
    "the scripts of {package} cannot be denied, because pnpm's dangerouslyAllowAllBuilds is on",
    "Turn that setting off.",
)
SCRIPTS_IGNORED = AUTO_INSTALL_PEERS.variant(
    "the scripts of {package} are allowed but do not run, because pnpm's ignoreScripts is on",
    "Turn that setting off, then run 'dshpm add {plugin} --force'.",
)


@dataclass(frozen=True, eq=False, repr=False)
class Consent:
    """The user's answers on code that may run, and the way to get more."""

    given: Mapping[str, bool] = field(default_factory=dict)
    """By package name: from flags or a set-up file."""
    ask: Callable[[str, str], bool] | None = None
    """Takes the package and its scripts. None without a terminal."""
    how: str | None = None
    """How to decide without a terminal, if not by flags. It can hold `{name}`."""
    ask_to_try: Callable[[tuple[str, ...]], bool] | None = None
    """Takes the plugins that only their range keeps out. None without a terminal, or without a trial."""


def ask_last(consent: Consent, make: Callable[[Consent], T], check: Callable[[T], object] | None = None) -> T:
    """Let `make` and `check` refuse a change before anyone is asked to trust its code."""
    questions = []

    def assume_yes(*question: object) -> bool:
        questions.append(question)
        return True

    made = make(replace(consent, ask=assume_yes, ask_to_try=assume_yes if consent.ask_to_try else None))
    if check:
        check(made)
    return make(consent) if questions else made


def is_unsettled(profile: Profile, package: Package, consent: Consent) -> bool:
    """Return whether a build of an installed package, or of what it brings, needs a decision or gets another one."""
    # pnpm stops at an undecided script only after the files are written, and `dsh plugin` then leaves them off.
    is_unlisted = package.is_bundle and package.name not in profile.manifest.bundles
    is_half_added = is_unlisted and profile.manifest.section(package.name) != OFF
    if not (is_half_added or consent.given):
        return False

    from dsh_pm.sources import stage

    settings = workspace.settings(profile)
    recorded: dict[str, bool | None] = {package_of(key): allowed for key, allowed in profile.build_decisions.items()}
    for build in stage.builds_in(profile, profile.layout.folder).values():
        recorded[build.package.name] = settings.allows_build(package_of(build.key), build.reference)
    unsettled = set()
    for name, allowed in recorded.items():
        if consent.given.get(name, allowed) != allowed or (is_half_added and allowed is None):
            unsettled.add(name)
    return any(brought.name in unsettled for brought in profile.packages.brought_by([package]))


def decide(profile: Profile, candidates: Sequence[Candidate], consent: Consent) -> Profile:
    """Record a decision for every build of the candidates, and plan their installs."""
    # Two versions of one package share a key, but allowBuilds may decide only one of them.
    by_folder: dict[Path, tuple[str, Build]] = {}
    for candidate in candidates:
        for build in candidate.builds:
            by_folder[build.package.root] = (candidate.package.name, build)

    running: set[Path] = set()
    undecided = []
    for plugin, build in by_folder.values():
        recorded = workspace.settings(profile).allows_build(package_of(build.key), build.reference)
        allowed = consent.given.get(build.package.name, recorded)
        if allowed is None and build.forced is None and consent.ask:
            allowed = consent.ask(str(build.package), build.listing)
        runs = allowed if build.forced is None else build.forced
        if runs is None:
            undecided.append(_report_undecided(build, plugin, consent))
            continue
        if allowed is not None and allowed != recorded:
            profile = _record(profile, build, allowed)
        if runs:
            running.add(build.package.root)
        profile = profile.noting(_report_decision(build, plugin, consent, runs))
    if undecided:
        raise Refusal(*undecided)

    installs = {}
    for candidate in candidates:
        built = tuple(build.package.name for build in candidate.builds if build.package.root in running)
        installs[candidate.package.name] = replace(candidate.install, builds=built)
    return profile.with_installs(installs)


def _report_undecided(build: Build, plugin: str, consent: Consent) -> Finding:
    name = build.package.name
    how = consent.how or _("Give --allow-build {name} to run them, or --deny-build {name} to install without them.")
    code = BUILD_UNDECIDED if plugin == name else DEPENDENCY_BUILD_UNDECIDED
    return code(package=build.package, scripts=build.listing, how=how.format(name=name), plugin=plugin)


def _report_decision(build: Build, plugin: str, consent: Consent, runs: bool) -> Finding:
    wanted = consent.given.get(build.package.name, runs)
    if runs and not wanted:
        raise ALL_BUILDS_ALLOWED.refusal(package=build.package, plugin=plugin)
    if wanted and not runs:
        return SCRIPTS_IGNORED(package=build.package, plugin=plugin)
    diagnostic = BUILD_RUNS if runs else BUILD_SKIPPED
    return diagnostic(package=build.package, scripts=build.listing)


def _record(profile: Profile, build: Build, allowed: bool) -> Profile:
    rules = workspace.settings(profile).build_rules(package_of(build.key), build.reference)
    put = partial(yaml_edit.put, path=("allowBuilds", build.key), value=allowed)
    profile = profile.edit(profile.layout.workspace, put)
    for key in rules:
        if key != build.key and rules[key] != allowed:
            profile = workspace.delete(profile, ("allowBuilds", key))
    return profile

"""For each plugin: keep its version, take another that loads, or switch it off."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import general, packages, pnpm
from dsh_pm.diagnostics import migrate as codes
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.edits import install, outdated, toggle, update
from dsh_pm.edits.builds import Consent
from dsh_pm.fit import verdict
from dsh_pm.fit.verdict import Fit, Verdict
from dsh_pm.formats import ranges
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import Plugin, plugins
from dsh_pm.sources import loadable
from dsh_pm.sources.resolver import Candidate, Resolver
from dsh_pm.sources.spec import Git, Npm


class Choice(NamedTuple):
    fit: Fit
    """Of the installed version."""
    other: Candidate | None = None
    """The version to take instead."""


def choose(profile: Profile, resolver: Resolver, accept_risk: bool) -> dict[str, Choice]:
    """For each installed plugin. One that is off is judged, and never looked up."""
    choices = {}
    for name, plugin in plugins(profile).items():
        if plugin.package:
            fit = verdict.of_installed(profile, plugin.package)
            needs_other = fit.verdict is Verdict.FAILS and toggle.is_running(plugin)
            other = _other_version(profile, plugin, resolver) if needs_other else None
            # Who accepts the risk would rather keep the installed version than go back to an older one.
            is_unwanted = (
                other and accept_risk and fit.is_range_only and is_older(other.package.version, plugin.version)
            )
            choices[name] = Choice(fit, None if is_unwanted else other)
    return choices


def apply(profile: Profile, choices: dict[str, Choice], consent: Consent, accept_risk: bool) -> Profile:
    failing = [
        choice.fit
        for name, choice in choices.items()
        if choice.fit.verdict is Verdict.FAILS and not choice.other and toggle.is_running(plugins(profile)[name])
    ]
    profile = update.move(profile, [choice.other for choice in choices.values() if choice.other], consent)
    for fit in failing:
        if fit.is_range_only and accept_risk:
            profile = install.accept_range(profile, fit.package.name)
        # A second copy of one of DSH's packages can be taken out, and the plugin stay.
        elif fit.is_refused or not all(map(packages.HOST_COPY.matches, fit.faults)):
            profile = _switched_off(profile, fit)
    return profile


def is_older(version: str | None, than: str | None) -> bool:
    return ranges.satisfies(version or "", f"<{than}", prereleases=True)


def _switched_off(profile: Profile, fit: Fit) -> Profile:
    name = fit.package.name
    note = (codes.OFF_FOR_RANGE if fit.is_range_only else codes.OFF_FOR_FAULT)(
        plugin=name,
        host=profile.host,
        at=fit.faults[0].at if fit.faults else None,
        update=profile.layout.command("update", name, "--latest"),
        enable=profile.layout.command("enable", name),
    )
    return toggle.disable(profile, name).noting(note)


def _other_version(profile: Profile, plugin: Plugin, resolver: Resolver) -> Candidate | None:
    """A look-up that fails proves nothing, so it stops the change and costs no plugin."""
    try:
        for candidate in _candidates(profile, plugin, resolver):
            is_same_plugin = candidate.package.name == plugin.name
            if is_same_plugin and verdict.of_candidate(profile, candidate).verdict is not Verdict.FAILS:
                return candidate
    except Refusal as refusal:
        if not any(
            kind.matches(refusal.findings[0]) for kind in (general.NOT_FOUND, pnpm.NO_SUCH_VERSION, pnpm.TOO_NEW)
        ):
            command = profile.layout.command("disable", plugin.name)
            stop = codes.LOOK_UP_FAILED(plugin=plugin.name, host=profile.host, command=command)
            raise Refusal(*refusal.findings, stop) from None
    return None


def _candidates(profile: Profile, plugin: Plugin, resolver: Resolver) -> Iterator[Candidate]:
    """Newest first. Of a repository there is one: what `update --latest` would take."""
    match install.recorded_source(profile, plugin.name):
        case Npm():
            yield from _from_registry(profile, plugin.name, resolver)
        case Git():
            (status,) = outdated.look_up(profile, [plugin], resolver, latest=True)
            if status.failure:
                raise Refusal(status.failure)
            yield from resolver.resolve(profile, [status.target] if status.target else [])


def _from_registry(profile: Profile, name: str, resolver: Resolver) -> Iterator[Candidate]:
    """The resolver passes over faulty code. A version may still fail for its patch file or its dependencies."""
    origin = install.origin_source(profile, name)
    wanted = origin.wanted if isinstance(origin, Npm) and not ranges.is_range(origin.wanted or "*") else None
    for _ in range(loadable.MAX_TRIES):
        if not (candidate := resolver.newest_that_loads(profile, name, wanted)):
            return
        version = candidate.package.version or ""
        spec = ranges.moved_to(profile.manifest.specs[name], version)
        pinned = replace(candidate.install, is_pinned=spec != version)
        yield replace(candidate, spec=spec, install=pinned, origin=profile.origin(name), notes=())
        wanted = f"<{version}"

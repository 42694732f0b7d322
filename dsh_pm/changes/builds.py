"""Deciding which install scripts run, and recording that as pnpm wants it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING

from dsh_pm.findings import Finding, Note, Refusal
from dsh_pm.profile.manifest import OFF
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.sources.resolver import Candidate
from dsh_pm.text import yaml_edit

if TYPE_CHECKING:
    from dsh_pm.sources.stage import Build


@dataclass(frozen=True, eq=False)
class Consent:
    given: Mapping[str, bool] = field(default_factory=dict)
    """By package name: from flags or a set-up file."""
    ask: Callable[[str, str], bool] | None = None
    """Takes the package and its scripts. None without a terminal."""
    how: str = "Give --allow-build {name} to run them, or --deny-build {name} to install without them."


def package_of(key: str) -> str:
    return key[:1] + key[1:].partition("@")[0]


def is_unsettled(profile: Profile, package: Package, consent: Consent) -> bool:
    """Whether a build of an installed package, or of what it brings, is now to be decided, or decided the other way."""
    recorded = [(package_of(key), allowed) for key, allowed in profile.build_decisions.items()]
    names = {name for name, allowed in recorded if consent.given.get(name, allowed) != allowed}
    # pnpm stops at an undecided script only after the files are written, and `dsh plugin` then leaves them off.
    is_half_added = (
        package.is_bundle
        and package.name not in profile.manifest.bundles
        and profile.manifest.section(package.name) != OFF
    )
    if is_half_added or consent.given.keys() - dict(recorded):
        from dsh_pm.sources import stage

        undecided = {b.package.name for b in stage.installed_builds(profile) if b.key not in profile.build_decisions}
        names |= undecided if is_half_added else undecided & consent.given.keys()
    return bool(names) and any(chain[-1].name in names for chain in profile.packages.closure([package]))


def decide(profile: Profile, candidates: Sequence[Candidate], consent: Consent) -> Profile:
    """Record a decision for every build of the candidates, and plan their installs."""
    decisions: dict[str, bool] = {}
    undecided = []
    for plugin, build in {b.key: (c.package.name, b) for c in candidates for b in c.builds}.values():
        name, scripts = build.package.name, _scripts(build)
        allowed = consent.given.get(name, profile.build_decisions.get(build.key))
        if allowed is None and consent.ask:
            allowed = consent.ask(str(build.package), scripts)
        if allowed is None:
            who = str(build.package) + f", which {plugin} needs," * (plugin != name)
            message = f"{who} wants to run code to install:\n{scripts}"
            undecided.append(Finding("build-undecided", message, consent.how.format(name=name), plugin=plugin))
            continue
        decisions[build.key] = allowed
        profile = profile.noting(Note("build", f"{build.package} {'runs' if allowed else 'does not run'}:\n{scripts}"))
    if undecided:
        raise Refusal(*undecided)
    for key, allowed in decisions.items():
        profile = profile.edit(
            profile.layout.workspace, partial(yaml_edit.put, path=("allowBuilds", key), value=allowed)
        )
    return profile.with_installs(
        {
            c.package.name: replace(c.install, builds=tuple(b.package.name for b in c.builds if decisions[b.key]))
            for c in candidates
        }
    )


def forget(profile: Profile, name: str) -> Profile:
    """Drop the decisions on a package that goes, so that a later package of that name is asked about."""
    for key in [key for key in profile.build_decisions if package_of(key) == name]:
        is_last = len(profile.yaml(profile.layout.workspace).value["allowBuilds"]) == 1
        path = ("allowBuilds",) if is_last else ("allowBuilds", key)
        profile = profile.edit(profile.layout.workspace, partial(yaml_edit.delete, path=path))
    return profile


def _scripts(build: Build) -> str:
    return "\n".join(f"  {name}: {command}" for name, command in build.scripts)

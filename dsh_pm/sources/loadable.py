"""The newest version of a package that loads on this DSH. Only its code tells, so each one is staged in turn."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import versions as codes
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.language import _
from dsh_pm.profile.installs import Install
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.rules import loading
from dsh_pm.sources import registry, stage
from dsh_pm.sources.stage import Builds
from dsh_pm.system import process, progress

MAX_TRIES = 24
_MAX_AT_ONCE = 4


class Search(NamedTuple):
    choice: str
    """What to ask pnpm for instead. Empty if no version that was tried loads."""
    note: Finding | None


def errors(profile: Profile, packages: Sequence[Package], folder: Path, builds: Builds) -> dict[str, list[Finding]]:
    """Why packages that are staged in the folder would not load. What a build script may yet make is not missed."""
    installs = {}
    for package in packages:
        unbuilt = tuple(build.package.name for build in builds.get(package.name, ()))
        installs[package.name] = Install(package, package.version, folder / "node_modules", builds=unbuilt)
    view = loading.with_staged(profile, installs) if packages else profile
    suspects = packages
    if len(packages) > 1:
        # One look at all of them is quicker. But one plugin can cause another's error, or turn it into a doubt.
        # So a package with any finding is judged again, alone.
        together = loading.faults_together(view, profile.tree.layers, packages)
        suspects = [each for each in packages if together[each.name]]
    return {each.name: [found for found in loading.load_faults(view, each) if found.is_error] for each in suspects}


def _loads(profile: Profile, package: Package, folder: Path) -> bool:
    if profile.excludes_host(package) or registry.deprecation(package, folder):
        return False
    return not errors(profile, [package], folder, stage.builds(profile, folder, {package.name: package}))[package.name]


def search(profile: Profile, picked: Package, fault: Finding, wanted: str, project: Callable[[], Path]) -> Search:
    """Try the versions below pnpm's pick, newest first. `project` makes a scratch folder for pnpm."""
    name = picked.name

    def staged(version: str) -> tuple[Package, Path] | None:
        try:
            return stage.install(profile, folder := project(), {name: version}, None)[name], folder
        except Refusal:
            return None  # An old version whose dependencies are gone does not load either.

    step = _("Looking for the newest version of {name} that loads on {host}").format(name=name, host=profile.host)
    with progress.step(step):
        below = registry.Releases.of(name, project(), picked.version).up_to(picked.version or "", wanted)
        versions = [version for version in below if version != picked.version]
        start, count = 0, 1
        while batch := versions[start : min(start + count, MAX_TRIES)]:
            for version, found in zip(batch, process.side_by_side(staged, batch), strict=True):
                if found and _loads(profile, *found):
                    note = codes.PASSED_OVER(package=picked, host=profile.host, cause=fault.message, version=version)
                    return Search(registry.as_choice(versions, version), replace(note, at=fault.at, plugin=name))
            start, count = start + count, min(count * 2, _MAX_AT_ONCE)
    is_cut_short = len(versions) > MAX_TRIES
    return Search("", codes.SEARCH_ENDED(plugin=name, count=MAX_TRIES, host=profile.host) if is_cut_short else None)

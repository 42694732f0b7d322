"""A scratch pnpm project in the cache, where candidates are installed with scripts off to be looked at."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from dsh_pm.diagnostics import source_codes
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats import json_edit, yaml_render
from dsh_pm.host.table import SCOPE
from dsh_pm.language import _
from dsh_pm.pnpm import lock_file, run, state
from dsh_pm.pnpm.failure import Failure
from dsh_pm.pnpm.run import OnStart
from dsh_pm.pnpm.settings import package_of
from dsh_pm.profile import files, modules, workspace
from dsh_pm.profile.layout import WORKSPACE
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import INSTALL_SCRIPTS, Package, Packages
from dsh_pm.sources import preinstall
from dsh_pm.system import context, filesystem

_ON_PACK = ("prepublish", "prepack", "publish")


@dataclass(frozen=True)
class Build:
    """Scripts that a package wants to run when it is installed."""

    package: Package
    key: str
    """Its name in pnpm's allowBuilds."""
    scripts: tuple[tuple[str, str], ...]
    reference: str
    """Its version, or the address that it came from."""
    forced: bool | None = None
    """Whether they run, if a pnpm setting decides that for every package."""

    @property
    def listing(self) -> str:
        return "\n".join(f"  {name}: {command}" for name, command in self.scripts)


def prepare(profile: Profile, folder: Path) -> Path:
    """Give a scratch folder the profile's own registry, login, settings, patches and hooks."""
    profile.require_readable()
    settings = workspace.settings(profile).for_scratch(profile.layout.folder, profile.manifest.specs)
    text = WORKSPACE
    if not workspace.is_stock(profile) or "pnpmfile" in settings:
        profile.require_readable(profile.yaml(profile.layout.workspace))
        text = yaml_render.dump(settings).encode()
    (folder / "pnpm-workspace.yaml").write_bytes(text)
    (folder / ".npmrc").write_bytes(profile.read(profile.layout.folder / ".npmrc") or b"")
    (folder / "package.json").write_bytes(b"{}")
    return folder


def install(
    profile: Profile, folder: Path, specs: Mapping[str, str], lock: bytes | None, on_start: OnStart
) -> dict[str, Package]:
    """Install the packages into the stage, without the copies of DSH's own packages that they ask for."""
    # A candidate or its dependencies may share files with any installed package, in this profile or in another.
    for layout in profile.layout.profiles():
        state.protect_edits(layout.node_modules, state.names(layout.node_modules))
    what = ", ".join(specs) if len(specs) < 4 else _("{count} packages").format(count=len(specs))
    try:
        with context.step(_("Inspecting {packages}").format(packages=what)):
            return _Stage(folder, specs, lock, on_start).fill_without_host_copies(profile)
    except Failure as failure:
        blamed = failure.blames(specs)
        raise failure.refusal(_("pnpm could not fetch {packages}").format(packages=blamed or what), blamed) from None


class _Stage(NamedTuple):
    """What is to be installed, and where. Each way to fill it takes the profile whose settings apply."""

    folder: Path
    specs: Mapping[str, str]
    lock: bytes | None
    on_start: OnStart

    def fill_without_host_copies(self, profile: Profile) -> dict[str, Package]:
        is_final = True
        try:
            staged = self._fill(profile)
        except (Failure, Refusal) as error:
            # A package of DSH's that is going to be left out need not be in the registry, and its peers do not count.
            if isinstance(error, Failure):
                named = re.findall(rf"{SCOPE}[\w-]+", error.summary)
            else:
                named = [finding.plugin for finding in error.findings if finding.plugin]
            if not any(map(profile.host.owns, named)) or profile.keeps_host_copies:
                raise
            bare = _without_host_packages(profile)
            self._reset(bare)
            staged = self._fill(bare)
            is_final = False
        view = Packages.of_stage(profile.layout, self.folder / "node_modules")
        keys = workspace.host_dependencies(profile, view, staged.values())
        if is_final and not keys:
            return staged
        profile = workspace.leave_out(profile, keys)
        self._reset(profile)
        return self._fill(profile)

    def _reset(self, profile: Profile) -> None:
        for name in (preinstall.BASE, "node_modules", "pnpm-lock.yaml"):
            filesystem.delete(self.folder / name)
        prepare(profile, self.folder)

    def _fill(self, profile: Profile) -> dict[str, Package]:
        if workspace.settings(profile).installs_peers:
            # Look first without the peers, which may be all of DSH.
            staged = self._install_alone({"pnpm_config_auto_install_peers": "false"})
            packages = list(Packages.of_stage(profile.layout, self.folder / "node_modules").brought_by(staged.values()))
            workspace.require_no_host_peers(profile, packages)
            if not any(map(workspace.required_peers, packages)):
                return staged
        elif preinstall.install(profile, self.folder, self.specs, self.lock is not None, self.on_start):
            return self._packages()
        else:
            self._reset(profile)
        return self._install_alone({})

    def _install_alone(self, env: dict[str, str]) -> dict[str, Package]:
        (self.folder / "package.json").write_bytes(json_edit.dump({"private": True, "dependencies": self.specs}))
        if self.lock:
            (self.folder / "pnpm-lock.yaml").write_bytes(self.lock)
        else:
            env["pnpm_config_lockfile"] = "false"
        if any("||" in spec for spec in self.specs.values()):
            # pnpm trusts metadata that it cached today, but a choice among versions comes from a look-up made just now.
            env["pnpm_config_cache_dir"] = str(self.folder / "metadata")
        run.install(self.folder, on_start=self.on_start, env=env | state.OWN_COPIES)
        return self._packages()

    def _packages(self) -> dict[str, Package]:
        packages = {}
        for name in self.specs:
            package = Package.at(self.folder / "node_modules" / name, name, is_staged=True)
            if not package:
                raise source_codes.NOT_INSTALLED.refusal(plugin=name)
            packages[name] = package
        return packages


def _without_host_packages(profile: Profile) -> Profile:
    """Return the profile with settings that leave out all of DSH's packages, whoever asks for them."""
    settings = workspace.settings(profile)
    left_out = dict.fromkeys(filter(profile.host.owns, profile.host.known.packages), "-")
    text = yaml_render.dump({**settings.fields, "overrides": settings.table("overrides") | left_out})
    return profile.write(profile.layout.workspace, text.encode())


def builds(profile: Profile, folder: Path, staged: dict[str, Package]) -> dict[str, tuple[Build, ...]]:
    """Return for each staged package its own scripts and those of what it brings."""
    by_root = builds_in(profile, folder)
    if not by_root:
        return {}
    try:
        forced = run.settings(folder).all_builds
    except Failure as failure:
        raise failure.refusal(_("pnpm could not read its settings")) from None
    view = Packages.of_stage(profile.layout, folder / "node_modules")
    brought = {}
    for name, plugin in staged.items():
        brought[name] = [by_root[package.root] for package in view.brought_by([plugin]) if package.root in by_root]
    # No manifest names the peers that pnpm installs, or what a hook or packageExtensions adds.
    shared = [build for build in by_root.values() if not any(build in own for own in brought.values())]
    if shared and (folder / preinstall.BASE).exists():
        # pnpm has only moved these, for plugins that the profile already has.
        known = {(build.key, build.reference) for build in builds_in(profile, profile.layout.folder).values()}
        shared = [build for build in shared if (build.key, build.reference) not in known]
    result = {}
    for name, own in brought.items():
        result[name] = tuple(replace(build, forced=forced) for build in own + shared)
    return result


def has_builds(profile: Profile, folder: Path) -> bool:
    return bool(builds_in(profile, folder))


def builds_in(profile: Profile, folder: Path) -> dict[Path, Build]:
    """Return the builds in a stage or in the profile's own folder, by the folders of their packages."""
    # A stage may be filled again, so pnpm's record of it is a part of the key.
    key = (folder, profile.layout.folder, files.read(folder / "node_modules" / state.INSTALL_RECORDS[0]))
    return context.once(key, lambda: _read_builds(folder, profile.layout.folder))


def _read_builds(folder: Path, profile_folder: Path) -> dict[Path, Build]:
    by_root = {}
    for location, package_id in state.locations(folder / "node_modules").items():
        if not os.path.isdir(os.path.join(folder, location)):
            continue  # A stage leaves out the packages that do not change.
        name = location.rpartition("node_modules/")[2]
        package = Package(name, folder / location, is_staged=True)
        reference = package_id[package_id.index("@", 1) + 1 :].partition("(")[0]
        scripts = _install_scripts(package, reference)
        if scripts:
            if reference.startswith("file:.."):  # The key needs the path as pnpm will write it in the profile.
                reference = "file:" + lock_file.moved_path(reference.removeprefix("file:"), folder, profile_folder)
            # A registry package is approved by name, any other by exactly where it came from.
            key = package_of(package_id)
            if ":" in reference:
                key += f"@{reference}"
            by_root[package.root] = Build(package, key, scripts, reference)
    return by_root


def _install_scripts(package: Package, reference: str) -> tuple[tuple[str, str], ...]:
    """Return the name and command of each script that pnpm would run for a package."""
    names = list(INSTALL_SCRIPTS)
    if reference.startswith(("git+", "git:")) or "codeload.github.com" in reference:
        names.append("prepare")
        if not modules.entry(package)[1]:
            names += _ON_PACK
    scripts = tuple(package.scripts(*names).items())
    if not scripts and (package.root / "binding.gyp").exists():
        return (("install", "node-gyp rebuild"),)
    return scripts

"""A scratch pnpm project in the cache, where candidates are installed with scripts off to be looked at."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from dsh_pm import progress
from dsh_pm.findings import refuse
from dsh_pm.pnpm import run, state
from dsh_pm.profile import modules
from dsh_pm.profile.installs import Packages
from dsh_pm.profile.layout import WORKSPACE
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.text import json_edit, yaml_render
from dsh_pm.text.values import mapping

_ON_INSTALL = ("preinstall", "install", "postinstall")
_ON_PACK = ("prepublish", "prepack", "publish")


@dataclass(frozen=True)
class Build:
    """Scripts that a package wants to run when it is installed."""

    package: Package
    key: str
    """Its name in pnpm's allowBuilds."""
    scripts: tuple[tuple[str, str], ...]


def prepare(profile: Profile, folder: Path) -> Path:
    """Give a scratch folder the profile's own registry, mirror, login and release-age settings."""
    is_stock = profile.read(profile.layout.workspace) in (None, WORKSPACE)
    (folder / "pnpm-workspace.yaml").write_bytes(WORKSPACE if is_stock else _settings(profile))
    (folder / ".npmrc").write_bytes(profile.read(profile.layout.folder / ".npmrc") or b"")
    (folder / "package.json").write_bytes(b"{}")
    return folder


def _settings(profile: Profile) -> bytes:
    """The workspace file without what holds only in the profile's own folder."""
    workspace = profile.yaml(profile.layout.workspace)
    profile.require_readable(workspace)
    settings = {key: value for key, value in mapping(workspace.value).items() if key != "patchedDependencies"}
    if isinstance(store := settings.get("storeDir"), str):
        settings["storeDir"] = str(profile.layout.folder / os.path.expanduser(store))
    return yaml_render.dump(
        {"autoInstallPeers": False, **settings, "packages": ["."], "nodeLinker": "hoisted"}
    ).encode()


def install(
    folder: Path, specs: Mapping[str, str], lock: bytes | None, meanwhile: Callable[[], object] = lambda: None
) -> dict[str, Package]:
    (folder / "package.json").write_bytes(json_edit.dump({"private": True, "dependencies": specs}))
    if lock:
        (folder / "pnpm-lock.yaml").write_bytes(lock)
    env = {} if lock else {"pnpm_config_lockfile": "false"}
    if any("||" in spec for spec in specs.values()):
        # pnpm trusts metadata that it cached today, but a choice among versions comes from a look-up made just now.
        env["pnpm_config_cache_dir"] = str(folder / "metadata")
    what = ", ".join(specs) if len(specs) < 4 else f"{len(specs)} packages"
    try:
        with progress.step(f"Inspecting {what}"):
            run.install(
                folder,
                on_start=lambda _: meanwhile(),
                env=env,
            )
    except run.Failure as failure:
        blamed = failure.blames(specs)
        raise failure.refusal(f"fetch {blamed or what}", blamed) from None
    found = {name: Package.at(folder / "node_modules" / name, name, is_staged=True) for name in specs}
    if absent := [name for name, package in found.items() if not package]:
        raise refuse("pnpm-failed", f"pnpm reported success but did not install {absent[0]}", "Check DSHPM_PNPM.")
    return {name: package for name, package in found.items() if package}


def builds(profile: Profile, folder: Path, staged: dict[str, Package]) -> dict[str, tuple[Build, ...]]:
    """For each staged package, its own scripts and those of what it brings."""
    by_root = _builds_by_root(folder, profile.layout.folder)
    view = Packages.of_stage(profile.layout, folder / "node_modules")
    return {
        name: tuple(by_root[chain[-1].root] for chain in view.closure([package]) if chain[-1].root in by_root)
        for name, package in (staged.items() if by_root else ())
    }


@lru_cache(maxsize=1)
def installed_builds(profile: Profile) -> tuple[Build, ...]:
    return tuple(_builds_by_root(profile.layout.folder, profile.layout.folder).values())


def _builds_by_root(folder: Path, profile_folder: Path) -> dict[Path, Build]:
    found = {}
    installed = state.read(folder / "node_modules")
    for location, package_id in installed.locations.items() if installed else ():
        name = location.rpartition("node_modules/")[2]
        package = Package(name, folder / location, is_staged=True)
        reference = package_id[package_id.index("@", 1) + 1 :].partition("(")[0]
        names = list(_ON_INSTALL)
        if reference.startswith(("git+", "git:")) or "codeload.github.com" in reference:
            names += ["prepare", *(() if modules.entry(package)[1] else _ON_PACK)]
        scripts = mapping(package.fields.get("scripts"))
        wanted = [(script, str(scripts[script])) for script in names if scripts.get(script)]
        if not wanted and (package.root / "binding.gyp").exists():
            wanted = [("install", "node-gyp rebuild")]
        if wanted:
            found[package.root] = Build(package, _key(package_id, reference, folder, profile_folder), tuple(wanted))
    return found


def _key(package_id: str, reference: str, folder: Path, profile_folder: Path) -> str:
    """A registry package is approved by name, any other by exactly where it came from."""
    name = package_id[: package_id.index("@", 1)]
    if ":" not in reference:
        return name
    if reference.startswith("file:..") and (path := (folder / reference[5:]).resolve()).drive == profile_folder.drive:
        reference = "file:" + Path(os.path.relpath(path, profile_folder.resolve())).as_posix()
    return f"{name}@{reference}"

"""A stage that stands for the whole next profile, so that one pnpm run serves the inspection and the install.

It starts with the profile's own files and pnpm's state. pnpm leaves a package alone whose package.json is in place,
so that file stands in for each installed package, and pnpm fetches and links only what changes.
`transaction/node_modules.py` takes the result over.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from dsh_pm.diagnostics.source_codes import NETWORK, NO_SUCH_VERSION, NOT_FOUND, REGISTRY_REFUSED
from dsh_pm.formats import json_edit, ranges
from dsh_pm.formats.values import lookup, mapping
from dsh_pm.pnpm import run, state
from dsh_pm.pnpm.failure import Failure
from dsh_pm.pnpm.run import OnStart
from dsh_pm.pnpm.settings import package_of
from dsh_pm.profile import files, workspace
from dsh_pm.profile.layout import ARCHIVES, WORKSPACE
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package, Packages
from dsh_pm.system import filesystem

BASE = ".base"
"""In the stage: a hash of the inputs that pnpm started from. It is there only if the result can be taken over."""

_LATEST = "latest"
_MAX_COMMAND_LINE = 4000
# The lock file holds such a path relative to the project, so it would be wrong in the profile.
_OUTSIDE_PATH = re.compile(rf"\b(?:link|file):(?!\s|{ARCHIVES}/[^/\\\s]+\.tgz)")


def inputs(profile: Profile) -> dict[str, bytes | None]:
    """Return what decides the result of pnpm's run besides package.json, by its path in the profile."""
    folder = profile.layout.folder
    return {
        "pnpm-workspace.yaml": profile.read(profile.layout.workspace) or WORKSPACE,
        "pnpm-lock.yaml": profile.read(profile.layout.lock) or state.installed_lock(profile.layout.node_modules),
        ".npmrc": profile.read(folder / ".npmrc"),
        **{f"node_modules/{name}": files.read(folder / "node_modules" / name) for name in state.INSTALL_RECORDS},
    }


def digest(contents: Mapping[str, bytes | None]) -> bytes:
    return b"".join(b"-" if data is None else hashlib.sha256(data).digest() for data in contents.values())


def install(profile: Profile, folder: Path, specs: Mapping[str, str], is_locked: bool, on_start: OnStart) -> bool:
    """Fill the stage, or return False if the packages have to be inspected on their own.

    With `is_locked`, the lock file picks the versions.
    """
    if (folder / "node_modules").exists():
        return False  # The stage is filled again, with other versions than pnpm would pick in the profile.
    recorded = {name: _expected_spec(profile, name, spec) for name, spec in specs.items()}
    try:
        base = inputs(profile)
        locations = state.locations(profile.layout.node_modules)
        # pnpm must have nothing to fetch for the dependencies that stay.
        is_complete = all(name in specs or f"node_modules/{name}" in locations for name in profile.manifest.specs)
        if not is_complete or not _is_portable(profile, folder, recorded, base):
            return False
        if not is_locked and _is_held_by_lock(recorded, locations.values()):
            return False
        stand_ins = _seed(profile, folder, recorded, base, locations)
        if not _run(folder, specs, recorded, on_start) or not _has_first_choices(folder, specs, recorded, base):
            return False
        _complete(profile, folder, specs, stand_ins, locations)
    except OSError:
        return False  # Another program may be changing the profile. A lasting fault comes up again.
    if not _OUTSIDE_PATH.search((files.read(folder / "pnpm-lock.yaml") or b"").decode(errors="replace")):
        (folder / BASE).write_bytes(digest(base))
    return True


def _expected_spec(profile: Profile, name: str, spec: str) -> str:
    """An update asks for a choice of versions, and records the first in the kind of range that the user had."""
    first, is_choice, _rest = spec.partition(" || ")
    old = profile.manifest.specs.get(name)
    if old and old != spec and is_choice and ranges.parse_version(first):
        return ranges.moved_to(old, first)
    return spec


def _is_portable(profile: Profile, folder: Path, specs: Mapping[str, str], base: Mapping[str, bytes | None]) -> bool:
    """Tell whether pnpm does in the stage what it would do in the profile."""
    layout = profile.layout
    settings = workspace.settings(profile)
    if settings.for_scratch(layout.folder, profile.manifest.specs) != {**settings.fields, "allowUnusedPatches": True}:
        return False
    if settings.table("patchedDependencies") or profile.manifest.fields.get("scripts"):
        return False
    for spec in {**profile.manifest.specs, **specs}.values():
        if spec.startswith((".", "/", "~/")) or _OUTSIDE_PATH.match(spec):
            return False
    if _OUTSIDE_PATH.search((base["pnpm-lock.yaml"] or b"").decode(errors="replace")):
        return False
    # pnpm keeps one store for each drive.
    nearest = next(path for path in (layout.folder, *layout.folder.parents) if path.exists())
    return nearest.stat().st_dev == folder.stat().st_dev and not filesystem.is_link(layout.node_modules)


def _is_held_by_lock(specs: Mapping[str, str], package_ids: Collection[str]) -> bool:
    """pnpm would keep a version that the profile has, where a look at the package alone finds the newest."""
    for package_id in package_ids:
        name = package_of(package_id)
        version = package_id.removeprefix(f"{name}@").partition("(")[0]
        if name in specs and (specs[name] == _LATEST or ranges.satisfies(version, specs[name])):
            return True
    return False


def _seed(
    profile: Profile,
    folder: Path,
    specs: Mapping[str, str],
    base: Mapping[str, bytes | None],
    locations: Collection[str],
) -> list[str]:
    """Copy the profile's state into the stage. Return the packages of which it has only the package.json."""
    manifest = profile.manifest
    source = profile.layout.node_modules
    target = folder / "node_modules"
    for name, spec in specs.items():
        # `pnpm add` replaces the `*`. Without it pnpm 11 would take the package last, and hoist other versions.
        manifest = manifest.depend(name, "*" if spec == _LATEST else spec)
    _write(folder, {**base, "package.json": json_edit.dump(manifest.fields)})
    _write(target, state.records_for(source, target))
    for spec in manifest.specs.values():
        path = spec.removeprefix("file:")
        if spec.startswith("file:") and not (folder / path).exists():
            (folder / ARCHIVES).mkdir(exist_ok=True)
            state.clone(profile.layout.folder / path, folder / path)
    if (source / state.BIN).is_dir():
        filesystem.copy(source / state.BIN, target / state.BIN)
    stand_ins = []
    for name in {state.top_level(location) for location in locations} - specs.keys():
        data = (source / name / "package.json").read_bytes()
        if filesystem.is_link(source / name):
            raise NotADirectoryError(source / name)  # pnpm would write through it.
        # pnpm links the commands of every package anew, and may move nested packages.
        if b'"bin"' in data or os.path.lexists(source / name / "node_modules"):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            state.clone(source / name, target / name)
        else:
            _write(target / name, {"package.json": data})
            stand_ins.append(name)
    for location in locations:
        _unlink_commands(folder / location)
    return stand_ins


def _unlink_commands(root: Path) -> None:
    """pnpm sets the mode of each command anew, which must not reach the profile through a hard link."""
    manifest = files.read(root / "package.json") or b""
    if b'"bin"' not in manifest:
        return
    fields = files.JsonFile.of(manifest).fields
    declared = fields.get("bin")
    paths = [declared, *mapping(declared).values(), lookup(fields, ("directories", "bin"))]
    for path in paths:
        if not isinstance(path, str):
            continue
        command = Path(os.path.normpath(root / path))
        for file in [command, *files.files_under(command)]:
            if root in file.parents and filesystem.unlimited(file).is_file() and not filesystem.first_link(file, root):
                copy = file.with_name(f"{file.name}.dshpm-copy")
                filesystem.copy(file, copy)
                filesystem.rename(copy, file)


def _write(folder: Path, contents: Mapping[str, bytes | None]) -> None:
    for name, data in contents.items():
        if data is not None:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)


def _run(folder: Path, specs: Mapping[str, str], recorded: Mapping[str, str], on_start: OnStart) -> bool:
    """Run pnpm. Return False if a failure may come from the rest of the profile, which is not being inspected."""
    latest = [name for name, spec in recorded.items() if spec == _LATEST]
    if len(" ".join(latest)) > _MAX_COMMAND_LINE:
        return False
    try:
        run.install(folder, on_start=on_start, env=state.OWN_COPIES, latest=latest)
    except Failure as failure:
        as_asked = [name for name in specs if specs[name] == recorded[name]]
        if failure.cause in (NOT_FOUND, NO_SUCH_VERSION, REGISTRY_REFUSED, NETWORK) and failure.blames(as_asked):
            raise
        return False
    return True


def _has_first_choices(
    folder: Path, specs: Mapping[str, str], recorded: Mapping[str, str], base: Mapping[str, bytes | None]
) -> bool:
    """Tell whether each expected range gave the version that the choice would have given."""
    for name, spec in specs.items():
        if spec == recorded[name]:
            continue
        # pnpm exempts a too new version where a range has no other. From the choice it would take an older one.
        if files.read(folder / "pnpm-workspace.yaml") != base["pnpm-workspace.yaml"]:
            return False
        first_choice = spec.partition(" ")[0]
        if Package(name, folder / "node_modules" / name).version != first_choice:
            return False
    return True


def _complete(
    profile: Profile, folder: Path, specs: Collection[str], stand_ins: Collection[str], old: Mapping[str, str]
) -> None:
    """Leave in the stage, each with all its files, the packages that change and those that the new ones bring."""
    stage = folder / "node_modules"
    new = state.locations(stage)
    roots = [Package.at(stage / name, name, is_staged=True) for name in specs]
    needed = set(state.changed(old, new))
    for package in Packages.of_stage(profile.layout, stage).brought_by(roots):
        if stage in package.root.parents:
            needed.add(state.top_level(package.root.relative_to(folder).as_posix()))
    for name in {state.top_level(location) for location in old} - needed:
        filesystem.delete(stage / name)
    for name in needed.intersection(stand_ins):
        if new.get(f"node_modules/{name}") == old.get(f"node_modules/{name}"):
            source = profile.layout.node_modules / name
            for entry in os.listdir(source):
                filesystem.delete(stage / name / entry)
                state.clone(source / entry, stage / name / entry)

"""Taking over what pnpm made in the stage, where a second run in the profile would make the same."""

from __future__ import annotations

import os
from itertools import chain
from pathlib import Path

from dsh_pm.dataclasses import dataclass
from dsh_pm.diagnostics import history as codes
from dsh_pm.formats.values import Fields
from dsh_pm.pnpm import state, store
from dsh_pm.profile import files, links
from dsh_pm.profile.manifest import Manifest
from dsh_pm.profile.model import Profile
from dsh_pm.sources import preinstall, stage
from dsh_pm.system import filesystem
from dsh_pm.transaction import node_modules, writes

# The fields of pnpm's state that follow from the packages. Any other difference is a setting, a pnpm or a script.
_RESULT_FIELDS = ("hoistedLocations", "skipped", "prunedAt", "virtualStoreDir")
_WRITTEN = ("pnpm-lock.yaml", *(f"node_modules/{name}" for name in state.INSTALL_RECORDS))


@dataclass(frozen=True)
class Result:
    folder: Path
    """The stage's project."""
    changed: list[str]
    """The top-level entries of node_modules that come, go, or differ inside."""
    file_counts: dict[str, int]
    """How many files each of those has in the stage."""


def find(after: Profile) -> Result | None:
    """None if pnpm has to run in the profile."""
    stages, target = after.packages.stages, after.layout.node_modules
    if len(stages) != 1 or not all(each and each.stage and not each.builds for each in after.installs.values()):
        return None
    folder, old, new = stages[0].parent, state.read(target), state.read(stages[0])
    if not (new and new.is_hoisted and _has_same_inputs(after, folder)) or stage.has_builds(after, folder):
        return None
    if new.fields.get("pendingBuilds") or (old and _settings(old) != _settings(new)):
        return None
    changed = sorted({*after.installs, *state.changed(old.locations if old else {}, new.locations)})
    for name in changed:
        is_hand_copy = os.path.lexists(target / name) and not (old and old.owns(name)) and name not in after.installs
        if is_hand_copy or links.linked_scope(target, name) or new.owns(name) != (stages[0] / name).is_dir():
            return None
    # A cleaner or a virus scanner may have deleted files from the cache since pnpm ran.
    file_counts = {name: store.count_files(stages[0] / name) for name in changed}
    index = store.Index(stages[0])
    if any(map(index.lacks_files, changed)) or _names_the_stage(folder, new, target):
        return None
    return Result(folder, changed, file_counts)


def _has_same_inputs(after: Profile, folder: Path) -> bool:
    """The list of bundles means nothing to pnpm."""
    staged = Manifest.of(files.read(folder / "package.json"))
    return (
        {**staged.fields, "dsh": None} == {**after.manifest.fields, "dsh": None}
        and files.read(folder / preinstall.BASE) == preinstall.digest(preinstall.inputs(after))
        and all((folder / name).is_file() for name in _WRITTEN)
    )


def _settings(made: state.Modules) -> Fields:
    # pnpm writes some empty fields in one kind of run and leaves them out in another.
    return {key: value for key, value in made.fields.items() if key not in _RESULT_FIELDS and value not in ([], {})}


def _names_the_stage(folder: Path, made: state.Modules, target: Path) -> bool:
    """A setting may be a relative path. And where pnpm cannot link a command, as on Windows, it writes a script."""
    parents = {location.rpartition("node_modules/")[0] for location in made.locations}
    commands = (file for parent in parents for file in (folder / parent / "node_modules" / state.BIN).glob("*"))
    texts = (os.fsencode(os.readlink(file)) if file.is_symlink() else files.read(file) or b"" for file in commands)
    records = state.records_for(folder / "node_modules", target).values()
    return any(os.fsencode(folder.parent.name) in text for text in chain(records, texts))


def take(result: Result, after: Profile) -> None:
    """The entries that it replaces must have been set aside."""
    layout, source, target = after.layout, result.folder / "node_modules", after.layout.node_modules
    partial = target / node_modules.PARTIAL
    (target / state.VIRTUAL_STORE).mkdir(parents=True, exist_ok=True)
    for name in [*result.changed, state.BIN]:
        filesystem.delete(target / name)
        if os.path.lexists(source / name):
            # Links, since the plan is still read from the stage. A rename, so that a package is whole or absent.
            state.clone(source / name, partial)
            (target / name).parent.mkdir(exist_ok=True)
            filesystem.rename(partial, target / name)
    for name, count in result.file_counts.items():
        if store.count_files(target / name) != count:
            raise codes.CACHE_CHANGED.refusal(plugin=name)
    # This one names the stage. pnpm keeps it only to skip an install that has nothing to do.
    filesystem.delete(target / state.SHORTCUT)
    for name, record in state.records_for(source, target).items():
        partial.write_bytes(record)
        filesystem.rename(partial, target / name)
    for path in (layout.workspace, layout.lock):
        if (data := files.read(result.folder / path.name)) != after.read(path):
            writes.put(layout, path, data)

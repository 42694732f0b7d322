"""Keeping node_modules safe from pnpm: what it may damage is set aside first, and put back without it."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dsh_pm import filesystem
from dsh_pm.changes.builds import package_of
from dsh_pm.changes.plan import Plan
from dsh_pm.pnpm import state
from dsh_pm.profile import links
from dsh_pm.profile.files import files_under
from dsh_pm.profile.package import Package


@dataclass(frozen=True, eq=False)
class Survey:
    """The top level of node_modules, sorted by what the coming pnpm run may do to it."""

    present: list[str]
    replaced: list[str]
    """Taken out first, so that pnpm writes them afresh."""
    foreign: list[str]
    """Copied in by hand. pnpm moves these to .ignored."""
    unstable: list[str]
    """pnpm may rewrite these: another version is hoisted in their place, or the whole folder is rebuilt."""
    orphans: list[str]
    """pnpm may delete these along with the packages that go."""
    is_rebuild: bool


def survey(plan: Plan) -> Survey:
    before, after, folder = plan.before, plan.after, plan.after.layout.node_modules
    present, made = state.names(folder), state.read(folder)
    installs = after.installs
    named = {*installs, *(name for install in installs.values() if install for name in install.builds)}
    # What a script wrote goes when the decision on it does.
    named.update(package_of(key) for key, _ in before.build_decisions.items() ^ after.build_decisions.items())
    if made and made.is_hoisted:
        owned = {name for name in present if made.owns(name)}
    else:
        owned = {
            chain[-1].name for chain in before.packages.closure(map(before.packages.installed, before.manifest.specs))
        }
    owned.update(before.manifest.specs)
    is_rebuild = bool(present) and (not made or _is_other_store(made.store, after.packages.stages, folder))

    def is_rehoisted(name: str) -> bool:
        here, staged = Package(name, folder / name), (Package.at(stage / name, name) for stage in after.packages.stages)
        return name not in before.manifest.specs and any(other and other.version != here.version for other in staged)

    rest = [name for name in present if name not in named]
    going = {chain[-1].name for chain in before.packages.closure(map(before.packages.installed, installs))}
    return Survey(
        present,
        [name for name in present if name in named],
        [name for name in present if name not in owned],
        [name for name in rest if name in owned and (is_rebuild or is_rehoisted(name))],
        [name for name in rest if name in going],
        is_rebuild,
    )


def _is_other_store(store: str, stages: list[Path], folder: Path) -> bool:
    """pnpm purges a folder that was made from another store. It keeps one store for each drive."""
    drive = folder.stat().st_dev
    staged = [made.store for stage in stages if stage.stat().st_dev == drive and (made := state.read(stage))]
    if staged:
        return store != staged[0]
    return not (store.endswith("v11") and os.path.isdir(store) and os.stat(store).st_dev == drive)


def set_aside(folder: Path, backup: Path, found: Survey) -> None:
    """Hard links make this cheap, and are safe because pnpm replaces files and never edits them."""
    for name in state.STATE_FILES:
        if (folder / name).is_file():
            _keep(folder / name, backup, name, is_state=True)
    for name in dict.fromkeys([*found.foreign, *found.unstable, *found.orphans, *found.replaced]):
        if name in found.replaced and folder.stat().st_dev == backup.parent.stat().st_dev:
            (backup / name).parent.mkdir(parents=True, exist_ok=True)
            filesystem.rename(folder / name, backup / name)
        else:
            _keep(folder / name, backup, name)
            if name in found.replaced:
                filesystem.delete(folder / name)


def _keep(source: Path, backup: Path, name: str, is_state: bool = False) -> None:
    """An entry of the backup is whole or absent."""
    partial = backup / ".partial"
    (backup / name).parent.mkdir(parents=True, exist_ok=True)
    if is_state:
        shutil.copyfile(source, partial)
    else:
        _clone(filesystem.unlimited(source), filesystem.unlimited(partial))
    filesystem.rename(partial, backup / name)


def _clone(source: Path, target: Path) -> None:
    if filesystem.is_link(source):
        state.link(os.readlink(source), target)
    elif source.is_dir():
        target.mkdir()
        for name in os.listdir(source):
            _clone(source / name, target / name)
    else:
        try:
            os.link(source, target)
        except OSError:
            shutil.copy2(source, target)


def bring_back_the_users(folder: Path, backup: Path, found: Survey) -> None:
    """After pnpm's run: the hand-copied folders, and after a rebuild the files that were added to packages."""
    for name in found.foreign:
        if name not in found.replaced and not os.path.lexists(folder / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            _clone(filesystem.unlimited(backup / name), filesystem.unlimited(folder / name))
            filesystem.delete(folder / ".ignored" / name)
    with suppress(OSError):
        for scope in (folder / ".ignored").glob("@*"):
            scope.rmdir()
        (folder / ".ignored").rmdir()
    if found.is_rebuild:
        _bring_back_added_files(folder, backup, found.unstable)


def bring_back_the_others(folder: Path, backup: Path, going: Collection[str]) -> None:
    """After a failed run: pnpm empties a folder from another store before it finds that it cannot fill it."""
    for name in [*state.names(backup), *state.STATE_FILES]:
        if name not in going and os.path.lexists(backup / name) and not links.linked_scope(folder, name):
            filesystem.delete(folder / name)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            copy = shutil.copyfile if name in state.STATE_FILES else _clone
            copy(filesystem.unlimited(backup / name), filesystem.unlimited(folder / name))


def _bring_back_added_files(folder: Path, backup: Path, names: list[str]) -> None:
    for name in names:
        old, new = Package(name, backup / name), Package.at(folder / name, name)
        if new and not filesystem.is_link(old.root) and not filesystem.is_link(new.root) and old.version == new.version:
            for file in files_under(old.root):
                if not os.path.lexists(target := new.root / file.relative_to(old.root)):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    _clone(file, target)


def put_back(
    folder: Path, backup: Path, present: Collection[str], arriving: Collection[str], keep: Collection[str]
) -> None:
    """Undo pnpm's work. It can be run again after a kill. Packages in `keep` came from someone else meanwhile."""
    made = state.read(folder)
    for name in state.names(folder):
        is_pnpms = name in arriving or (made and made.owns(name) and not keep)
        if is_pnpms and name not in present and name not in keep and not links.linked_scope(folder, name):
            filesystem.delete(folder / name)
    for name in [*state.names(backup), *state.STATE_FILES]:
        is_users = links.linked_scope(folder, name) and os.path.lexists(folder / name)
        if os.path.lexists(backup / name) and not is_users:
            filesystem.delete(folder / name)
            filesystem.delete(folder / ".ignored" / name)
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(backup / name, folder / name)
    if not present and not state.names(folder) and not filesystem.is_link(folder):
        filesystem.delete(folder)

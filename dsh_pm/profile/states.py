"""The whole profile as it was after a change: what `restore` goes back to, and what others' edits are measured from.

A package that pnpm can install again is only named, so that a change never has to read all of node_modules.
"""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypedDict, cast

from dsh_pm.pnpm import lock_file, state
from dsh_pm.profile import files, fingerprints, history, receipts
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.profile.package import Manifest, Package
from dsh_pm.profile.store import FOLDER, Damaged, Item, Store, is_inside, is_same
from dsh_pm.system import filesystem

_MAX_FILES = 10_000
_MAX_BYTES = 100 << 20
"""A larger hand-copied folder is no part of a state."""
_OWN_FILE = rf"""(?:[\s"']\./|file:(?={ARCHIVES}/))(?=([^\n"',}}\]]{{1,200}}?\.(?:[cm]?[jt]s|tgz))(?![\w./-]))"""
"""The path of code or of an archive in the profile's folder. It may hold spaces, so one match may overlap the next."""


class State(TypedDict):
    version: int
    time_ns: int
    files: dict[str, Item]
    """By the path from the home."""
    packages: dict[str, str | None]
    """All at the top of node_modules, with the version for the profile's own dependencies."""
    copies: dict[str, Item | None]
    """The packages that pnpm cannot install again. None stands for one that is too large, or cannot be read."""
    links: dict[str, str]
    errors: list[str]
    """The keys of those that it had, which a restore may bring back."""


def fixed_files(layout: Layout) -> list[Path]:
    """Return the files whose absence is recorded too."""
    own = [layout.manifest, layout.patch, layout.workspace, layout.lock, layout.compatibility, layout.folder / ".npmrc"]
    return [*own, layout.home_patch, layout.receipts, layout.preset_receipts]


def is_archive(layout: Layout, path: Path) -> bool:
    return path.parent == layout.folder / ARCHIVES


def take(layout: Layout, store: Store, errors: Sequence[str], previous: State | None) -> State:
    """Save the profile's contents to the store. Packages and archives that are as in `previous` are not read."""
    store.sound_at_ns = previous["time_ns"] if previous else 0
    old_files = previous["files"] if previous else {}
    old_copies = previous["copies"] if previous else {}
    contents = {path: files.read(path) for path in fixed_files(layout)}
    archives = {}
    for path in _other_files(layout, contents[layout.patch], contents[layout.manifest]):
        name = layout.relative(path)
        if not is_archive(layout, path):
            with suppress(OSError):  # Too large, or a folder.
                contents[path] = files.read(path)
        elif path.is_file():
            archives[name] = store.save(path.resolve(), old_files.get(name))
    items = archives | store.save_files(contents)

    specs = Manifest.of(contents[layout.manifest]).specs
    packages: dict[str, str | None] = {}
    links = {}
    folders = []
    for name in state.names(layout.node_modules):
        root = layout.node_modules / name
        packages[name] = Package(name, root).version if name in specs else None
        if filesystem.is_link(root):
            links[name] = os.readlink(root)
        else:
            folders.append(name)
    copies: dict[str, Item | None] = {}
    for name in _hand_copied(layout, folders, specs, contents[layout.lock]):
        copies[name] = None
        with suppress(PermissionError):  # On Windows, a running plugin can lock its database against readers.
            if not _is_too_large(layout.node_modules / name):
                copies[name] = store.save(layout.node_modules / name, old_copies.get(name))
    return State(
        version=history.VERSION,
        time_ns=time.time_ns(),
        files=items,
        packages=packages,
        copies=copies,
        links=links,
        errors=list(errors),
    )


def _other_files(layout: Layout, patch: bytes | None, manifest: bytes | None) -> Iterator[Path]:
    """Yield code that rows load by path, archives, pnpm's hooks and patches, and presets, but not plugins' data."""
    for source in (patch, manifest):
        for name in re.findall(_OWN_FILE, (source or b"").decode(errors="replace")):
            if is_inside(name) and "node_modules" not in name:
                yield layout.folder / name
    for path in layout.folder.glob("*"):
        if path.suffix in (".js", ".cjs", ".mjs"):
            yield path
    yield from layout.folder.glob("patches/*.patch")
    for folder in layout.presets.glob("*"):
        yield from files.files_under(folder)


def _hand_copied(layout: Layout, names: Sequence[str], specs: Mapping[str, str], lock: bytes | None) -> list[str]:
    """Return the packages that pnpm did not install, or took from a user's folder or archive, which may not last."""
    modules = state.read(layout.node_modules)
    unknown = {name for name in names if not (modules and modules.owns(name))}
    if unknown and state.installer_major(layout.node_modules):
        unknown -= lock_file.package_names(lock)
    copied = []
    for name in names:
        spec = specs.get(name, "")
        is_local = spec.startswith("file:") and not spec.startswith(f"file:{ARCHIVES}/")
        if name in unknown or is_local:
            copied.append(name)
    return copied


def is_folder_copy(spec: str) -> bool:
    return spec.startswith("file:") and not spec.endswith((".tgz", ".tar", ".tar.gz"))


def _is_too_large(root: Path) -> bool:
    size = 0
    for count, (_name, status) in enumerate(filesystem.entries_under(root)):
        size += status.st_size
        if count >= _MAX_FILES or size > _MAX_BYTES:
            return True
    return False


def load(snapshot: Snapshot) -> State | None:
    """Return the profile after an entry, or None if the entry has no state or a damaged one."""
    if "state" not in snapshot.record:
        return None
    try:
        # The store has checked its hash, so it is what dshpm wrote.
        return cast(State, json.loads(snapshot.store.read(snapshot.record["state"])))
    except Damaged:
        return None


def last_hand_copy(layout: Layout, name: str) -> tuple[Store, Item | None] | None:
    """Return the copy of a package in the newest entry that has it, if it was then copied in by hand."""
    for snapshot in reversed(history.snapshots(layout)):
        saved = load(snapshot)
        if saved and name in saved["packages"]:
            # Only a dependency has its version recorded.
            is_hand_copy = name in saved["copies"] and saved["packages"][name] is None
            return (snapshot.store, saved["copies"][name]) if is_hand_copy else None
    return None


def presets_of_others(layout: Layout, preset_receipts: bytes | None) -> set[str]:
    """Return the presets that other profiles had installed, and this one had not."""
    ids = set()
    for preset_id, receipt in receipts.presets(files.JsonFile.of(preset_receipts)).items():
        users = receipt.get("profiles")
        if users and layout.name not in users:
            ids.add(preset_id)
    return ids


def changed_files(store: Store, names: list[str], before: dict[str, Item], after: dict[str, Item]) -> list[Path]:
    """Return the files among `names` that differ, without archives and the presets of other profiles."""
    layout = store.layout
    foreign = set()
    for items in (before, after):
        item = items.get(layout.relative(layout.preset_receipts))
        if item:
            foreign |= presets_of_others(layout, store.read(item))
    changed = []
    for name in names:
        path = layout.home / name
        is_ignored = is_archive(layout, path) or layout.preset_of(path) in foreign
        if not is_ignored and not is_same(before.get(name), after.get(name)):
            changed.append(path)
    return changed


def changed_packages(entry: Snapshot, old: State | None, new: State) -> dict[str, str | None]:
    """Return the plugins that came, went or were replaced between two states, each with its version before."""
    old_specs = entry.specs("before")
    specs = entry.specs("after")
    if old is None:
        locked = lock_file.versions(files.YamlFile.of(entry.read("before", entry.layout.lock)).value)
        return {name: locked.get(name) for name in old_specs | specs if old_specs.get(name) != specs.get(name)}
    changed = {}
    for name in [*old_specs, *specs, *old["copies"], *new["copies"]]:
        old_copy = old["copies"].get(name)
        copy = new["copies"].get(name)
        old_link = old["links"].get(name)
        link = new["links"].get(name)
        if (name in old["packages"]) != (name in new["packages"]) or old_link != link:
            differs = True
        elif old_copy and copy:
            differs = _code_hashes(entry.store, old_copy) != _code_hashes(entry.store, copy)
        elif (name in old["copies"]) != (name in new["copies"]):
            differs = True
        elif link or name not in old_specs or name not in specs:
            # A folder that is too large to keep, or is locked, cannot be compared.
            differs = False
        else:
            differs = old_specs[name] != specs[name] or old["packages"].get(name) != new["packages"].get(name)
        if differs:
            changed[name] = old["packages"].get(name)
    return changed


def _code_hashes(store: Store, item: Item) -> dict[str, list[str]]:
    """Return the hashes of what DSH loads from a package, by path.

    A plugin's log or database is left out. It changes at every start of DSH, and that is no change to take back.
    """
    if item["kind"] != FOLDER:
        return {"": item["parts"]}
    try:
        children = store.children(item)
    except Damaged:
        return {"": item["parts"]}
    hashes = {}
    for name, child in children.items():
        if child["kind"] == FOLDER or fingerprints.is_code(name) or name.endswith((".yml", ".yaml")):
            for path, parts in _code_hashes(store, child).items():
                hashes[f"{name}/{path}"] = parts
    return hashes

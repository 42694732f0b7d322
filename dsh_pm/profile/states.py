"""The whole profile as it was after a change: what `restore` goes back to, and what others' edits are measured from.

A package that pnpm can install again is only named, so that a change never has to read all of node_modules.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypedDict, cast

from dsh_pm.pnpm import lock_file, state
from dsh_pm.profile import files, history, receipts
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.profile.package import Manifest, Package
from dsh_pm.profile.store import Damaged, Item, Store, mode_of
from dsh_pm.system import filesystem

_MAX_FILES, _MAX_BYTES = 10_000, 100 << 20
"""A larger hand-copied folder is no part of a state."""
_OWN_FILE = re.compile(rb"""(?:[\s"']\./|file:(?=%b/))([^\s"',}\]]+\.(?:[cm]?[jt]s|tgz))\b""" % ARCHIVES.encode())


class State(TypedDict):
    version: int
    time_ns: int
    files: dict[str, Item]
    """By the path from the home."""
    packages: dict[str, str | None]
    """All at the top of node_modules, with the version for the profile's own dependencies."""
    copies: dict[str, Item | None]
    """The packages that pnpm cannot install again. None stands for one that is too large to keep."""
    links: dict[str, str]
    errors: list[str]
    """The keys of those that it had, which a restore may bring back."""


def fixed_files(layout: Layout) -> list[Path]:
    """Those whose absence is recorded too."""
    own = [layout.manifest, layout.patch, layout.workspace, layout.lock, layout.compatibility, layout.folder / ".npmrc"]
    return [*own, layout.home_patch, layout.receipts, layout.preset_receipts]


def is_archive(layout: Layout, path: Path) -> bool:
    return path.parent == layout.folder / ARCHIVES


def take(layout: Layout, errors: Sequence[str], previous: State | None) -> State:
    """Save the profile's contents to the store. Packages and archives that are as in `previous` are not read."""
    contents = {path: files.read(path) for path in fixed_files(layout)}
    store = Store(layout, sound_at_ns=previous["time_ns"] if previous else 0)
    old_files = previous["files"] if previous else {}
    old_copies = previous["copies"] if previous else {}
    items = {}
    for path in _other_files(layout, contents):
        relative = layout.relative(path)
        if not is_archive(layout, path):
            with suppress(OSError):  # Too large, or a folder.
                contents[path] = files.read(path)
        elif path.is_file():
            items[relative] = store.save(path.resolve(), old_files.get(relative))
    for path, data in contents.items():
        if data is not None:
            items[layout.relative(path)] = store.save_bytes(data, mode_of(path))

    specs = Manifest.of(contents[layout.manifest]).specs
    packages: dict[str, str | None] = {}
    links = {}
    for name in state.names(layout.node_modules):
        root = layout.node_modules / name
        packages[name] = Package(name, root).version if name in specs else None
        if filesystem.is_link(root):
            links[name] = os.readlink(root)
    copies: dict[str, Item | None] = {}
    folders = [name for name in packages if name not in links]
    for name in hand_copied(layout, folders, specs, contents[layout.lock]):
        copies[name] = None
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


def _other_files(layout: Layout, fixed: Mapping[Path, bytes | None]) -> Iterator[Path]:
    """Code that rows load by path, archives, pnpm's hooks and patches, and presets. Not the data that plugins write."""
    for source in (layout.patch, layout.manifest):
        named = (os.fsdecode(name) for name in _OWN_FILE.findall(fixed[source] or b""))
        yield from (layout.folder / name for name in named if history.is_inside(name) and "node_modules" not in name)
    yield from (path for path in layout.folder.glob("*") if path.suffix in (".js", ".cjs", ".mjs"))
    yield from (path for path in (layout.folder / "patches").glob("*") if path.suffix == ".patch")
    for folder in layout.presets.glob("*"):
        yield from files.files_under(folder)


def hand_copied(layout: Layout, names: Sequence[str], specs: Mapping[str, str], lock: bytes | None) -> list[str]:
    """The packages that pnpm did not install, or took from a folder or archive of the user's, which may not last."""
    made = state.read(layout.node_modules)
    unknown = {name for name in names if not (made and made.owns(name))}
    unknown -= lock_file.package_names(lock) if unknown and state.installer_major(layout.node_modules) else set()
    local = {name for name, spec in specs.items() if spec.startswith("file:")}
    own = {name for name in local if specs[name].startswith(f"file:{ARCHIVES}/")}
    return [name for name in names if name in unknown | local - own]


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
    """The profile after an entry. None if the entry has no state, or a damaged one."""
    if "state" not in snapshot.record:
        return None
    try:
        file = files.JsonFile.of(snapshot.store.read(snapshot.record["state"]))
    except Damaged:
        return None
    if any(receipts.faults(file, State)):
        return None
    state = cast(State, file.fields)
    names = [*state["files"], *state["packages"], *state["links"], *state["copies"]]
    return state if all(map(history.is_inside, names)) else None


def presets_of_others(layout: Layout, preset_receipts: bytes | None) -> set[str]:
    """Those that other profiles had installed, and this one had not."""
    known = receipts.presets(files.JsonFile.of(preset_receipts))
    return {name for name, each in known.items() if each.get("profiles") and layout.name not in each["profiles"]}

"""Format 1 of the history, which the first two releases wrote. No other module knows it.

An entry had plain copies in `before/`, `after/` and `hand-copied/`. The second release added hashes of the first two,
`moved.json`, and a `state.json` that named contents in the profile's `kept/` folder.
"""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import TypedDict, cast

from dsh_pm.formats import json_edit
from dsh_pm.formats.values import Fields, lookup, mapping
from dsh_pm.pnpm import state
from dsh_pm.profile import files, receipts
from dsh_pm.profile.layout import ARCHIVES, EMPTY_PATCH, Layout
from dsh_pm.profile.package import Manifest
from dsh_pm.profile.store import Damaged, Item, MemoryStore, Store, is_inside
from dsh_pm.system import filesystem

_SIDES = ("before", "during", "pinned", "after")
_HAND_COPIED = "hand-copied"
_STATE = "state.json"
_MOVE = "moved.json"
_OLD_NAMES = (*_SIDES, _HAND_COPIED, _STATE, _MOVE)


_Copies = dict[str, bytes]


class _State(TypedDict):
    time_ns: int
    files: dict[str, str]
    packages: dict[str, str | None]
    copies: dict[str, str]
    links: dict[str, str]
    errors: list[str]


class Reader(MemoryStore):
    """A store that writes nothing, so that an old entry can be read where it lies."""

    def save_content(self, path: Path) -> list[str]:
        """The files of packages may be many and large, so each is named by its path and read when it is needed."""
        return [str(path)]

    def read_part(self, name: str) -> bytes:
        if os.path.isabs(name):
            return Path(name).read_bytes()
        return super().read_part(name)


def convert(fields: Fields, entry: Path, layout: Layout, store: Store, is_pending: bool) -> Fields:
    """Save an entry's contents to the store, and return its record in format 2. Raises Damaged for a lost copy."""
    names = cast(list[str], fields["files"])
    contents = {side: _read_side(entry / side, names) for side in _SIDES}
    # A lost copy would pass for a file that did not exist, and get that file deleted.
    if "hashes" in fields:
        _check_hashes(fields, "before", contents["before"])
        if not is_pending:
            _check_hashes(fields, "after", contents["after"])
    elif layout.relative(layout.manifest) in names:
        _check_without_hashes(fields, entry, layout, contents, is_pending)

    copies = {}
    for side in _SIDES:
        copies[side] = {name: _save_copy(store, data) for name, data in contents[side].items()}
    record: Fields = {**fields, "version": 2, "copies": copies}
    record.pop("hashes", None)
    record["rescue"] = fields["summary"] == "rescue"
    record["replaced"] = _save_replaced(fields, entry, store)
    saved_state = _save_state(entry, layout, store)
    if saved_state:
        record["state"] = saved_state
    move = files.JsonFile.read(entry / _MOVE)
    if move.data is not None:
        record["move"] = {"arrives": move.fields.get("arrives"), "slot": move.fields.get("slot")}
    return record


def has_old_files(entry: Path) -> bool:
    return not set(os.listdir(entry)).isdisjoint(_OLD_NAMES)


def delete_old_files(entry: Path) -> None:
    """Call this only once the entry's record is in format 2."""
    for name in _OLD_NAMES:
        filesystem.delete(entry / name)


def delete_kept(layout: Layout, entries: list[Path]) -> None:
    """The folder stays for as long as an entry that could not be converted names its contents."""
    kept = layout.own_records / "kept"
    if kept.exists() and not any((entry / _STATE).exists() for entry in entries):
        filesystem.delete(kept)


def _read_side(folder: Path, names: list[str]) -> _Copies:
    contents = {}
    for name in names:
        data = files.read(folder / name)
        if data is not None:
            contents[name] = data
    return contents


def _save_copy(store: Store, data: bytes) -> Item:
    """Of a file's mode, the old copies kept only whether it was executable."""
    if isinstance(data, files.Executable):
        return store.save_bytes(data, 0o700)
    return store.save_bytes(data)


def _check_hashes(fields: Fields, side: str, copies: _Copies) -> None:
    recorded = mapping(lookup(fields, ("hashes", side)))
    actual = {name: hashlib.sha256(data).hexdigest() for name, data in copies.items()}
    for name in recorded | actual:
        if recorded.get(name) != actual.get(name):
            raise Damaged.of(f"{side}/{name}")


def _check_without_hashes(
    fields: Fields, entry: Path, layout: Layout, contents: dict[str, _Copies], is_pending: bool
) -> None:
    before = contents["before"]
    after = contents["after"]
    manifest = layout.relative(layout.manifest)
    patch = layout.relative(layout.patch)
    if manifest not in before:
        # All that the entry holds must fit a profile that did not exist before.
        packages = mapping(fields["packages"])
        installs_all = manifest in after and Manifest.of(after[manifest]).specs.keys() <= packages.keys()
        had_packages = any(packages.values()) or mapping(fields["pnpm"]).get("present")
        had_entries = any(name.isdecimal() and int(name) < int(entry.name) for name in os.listdir(entry.parent))
        is_patch_known = patch in before or after.get(patch, b"").startswith(EMPTY_PATCH.splitlines()[0])
        if had_packages or had_entries or not (installs_all and is_patch_known):
            raise Damaged.of(f"before/{manifest}")
    elif is_pending and patch in after and patch not in before:
        raise Damaged.of(f"before/{patch}")
    elif not is_pending and manifest not in after:
        raise Damaged.of(f"after/{manifest}")


def _save_replaced(fields: Fields, entry: Path, store: Store) -> dict[str, Item]:
    folders = [entry / _HAND_COPIED]
    names = list(mapping(fields["packages"]))
    if fields.get("exact"):
        # A kill may have come before the packages were moved out of the running change's backup.
        folders.append(entry / "modules")
        names += [*state.STATE_FILES, state.BIN]
    replaced = {}
    for name in names:
        for folder in folders:
            if name not in replaced and os.path.lexists(folder / name):
                replaced[name] = store.save(folder / name)
    return replaced


def _save_state(entry: Path, layout: Layout, store: Store) -> Item | None:
    """Return None if the entry has no state, or a damaged one. `restore` then uses the entry's own copies."""
    file = files.JsonFile.read(entry / _STATE)
    if file.data is None or any(receipts.faults(file, _State)):
        return None
    old = cast(_State, file.fields)
    if not all(map(is_inside, [*old["files"], *old["packages"], *old["links"], *old["copies"]])):
        return None
    kept = layout.own_records / "kept"
    own_files = {}
    for relative, name in old["files"].items():
        path = kept / Path(name).name
        if Path(relative).parent.name == ARCHIVES:
            if path.is_file():
                own_files[relative] = store.save(path)
            continue
        data = files.read(path)
        # A final x marked an executable file.
        if data is None or hashlib.sha256(data).hexdigest() != name.removesuffix("x"):
            return None
        own_files[relative] = _save_copy(store, data)
    packages: dict[str, Item | None] = {}
    for package, name in old["copies"].items():
        path = kept / Path(name).name
        packages[package] = None
        if name and path.exists():
            packages[package] = store.save(path)
    converted = {**file.fields, "version": 2, "files": own_files, "copies": packages}
    return store.save_bytes(json_edit.dump(converted))

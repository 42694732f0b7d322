"""Format 1 of the history, which the first two releases wrote. No other module knows it.

An entry had plain copies in `before/`, `after/` and `hand-copied/`. The second release added hashes of the first two,
`moved.json`, and a `state.json` that named contents in the profile's `kept/` folder.
"""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from dsh_pm.formats import json_edit
from dsh_pm.formats.values import Fields, mapping
from dsh_pm.pnpm import state
from dsh_pm.profile import files, receipts
from dsh_pm.profile.layout import ARCHIVES, EMPTY_PATCH, Layout
from dsh_pm.profile.package import Manifest
from dsh_pm.profile.store import Damaged, Item, Store
from dsh_pm.system import filesystem

VERSION = 1
_SIDES = ("before", "during", "pinned", "after")
_HAND_COPIED = "hand-copied"
_STATE = "state.json"
_MOVE = "moved.json"
_OLD_NAMES = (*_SIDES, _HAND_COPIED, _STATE, _MOVE)


class Record(TypedDict):
    """The fields that the conversion reads. The others are the same in both formats."""

    summary: str
    files: list[str]
    packages: dict[str, str | None]
    hashes: NotRequired[dict[str, dict[str, str]]]


class _State(TypedDict):
    files: dict[str, str]
    copies: dict[str, str]


class Reader(Store):
    """A store that writes nothing, so that an old entry can be read where it lies."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._parts: dict[str, bytes | Path] = {}

    def save_part(self, data: bytes) -> str:
        name = hashlib.sha256(data).hexdigest()
        self._parts[name] = data
        return name

    def save_content(self, path: Path) -> list[str]:
        """The files of packages may be many and large, so each is read only when it is needed."""
        self._parts[str(path)] = path
        return [str(path)]

    def read_part(self, name: str) -> bytes:
        part = self._parts[name]
        if isinstance(part, Path):
            return part.read_bytes()
        return part


def convert(fields: Fields, entry: Path, layout: Layout, store: Store, is_pending: bool) -> Fields:
    """Save an entry's contents to the store, and return its record in format 2. Raises Damaged for a lost copy."""
    old = cast(Record, fields)
    contents = {side: _read_side(entry / side, old["files"]) for side in _SIDES}
    _check_side(fields, entry, layout, contents, "before")
    if is_pending:
        _check_pending_patch(old, layout, contents)
    else:
        _check_side(fields, entry, layout, contents, "after")

    copies: dict[str, dict[str, Item]] = {}
    for side in _SIDES:
        copies[side] = {}
        for name, data in contents[side].items():
            copies[side][name] = _save_copy(store, data)
    record: Fields = {**fields, "version": 2, "copies": copies}
    record.pop("hashes", None)
    record["rescue"] = old["summary"] == "rescue"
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


def _read_side(folder: Path, names: list[str]) -> dict[str, bytes]:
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


def _check_side(fields: Fields, entry: Path, layout: Layout, contents: dict[str, dict[str, bytes]], side: str) -> None:
    """A lost copy would pass for a file that did not exist, and get that file deleted."""
    old = cast(Record, fields)
    if "hashes" in old:
        recorded = old["hashes"].get(side, {})
        actual = {name: hashlib.sha256(data).hexdigest() for name, data in contents[side].items()}
        for name in [*old["files"], *recorded]:
            if recorded.get(name) != actual.get(name):
                raise Damaged.of(f"{side}/{name}")
        return
    manifest = layout.relative(layout.manifest)
    if manifest not in old["files"] or manifest in contents[side]:
        return
    if side == "after" or not _may_have_created_profile(fields, entry, layout, contents):
        raise Damaged.of(f"{side}/{manifest}")


def _may_have_created_profile(
    fields: Fields, entry: Path, layout: Layout, contents: dict[str, dict[str, bytes]]
) -> bool:
    """Tell whether all that a record without hashes holds fits a profile that did not exist before."""
    packages = mapping(fields["packages"])
    written = contents["after"].get(layout.relative(layout.manifest))
    if written is None or not Manifest.of(written).specs.keys() <= packages.keys():
        return False
    if any(packages.values()) or mapping(fields.get("pnpm")).get("present"):
        return False
    if any(name.isdecimal() and int(name) < int(entry.name) for name in os.listdir(entry.parent)):
        return False
    patch = layout.relative(layout.patch)
    template_header = EMPTY_PATCH.partition(b"\n")[0]
    return patch in contents["before"] or contents["after"].get(patch, b"").startswith(template_header)


def _check_pending_patch(old: Record, layout: Layout, contents: dict[str, dict[str, bytes]]) -> None:
    """Without hashes, a revert would take a patch file whose copy is lost for one that the change created."""
    patch = layout.relative(layout.patch)
    had_profile = layout.relative(layout.manifest) in contents["before"]
    if "hashes" not in old and had_profile and patch in contents["after"] and patch not in contents["before"]:
        raise Damaged.of(f"before/{patch}")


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

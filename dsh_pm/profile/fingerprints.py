"""Which files of a package are as they were installed, and which are the user's.

dshpm records a hash of each file that it installs. For other packages, pnpm's store knows the original.
"""

from __future__ import annotations

import hashlib
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, cast

from dsh_pm.formats import json_edit
from dsh_pm.pnpm import state
from dsh_pm.profile import files, receipts
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.package import Package
from dsh_pm.system import filesystem

_LARGE_BYTES = 1 << 20
_CODE_SUFFIXES = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx", ".map", ".node", ".wasm")
_USUAL_NAMES = ("cordis.patch.yml", "readme", "license", "licence", "changelog")


class Record(TypedDict):
    version: int
    release: str | None
    files: dict[str, str]


@dataclass(frozen=True)
class UserFiles:
    """What a package's folder holds that an install would not bring back. Paths start at that folder."""

    added: list[str]
    edited: list[str]
    unknown: list[str]
    """Nothing tells what the package came with, so any of these may be the user's."""

    def __bool__(self) -> bool:
        return bool(self.added or self.edited or self.unknown)

    @property
    def paths(self) -> list[str]:
        """The files to name and carry over. Of the unknown, code is left out: it could hide the new version's."""
        data_files = [path for path in self.unknown if _may_be_data(path)]
        return sorted([*self.added, *self.edited, *data_files])


def is_code(name: str) -> bool:
    """Tell whether a file of a package is code or a manifest, and so no data that the plugin writes."""
    return name == "package.json" or name.lower().endswith(_CODE_SUFFIXES)


def _may_be_data(path: str) -> bool:
    is_nested = not {"node_modules", ".git"}.isdisjoint(path.split("/"))
    return not (is_nested or is_code(path) or path.lower().startswith(_USUAL_NAMES))


def folder(layout: Layout) -> Path:
    return layout.own_records / "hashes"


def file(layout: Layout, name: str) -> Path:
    return folder(layout) / f"{name.replace('/', '+')}.json"


def hashes(package: Package) -> dict[str, str]:
    return {name: _hash(package.root / name) for name in sorted(files.names_under(package.root))}


def _hash(path: Path) -> str:
    with open(filesystem.unlimited(path), "rb", buffering=0) as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def take(package: Package) -> bytes:
    return json_edit.dump(Record(version=receipts.VERSION, release=package.version, files=hashes(package)))


def recorded(layout: Layout, package: Package) -> dict[str, str] | None:
    """Return the hashes from the install, or None if dshpm did not install this version or the record is damaged."""
    stored = files.JsonFile.read(file(layout, package.name))
    receipts.check_version(stored)
    if stored.data is None or any(receipts.faults(stored, Record)):
        return None
    record = cast(Record, stored.fields)
    if record["release"] != package.version:
        return None
    return record["files"]


def user_files(layout: Layout, names: Iterable[str]) -> dict[str, UserFiles]:
    """Return those of the entries of node_modules that hold files of the user's."""
    index = state.Index(layout.node_modules)
    holders = {}
    for name in dict.fromkeys(names):
        own = _compare(layout, index, name)
        if own:
            holders[name] = own
    return holders


def _compare(layout: Layout, index: state.Index, name: str) -> UserFiles:
    """Compare an entry of node_modules, and the packages nested in it, with what was installed."""
    result = UserFiles([], [], [])
    root = layout.node_modules / name
    if filesystem.is_link(root) or not root.is_dir():
        return result
    packages = index.folders(name)
    for package in packages:
        record = recorded(layout, Package(name, root)) if package == name else None
        listings = index.listings(package)
        for path in _own_files(layout.node_modules, package, packages):
            from_root = f"{package}/{path}".removeprefix(f"{name}/")
            if _is_original(root / from_root, path, record or {}, listings):
                continue
            if not listings and (record is None or "node_modules/" in path):
                result.unknown.append(from_root)
            elif path in (record or {}) or any(listing.has_path(path) for listing in listings):
                result.edited.append(from_root)
            else:
                result.added.append(from_root)
    return result


def _own_files(node_modules: Path, package: str, packages: list[str]) -> Iterator[str]:
    """Yield a package's files and links, without what pnpm has put into its own node_modules."""
    nested = [f"{other}/" for other in packages if other.startswith(f"{package}/")]
    made_by_pnpm = (*nested, f"{package}/node_modules/{state.BIN}/")
    for path, status in filesystem.entries_under(node_modules / package):
        is_file = stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)
        if is_file and not f"{package}/{path}".startswith(made_by_pnpm):
            yield path


def _is_original(file: Path, path: str, record: dict[str, str], listings: list[state.Listing]) -> bool:
    file = filesystem.unlimited(file)
    if filesystem.is_link(file):
        return False
    try:
        if path in record and _hash(file) == record[path]:
            return True
        # A database may be very large, so a large file is read only if the package had one of that name.
        is_large = file.stat().st_size > _LARGE_BYTES
        if not listings or (is_large and not any(listing.has_path(path) for listing in listings)):
            return False
        digest = state.digest_of(file)
    except OSError:
        return False
    return any(listing.has_file(path, digest) for listing in listings)

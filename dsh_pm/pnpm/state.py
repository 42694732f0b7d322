"""What pnpm has put into a node_modules folder, and what its store knows of those packages."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from dsh_pm.formats import json_edit
from dsh_pm.formats.values import Fields, TextError, mapping, sequence
from dsh_pm.pnpm import lock_file
from dsh_pm.pnpm.settings import package_of
from dsh_pm.system import filesystem

VIRTUAL_STORE = ".pnpm"
_MODULES_FILE = ".modules.yaml"
_INSTALLED_LOCK = f"{VIRTUAL_STORE}/lock.yaml"
INSTALL_RECORDS = (_MODULES_FILE, _INSTALLED_LOCK)
SHORTCUT = ".pnpm-workspace-state-v1.json"
STATE_FILES = (*INSTALL_RECORDS, SHORTCUT)
BIN = ".bin"
IGNORED = ".ignored"
"""The folder in node_modules to which pnpm moves what it did not install."""

OWN_COPIES = {"pnpm_config_package_import_method": "clone-or-copy"}
"""For pnpm's runs in the cache. Through a hard link, a change of a file's mode there would reach every profile."""

# An entry of the index is MessagePack. Each file is its path, a few field names, and its SHA-512 in hexadecimal.
_DIGEST = rb"\xd9\x80([0-9a-f]{128})"
_MOST_BYTES_BEFORE_DIGEST = 48
_UNPACKING_NS = 1_000_000_000


class Modules(NamedTuple):
    """What .modules.yaml says of a node_modules folder."""

    store: str
    is_hoisted: bool
    locations: dict[str, str]
    """pnpm's id of the package in each folder, which is relative to the project."""
    fields: Fields

    @property
    def has_usable_store(self) -> bool:
        """Its store is still there, in the format that pnpm 11 and 12 use."""
        return self.store.endswith("v11") and os.path.isdir(self.store)

    def owns(self, name: str) -> bool:
        return f"node_modules/{name}" in self.locations


def read(node_modules: Path) -> Modules | None:
    """Return None unless pnpm 11 or later, which writes JSON here, made the folder."""
    try:
        fields = json_edit.load((node_modules / _MODULES_FILE).read_bytes())
    except (OSError, TextError):
        return None
    ids = {}
    for package_id, folders in mapping(fields.get("hoistedLocations")).items():
        for folder in sequence(folders):
            ids[str(folder).replace("\\", "/")] = package_id
    return Modules(str(fields.get("storeDir")), fields.get("nodeLinker") == "hoisted", ids, fields)


def locations(node_modules: Path) -> dict[str, str]:
    """Return the id of each package that pnpm installed, by its folder."""
    modules = read(node_modules)
    return modules.locations if modules else {}


def installed_lock(node_modules: Path) -> bytes | None:
    """Return pnpm's own copy of the lock file. Where the real one is gone, it keeps each package as it is."""
    with suppress(OSError):
        return (node_modules / _INSTALLED_LOCK).read_bytes()
    return None


def same_store(node_modules: Path) -> dict[str, str]:
    """Return the variable that keeps pnpm on the folder's own store. With another one, it empties the folder."""
    modules = read(node_modules)
    if modules and modules.has_usable_store:
        return {"pnpm_config_store_dir": os.path.dirname(modules.store)}
    return {}


def records_for(source: Path, target: Path) -> dict[str, bytes]:
    """Return pnpm's records in one node_modules, as it would have written them in another."""
    records = {name: (source / name).read_bytes() for name in INSTALL_RECORDS if (source / name).is_file()}
    modules = read(source)
    if modules is None:
        return records
    # On Windows pnpm records this path in full, and refuses to work in a folder where it does not fit.
    virtual_store = str(modules.fields.get("virtualStoreDir"))
    if os.path.isabs(virtual_store):
        if Path(virtual_store).resolve() == source.resolve() / VIRTUAL_STORE:
            virtual_store = str(target.resolve() / VIRTUAL_STORE)
        records[_MODULES_FILE] = json_edit.dump({**modules.fields, "virtualStoreDir": virtual_store})
    return records


def top_level(location: str) -> str:
    """Return the entry of node_modules that holds a location."""
    return location.removeprefix("node_modules/").partition("/node_modules/")[0]


def changed(old: Mapping[str, str], new: Mapping[str, str]) -> set[str]:
    """Return the entries of node_modules in which two sets of locations differ."""
    return {top_level(location) for location, _id in old.items() ^ new.items()}


def installer_major(node_modules: Path) -> int | None:
    """Return the major version of the pnpm that made the folder. Older ones write YAML here, and newer ones JSON."""
    with suppress(OSError):
        match = re.search(rb'packageManager"?: *"?pnpm@(\d+)', (node_modules / _MODULES_FILE).read_bytes())
        if match:
            return int(match[1])
    return None


def names(node_modules: Path) -> list[str]:
    """Return every entry at the top level, by its package name."""
    packages: list[str] = []
    with suppress(FileNotFoundError, NotADirectoryError):
        for entry in sorted(os.listdir(node_modules)):
            if entry.startswith("@"):
                packages += [f"{entry}/{inner}" for inner in names(node_modules / entry)]
            elif not entry.startswith("."):
                packages.append(entry)
    return packages


def last_moved(node_modules: Path, name: str) -> Path | None:
    """Return the folder of this name that pnpm moved away last. If NAME is taken there, pnpm uses NAME_1, and so on."""
    copies = []
    for entry in names(node_modules / IGNORED):
        numbered = re.fullmatch(rf"{re.escape(name)}(?:_([0-9]+))?", entry)
        if numbered:
            path = node_modules / IGNORED / entry
            # A number can be free again, so it counts only where the times are equal.
            copies.append((path.lstat().st_ctime_ns, int(numbered[1] or 0), path))
    return max(copies)[-1] if copies else None


def clone(source: Path, target: Path) -> None:
    """Copy by hard links, which is cheap, and safe because pnpm replaces a package's files and never edits them."""
    _clone(filesystem.unlimited(source), filesystem.unlimited(target))


def _clone(source: Path, target: Path) -> None:
    if filesystem.is_link(source):
        filesystem.copy_link(source, target)
    elif not source.is_dir():
        filesystem.hard_link(str(source), str(target))
    elif source.name == BIN:
        filesystem.copy(source, target)  # pnpm does edit the scripts in here.
    else:
        target.mkdir()
        for entry in list(os.scandir(source)):
            if entry.is_file(follow_symlinks=False):
                filesystem.hard_link(entry.path, os.path.join(target, entry.name))
            else:
                _clone(source / entry.name, target / entry.name)


class Listing:
    """The files of one package, as pnpm fetched or built it."""

    def __init__(self, entry: bytes) -> None:
        self.count = 0
        self._entry = entry
        self._text_before: dict[str, list[bytes]] = {}
        start = 0
        for match in re.finditer(_DIGEST, entry):
            self._text_before.setdefault(match[1].decode(), []).append(entry[start : match.start()])
            self.count += 1
            start = match.end()

    @property
    def digests(self) -> list[str]:
        return list(self._text_before)

    def has_path(self, path: str) -> bool:
        return _packed(path) in self._entry

    def has_file(self, path: str, digest: str) -> bool:
        packed = _packed(path)
        reach = len(packed) + _MOST_BYTES_BEFORE_DIGEST
        return any(packed in text[-reach:] for text in self._text_before.get(digest, ()))


def _packed(path: str) -> bytes:
    """Return the path with its length in front, so that it cannot match the end of a longer one."""
    data = os.fsencode(path)
    if len(data) < 32:
        return bytes([0xA0 + len(data)]) + data
    return bytes([len(data) % 256]) + data


class Index:
    """The store's index, which knows the files that each package of a node_modules folder came with.

    Its format is pnpm's private one. Where it cannot be read, nothing is known, and the callers keep all files.
    """

    def __init__(self, node_modules: Path) -> None:
        self.node_modules = node_modules
        self.modules = read(node_modules)
        self.locations = self.modules.locations if self.modules else {}
        self._integrities = lock_file.integrities(installed_lock(node_modules) or b"")

    def folders(self, name: str) -> list[str]:
        """Return a package and the packages that pnpm nested in it, each by its path from node_modules."""
        folders = [name]
        for location in self.locations:
            if location.startswith(f"node_modules/{name}/"):
                folders.append(location.removeprefix("node_modules/"))
        return folders

    def listings(self, folder: str) -> list[Listing]:
        """Return nothing if the store does not know the package. A git package may be there built and unbuilt."""
        if not self.modules or not self.modules.owns(folder):
            return []
        package_id = self.locations[f"node_modules/{folder}"].partition("(")[0]
        # A key starts with the hash of the package's archive, or for a git package with its address.
        starts = [package_id[len(package_of(package_id)) + 1 :]]
        if package_id in self._integrities:
            starts.append(self._integrities[package_id])
        return [Listing(entry) for entry in _entries(Path(self.modules.store, "index.db"), starts)]

    def lacks_files(self, name: str) -> bool:
        """Tell whether a package that was not built has fewer files than it came with."""
        for folder in self.folders(name):
            counts = [listing.count for listing in self.listings(folder)]
            if counts and count_files(self.node_modules / folder) < min(counts):
                return True
        return False


def _entries(file: Path, starts: list[str]) -> list[bytes]:
    import sqlite3

    # Without `immutable`, even a reader makes two files beside the index. With it, a writer's log is not read.
    mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
    entries = []
    with suppress(sqlite3.Error, ValueError), closing(sqlite3.connect(f"{file.as_uri()}?{mode}", uri=True)) as index:
        for start in starts:
            query = "SELECT data FROM package_index WHERE key >= ? AND key < ?"
            for (entry,) in index.execute(query, (f"{start}\t", f"{start}\n")):
                entries.append(entry)
    return entries


def count_files(folder: Path) -> int:
    return sum(len(names) for _parent, _folders, names in filesystem.walk(folder))


def digest_of(file: Path) -> str:
    with open(filesystem.unlimited(file), "rb", buffering=0) as content:
        return hashlib.file_digest(content, "sha512").hexdigest()


def protect_edits(node_modules: Path, names: list[str]) -> None:
    """Take each file that was edited in these packages out of the store, before pnpm fetches them again.

    pnpm installs by hard links, so a file that is edited in place is also the store's file. pnpm 12 would repair it
    there, and so erase the edit in the profile. The store's file is spoiled anyway, and pnpm fetches it anew.
    """
    index = Index(node_modules)
    if not index.modules:
        return
    content = Path(index.modules.store, "files")
    for name in names:
        if filesystem.is_link(node_modules / name):
            continue
        for folder in index.folders(name):
            with suppress(OSError):
                _delete_edited_links(index, folder, content)


def _delete_edited_links(index: Index, folder: str, content: Path) -> None:
    root = index.node_modules / folder
    # The files of a package are no newer than its folder, than pnpm's last run, or than the end of its unpacking.
    installed_ns = min(
        root.stat().st_mtime_ns,
        (index.node_modules / _MODULES_FILE).stat().st_mtime_ns,
        (root / "package.json").stat().st_mtime_ns + _UNPACKING_NS,
    )
    edited = []
    for path, status in filesystem.entries_under(root):
        if status.st_mtime_ns <= installed_ns and path != "package.json":
            continue
        file = filesystem.unlimited(root / path)
        if file.is_file() and file.stat().st_nlink > 1 and not _stored(content, digest_of(file)):
            edited.append(file)
    if not edited:
        return
    for listing in index.listings(folder):
        for digest in listing.digests:
            for stored in _stored(content, digest):
                if any(map(stored.samefile, edited)):
                    filesystem.delete(stored)


def _stored(content: Path, digest: str) -> list[Path]:
    plain = content / digest[:2] / digest[2:]
    return [file for file in (plain, Path(f"{plain}-exec")) if file.exists()]

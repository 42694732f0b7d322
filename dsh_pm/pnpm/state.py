"""What pnpm has put into a node_modules folder."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dsh_pm.dataclasses import dataclass
from dsh_pm.formats import json_edit
from dsh_pm.formats.values import Fields, TextError, mapping, sequence
from dsh_pm.lazy import shutil
from dsh_pm.system import filesystem

VIRTUAL_STORE = ".pnpm"
INSTALL_RECORDS = (".modules.yaml", f"{VIRTUAL_STORE}/lock.yaml")
SHORTCUT = ".pnpm-workspace-state-v1.json"
STATE_FILES = (*INSTALL_RECORDS, SHORTCUT)
BIN = ".bin"


@dataclass(frozen=True)
class Modules:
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
    """None unless pnpm 11 or later, which writes JSON here, made the folder."""
    try:
        fields = json_edit.load((node_modules / STATE_FILES[0]).read_bytes())
    except (OSError, TextError):
        return None
    hoisted = mapping(fields.get("hoistedLocations"))
    locations = {str(each).replace("\\", "/"): key for key, paths in hoisted.items() for each in sequence(paths)}
    return Modules(str(fields.get("storeDir")), fields.get("nodeLinker") == "hoisted", locations, fields)


def installed_lock(node_modules: Path) -> bytes | None:
    """Return pnpm's own copy of the lock file. Where the real one is gone, it keeps each package as it is."""
    try:
        return (node_modules / INSTALL_RECORDS[1]).read_bytes()
    except OSError:
        return None


def same_store(node_modules: Path) -> dict[str, str]:
    """The variable that keeps pnpm on the folder's own store. With another one, it empties the folder."""
    made = read(node_modules)
    return {"pnpm_config_store_dir": os.path.dirname(made.store)} if made and made.has_usable_store else {}


def records_for(source: Path, target: Path) -> dict[str, bytes]:
    """pnpm's records in one node_modules, as it would have written them in another."""
    records = {name: (source / name).read_bytes() for name in INSTALL_RECORDS if (source / name).is_file()}
    # On Windows pnpm records this path in full, and refuses to work in a folder where it does not fit.
    if (made := read(source)) and os.path.isabs(path := str(made.fields.get("virtualStoreDir"))):
        own = target.resolve() / VIRTUAL_STORE if Path(path).resolve() == source.resolve() / VIRTUAL_STORE else path
        records[INSTALL_RECORDS[0]] = json_edit.dump({**made.fields, "virtualStoreDir": str(own)})
    return records


def top_level(location: str) -> str:
    """The entry of node_modules that holds a location."""
    return location.removeprefix("node_modules/").partition("/node_modules/")[0]


def changed(old: Mapping[str, str], new: Mapping[str, str]) -> set[str]:
    """The entries of node_modules in which two sets of locations differ."""
    return {top_level(location) for location, _id in old.items() ^ new.items()}


def installer_major(node_modules: Path) -> int | None:
    """The major version of the pnpm that made the folder. Older ones write YAML here, and newer ones JSON."""
    with suppress(OSError):
        if found := re.search(rb'packageManager"?: *"?pnpm@(\d+)', (node_modules / STATE_FILES[0]).read_bytes()):
            return int(found[1])
    return None


def names(node_modules: Path) -> list[str]:
    """Every entry at the top level, by its package name."""
    found: list[str] = []
    with suppress(FileNotFoundError, NotADirectoryError):
        for entry in sorted(os.listdir(node_modules)):
            if entry.startswith("@"):
                found += [f"{entry}/{inner}" for inner in names(node_modules / entry)]
            elif not entry.startswith("."):
                found.append(entry)
    return found


def clone(source: Path, target: Path) -> None:
    """Copy by hard links, which is cheap, and safe because pnpm replaces a package's files and never edits them."""
    _clone(filesystem.unlimited(source), filesystem.unlimited(target))


def _clone(source: Path, target: Path) -> None:
    if filesystem.is_link(source):
        filesystem.link_folder(os.readlink(source), target)
    elif not source.is_dir():
        _link_file(str(source), str(target))
    elif source.name == BIN:
        shutil.copytree(source, target, symlinks=True)  # pnpm does edit the scripts in here.
    else:
        target.mkdir()
        for entry in list(os.scandir(source)):
            if entry.is_file(follow_symlinks=False):
                _link_file(entry.path, os.path.join(target, entry.name))
            else:
                _clone(source / entry.name, target / entry.name)


def _link_file(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)

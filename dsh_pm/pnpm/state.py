"""What pnpm has put into a node_modules folder."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dsh_pm.formats import json_edit
from dsh_pm.formats.values import TextError, mapping

STATE_FILES = (".modules.yaml", ".pnpm-workspace-state-v1.json", ".pnpm/lock.yaml")


@dataclass(frozen=True, eq=False)
class Modules:
    store: str
    is_hoisted: bool
    locations: dict[str, str]
    """pnpm's id of the package in each folder, which is relative to the project."""

    def owns(self, name: str) -> bool:
        return f"node_modules/{name}" in self.locations


def read(node_modules: Path) -> Modules | None:
    """None unless pnpm 11 or later, which writes JSON here, made the folder."""
    try:
        fields = json_edit.load((node_modules / STATE_FILES[0]).read_bytes())
    except (OSError, TextError):
        return None
    hoisted = mapping(fields.get("hoistedLocations"))
    locations = {folder.replace("\\", "/"): key for key, folders in hoisted.items() for folder in folders}
    return Modules(str(fields.get("storeDir")), fields.get("nodeLinker") == "hoisted", locations)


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


def is_link(path: Path) -> bool:
    """True of symbolic links, and of the junctions that pnpm makes on Windows."""
    try:
        os.readlink(path)
    except (OSError, ValueError):
        return False
    return True


def link(target: str, path: Path) -> None:
    """Link a folder as pnpm does. A junction needs no privilege, where a symbolic link on Windows does."""
    if sys.platform == "win32":
        import _winapi  # noqa: PLC0415  It exists only there.

        _winapi.CreateJunction(os.path.join(path.parent, target.removeprefix("\\\\?\\")), str(path))
    else:
        os.symlink(target, path)

"""The whole profile as it was after a change: what `restore` goes back to, and what others' edits are measured from.

Contents lie once each in `kept/`. A package that pnpm can install again is only named, so that a change never has to
read node_modules.
"""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypedDict, cast

from dsh_pm.dataclasses import dataclass
from dsh_pm.lazy import hashlib
from dsh_pm.pnpm import lock_file
from dsh_pm.pnpm import state as pnpm_state
from dsh_pm.profile import files, history, receipts
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.profile.manifest import Manifest
from dsh_pm.profile.package import Package
from dsh_pm.system import filesystem

FILE = "state.json"
NOT_KEPT = ""
_MAX_FILES, _MAX_BYTES = 10_000, 100 << 20
"""A larger hand-copied folder is not kept."""
_OWN_FILE = re.compile(rb"""(?:[\s"']\./|file:(?=%b/))([^\s"',}\]]+\.(?:[cm]?[jt]s|tgz))\b""" % ARCHIVES.encode())


class State(TypedDict):
    version: int
    time_ns: int
    files: dict[str, str]
    """Each file's name in `kept/`, by its path from the home."""
    packages: dict[str, str | None]
    """All at the top of node_modules, with the version for the profile's own dependencies."""
    copies: dict[str, str]
    """The name in `kept/` of each package that pnpm cannot install again."""
    links: dict[str, str]
    errors: list[str]
    """The keys of those that it had, which a restore may bring back."""


@dataclass(frozen=True)
class Scan:
    state: State
    contents: dict[Path, bytes | None]
    """Without the archives, which never change."""


def kept(layout: Layout) -> Path:
    return layout.own_records / "kept"


def fixed_files(layout: Layout) -> list[Path]:
    """Those whose absence is recorded too."""
    own = [layout.manifest, layout.patch, layout.workspace, layout.lock, layout.compatibility, layout.folder / ".npmrc"]
    return [*own, layout.home_patch, layout.receipts, layout.preset_receipts]


def is_archive(layout: Layout, path: Path) -> bool:
    return path.parent == layout.folder / ARCHIVES


def name_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest() + ("x" if isinstance(data, files.Executable) else "")


def scan(layout: Layout, errors: Sequence[str]) -> Scan:
    contents = {path: files.read(path) for path in fixed_files(layout)}
    names: dict[Path, str] = {}
    for path in _other_files(layout, contents):
        with suppress(OSError):  # Too large, or a folder.
            if not is_archive(layout, path):
                contents[path] = files.read(path)
            elif path.is_file():
                names[path] = path.name
    names |= {path: name_of(data) for path, data in contents.items() if data is not None}
    specs, folder = Manifest.of(contents[layout.manifest]).specs, layout.node_modules
    present = pnpm_state.names(folder)
    links = {name: os.readlink(folder / name) for name in present if filesystem.is_link(folder / name)}
    copied = hand_copied(layout, [name for name in present if name not in links], specs, contents[layout.lock])
    state = State(
        version=receipts.VERSION,
        time_ns=time.time_ns(),
        files={layout.relative(path): name for path, name in names.items()},
        packages={name: Package(name, folder / name).version if name in specs else None for name in present},
        copies={name: signature(folder / name) for name in copied},
        links=links,
        errors=list(errors),
    )
    return Scan(state, contents)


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
    made = pnpm_state.read(layout.node_modules)
    unknown = {name for name in names if not (made and made.owns(name))}
    unknown -= lock_file.package_names(lock) if unknown and pnpm_state.installer_major(layout.node_modules) else set()
    local = {name for name, spec in specs.items() if spec.startswith("file:")}
    own = {name for name in local if specs[name].startswith(f"file:{ARCHIVES}/")}
    return [name for name in names if name in unknown | local - own]


def is_folder_copy(spec: str) -> bool:
    return spec.startswith("file:") and not spec.endswith((".tgz", ".tar", ".tar.gz"))


def signature(root: Path) -> str:
    """It changes when a file in the folder does, and reads none of them."""
    digest, size = hashlib.sha256(os.fsencode(root.name)), 0
    for count, (name, status) in enumerate(filesystem.entries_under(root)):
        if count >= _MAX_FILES or (size := size + status.st_size) > _MAX_BYTES:
            return NOT_KEPT
        stamp = (status.st_size, status.st_mtime_ns) if stat.S_ISREG(status.st_mode) else None
        digest.update(ascii((name, stamp)).encode())
    return digest.hexdigest()[:32]


def load(snapshot: Snapshot) -> State | None:
    """None if it is damaged, or if the first release made the change."""
    file = files.JsonFile.read(snapshot.folder / FILE)
    receipts.check_version(file)
    if file.data is None or any(receipts.faults(file, State)):
        return None
    state = cast(State, file.fields)
    names = [*state["files"], *state["files"].values(), *state["packages"], *state["links"], *state["copies"]]
    return state if all(map(history.is_inside, [*names, *filter(None, state["copies"].values())])) else None


def contents(layout: Layout, state: State) -> dict[Path, bytes | None] | None:
    """The files but for the archives. None if a copy is lost or damaged."""
    found: dict[Path, bytes | None] = dict.fromkeys(fixed_files(layout))
    for relative, name in state["files"].items():
        if not is_archive(layout, path := layout.home / relative):
            found[path] = data = files.read(kept(layout) / name)
            if data is None or name_of(data).rstrip("x") != name.rstrip("x"):
                return None
    return found


def reconstructed(layout: Layout, snapshot: Snapshot, others: Sequence[Snapshot]) -> dict[Path, bytes | None]:
    """For a change with no state: each file as that change or an earlier one left it, or as a later one found it."""
    later = [each for each in others if each.id > snapshot.id]
    earlier = [each for each in others if each.id < snapshot.id]
    found = {name: each.copy("before", name) for each in reversed(later) for name in each.paths}
    found |= {name: each.copy("after", name) for each in (*earlier, snapshot) for name in each.paths}
    return {layout.home / name: data for name, data in found.items()}


def presets_of_others(layout: Layout, contents: Mapping[Path, bytes | None]) -> set[str]:
    """Those that other profiles had installed, and this one had not."""
    known = receipts.presets(files.JsonFile.read(layout.preset_receipts, contents.get))
    return {name for name, each in known.items() if each.get("profiles") and layout.name not in each["profiles"]}

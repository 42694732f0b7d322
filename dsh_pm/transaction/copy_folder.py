"""Copying a profile's folder with its installed packages, so that the copy needs neither pnpm nor the network."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from dsh_pm.pnpm import state
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.system import filesystem
from dsh_pm.transaction import writes

_LEFT_OUT = (".plugin-manager", "cordis.yml")
"""DSH writes these for the profile that runs."""


class FolderCopy:
    """Files are real copies, so that an edit of one profile never reaches the other."""

    def __init__(self, source: Layout, target: Layout, staging: Path) -> None:
        self.source, self.target, self.staging = source, target, staging
        self.junctions: list[tuple[str, Path]] = []
        """Links for Windows, which can be made only once the folder that they lead into is in its place."""

    def prepare(self, contents: Mapping[Path, bytes | None]) -> None:
        """Fill the staging folder. `contents` replace the source's files of the same name.

        One of DSH's own profiles may not have a folder yet, and is then all in `contents`.
        """
        source = self.source
        self.staging.mkdir(parents=True)
        own = {path.name: data for path, data in contents.items() if path.parent == self.target.folder}
        for name, data in own.items():
            if data is not None:
                mode = path.stat().st_mode & 0o777 | 0o200 if (path := source.folder / name).exists() else 0o644
                writes.create(self.staging / name, data, mode)
        if not source.folder.exists():
            return
        shutil.copymode(source.folder, self.staging)
        for path in source.folder.iterdir():
            if own.get(path.name) is None and path.name not in _LEFT_OUT and not source.is_lock(path):
                # Later changes write into these two, so the profiles cannot share them through a link.
                is_written = path.name in (source.node_modules.name, ARCHIVES)
                self._copy(path.resolve() if is_written else path, Path(path.name))
        for name in state.STATE_FILES[:2]:
            if (file := self.staging / source.node_modules.name / name).is_file() and not file.is_symlink():
                file.write_bytes(self._with_new_folder(file.read_bytes()))

    def _with_new_folder(self, data: bytes) -> bytes:
        """pnpm names the project's folder in its records, and rebuilds a node_modules that names another."""
        old, new = (
            json.dumps(str(each.folder.resolve()), ensure_ascii=False)[:-1] for each in (self.source, self.target)
        )
        for end in ('"', "/", "\\"):
            data = data.replace(os.fsencode(old + end), os.fsencode(new + end))
        return data

    def _copy(self, path: Path, relative: Path) -> None:
        copy = self.staging / relative
        if filesystem.is_link(path):
            self._link(path, relative)
        elif (long := filesystem.unlimited(path)).is_dir():
            filesystem.unlimited(copy).mkdir()
            for name in os.listdir(long):
                self._copy(path / name, relative / name)
            shutil.copymode(long, filesystem.unlimited(copy))
        elif long.is_file():
            shutil.copy2(long, filesystem.unlimited(copy))

    def _link(self, path: Path, relative: Path) -> None:
        """A link into the source leads into the copy. Any other leads where it did."""
        written = os.readlink(path).removeprefix("\\\\?\\")
        goal = Path(os.path.normpath(path.parent.resolve() / written))
        source, target = self.source, self.target.folder.resolve()
        places = {
            source.node_modules.resolve(): target / source.node_modules.name,
            source.folder.resolve(): target,
            source.folder: target,
        }
        goal = next((new / goal.relative_to(old) for old, new in places.items() if goal.is_relative_to(old)), goal)
        text = str(goal) if os.path.isabs(written) else os.path.relpath(goal, (target / relative).parent)
        if os.name == "nt" and path.is_dir():
            self.junctions.append((text, self.target.folder / relative))
        else:
            os.symlink(text, self.staging / relative)

    def finish(self) -> None:
        for text, path in self.junctions:
            filesystem.link_folder(text, path)

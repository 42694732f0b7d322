"""The transaction for a whole profile. One rename makes the change, so a kill leaves the profile whole or absent."""

from __future__ import annotations

import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

from dsh_pm.changes.plan import FolderPlan, require_free
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.language import _
from dsh_pm.pnpm import state
from dsh_pm.profile import history
from dsh_pm.profile.history import Move
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.system import context, filesystem
from dsh_pm.transaction import journal, lock, writes
from dsh_pm.transaction.base import T, Transaction, Verifier

_LEFT_OUT = (".plugin-manager", "cordis.yml")
"""DSH writes these for the profile that runs."""


class MoveFolder(Transaction):
    plan: FolderPlan
    staging: Path
    """The folder in which a copy is put together."""

    def paths_to_replace(self) -> list[Path]:
        paths = super().paths_to_replace()
        if not self.plan.move.arrives:
            paths.append(self.layout.folder)
        return paths

    def begin(self, summary: str) -> bool:
        plan = self.plan
        if plan.source and _is_busy(plan.source):
            return False
        if plan.move.arrives:
            require_free(self.layout)
        if plan.source:
            delete_staging(self.layout)
            with context.step(_("Copying profile {name}").format(name=plan.source.name)):
                self._stage_copy(plan.source)
            # `dsh plugin` may have written to the source meanwhile, since that profile is not locked.
            if _is_busy(plan.source) or plan.before.disk.is_stale():
                return False
        self.snapshot = journal.begin(plan, summary, during={}, pnpm=None)
        return True

    def change(self, verify: Verifier[T] | None) -> T | None:
        plan = self.plan
        self._write_result(without=[path for path in plan.files if self.layout.folder in path.parents])
        _rename(plan.move, self.layout)
        real = Profile(self.layout, plan.after.host)
        # Only a copy is judged. An undo brings back what was there, right or wrong.
        if plan.source:
            self._refuse_new_errors(real)
        if verify and plan.move.arrives:
            return verify(real)
        return None

    def put_back(self) -> list[Finding]:
        move = self.plan.move
        if move.is_made(self.layout):
            _rename(move._replace(arrives=not move.arrives), self.layout)
        return super().put_back()

    def close(self) -> None:
        delete_staging(self.layout)

    def _stage_copy(self, source: Layout) -> None:
        """Fill the staging folder with real copies, so that an edit of one profile never reaches the other.

        One of DSH's own profiles may not have a folder yet, and is then all in the plan.
        """
        self.staging = self.plan.move.aside(self.layout)
        self.staging.mkdir(parents=True)
        written = set()
        for path, data in self.plan.after.edits.items():
            if path.parent == self.layout.folder and data is not None:
                mode = filesystem.mode_of(source.folder / path.name) or 0o644
                writes.create(self.staging / path.name, data, (mode & 0o777) | 0o200)
                written.add(path.name)
        if not source.folder.exists():
            return
        shutil.copymode(source.folder, self.staging)
        for path in source.folder.iterdir():
            if path.name in written or path.name in _LEFT_OUT or source.is_lock(path):
                continue
            # Later changes write into these two, so the profiles cannot share them through a link.
            is_written_later = path.name in (source.node_modules.name, ARCHIVES)
            self._copy(source, path.resolve() if is_written_later else path, Path(path.name))
        for name in state.INSTALL_RECORDS:
            file = self.staging / source.node_modules.name / name
            if file.is_file() and not file.is_symlink():
                filesystem.write(file, _with_new_folder(file.read_bytes(), source, self.layout))

    def _copy(self, source: Layout, path: Path, relative: Path) -> None:
        original = filesystem.unlimited(path)
        copy = filesystem.unlimited(self.staging / relative)
        if filesystem.is_link(path):
            filesystem.copy_link(original, copy, _link_target(path, relative, source, self.layout))
        elif original.is_dir():
            copy.mkdir()
            for name in os.listdir(original):
                self._copy(source, path / name, relative / name)
            shutil.copymode(original, copy)
        elif original.is_file():
            shutil.copy2(original, copy)


def _is_busy(source: Layout) -> bool:
    return lock.is_held(source) or history.interrupted(source) is not None


def _rename(move: Move, layout: Layout) -> None:
    """Move the folder. The profile's lock lies in it, and so ends here. The lock of the home is still held."""
    aside = move.aside(layout)
    if move.arrives:
        _delete_locks(layout, layout.folder)
        with suppress(FileNotFoundError):
            layout.folder.rmdir()
        filesystem.rename(aside, layout.folder)
    else:
        aside.parent.mkdir(parents=True, exist_ok=True)
        real_folder = layout.folder.resolve() if filesystem.is_link(layout.folder) else aside
        filesystem.rename(layout.folder, aside)
        _delete_locks(layout, real_folder)


def _delete_locks(layout: Layout, folder: Path) -> None:
    for path in folder.glob("*"):
        if layout.is_lock(path):
            filesystem.delete(path)


def delete_staging(layout: Layout) -> None:
    """Delete a copy that never arrived."""
    staging = Move(True, history.NEW_COPY).aside(layout)
    with suppress(OSError):
        filesystem.delete(staging)
        if os.path.isdir(staging.parent):
            writes.remove_empty_folders(staging.parent, layout.home)


def _with_new_folder(data: bytes, source: Layout, target: Layout) -> bytes:
    """Put the copy's folder into a record of pnpm's, since pnpm rebuilds a node_modules that names another."""
    old = json.dumps(str(source.folder.resolve()), ensure_ascii=False).removesuffix('"')
    new = json.dumps(str(target.folder.resolve()), ensure_ascii=False).removesuffix('"')
    for end in ('"', "/", "\\"):
        data = data.replace(os.fsencode(old + end), os.fsencode(new + end))
    return data


def _link_target(link: Path, relative: Path, source: Layout, target: Layout) -> str:
    """Return what the copy of a link holds. One into the source leads into the copy, and any other where it did."""
    written = filesystem.ordinary(os.readlink(filesystem.unlimited(link)))
    goal = Path(os.path.normpath(link.parent.resolve() / written))
    folder = target.folder.resolve()
    places = {
        source.node_modules.resolve(): folder / source.node_modules.name,
        source.folder.resolve(): folder,
        source.folder: folder,
    }
    for old, new in places.items():
        if goal.is_relative_to(old):
            goal = new / goal.relative_to(old)
            break
    # Windows needs no privilege for a link with an absolute path.
    if os.path.isabs(written) or os.name == "nt":
        return str(goal)
    return os.path.relpath(goal, (folder / relative).parent)

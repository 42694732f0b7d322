"""The transaction for a whole profile. One rename makes the change, so a kill leaves the profile whole or absent."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dsh_pm.changes.plan import FolderPlan, require_free
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.language import _
from dsh_pm.pnpm import state
from dsh_pm.profile import history
from dsh_pm.profile.history import FolderMove, Move, Snapshot
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.system import context, filesystem
from dsh_pm.transaction import journal, lock, writes
from dsh_pm.transaction.base import Transaction, Verifier

_LEFT_OUT = (".plugin-manager", "cordis.yml")
"""DSH writes these for the profile that runs."""


class MoveFolder(Transaction):
    plan: FolderPlan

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
            _delete_staging(self.layout)
            copy = FolderCopy(plan.source, self.layout, plan.move.aside(self.layout))
            with context.step(_("Copying profile {name}").format(name=plan.source.name)):
                copy.prepare(plan.after.edits)
            # `dsh plugin` may have written to the source meanwhile, since that profile is not locked.
            if _is_busy(plan.source) or plan.before.disk.is_stale():
                return False
        move = FolderMove(arrives=plan.move.arrives, slot=plan.move.slot)
        self.snapshot = journal.begin(plan, summary, during={}, pnpm=None, move=move)
        return True

    def change(self, verify: Verifier | None) -> None:
        plan = self.plan
        outside = {}
        for path, (_old, new) in plan.files.items():
            if self.layout.folder not in path.parents:
                outside[path] = new
        for path, data in writes.in_safe_order(self.layout, outside):
            writes.put(self.layout, path, data, mode=plan.modes.get(path))
        _rename(plan.move, self.layout)
        real = Profile(self.layout, plan.after.host)
        # Only a copy is judged. An undo brings back what was there, right or wrong.
        if plan.source:
            self._refuse_new_errors(real)
        if verify and plan.move.arrives:
            verify(real)

    def finish(self) -> None:
        journal.finish(self.snapshot, self.layout)

    def put_back(self) -> list[Finding]:
        move = self.plan.move
        if move.is_made(self.layout):
            _rename(move._replace(arrives=not move.arrives), self.layout)
        return super().put_back()

    def close(self) -> None:
        _delete_staging(self.layout)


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


def finish_killed(snapshot: Snapshot, layout: Layout) -> bool:
    """Record a killed change as made if it came as far as its rename. False if it is to be reverted."""
    move = history.move_of(snapshot)
    is_made = move is not None and move.is_made(layout)
    if is_made:
        journal.finish_killed(snapshot, layout)
    _delete_staging(layout)
    return is_made


def _delete_staging(layout: Layout) -> None:
    """Delete a copy that never arrived."""
    staging = Move(True, history.NEW_COPY).aside(layout)
    with suppress(OSError):
        filesystem.delete(staging)
        if os.path.isdir(staging.parent):
            writes.remove_empty_folders(staging.parent, layout.home)


class FolderCopy:
    """Files are real copies, so that an edit of one profile never reaches the other."""

    def __init__(self, source: Layout, target: Layout, staging: Path) -> None:
        self.source = source
        self.target = target
        self.staging = staging

    def prepare(self, contents: Mapping[Path, bytes | None]) -> None:
        """Fill the staging folder. `contents` replace the source's files of the same name.

        One of DSH's own profiles may not have a folder yet, and is then all in `contents`.
        """
        source = self.source
        self.staging.mkdir(parents=True)
        written = set()
        for path, data in contents.items():
            if path.parent != self.target.folder or data is None:
                continue
            original = source.folder / path.name
            mode = filesystem.mode_of(original) or 0o644
            writes.create(self.staging / path.name, data, (mode & 0o777) | 0o200)
            written.add(path.name)
        if not source.folder.exists():
            return
        shutil.copymode(source.folder, self.staging)
        for path in source.folder.iterdir():
            if path.name in written or path.name in _LEFT_OUT or source.is_lock(path):
                continue
            if path.name in (source.node_modules.name, ARCHIVES):
                # Later changes write into these two, so the profiles cannot share them through a link.
                self._copy(path.resolve(), Path(path.name))
            else:
                self._copy(path, Path(path.name))
        for name in state.STATE_FILES[:2]:
            file = self.staging / source.node_modules.name / name
            if file.is_file() and not file.is_symlink():
                filesystem.write(file, self._with_new_folder(file.read_bytes()))

    def _with_new_folder(self, data: bytes) -> bytes:
        """Put the copy's folder into a record of pnpm's, since pnpm rebuilds a node_modules that names another."""
        old = json.dumps(str(self.source.folder.resolve()), ensure_ascii=False).removesuffix('"')
        new = json.dumps(str(self.target.folder.resolve()), ensure_ascii=False).removesuffix('"')
        for end in ('"', "/", "\\"):
            data = data.replace(os.fsencode(old + end), os.fsencode(new + end))
        return data

    def _copy(self, path: Path, relative: Path) -> None:
        original = filesystem.unlimited(path)
        copy = filesystem.unlimited(self.staging / relative)
        if filesystem.is_link(path):
            self._link(path, relative)
        elif original.is_dir():
            copy.mkdir()
            for name in os.listdir(original):
                self._copy(path / name, relative / name)
            shutil.copymode(original, copy)
        elif original.is_file():
            shutil.copy2(original, copy)

    def _link(self, path: Path, relative: Path) -> None:
        """Copy a link. One into the source then leads into the copy, and any other leads where it did."""
        written = filesystem.ordinary(os.readlink(filesystem.unlimited(path)))
        goal = Path(os.path.normpath(path.parent.resolve() / written))
        source = self.source
        target = self.target.folder.resolve()
        places = {
            source.node_modules.resolve(): target / source.node_modules.name,
            source.folder.resolve(): target,
            source.folder: target,
        }
        for old, new in places.items():
            if goal.is_relative_to(old):
                goal = new / goal.relative_to(old)
                break
        text = str(goal)
        # Windows needs no privilege for a link with an absolute path.
        if not os.path.isabs(written) and os.name != "nt":
            text = os.path.relpath(goal, (target / relative).parent)
        filesystem.copy_link(filesystem.unlimited(path), filesystem.unlimited(self.staging / relative), text)

"""The transaction for a whole profile. One rename makes the change, so a kill leaves the profile whole or absent."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from dsh_pm.diagnostics.finding import Finding
from dsh_pm.language import _
from dsh_pm.planning import folder_plan
from dsh_pm.planning.folder_plan import FolderPlan
from dsh_pm.profile import history, moves
from dsh_pm.profile.history import FolderMove, Snapshot
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.moves import Move
from dsh_pm.system import filesystem, progress
from dsh_pm.transaction import copy_folder, journal, lock, writes
from dsh_pm.transaction.base import Transaction, Verifier


class MoveFolder(Transaction):
    plan: FolderPlan
    copy: copy_folder.FolderCopy | None = None

    def begin(self, summary: str) -> bool:
        plan = self.plan
        if plan.source and _is_busy(plan.source):
            return False
        if plan.move.arrives:
            folder_plan.require_free(self.layout)
        if plan.source:
            _sweep(self.layout)
            self.copy = copy_folder.FolderCopy(plan.source, self.layout, plan.move.aside(self.layout))
            with progress.step(_("Copying profile {name}").format(name=plan.source.name)):
                self.copy.prepare(plan.after.edits)
            # `dsh plugin` may have written to the source meanwhile, since that profile is not locked.
            if _is_busy(plan.source) or plan.before.disk.is_stale():
                return False
        self.snapshot = journal.begin(
            plan, summary, {}, None, FolderMove(arrives=plan.move.arrives, slot=plan.move.slot)
        )
        return True

    def change(self, verify: Verifier | None) -> None:
        plan = self.plan
        outside = {path: new for path, (_old, new) in plan.files.items() if self.layout.folder not in path.parents}
        for path, data in writes.in_safe_order(self.layout, outside):
            writes.put(self.layout, path, data, mode=plan.modes.get(path))
        _rename(plan.move, self.layout)
        real = Profile(self.layout, plan.after.host)
        # Only a copy is judged. An undo brings back what was there, right or wrong.
        if self.copy:
            self.copy.finish()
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
        _sweep(self.layout)


def _is_busy(source: Layout) -> bool:
    return lock.is_held(source) or history.interrupted(source) is not None


def _rename(move: Move, layout: Layout) -> None:
    """The profile's lock lies in its folder, so it ends here. The lock of the home is still held."""
    aside = move.aside(layout)
    if move.arrives:
        _delete_locks(layout, layout.folder)
        with suppress(FileNotFoundError):
            layout.folder.rmdir()
        filesystem.rename(aside, layout.folder)
    else:
        aside.parent.mkdir(parents=True, exist_ok=True)
        linked = layout.folder.resolve() if filesystem.is_link(layout.folder) else None
        filesystem.rename(layout.folder, aside)
        _delete_locks(layout, linked or aside)


def _delete_locks(layout: Layout, folder: Path) -> None:
    for path in filter(layout.is_lock, folder.glob("*")):
        filesystem.delete(path)


def finish_killed(snapshot: Snapshot, layout: Layout) -> bool:
    """Record a killed change as made if it came as far as its rename. False if it is to be reverted."""
    move = moves.of(snapshot)
    if is_made := bool(move and move.is_made(layout)):
        journal.finish_killed(snapshot, layout)
    _sweep(layout)
    return is_made


def _sweep(layout: Layout) -> None:
    """Delete a copy that never arrived."""
    staging = Move(True, moves.NEW_COPY).aside(layout)
    with suppress(OSError):
        filesystem.delete(staging)
        if os.path.isdir(staging.parent):
            writes.remove_empty_folders(staging.parent, layout.home)

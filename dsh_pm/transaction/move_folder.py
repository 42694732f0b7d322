"""The transaction for a whole profile. One rename makes the change, so a kill leaves the profile whole or absent."""

from __future__ import annotations

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from dsh_pm.diagnostics import history as codes
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.language import _
from dsh_pm.planning import folder_plan
from dsh_pm.planning import plan as plans
from dsh_pm.planning.folder_plan import FolderPlan
from dsh_pm.profile import history, moves
from dsh_pm.profile.history import FolderMove, Snapshot
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.moves import Move
from dsh_pm.system import filesystem, process, progress
from dsh_pm.transaction import apply as transaction
from dsh_pm.transaction import copy_folder, journal, lock, revert, writes


def apply(plan: FolderPlan, summary: str, verify: transaction.Verifier | None = None) -> int | None:
    """Return the id of the change, or None if a profile is no longer as the plan found it."""
    layout = plan.after.layout
    with ExitStack() as until_unlocked, lock.locked(layout), ExitStack() as cleanup:
        if _is_stale(plan):
            return None
        if plan.move.arrives:
            folder_plan.require_free(layout)
        cleanup.callback(_sweep, layout)
        copy = _prepared_copy(plan, plan.source) if plan.source else None
        # `dsh plugin` may have written to the source meanwhile, since that profile is not locked.
        if plan.source and _is_stale(plan):
            return None
        snapshot = journal.begin(plan, summary, {}, None, FolderMove(arrives=plan.move.arrives, slot=plan.move.slot))
        try:
            _change(plan)
            if copy:
                copy.finish()
            _verify(plan, verify)
            until_unlocked.enter_context(process.uninterrupted())
            journal.finish(snapshot, layout)
        except BaseException as error:
            until_unlocked.enter_context(process.uninterrupted())
            _put_back(plan, snapshot, error)
            raise
        journal.tidy(snapshot, layout)
        return snapshot.id


def _is_stale(plan: FolderPlan) -> bool:
    source = plan.source
    is_busy = source is not None and (lock.is_held(source) or history.interrupted(source) is not None)
    return is_busy or history.interrupted(plan.after.layout) is not None or plan.before.disk.is_stale()


def _prepared_copy(plan: FolderPlan, source: Layout) -> copy_folder.FolderCopy:
    layout = plan.after.layout
    _sweep(layout)
    copy = copy_folder.FolderCopy(source, layout, plan.move.aside(layout))
    with progress.step(_("Copying profile {name}").format(name=source.name)):
        copy.prepare(plan.after.edits)
    return copy


def _change(plan: FolderPlan) -> None:
    layout, move = plan.after.layout, plan.move
    outside = {path: data for path, (_old, data) in plan.files.items() if layout.folder not in path.parents}
    for path, data in writes.in_safe_order(layout, outside):
        writes.put(layout, path, data, mode=plan.modes.get(path))
    _rename(move, layout)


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


def _verify(plan: FolderPlan, also: transaction.Verifier | None) -> None:
    """An undo brings back what was there, right or wrong."""
    real = Profile(plan.after.layout, plan.after.host)
    if plan.source and (added := plans.added_errors(real, plan.tolerated)):
        raise Refusal(*added)
    if also and plan.move.arrives:
        also(real)


def _put_back(plan: FolderPlan, snapshot: Snapshot, cause: BaseException) -> None:
    layout, move = plan.after.layout, plan.move
    try:
        if move.is_made(layout):
            _rename(move._replace(arrives=not move.arrives), layout)
        revert.revert(snapshot, layout)
    except OSError as error:
        reason = str(cause) or type(cause).__name__
        raise codes.REVERT_FAILED.refusal(cause=reason, error=error, folder=snapshot.folder) from None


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

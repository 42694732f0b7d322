"""Applying a plan under the lock, or putting all back."""

from __future__ import annotations

from contextlib import ExitStack, closing
from typing import Generic, NamedTuple

from dsh_pm.changes.plan import FolderPlan, Plan
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import ERROR, WARNING, Diagnostic, Finding, Place, Refusal
from dsh_pm.diagnostics.history_codes import REVERT_FAILED
from dsh_pm.profile import history
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.layout import Layout
from dsh_pm.system import desktop, filesystem, process
from dsh_pm.transaction import journal, lock, move_folder, node_modules, packages, revert
from dsh_pm.transaction.base import T, Transaction, Verifier

REVERTED = general.INTERRUPTED.variant(
    "'{summary}' was interrupted, and has been reverted", "Run it again if you still want it.", WARNING
)
FAILED = general.INTERRUPTED.variant("the change failed: {cause}", "Remove that cause, and try again.")
NOT_REVERTED = REVERT_FAILED.variant(
    "an earlier change did not finish, and could not be reverted: {error}",
    "Remove that cause, and the next dshpm command finishes the revert. Until then, some plugins may be off.",
    WARNING,
)
IN_USE = general.FILES_IN_USE.variant(
    "another program is using {name}, so Windows cannot replace or delete it",
    "Quit DSH, or the other program that has the file open, and try again.",
)
DESKTOP_RUNNING = Diagnostic(
    "desktop-running",
    ERROR,
    message="the Desktop app is running (process {pid}), and its profile can be changed only while it is closed",
    hint="Quit DeepSeek Harness fully, also from the tray or the Dock, and try again. --dry-run works meanwhile.",
    explanation="The Desktop app owns the profile `desktop`, and holds its files open while it runs. Quit the app "
    "fully; closing its window may leave it running.",
)


class Applied(NamedTuple, Generic[T]):
    change: int
    """The id in the history."""
    verified: T | None
    """What `verify` said of the installed packages, if the change installed any."""


def apply(plan: Plan, summary: str, verify: Verifier[T] | None = None) -> Applied[T] | None:
    """Make the change. Return None if the profile has changed since it was planned."""
    layout = plan.after.layout
    if layout.name.lower() == desktop.PROFILE:
        pid = desktop.running_pid(layout.home)
        if pid:
            raise DESKTOP_RUNNING.refusal(pid=pid)
    has_pnpm = False
    if plan.after.installs and not plan.is_exact:
        has_pnpm = packages.prepare_pnpm(plan.after)  # A download of pnpm must not hold the lock.
    with ExitStack() as until_unlocked, lock.locked(layout):
        if history.interrupted(layout) or plan.before.disk.is_stale():
            return None
        with closing(_choose(plan, has_pnpm)) as transaction:
            in_use = filesystem.file_in_use(transaction.paths_to_replace())
            if in_use:
                raise IN_USE.refusal(name=in_use.name, at=Place(in_use))
            if not transaction.begin(summary):
                return None
            try:
                verified = transaction.change(verify)
                until_unlocked.enter_context(process.uninterrupted())
                transaction.finish()
            except BaseException as error:
                until_unlocked.enter_context(process.uninterrupted())
                _put_back(transaction, error)
                raise
            transaction.tidy()
            return Applied(transaction.snapshot.id, verified)


def _choose(plan: Plan, has_pnpm: bool) -> Transaction:
    """Choose the way to apply the plan. This looks at node_modules, so the caller holds the lock."""
    if isinstance(plan, FolderPlan):
        return move_folder.MoveFolder(plan)
    if plan.is_exact:
        return packages.Swap(plan)
    if not plan.after.installs:
        return Transaction(plan)
    staged_result = node_modules.find_staged_result(plan.after)
    if staged_result:
        return packages.TakeOver(plan, staged_result)
    return packages.RunPnpm(plan, has_pnpm)


def _put_back(transaction: Transaction, cause: BaseException) -> None:
    """Revert the change. If there is more to tell than the cause of its failure, raise a refusal that tells both."""
    reason = str(cause) or type(cause).__name__
    try:
        notes = transaction.put_back()
    except OSError as error:
        raise REVERT_FAILED.refusal(cause=reason, error=error, folder=transaction.snapshot.folder) from None
    if not notes:
        return
    if isinstance(cause, Refusal):
        raise Refusal(*cause.findings, *notes) from None
    if isinstance(cause, KeyboardInterrupt):
        raise Refusal(general.INTERRUPTED(), *notes) from None
    raise Refusal(FAILED(cause=reason), *notes) from None


def recover(layout: Layout, wait: bool) -> list[Finding]:
    """Revert what a killed command left. A command that is to write passes `wait`, and lets a running one finish.

    A command that only reads goes on whatever the revert does, since the halfway state is one that boots.
    """
    if not wait and lock.is_held(layout):
        return []
    try:
        with lock.locked(layout), process.uninterrupted():
            return _revert_killed(layout)
    except OSError as error:
        if wait:
            raise
        return [NOT_REVERTED(error=error)]


def _revert_killed(layout: Layout) -> list[Finding]:
    """Revert the change that a killed command left, if there is one. The caller holds the lock."""
    folder = history.interrupted(layout)
    if not folder:
        return []
    entry = history.load(folder / history.PENDING, layout)
    if isinstance(entry, Snapshot) and not history.damage(entry, ["before"]):
        # The move of a whole folder counts as made if it came as far as its rename.
        is_made = entry.move and entry.move.is_made(layout)
        if is_made:
            journal.finish_killed(entry)
        move_folder.delete_staging(layout)
        return [] if is_made else [REVERTED(summary=entry.summary), *revert.revert(entry)]
    if isinstance(entry, history.Unusable) and general.NEWER_FORMAT.matches(entry.finding):
        raise Refusal(entry.finding)
    # The halfway state boots, and a revert from wrong copies may not.
    filesystem.rename(folder / history.PENDING, folder / history.ABANDONED)
    return [history.abandoned(folder)]

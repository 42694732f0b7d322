"""A change in words: what it does or would do, and how to go back."""

from __future__ import annotations

from dsh_pm.cli.report import Report
from dsh_pm.edits.folder_plan import FolderPlan
from dsh_pm.language import _
from dsh_pm.operations.change import Outcome
from dsh_pm.operations.session import Session


def show(report: Report, session: Session, outcome: Outcome, whole_diff: bool) -> None:
    plan, is_dry = outcome.plan, session.options.dry_run
    report.changed = plan.changed
    report.result.update(restart=outcome.restart, change=outcome.change)
    report.show_plan(plan.actions, plan.findings, session.home)
    report.show_diff(plan.diff() if plan.changed and (is_dry or whole_diff or report.as_json) else "")
    report.say(" ".join(_closing(session, outcome)))


def _closing(session: Session, outcome: Outcome) -> list[str]:
    if not outcome.plan.changed:
        return [_("Nothing to change.")]
    if session.options.dry_run:
        restart = [_("DSH would need a restart.")] if outcome.restart else []
        return [_("This was a dry run, and nothing was written."), *restart]
    effect = _("Restart DSH to apply this.") if outcome.restart else _("A running DSH needs no restart.")
    effects = [] if isinstance(outcome.plan, FolderPlan) else [effect]
    if outcome.plan.undoes:
        return [*effects, _("To redo: {command}").format(command=session.command(f"undo {outcome.change}"))]
    return [*effects, _("To go back: {command}").format(command=session.command("undo"))]

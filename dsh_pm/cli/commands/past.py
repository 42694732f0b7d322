"""history and undo."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated

import typer

from dsh_pm.cli.command import CHANGES, READS, command
from dsh_pm.cli.report import Cell
from dsh_pm.cli.session import Session
from dsh_pm.diagnostics.finding import Severity
from dsh_pm.edits import undo as undoing
from dsh_pm.language import _
from dsh_pm.profile import history as records


@command(READS)
def history(session: Session) -> None:
    """List past changes, newest first.

    \b
    Example:
      dshpm history
    """
    entries = records.entries(session.open().require_existing().layout)
    undone = records.undone(entries)
    snapshots = [entry for entry in reversed(entries) if isinstance(entry, records.Snapshot)]
    session.report.result["changes"] = [
        {
            "id": snapshot.id,
            "time": snapshot.record["time"],
            "summary": _summary(snapshot),
            "undone": snapshot.id in undone,
            "folder": str(snapshot.folder),
        }
        for snapshot in snapshots
    ]
    session.heading()
    rows: list[list[Cell]] = [
        [
            str(snapshot.id),
            (f"{datetime.fromisoformat(snapshot.record['time']).astimezone():%Y-%m-%d %H:%M}", "dim"),
            (_("{summary} (undone)") if snapshot.id in undone else "{summary}").format(summary=_summary(snapshot)),
        ]
        for snapshot in snapshots
    ]
    session.report.table(rows if entries else [[_("No changes yet.")]])
    unusable = [entry.finding for entry in entries if isinstance(entry, records.Unusable)]
    session.report.tell(
        replace(each, severity=Severity.WARNING) for each in unusable if each not in session.report.findings
    )


def _summary(snapshot: records.Snapshot) -> str:
    return f"undo {undoes}" if (undoes := snapshot.record["undoes"]) else snapshot.summary


@command(CHANGES)
def undo(
    session: Session,
    change: Annotated[
        int | None, typer.Argument(metavar="[ID]", help="From history. The last change by default.")
    ] = None,
) -> None:
    """Revert a change, and keep whatever came after it.

    Each plain undo goes one change further back. Undoing an undo redoes.

    \b
    Examples:
      dshpm undo
      dshpm undo 3 --dry-run
    """
    session.change("undo", lambda profile: undoing.undo(profile.require_existing(), change))

"""history and undo."""

from datetime import datetime
from typing import Annotated

import typer

from dsh_pm.cli.command import CHANGES, READS, command
from dsh_pm.cli.report import Cell
from dsh_pm.cli.session import Session
from dsh_pm.profile import history as records


@command(READS)
def history(session: Session) -> None:
    """List past changes, newest first.

    \b
    Example:
      dshpm history
    """
    snapshots = records.snapshots(session.open().require_existing().layout)
    undone = records.undone(snapshots)
    session.report.result["changes"] = changes = [
        {
            "id": snapshot.id,
            "time": snapshot.fields["time"],
            "summary": f"undo {undoes}" if (undoes := snapshot.fields.get("undoes")) else snapshot.summary,
            "undone": snapshot.id in undone,
            "folder": str(snapshot.folder),
        }
        for snapshot in reversed(snapshots)
    ]
    session.heading()
    rows: list[list[Cell]] = [
        [
            str(change["id"]),
            (f"{datetime.fromisoformat(change['time']).astimezone():%Y-%m-%d %H:%M}", "dim"),
            change["summary"] + " (undone)" * change["undone"],
        ]
        for change in changes
    ]
    session.report.table(rows or [["No changes yet."]])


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
    from dsh_pm.changes.undo import undo as revert

    session.change("undo", lambda profile: revert(profile.require_existing(), change))

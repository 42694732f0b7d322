"""dshpm history."""

from datetime import datetime

from dsh_pm.cli.command import READS, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.report import Cell
from dsh_pm.language import _
from dsh_pm.operations import history as operation


@command(READS)
def main(cli: Invocation) -> None:
    """List past changes, newest first.

    \b
    Example:
      dshpm history
    """
    changes, findings = operation.history(cli.session)
    cli.heading()
    cli.report.result["changes"] = changes
    rows: list[list[Cell]] = [
        [
            str(change["id"]),
            (f"{datetime.fromisoformat(change['time']).astimezone():%Y-%m-%d %H:%M}", "dim"),
            _("{summary} (undone)").format_map(change) if change["undone"] else change["summary"],
        ]
        for change in changes
    ]
    cli.report.table(rows if changes or findings else [[_("No changes yet.")]])
    cli.report.tell(findings)

"""dshpm history."""

from datetime import datetime

from dsh_pm.cli import preview
from dsh_pm.cli.command import argument, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import DIFF, READS
from dsh_pm.cli.report import Cell
from dsh_pm.cli.usage import whole_number
from dsh_pm.language import _
from dsh_pm.operations import history as operation


@command(
    argument("change", required=False, metavar="[ID]", type=whole_number(), help="Show this entry's actions and diff."),
    shared=(DIFF, *READS),
)
def main(cli: Invocation, change: int | None) -> None:
    """List past changes, newest first, or show one.

    What others changed between two changes of dshpm is an entry too.

    \b
    Examples:
      dshpm history
      dshpm history 3
    """
    if change is None:
        changes, findings = operation.history(cli.session)
        _list(cli, changes, [] if findings else [_("No changes yet.")])
        cli.report.tell(findings)
    else:
        fields, plan = operation.entry(cli.session, change)
        _list(cli, [fields], [])
        preview.show_plan(cli.report, plan, cli.flags.diff, with_diff=True)


def _list(cli: Invocation, changes: list[operation.ChangeFields], if_empty: list[Cell]) -> None:
    cli.heading()
    cli.report.result["changes"] = changes
    cli.report.table([_row(change) for change in changes] or ([if_empty] if if_empty else []))


def _row(change: operation.ChangeFields) -> list[Cell]:
    summary = _("changes made outside dshpm") if change["outside"] else change["summary"]
    return [
        str(change["id"]),
        (f"{datetime.fromisoformat(change['time']).astimezone():%Y-%m-%d %H:%M}", "dim"),
        _("{summary} (undone)").format(summary=summary) if change["undone"] else summary,
    ]

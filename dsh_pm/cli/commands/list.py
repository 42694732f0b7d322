"""dshpm list."""

from typing import Annotated

import typer

from dsh_pm.cli.command import READS, command
from dsh_pm.cli.invocation import FAILED, Invocation
from dsh_pm.cli.report import Cell
from dsh_pm.language import _
from dsh_pm.operations import list as operation

_COLOURS = {"enabled": "green", "disabled": "dim", "inactive": "dim", "unknown": "yellow"}


@command(READS)
def main(
    cli: Invocation,
    outdated: Annotated[bool, typer.Option("--outdated", help="Look up newer versions, and show only those.")] = False,
) -> None:
    """List the plugins, in load order, with their true state.

    It is also called ls.

    \b
    Examples:
      dshpm list
      dshpm list --outdated -p headless
    """
    if outdated:
        _show_outdated(cli)
        return
    plugins, findings = operation.list_plugins(cli.session)
    cli.heading()
    cli.report.result["plugins"] = plugins
    rows: list[list[Cell]] = [
        [
            each["name"],
            each["version"] or "-",
            (each["state"], _COLOURS.get(each["state"], "red")),
            each["source"] or "",
        ]
        for each in plugins
    ]
    cli.report.table(rows or [[_("No plugins yet. To find some, run 'dshpm search WORDS'.")]])
    cli.report.tell(findings)


def _show_outdated(cli: Invocation) -> None:
    plugins, failures = operation.list_outdated(cli.session)
    cli.heading()
    cli.report.result["plugins"] = plugins
    if plugins:
        titles = [(title, "dim") for title in (_("name"), _("installed"), _("compatible"), _("newest"), _("why"))]
        rows = [
            [each["name"], each["installed"] or "-", each["compatible"] or "-", each["newest"] or "-", each["reason"]]
            for each in plugins
        ]
        cli.report.table([titles, *rows])
    elif not failures:
        cli.report.say(_("Everything is up to date."))
    cli.report.tell(failures)
    if failures:
        cli.status = FAILED

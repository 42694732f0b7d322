"""dshpm undo."""

import click

from dsh_pm.cli.command import CHANGES, with_options
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import undo as operation


@click.command("undo")
@click.argument("change", required=False, metavar="[ID]", type=int, help="From history. The last change by default.")
@with_options(CHANGES)
def main(cli: Invocation, change: int | None) -> None:
    """Revert a change, and keep whatever came after it.

    Each plain undo goes one change further back. To redo a change, undo its undo.

    \b
    Examples:
      dshpm undo
      dshpm undo 3 --dry-run
    """
    cli.show_change(operation.undo(cli.session, change))

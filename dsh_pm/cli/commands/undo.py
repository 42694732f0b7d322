"""dshpm undo."""

from typing import Annotated

import typer

from dsh_pm.cli.command import CHANGES, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import undo as operation


@command(CHANGES)
def main(
    cli: Invocation,
    change: Annotated[
        int | None, typer.Argument(metavar="[ID]", help="From history. The last change by default.")
    ] = None,
) -> None:
    """Revert a change, and keep whatever came after it.

    Each plain undo goes one change further back. To redo a change, undo its undo.

    \b
    Examples:
      dshpm undo
      dshpm undo 3 --dry-run
    """
    cli.show_change(operation.undo(cli.session, change))

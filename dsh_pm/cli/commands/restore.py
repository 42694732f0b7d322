"""dshpm restore."""

from typing import Annotated

import typer

from dsh_pm.cli.command import CHANGES, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import restore as operation


@command(CHANGES)
def main(
    cli: Invocation,
    change: Annotated[
        int | None, typer.Argument(metavar="[ID]", help="From history. The last change of dshpm by default.")
    ] = None,
) -> None:
    """Go back to the state right after a change.

    It puts back files and installed code, whoever has changed them since. 'dshpm undo' takes it back.

    \b
    Examples:
      dshpm restore
      dshpm restore 3 --dry-run
    """
    cli.show_change(operation.restore(cli.session, change))

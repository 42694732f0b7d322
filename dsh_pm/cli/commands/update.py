"""dshpm update."""

from typing import Annotated

import typer

from dsh_pm.cli import complete
from dsh_pm.cli.command import INSTALLS, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import update as operation


@command(INSTALLS)
def main(
    cli: Invocation,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME...]", help="All plugins by default.", autocompletion=complete.plugins),
    ] = None,
    latest: Annotated[bool, typer.Option("--latest", help="Go beyond the recorded range or pinned commit.")] = False,
    accept_risk: Annotated[
        bool, typer.Option("--accept-risk", help="Take a version that may not work on this DSH.")
    ] = False,
) -> None:
    """Update plugins to the newest version that works on this DSH.

    It is also called upgrade.

    \b
    Examples:
      dshpm update --dry-run
      dshpm update dsh-mnemon --latest
    """
    cli.show_change(operation.update(cli.session, names or [], latest=latest, accept_risk=accept_risk))

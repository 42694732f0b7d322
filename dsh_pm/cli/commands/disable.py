"""dshpm disable."""

from typing import Annotated

import typer

from dsh_pm.cli import complete
from dsh_pm.cli.command import CHANGES, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.language import _
from dsh_pm.operations import disable as operation


@command(CHANGES)
def main(
    cli: Invocation,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="NAME...", help="Package names or row ids.", autocompletion=complete.plugins),
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Safe mode: switch every plugin off.")] = False,
    accept_risk: Annotated[
        bool, typer.Option("--accept-risk", help="Switch off a row that DSH's own rows wait for.")
    ] = False,
) -> None:
    """Switch plugins or rows off, and keep them installed.

    \b
    Examples:
      dshpm disable dsh-mnemon
      dshpm disable --all
    """
    if not (names or everything):
        raise typer.BadParameter(_("name a plugin or a row, or give --all."))
    if names and everything:  # After `update` and `doctor`, --all means every profile.
        raise typer.BadParameter(_("--all switches every plugin off, so it takes no names."))
    cli.show_change(operation.disable(cli.session, names or (), everything=everything, accept_risk=accept_risk))

"""dshpm disable."""

from typing import Annotated

import typer

from dsh_pm.cli.arguments import Names
from dsh_pm.cli.command import CHANGES, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import disable as operation


@command(CHANGES)
def main(
    cli: Invocation,
    names: Names,
    accept_risk: Annotated[
        bool, typer.Option("--accept-risk", help="Switch off a row that DSH's own rows wait for.")
    ] = False,
) -> None:
    """Switch plugins or rows off, and keep them installed.

    \b
    Example:
      dshpm disable dsh-mnemon
    """
    cli.show_change(operation.disable(cli.session, names, accept_risk=accept_risk))

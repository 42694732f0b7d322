"""dshpm sync."""

from pathlib import Path
from typing import Annotated

import typer

from dsh_pm.cli.command import INSTALLS, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import sync as operation


@command(INSTALLS)
def main(
    cli: Invocation,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A set-up file, as export writes it.")],
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove plugins, rows and presets that it does not name.")
    ] = False,
    locked: Annotated[bool, typer.Option("--locked", help="Take every version from the lock file beside it.")] = False,
) -> None:
    """Make the profile match a set-up file, as one change.

    \b
    Examples:
      dshpm sync dshpm.yml
      dshpm sync dshpm.yml --prune --check
    """
    cli.show_change(operation.sync(cli.session, file, prune=prune, locked=locked))

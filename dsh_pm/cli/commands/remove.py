"""dshpm remove."""

from typing import Annotated

import typer

from dsh_pm.cli.arguments import Names
from dsh_pm.cli.command import CHANGES, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import remove as operation


@command(CHANGES)
def main(
    cli: Invocation,
    names: Names,
    keep_config: Annotated[bool, typer.Option("--keep-config", help="Keep its overrides for a later add.")] = False,
) -> None:
    """Remove plugins with their rows, overrides and presets.

    It works on a broken profile too. It is also called rm and uninstall.

    \b
    Example:
      dshpm remove dsh-mnemon --dry-run
    """
    cli.show_change(operation.remove(cli.session, names, keep_config=keep_config))

"""dshpm remove."""

from collections.abc import Sequence

import click

from dsh_pm.cli.arguments import NAMES
from dsh_pm.cli.command import CHANGES, with_options
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import remove as operation


@click.command("remove")
@NAMES
@click.option("--keep-config", is_flag=True, help="Keep its overrides for a later add.")
@with_options(CHANGES)
def main(cli: Invocation, names: Sequence[str], keep_config: bool) -> None:
    """Remove plugins with their rows, overrides and presets.

    It works on a broken profile too. It is also called rm and uninstall.

    \b
    Example:
      dshpm remove dsh-mnemon --dry-run
    """
    cli.show_change(operation.remove(cli.session, names, keep_config=keep_config))

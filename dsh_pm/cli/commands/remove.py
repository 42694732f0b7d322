"""dshpm remove."""

from collections.abc import Sequence

from dsh_pm.cli.arguments import NAMES
from dsh_pm.cli.command import command, option
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import CHANGES
from dsh_pm.operations import remove as operation


@command(NAMES, option("--keep-config", help="Keep its overrides for a later add."), shared=CHANGES)
def main(cli: Invocation, names: Sequence[str], keep_config: bool) -> None:
    """Remove plugins with their rows, overrides and presets.

    It works on a broken profile too. It is also called rm and uninstall.

    \b
    Example:
      dshpm remove dsh-mnemon --dry-run
    """
    cli.show_change(operation.remove(cli.session, names, keep_config=keep_config))

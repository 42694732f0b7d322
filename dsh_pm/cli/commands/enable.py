"""dshpm enable."""

from dsh_pm.cli.arguments import Names
from dsh_pm.cli.command import CHANGES, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import enable as operation


@command(CHANGES)
def main(cli: Invocation, names: Names) -> None:
    """Switch plugins or rows on, each in its old place.

    \b
    Example:
      dshpm enable dsh-mnemon
    """
    cli.show_change(operation.enable(cli.session, names))

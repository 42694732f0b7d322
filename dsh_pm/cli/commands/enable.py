"""dshpm enable."""

from collections.abc import Sequence

from dsh_pm.cli.arguments import NAMES
from dsh_pm.cli.command import command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import CHANGES
from dsh_pm.operations import enable as operation


@command(NAMES, shared=CHANGES)
def main(cli: Invocation, names: Sequence[str]) -> None:
    """Switch plugins or rows on, each in its old place.

    \b
    Example:
      dshpm enable dsh-mnemon
    """
    cli.show_change(operation.enable(cli.session, names))

"""dshpm restore."""

from dsh_pm.cli.command import argument, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import CHANGES
from dsh_pm.cli.usage import whole_number
from dsh_pm.operations import restore as operation


@command(
    argument(
        "change",
        required=False,
        metavar="[ID]",
        type=whole_number(),
        help="From history. The last change of dshpm by default.",
    ),
    shared=CHANGES,
)
def main(cli: Invocation, change: int | None) -> None:
    """Go back to the state right after a change.

    It puts back files and installed code, whoever has changed them since. 'dshpm undo' takes it back.

    \b
    Examples:
      dshpm restore
      dshpm restore 3 --dry-run
    """
    cli.show_change(operation.restore(cli.session, change))

"""dshpm undo."""

from dsh_pm.cli.command import argument, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import CHANGES
from dsh_pm.cli.usage import whole_number
from dsh_pm.operations import undo as operation


@command(
    argument(
        "change", required=False, metavar="[ID]", type=whole_number(), help="From history. The last change by default."
    ),
    shared=CHANGES,
)
def main(cli: Invocation, change: int | None) -> None:
    """Revert a change, and keep whatever came after it.

    Each plain undo goes one change further back. To redo a change, undo its undo.

    \b
    Examples:
      dshpm undo
      dshpm undo 3 --dry-run
    """
    cli.show_change(operation.undo(cli.session, change))

"""dshpm restore."""

import click

from dsh_pm.cli.command import CHANGES, with_options
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import restore as operation


@click.command("restore")
@click.argument(
    "change", required=False, metavar="[ID]", type=int, help="From history. The last change of dshpm by default."
)
@with_options(CHANGES)
def main(cli: Invocation, change: int | None) -> None:
    """Go back to the state right after a change.

    It puts back files and installed code, whoever has changed them since. 'dshpm undo' takes it back.

    \b
    Examples:
      dshpm restore
      dshpm restore 3 --dry-run
    """
    cli.show_change(operation.restore(cli.session, change))

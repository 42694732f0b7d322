"""dshpm disable."""

from collections.abc import Sequence

import click

from dsh_pm.cli import complete
from dsh_pm.cli.command import CHANGES, with_options
from dsh_pm.cli.invocation import Invocation
from dsh_pm.language import _
from dsh_pm.operations import disable as operation


@click.command("disable")
@click.argument(
    "names", nargs=-1, metavar="[NAME...]", help="Package names or row ids.", shell_complete=complete.plugins
)
@click.option("--all", "everything", is_flag=True, help="Safe mode: switch every plugin off.")
@click.option("--accept-risk", is_flag=True, help="Switch off a row that DSH's own rows wait for.")
@with_options(CHANGES)
def main(cli: Invocation, names: Sequence[str], everything: bool, accept_risk: bool) -> None:
    """Switch plugins or rows off, and keep them installed.

    \b
    Examples:
      dshpm disable dsh-mnemon
      dshpm disable --all
    """
    if not (names or everything):
        raise click.BadParameter(_("name a plugin or a row, or give --all."))
    if names and everything:  # After `update` and `doctor`, --all means every profile.
        raise click.BadParameter(_("--all switches every plugin off, so it takes no names."))
    cli.show_change(operation.disable(cli.session, names, everything=everything, accept_risk=accept_risk))

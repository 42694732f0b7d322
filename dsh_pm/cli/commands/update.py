"""dshpm update."""

from collections.abc import Sequence

import click

from dsh_pm.cli import complete, every_profile
from dsh_pm.cli.command import ALL, INSTALLS, with_options
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import update as operation


@click.command("update")
@click.argument("names", nargs=-1, metavar="[NAME...]", help="All plugins by default.", shell_complete=complete.plugins)
@click.option("--latest", is_flag=True, help="Go beyond the recorded range or pinned commit.")
@click.option("--accept-risk", is_flag=True, help="Take a version that may not work on this DSH.")
@ALL
@with_options(INSTALLS)
def main(cli: Invocation, names: Sequence[str], latest: bool, accept_risk: bool, for_all: bool) -> None:
    """Update plugins to the newest version that works on this DSH.

    It is also called upgrade.

    \b
    Examples:
      dshpm update --dry-run
      dshpm update dsh-mnemon --latest
      dshpm update --all
    """

    def update(one: Invocation, chosen: Sequence[str]) -> None:
        one.show_change(operation.update(one.session, chosen, latest=latest, accept_risk=accept_risk))

    if not for_all:
        update(cli, names)
    elif names:
        owned = operation.names_by_profile(cli.session, names)
        every_profile.run(cli, lambda one: update(one, owned[one.session.profile_name]), only=owned)
    else:
        every_profile.run(cli, lambda one: update(one, []))

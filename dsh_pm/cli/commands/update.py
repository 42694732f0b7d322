"""dshpm update."""

from typing import Annotated

import typer

from dsh_pm.cli import complete, every_profile
from dsh_pm.cli.command import INSTALLS, All, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import update as operation


@command(INSTALLS)
def main(
    cli: Invocation,
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[NAME...]", help="All plugins by default.", autocompletion=complete.plugins),
    ] = None,
    latest: Annotated[bool, typer.Option("--latest", help="Go beyond the recorded range or pinned commit.")] = False,
    accept_risk: Annotated[
        bool, typer.Option("--accept-risk", help="Take a version that may not work on this DSH.")
    ] = False,
    for_all: All = False,
) -> None:
    """Update plugins to the newest version that works on this DSH.

    It is also called upgrade.

    \b
    Examples:
      dshpm update --dry-run
      dshpm update dsh-mnemon --latest
      dshpm update --all
    """

    def update(one: Invocation, chosen: list[str]) -> None:
        one.show_change(operation.update(one.session, chosen, latest=latest, accept_risk=accept_risk))

    if not for_all:
        update(cli, names or [])
    elif names:
        owned = operation.names_by_profile(cli.session, names)
        every_profile.run(cli, lambda one: update(one, owned[one.session.profile_name]), only=owned)
    else:
        every_profile.run(cli, lambda one: update(one, []))

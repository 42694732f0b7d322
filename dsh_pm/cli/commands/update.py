"""dshpm update."""

from collections.abc import Sequence

from dsh_pm.cli import every_profile
from dsh_pm.cli.arguments import ALL, OPTIONAL_NAMES
from dsh_pm.cli.command import command, option
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import INSTALLS
from dsh_pm.dataclasses import replace
from dsh_pm.operations import update as operation


@command(
    replace(OPTIONAL_NAMES, help="All plugins by default."),
    option("--latest", help="Go beyond the recorded range or pinned commit."),
    option("--accept-risk", help="Take a version that may not work on this DSH."),
    ALL,
    shared=INSTALLS,
)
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

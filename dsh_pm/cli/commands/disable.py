"""dshpm disable."""

from collections.abc import Sequence

from dsh_pm.cli.arguments import OPTIONAL_NAMES
from dsh_pm.cli.command import command, option
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import CHANGES
from dsh_pm.cli.usage import UsageError
from dsh_pm.language import _
from dsh_pm.operations import disable as operation


@command(
    OPTIONAL_NAMES,
    option("--all", name="everything", help="Safe mode: switch every plugin off."),
    option("--accept-risk", help="Switch off a row that DSH's own rows wait for."),
    shared=CHANGES,
)
def main(cli: Invocation, names: Sequence[str], everything: bool, accept_risk: bool) -> None:
    """Switch plugins or rows off, and keep them installed.

    \b
    Examples:
      dshpm disable dsh-mnemon
      dshpm disable --all
    """
    if not (names or everything):
        raise UsageError(_("name a plugin or a row, or give --all."))
    if names and everything:  # After `update` and `doctor`, --all means every profile.
        raise UsageError(_("--all switches every plugin off, so it takes no names."))
    cli.show_change(operation.disable(cli.session, names, everything=everything, accept_risk=accept_risk))

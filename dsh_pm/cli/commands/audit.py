"""dshpm audit."""

from typing import Annotated

import typer

from dsh_pm.cli import audit_table, complete
from dsh_pm.cli.command import READS, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.operations import audit as operation


@command(READS)
def main(
    cli: Invocation,
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="Whatever add takes, or an installed plugin.", autocompletion=complete.plugins
        ),
    ],
) -> None:
    """Read a plugin without running it, and report on nine checks.

    It exits 1 on an unmet requirement or a high risk.

    \b
    Examples:
      dshpm audit github:owner/repo
      dshpm audit dsh-mnemon --json
    """
    audit = operation.audit(cli.session, source)
    cli.heading()
    audit_table.show(cli.report, [audit])
    if problems := audit.blockers():
        raise Refusal(*problems)

"""dshpm audit."""

from dsh_pm.cli import audit_table, complete
from dsh_pm.cli.command import argument, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import READS
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.operations import audit as operation


@command(
    argument("source", help="Whatever add takes, or an installed plugin.", complete=complete.plugins), shared=READS
)
def main(cli: Invocation, source: str) -> None:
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

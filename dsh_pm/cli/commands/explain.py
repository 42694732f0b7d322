"""dshpm explain."""

from dsh_pm.cli import complete, help
from dsh_pm.cli.command import argument, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import READS
from dsh_pm.operations import explain as operation


@command(argument("code", help="The word in brackets in a message.", complete=complete.codes), shared=READS)
def main(cli: Invocation, code: str) -> None:
    """Explain an error or warning, and how to fix it.

    \b
    Example:
      dshpm explain duplicate-id
    """
    found = operation.explain(code)
    cli.report.result.update(found)
    cli.report.say((f"{found['severity']}[{found['code']}]", "bold"))
    for line in help.wrapped(found["explanation"], 76):
        cli.report.say(f"  {line}")

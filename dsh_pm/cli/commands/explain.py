"""dshpm explain."""

import click

from dsh_pm.cli import complete, help
from dsh_pm.cli.command import READS, with_options
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import explain as operation


@click.command("explain")
@click.argument("code", help="The word in brackets in a message.", shell_complete=complete.codes)
@with_options(READS)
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

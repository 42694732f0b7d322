"""dshpm explain."""

import textwrap
from typing import Annotated

import typer

from dsh_pm.cli import complete
from dsh_pm.cli.command import READS, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import explain as operation


@command(READS)
def main(
    cli: Invocation,
    code: Annotated[
        str, typer.Argument(metavar="CODE", help="The word in brackets in a message.", autocompletion=complete.codes)
    ],
) -> None:
    """Explain an error or warning, and how to fix it.

    \b
    Example:
      dshpm explain duplicate-id
    """
    found = operation.explain(code)
    cli.report.result.update(found)
    cli.report.say((f"{found['severity']}[{found['code']}]", "bold"))
    for line in textwrap.wrap(found["explanation"], 78, break_on_hyphens=False, break_long_words=False):
        cli.report.say(f"  {line}")

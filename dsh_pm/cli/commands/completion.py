"""dshpm completion."""

from typing import Annotated, Literal

import typer

from dsh_pm.cli import completion, terminal
from dsh_pm.cli.command import PRINTS, command
from dsh_pm.cli.invocation import Invocation


@command(PRINTS)
def main(
    cli: Invocation,
    shell: Annotated[
        Literal["bash", "zsh", "fish", "powershell", "pwsh"],
        typer.Argument(metavar="SHELL", help="bash, zsh, fish or powershell."),
    ],
) -> None:
    """Print the script that makes Tab work in a shell.

    \b
    Examples:
      dshpm completion bash > ~/.dshpm.bash
      dshpm completion fish > ~/.config/fish/completions/dshpm.fish
    """
    cli.report.result["script"] = script = completion.script("powershell" if shell == "pwsh" else shell)
    if not cli.flags.json:
        terminal.write_utf8(script)

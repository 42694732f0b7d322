"""dshpm completion."""

import click

from dsh_pm.cli import completion, terminal
from dsh_pm.cli.command import PRINTS, with_options
from dsh_pm.cli.invocation import Invocation


@click.command("completion")
@click.argument("shell", metavar="SHELL", type=click.Choice(completion.SHELLS), help="bash, zsh, fish or powershell.")
@with_options(PRINTS)
def main(cli: Invocation, shell: str) -> None:
    """Print the script that makes Tab work in a shell.

    \b
    Examples:
      dshpm completion bash > ~/.dshpm.bash
      dshpm completion fish > ~/.config/fish/completions/dshpm.fish
    """
    cli.report.result["script"] = script = completion.script(shell)
    if not cli.flags.json:
        terminal.write_utf8(script)

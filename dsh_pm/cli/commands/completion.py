"""dshpm completion."""

from dsh_pm.cli import complete, completion, terminal
from dsh_pm.cli.command import argument, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import PRINTS
from dsh_pm.cli.usage import one_of


@command(
    argument(
        "shell",
        metavar="SHELL",
        type=one_of(completion.SHELLS),
        complete=complete.shells,
        help="bash, zsh, fish or powershell.",
    ),
    shared=PRINTS,
)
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

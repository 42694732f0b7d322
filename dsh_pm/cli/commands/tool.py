"""dshpm explain, cache and completion: the commands for dshpm itself."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument

from dsh_pm.cli import terminal
from dsh_pm.cli.command import Group
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import PRINTS, READS
from dsh_pm.language import _, plural
from dsh_pm.operations import tool
from dsh_pm.system import cache

commands = Group()
cache_commands = commands.group("cache", "Show or clear dshpm's cache.", "dshpm cache clean")

# Typer answers these scripts. They differ from its own in three ways: bash does not split a package's name at @,
# zsh can load its script from fpath, and PowerShell keeps the user's binding of the Tab key.
_SCRIPTS = {"bash": "dshpm.bash", "zsh": "_dshpm", "fish": "dshpm.fish", "powershell": "dshpm.ps1", "pwsh": "dshpm.ps1"}
Shell = Literal["bash", "zsh", "fish", "powershell", "pwsh"]


@commands.command("explain", READS)
def explain(
    cli: Invocation,
    code: Annotated[
        str,
        Argument(metavar="CODE", help="The word in brackets in a message.", autocompletion=lambda: list(tool.codes())),
    ],
) -> None:
    """Explain an error or warning, and how to fix it.

    $ dshpm explain duplicate-id
    """
    diagnostic = tool.find_code(code)
    explanation = _(diagnostic.explanation)
    cli.report.result.update(code=diagnostic.code, severity=diagnostic.severity, explanation=explanation)
    cli.report.say((f"{diagnostic.severity}[{diagnostic.code}]", "bold"))
    cli.report.say("  ", explanation)


@cache_commands.command("dir", READS)
def show_folder(cli: Invocation) -> None:
    """Print the path of the cache. DSHPM_CACHE_DIR sets it.

    $ dshpm cache dir
    """
    folder = str(cache.folder())
    cli.report.result["folder"] = folder
    cli.report.say(folder)


@cache_commands.command("clean", ("dry_run", *READS))
def clean(cli: Invocation) -> None:
    """Remove what dshpm has cached.

    Other files in that folder stay, and so does pnpm's store.

    $ dshpm cache clean
    """
    report = cli.report
    folder = cache.folder()
    paths = tool.clean(cli.session)
    count = len(paths)
    report.changed = bool(paths)
    report.result.update(folder=str(folder), removed=[str(path) for path in paths])
    if not paths:
        text = _("There is nothing to remove in {folder}")
    elif cli.flags.dry_run:
        for path in paths:
            report.say(f" - {path}")
        text = plural("Would remove {count} entry from {folder}", "Would remove {count} entries from {folder}", count)
    else:
        text = plural("Removed {count} entry from {folder}", "Removed {count} entries from {folder}", count)
    report.say(text.format(count=count, folder=folder))


@commands.command("completion", PRINTS)
def completion(
    cli: Invocation, shell: Annotated[Shell, Argument(metavar="SHELL", help="bash, zsh, fish or powershell.")]
) -> None:
    """Print the script that makes Tab work in a shell.

    $ dshpm completion bash > ~/.dshpm.bash
    $ dshpm completion fish > ~/.config/fish/completions/dshpm.fish
    """
    script = (Path(__file__).parent.parent / "shells" / _SCRIPTS[shell]).read_text("utf-8")
    cli.report.result["script"] = script
    if not cli.flags.json:
        terminal.write_content(script)

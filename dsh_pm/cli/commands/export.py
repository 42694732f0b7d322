"""dshpm export."""

from pathlib import Path
from typing import Annotated

import typer

from dsh_pm.cli import terminal
from dsh_pm.cli.command import READS, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.language import _
from dsh_pm.operations import export as operation


@command(READS)
def main(
    cli: Invocation,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")
    ] = None,
    lock: Annotated[
        bool, typer.Option("--lock", help="Also copy pnpm's lock file beside FILE, for sync --locked.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Overwrite FILE even if it names what the profile lacks.")
    ] = False,
) -> None:
    """Write the profile as one set-up file, without its secrets.

    \b
    Examples:
      dshpm export > dshpm.yml
      dshpm export -o dshpm.yml --lock
    """
    if lock and not output:
        raise typer.BadParameter(_("--lock needs --output, to know where the lock file goes."))
    cli.report.stdout_is_data = True
    text, findings = operation.export(cli.session, output, lock=lock, force=force)
    cli.report.result["text"] = text
    if not (output or cli.flags.json):
        terminal.write_utf8(text)
    cli.report.tell(findings)

"""dshpm export."""

from pathlib import Path

from dsh_pm.cli import terminal
from dsh_pm.cli.command import command, option
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import READS
from dsh_pm.cli.usage import UsageError, file_path
from dsh_pm.language import _
from dsh_pm.operations import export as operation


@command(
    option("--output", "-o", metavar="FILE", type=file_path, help="Write here, not to stdout."),
    option("--lock", help="Also copy pnpm's lock file beside FILE, for sync --locked."),
    option("--force", help="Overwrite FILE even if it names what the profile lacks."),
    shared=READS,
)
def main(cli: Invocation, output: Path | None, lock: bool, force: bool) -> None:
    """Write the profile as one set-up file, without its secrets.

    \b
    Examples:
      dshpm export > dshpm.yml
      dshpm export -o dshpm.yml --lock
    """
    if lock and not output:
        raise UsageError(_("--lock needs --output, to know where the lock file goes."))
    cli.report.stdout_is_data = True
    text, findings = operation.export(cli.session, output, lock=lock, force=force)
    cli.report.result["text"] = text
    if not (output or cli.flags.json):
        terminal.write_utf8(text)
    cli.report.tell(findings)

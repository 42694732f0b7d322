"""export and sync."""

from pathlib import Path
from typing import Annotated

import typer

from dsh_pm.cli import terminal
from dsh_pm.cli.command import INSTALLS, READS, command
from dsh_pm.cli.session import Session
from dsh_pm.diagnostics import setup as codes
from dsh_pm.language import _
from dsh_pm.setup_file import blame as sync_blame
from dsh_pm.setup_file import export as exporting
from dsh_pm.setup_file import overwrite
from dsh_pm.setup_file import read as setup_file
from dsh_pm.setup_file import sync as syncing


@command(READS)
def export(
    session: Session,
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
    profile = session.open().require_existing()
    locked = profile.read(profile.layout.lock) if lock else None
    if lock and locked is None:
        raise codes.NO_LOCK.refusal(name=profile.layout.name)
    text, notes = exporting.export(profile, output.absolute().parent if output else Path.cwd(), lock)
    if output and not force:
        overwrite.require_nothing_lost(profile, output, text)
    session.report.result["text"] = text
    session.report.stdout_is_data = True
    if output:
        output.write_bytes(text.encode())
    elif not session.options.json:
        terminal.write_utf8(text)
    if output and locked:
        setup_file.lock_beside(output).write_bytes(locked)
    session.report.tell(notes)


@command(INSTALLS)
def sync(
    session: Session,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A set-up file, as export writes it.")],
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove plugins, rows and presets that it does not name.")
    ] = False,
    locked: Annotated[bool, typer.Option("--locked", help="Take every version from the lock file beside it.")] = False,
) -> None:
    """Bring the profile into line with a set-up file, as one change.

    \b
    Examples:
      dshpm sync dshpm.yml
      dshpm sync dshpm.yml --prune --check
    """
    session.means_to_change = True
    setup = setup_file.read(file)
    session.options.profile = session.options.profile or setup.profile
    blame = sync_blame.Blame(setup, session.layout)
    session.locate = blame.place  # For what fails later, while the plan is applied.
    session.change(
        f"sync {file.name}",
        lambda profile: syncing.sync(profile, blame, session.resolver, session.consent, prune, locked),
    )

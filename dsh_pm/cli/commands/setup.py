"""export and sync."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from dsh_pm.changes import plan as plans
from dsh_pm.changes import setup_file
from dsh_pm.changes.builds import Consent, ask_last
from dsh_pm.changes.setup_file import Entry, Setup
from dsh_pm.cli import terminal
from dsh_pm.cli.command import INSTALLS, READS, command
from dsh_pm.cli.session import Session
from dsh_pm.findings import Finding, refuse
from dsh_pm.profile.model import Profile
from dsh_pm.text.values import js_string, leaves


@command(READS)
def export(
    session: Session,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")
    ] = None,
    lock: Annotated[
        bool, typer.Option("--lock", help="Also copy pnpm's lock file beside FILE, for sync --locked.")
    ] = False,
) -> None:
    """Write the profile as one set-up file, without its secrets.

    \b
    Examples:
      dshpm export > dshpm.yml
      dshpm export -o dshpm.yml --lock
    """
    from dsh_pm.changes.export import export as write

    if lock and not output:
        raise typer.BadParameter("--lock needs --output, to know where the lock file goes.")
    profile = session.open().require_existing()
    locked = profile.read(profile.layout.lock) if lock else None
    if lock and locked is None:
        raise refuse(
            "lock-mismatch", f"profile {profile.layout.name} has no pnpm-lock.yaml", "Add or sync a plugin first."
        )
    text, notes = write(profile, output.absolute().parent if output else Path.cwd(), lock)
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
    from dsh_pm.changes.sync import is_fault
    from dsh_pm.changes.sync import sync as bring

    session.means_to_change = True
    setup = setup_file.read(file)
    session.options.profile = session.options.profile or setup.profile
    named = {getattr(entry.source, "name", ""): entry for entry in setup.plugins}
    session.locate = partial(_in_file, setup, named)

    def with_consent(profile: Profile, consent: Consent) -> plans.Plan:
        after, entries = bring(profile, setup, session.resolver, consent, prune, locked)
        named.update(entries)
        return plans.make(profile, after, partial(is_fault, after))

    def make(profile: Profile) -> plans.Plan:
        return ask_last(session.consent, partial(with_consent, profile))

    session.change(f"sync {file.name}", make)


def _in_file(setup: Setup, named: dict[str, Entry], finding: Finding) -> Finding:
    """Point at the line of the set-up file that led to a finding, since that is the file to edit."""
    if finding.at and finding.at.file == setup.file.path:
        return finding
    ids = [path for path, value in leaves(setup.patch) if path[-1:] == ("id",) and js_string(value) == finding.subject]
    mentioned = (
        entry
        for entry in (*setup.plugins, *setup.presets)
        if str(entry.source).removeprefix("link:").partition("#")[0] in finding.message
    )
    entry = named.get(finding.plugin or "\0") or next(mentioned, None)
    at = setup.file.place(("patch", *ids[-1])) if ids else entry.at if entry else None
    return replace(finding, at=at, see=finding.see or finding.at) if at else finding

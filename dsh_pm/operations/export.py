"""Write a profile as a set-up file."""

from __future__ import annotations

from pathlib import Path

from dsh_pm.diagnostics import operations
from dsh_pm.diagnostics import setup as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.operations.session import Session
from dsh_pm.setup_file import export as exporting
from dsh_pm.setup_file import overwrite
from dsh_pm.setup_file import read as setup_file


def export(
    session: Session, output: Path | None = None, *, lock: bool = False, force: bool = False
) -> tuple[str, list[Finding]]:
    """Return the file's text, and what it cannot carry. With `output`, also write it."""
    if lock and not output:
        raise operations.LOCK_NEEDS_OUTPUT.refusal()
    profile, file = session.open().require_existing(), output and session.options.cwd / output
    locked = profile.read(profile.layout.lock) if lock else None
    if lock and locked is None:
        raise codes.NO_LOCK.refusal(name=profile.layout.name)
    text, findings = exporting.export(profile, file.parent if file else session.options.cwd, lock)
    if file:
        if not force:
            overwrite.require_nothing_lost(profile, file, text)
        file.write_bytes(text.encode())
        if locked:
            setup_file.lock_beside(file).write_bytes(locked)
    return text, findings

"""Clear dshpm's cache."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from dsh_pm.operations.session import Session
from dsh_pm.system import cache, filesystem


def clean(session: Session) -> list[Path]:
    """Return what was removed, or in a dry run would be."""
    folder, paths = cache.folder(), cache.removable()
    if not session.options.dry_run:
        session.clear_up_tries()
    for path in () if session.options.dry_run else paths:
        filesystem.delete(path)
        if path.parent != folder:
            with suppress(OSError):
                path.parent.rmdir()
    return paths

"""What differs from one system to the next, and marks that leave a test out where it cannot run."""

import os
import shutil

import environment
import pytest

from dsh_pm.system import filesystem

IS_WINDOWS = os.name == "nt"
KILLED = 9 if IS_WINDOWS else -9
"""The exit status of a process that `faulty.py` has killed."""


def copy_with_links(source, target):
    """Copy a folder, and keep its links as links."""
    if IS_WINDOWS:
        filesystem.copy(source, target)  # shutil would copy what lies behind a junction.
    else:
        shutil.copytree(source, target, symlinks=True)


def not_on_windows(reason):
    return pytest.mark.skipif(IS_WINDOWS, reason=reason)


needs_junctions = pytest.mark.skipif(environment.IS_WINE, reason="Wine has no junctions")
needs_oldest_dsh = pytest.mark.skipif(
    environment.IS_WINE, reason="it borrows a package of a DSH that the Wine lab lacks"
)
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="it needs git, and the Wine lab has none")
needs_symlinks = not_on_windows("a symbolic link needs a privilege on Windows")
needs_modes = not_on_windows("Windows has no permission bits")
needs_signals = not_on_windows("it sends a POSIX signal")
needs_sh = not_on_windows("it needs a POSIX shell")

"""The process that a lock file names. After a crash or a restart, its pid may belong to another program."""

from __future__ import annotations

import re
from pathlib import Path
from typing import NamedTuple

from dsh_pm.language import _
from dsh_pm.lazy import psutil

_CLOCK_TOLERANCE_S = 3.0
"""FAT keeps times to 2 s, and Linux gives the start of a process to about 1 s."""
_WRITERS = re.compile(
    r"python|pypy|node|mainthread|dsh|deepseek|electron|npm|bun|deno|^(ba|da)?sh$|^cmd", re.IGNORECASE
)


class Holder(NamedTuple):
    pid: int
    name: str
    is_younger: bool
    """It started after the file was written, so it did not write it, unless a clock has been changed since."""

    @property
    def is_unrelated(self) -> bool:
        """Clocks alone are too weak a reason to break a lock."""
        return self.is_younger and not _WRITERS.search(self.name)

    def __str__(self) -> str:
        return _("process {pid} ({name})").format(pid=self.pid, name=self.name)


def find(pid: int, file: Path) -> Holder | None:
    """None if no such process is running."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return Holder(pid, process.name(), process.create_time() > file.stat().st_mtime + _CLOCK_TOLERANCE_S)
    except (psutil.AccessDenied, OSError):
        return Holder(pid, "?", is_younger=False)
    except (psutil.Error, ValueError, OverflowError):
        return None

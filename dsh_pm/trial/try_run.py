"""try: DSH in the user's terminal, and the end of it and of its folder, after a kill too."""

from __future__ import annotations

import shlex
import signal
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_pm.diagnostics.boot_codes import RIGHTS
from dsh_pm.diagnostics.finding import WARNING, Diagnostic, Finding
from dsh_pm.formats import json_edit
from dsh_pm.profile.files import JsonFile
from dsh_pm.profile.layout import CREDENTIALS, ENV
from dsh_pm.system import context, filesystem, process
from dsh_pm.trial import scratch

if TYPE_CHECKING:
    import psutil

_RECORD = "run.json"
_STDERR = 2
_SAME_CTRL_C_S = 1
_SHUTDOWN_S = 6
"""DSH gives itself 5 s to shut down, and stops at once on a second signal."""
_BY_CTRL_C = (130, -signal.SIGINT, 0xC000013A)

CLEARED_UP = RIGHTS.variant("an earlier 'dshpm try' was killed; its copy of the profile is now deleted")
ENDED_DSH = RIGHTS.variant(
    "an earlier 'dshpm try' was killed; its DSH (process {pid}) is now ended, and its copy of the profile is deleted"
)
LEFT_BEHIND = Diagnostic(
    "try-left-behind",
    WARNING,
    message="the copy of the profile in {folder} could not be deleted: {cause}",
    hint="Close the program that uses it. The next dshpm command deletes it.",
    explanation="`try` could not delete its throwaway copy, which can hold keys from your profile. Another program may "
    "have a file open in it. Close that program and run any dshpm command, or delete the folder.",
)


def run(command: Sequence[str], folder: Path, cwd: Path, to_stderr: bool) -> int | None:
    """Return DSH's exit status, or None if the user stopped it. It shares dshpm's terminal and process group."""
    import psutil

    temporary = folder / "tmp"
    temporary.mkdir()
    env = {**context.env(), **dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary))}
    env["DSH_HOME"] = str(folder / scratch.HOME)
    env = process.without_current_folder(env)
    began = time.monotonic()
    status = None
    host = subprocess.Popen(process.located(command), cwd=cwd, env=env, stdout=_STDERR if to_stderr else None)
    try:
        (folder / _RECORD).write_bytes(json_edit.dump({"version": 1, "pid": host.pid}))
        # On Windows, Ctrl-C does not end a plain wait.
        while host.poll() is None:
            time.sleep(0.1)
        status = host.returncode
    except KeyboardInterrupt:
        status = None
    finally:
        with process.uninterrupted():
            if host.poll() is None:
                _stop(psutil.Process(host.pid), _SAME_CTRL_C_S)
    context.listener().ran(shlex.join(command), time.monotonic() - began, status, "")
    return None if status in _BY_CTRL_C else status


def _stop(host: psutil.Process, patience: float) -> None:
    """End DSH and its descendants only. A browser that it opened has its environment, but is the user's."""
    family = [host, *process.descendants(host.pid)]
    process.wait([host], patience)
    process.stop([host], _SHUTDOWN_S)
    process.kill(family)
    process.wait(family, _SHUTDOWN_S)


def delete(folder: Path) -> list[Finding]:
    with process.uninterrupted():
        for name in (CREDENTIALS, ENV):  # First, in case the rest is cut short.
            with suppress(OSError):
                filesystem.delete(folder / scratch.HOME / name)
        try:
            filesystem.delete(folder)
        except OSError as error:
            if folder.exists():
                return [LEFT_BEHIND(folder=folder, cause=error.strerror or error)]
    return []


def clear_up_after_kill(folder: Path) -> list[Finding]:
    import psutil

    pid = JsonFile.read(folder / _RECORD).fields.get("pid")
    note = CLEARED_UP()
    if isinstance(pid, int):
        with suppress(psutil.Error, OSError, ValueError, OverflowError):
            host = psutil.Process(pid)
            # By now, the id may be another program's.
            if host.environ().get("DSH_HOME") == str(folder.resolve() / scratch.HOME):
                _stop(host, patience=0)
                note = ENDED_DSH(pid=pid)
    return delete(folder) or [note]

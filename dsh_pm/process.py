"""Child processes that never outlive the code that started them."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


@contextmanager
def started(
    command: Sequence[str],
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    output: IO[bytes] | int = subprocess.PIPE,
    own_group: bool = False,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program with no input, and end it and its descendants on leaving.

    With `own_group`, descendants that lost their parent are ended too (POSIX).
    """
    with subprocess.Popen(
        command,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        start_new_session=own_group,
    ) as child:
        try:
            yield child
        finally:
            if child.poll() is None:
                _end_tree(child.pid)
            if own_group and sys.platform != "win32":
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(child.pid, signal.SIGKILL)


def run(
    command: Sequence[str],
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    on_start: Callable[[int], object] | None = None,
) -> Outcome:
    with started(command, cwd, env) as child:
        if on_start:
            on_start(child.pid)
        try:
            out, err = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            return Outcome(-1, "", f"timed out: no answer after {timeout:g} s")
        return Outcome(child.returncode, out.decode(errors="replace"), err.decode(errors="replace"))


def is_running(pid: int) -> bool:
    # psutil, because on Windows os.kill(pid, 0) sends Ctrl-C.
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:
        return True
    except (psutil.Error, ValueError, OverflowError):
        return False


def is_working_in(folder: Path, argument: str) -> bool:
    """Whether a process that was given the argument runs in the folder."""
    import psutil

    found = (each.info for each in psutil.process_iter(["cmdline", "cwd"]))
    return any(argument in (info["cmdline"] or ()) and info["cwd"] == os.path.realpath(folder) for info in found)


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map over look-ups that mostly wait, keeping their order."""
    todo = list(items)
    if len(todo) < 2:
        return [work(item) for item in todo]
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(8)
    try:
        return list(pool.map(work, todo))
    except KeyboardInterrupt:
        _end_tree(os.getpid())
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _end_tree(pid: int) -> None:
    import psutil

    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for member in [root, *root.children(recursive=True)]:
            if member.pid != os.getpid():
                with suppress(psutil.Error):
                    member.kill()

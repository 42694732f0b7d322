"""Child processes that get one known environment, and never outlive the code that started them."""

from __future__ import annotations

import errno
import os
import shlex
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from pathlib import Path
from typing import IO, TYPE_CHECKING, NamedTuple, TypeVar

from dsh_pm.system import context

if TYPE_CHECKING:
    import psutil

T = TypeVar("T")
R = TypeVar("R")

# Git sets these for its hooks and aliases. They would point any other git command at the user's own repository.
# They are `git rev-parse --local-env-vars` and two that only a server's hooks get. GIT_CONFIG_COUNT stays: git never
# sets it, and CI jobs pass their mirrors and logins with it.
GIT_LOCAL_VARIABLES = frozenset(
    {
        "GIT_ALTERNATE_OBJECT_DIRECTORIES",
        "GIT_COMMON_DIR",
        "GIT_CONFIG",
        "GIT_CONFIG_PARAMETERS",
        "GIT_DIR",
        "GIT_GRAFT_FILE",
        "GIT_IMPLICIT_WORK_TREE",
        "GIT_INDEX_FILE",
        "GIT_INTERNAL_SUPER_PREFIX",
        "GIT_NAMESPACE",
        "GIT_NO_REPLACE_OBJECTS",
        "GIT_OBJECT_DIRECTORY",
        "GIT_PREFIX",
        "GIT_QUARANTINE_PATH",
        "GIT_REPLACE_REF_BASE",
        "GIT_SHALLOW_FILE",
        "GIT_WORK_TREE",
    }
)
NO_PROMPTS = {
    "GIT_ASKPASS": "",  # Unlike an unset one, an empty one also hides core.askPass and SSH_ASKPASS from git.
    "GCM_INTERACTIVE": "never",
    # Every question of ssh goes to a program that fails. BatchMode would mean replacing the user's own ssh command.
    "SSH_ASKPASS": "false",
    "SSH_ASKPASS_REQUIRE": "force",
}
STOP_SIGNALS = [
    number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
]
"""The ways to ask a program to stop: Ctrl-C, `kill`, closing its terminal, Ctrl-\\ and Ctrl-Break."""


class Outcome(NamedTuple):
    status: int
    stdout: str
    stderr: str


class _Batch:
    """The children of one `side_by_side`. The program that calls dshpm may have others, which are not ours to end."""

    def __init__(self) -> None:
        self.children: list[subprocess.Popen[bytes]] = []
        self.is_stopped = False


_batches: ContextVar[tuple[_Batch, ...]] = ContextVar("batches", default=())


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the environment of every child process and download. Without a terminal, git and ssh ask nothing."""
    env = {name: value for name, value in context.env().items() if name not in GIT_LOCAL_VARIABLES}
    env["GIT_TERMINAL_PROMPT"] = "0"
    has_terminal = os.isatty(0) and os.isatty(2)
    if not has_terminal:
        env.update(NO_PROMPTS)
    env.update(extra or {})
    return without_current_folder(env)


def without_current_folder(env: Mapping[str, str]) -> dict[str, str]:
    """Keep a child from taking its own programs from the current folder, as `pnpm.cmd` would take `node`."""
    result = dict(env)
    if "PATH" in env:
        result["PATH"] = os.pathsep.join(context.program_folders(env["PATH"]))
    if sys.platform == "win32":
        result["NODEFAULTCURRENTDIRECTORYINEXEPATH"] = "1"  # cmd.exe, Node and Windows itself read it.
    elif not result.get("PATH"):
        result["PATH"] = os.defpath  # An empty one means the current folder.
    return result


def located(command: Sequence[str]) -> list[str]:
    """Return the command with the path of its program. Windows would look for a bare name in the current folder."""
    program, *arguments = command
    if os.path.dirname(program):
        return list(command)
    path = context.which(program)
    if not path:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), program)
    return [path, *arguments]


def decode(output: bytes) -> str:
    """Return what a program wrote. Node and git write UTF-8, but the cmd.exe around them uses a code page."""
    if sys.platform != "win32":
        return output.decode(errors="replace")
    from dsh_pm.system import windows

    lines = []
    for line in output.splitlines(keepends=True):
        try:
            lines.append(line.decode())
        except UnicodeDecodeError:
            lines.append(line.decode(windows.console_encoding() or "oem", errors="replace"))
    return "".join(lines)


@contextmanager
def started(
    command: Sequence[str],
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    output: IO[bytes] | None = None,
    own_group: bool = False,
    printed: Callable[[], str] = str,
) -> Iterator[subprocess.Popen[bytes]]:
    """Start a program with no input, and end it and its descendants on leaving.

    With `own_group`, descendants that lost their parent are ended too (POSIX).
    `printed` gives the program's output once it has ended, for the listener.
    """
    start = time.monotonic()
    sink = output or subprocess.PIPE
    command = located(command)
    with subprocess.Popen(
        command,
        # A wrapper script or a version manager may take code from the folder that it starts in.
        cwd=cwd or os.path.dirname(command[0]),
        env=environment(env),
        stdin=subprocess.DEVNULL,
        stdout=sink,
        stderr=sink,
        start_new_session=own_group,
    ) as child:
        try:
            for batch in _batches.get():
                batch.children.append(child)
                if batch.is_stopped:
                    raise KeyboardInterrupt
            yield child
        finally:
            status = child.poll()
            try:
                if status is None:
                    _end_tree(child.pid)
            finally:
                if own_group and sys.platform != "win32":
                    with suppress(ProcessLookupError, PermissionError):
                        os.killpg(child.pid, signal.SIGKILL)
            context.listener().ran(shlex.join(map(str, command)), time.monotonic() - start, status, printed())


def run(
    command: Sequence[str],
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    timeout: float | None = None,
    on_start: Callable[[int], object] | None = None,
) -> Outcome:
    out = err = ""
    with started(command, cwd, env, printed=lambda: out + err) as child:
        if on_start:
            on_start(child.pid)
        try:
            raw_out, raw_err = child.communicate(timeout=timeout)
        except subprocess.TimeoutExpired:
            # English, like a program's own errors: callers search it, and may keep it in the cache.
            return Outcome(-1, "", f"timed out: no answer after {timeout:g} s")
        out = decode(raw_out)
        err = decode(raw_err)
        return Outcome(child.returncode, out, err)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ignore Ctrl-C where stopping halfway is the worst choice, as in recording a change or putting it back."""
    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in STOP_SIGNALS:
            previous[number] = signal.signal(number, signal.SIG_IGN)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def is_running(pid: int) -> bool:
    import psutil

    # psutil, because on Windows os.kill(pid, 0) sends Ctrl-C.
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.AccessDenied:
        return True
    except (psutil.Error, ValueError, OverflowError):
        return False


def is_working_in(folder: Path, argument: str) -> bool:
    """Say whether a process that was given the argument runs in the folder."""
    import psutil

    for process in psutil.process_iter(["cmdline", "cwd"]):
        arguments = process.info["cmdline"] or []
        if argument in arguments and process.info["cwd"] == os.path.realpath(folder):
            return True
    return False


def side_by_side(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Map over look-ups that mostly wait, keeping their order."""
    todo = list(items)
    if len(todo) < 2:
        return [work(item) for item in todo]

    from concurrent import futures

    batch = _Batch()
    pool = futures.ThreadPoolExecutor(8)
    token = _batches.set((*_batches.get(), batch))
    try:
        jobs = [pool.submit(copy_context().run, work, item) for item in todo]
        return [job.result() for job in jobs]
    except KeyboardInterrupt:
        batch.is_stopped = True
        for child in batch.children:
            if child.poll() is None:
                _end_tree(child.pid)
        raise
    finally:
        _batches.reset(token)
        pool.shutdown(cancel_futures=True)


def descendants(pid: int) -> list[psutil.Process]:
    """Ask while the process lives, since one that has lost its parent cannot be found."""
    import psutil

    with suppress(psutil.Error):
        return psutil.Process(pid).children(recursive=True)
    return []


def stop(members: Collection[psutil.Process], seconds: float) -> None:
    """Ask them to end, and wait that long for it."""
    import psutil

    for member in members:
        with suppress(psutil.Error):
            member.terminate()
    wait(members, seconds)


def kill(members: Iterable[psutil.Process]) -> None:
    import psutil

    for member in members:
        with suppress(psutil.Error):
            member.kill()


def wait(members: Collection[psutil.Process], seconds: float) -> None:
    """psutil's own wait never ends for an orphan that nobody collects."""
    deadline = time.monotonic() + seconds
    while any(is_running(member.pid) for member in members) and time.monotonic() < deadline:
        time.sleep(0.05)


def _end_tree(pid: int) -> None:
    import psutil

    family = []
    with suppress(psutil.Error):
        family.append(psutil.Process(pid))
    # Find all before the first kill: a launcher on Windows takes its child with it, and the way to the next is lost.
    try:
        for member in family:
            with suppress(psutil.Error):
                member.suspend()  # A child that it started after the look would live on, and keep our pipes open.
                family.extend(member.children())
    finally:
        with uninterrupted():  # A suspended process would never end by itself.
            kill(family)

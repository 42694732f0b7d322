"""The host's own write lock, which `dsh plugin` and DSH's settings take too."""

from __future__ import annotations

import hashlib
import json
import os
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Place
from dsh_pm.language import _
from dsh_pm.pnpm import run
from dsh_pm.profile import files, history
from dsh_pm.profile.layout import Layout
from dsh_pm.system import context, filesystem, process
from dsh_pm.transaction.writes import remove_empty_folders

WAIT_S = 120.0
_PNPM_RECORD = ".plugin-manager/run.json"
_UNFINISHED_S = 5.0
"""A record that stays empty for this long was left by a kill before its write. A power cut can leave zero bytes."""
_threads: dict[str, threading.Lock] = {}
"""A lock file names only a process, so its threads take turns first."""

_CLOCK_TOLERANCE_S = 3.0
"""FAT keeps times to 2 s, and Linux gives the start of a process to about 1 s."""
_WRITERS = re.compile(
    r"python|pypy|node|mainthread|dsh|deepseek|electron|npm|bun|deno|^(ba|da)?sh$|^cmd", re.IGNORECASE
)

LOCK_TIMEOUT = general.LOCKED.variant(
    "gave up after waiting {seconds} s for {holder}", "Let it finish, or stop it, and try again."
)
LOCK_LOOKS_STALE = general.LOCKED.variant(
    "the lock names {holder}, which started after the lock was written, so the lock is probably left over",
    "If that program is not changing this profile, delete the lock file and try again.",
)


class Holder(NamedTuple):
    """The process that a lock file names. After a crash or a restart, its pid may belong to another program."""

    pid: int
    name: str
    is_younger: bool
    """It started after the file was written, so it did not write it, unless a clock has been changed since."""

    @property
    def is_unrelated(self) -> bool:
        # Clocks alone are too weak a reason to break a lock.
        return self.is_younger and not _WRITERS.search(self.name)

    def __str__(self) -> str:
        return _("process {pid} ({name})").format(pid=self.pid, name=self.name)


def _thread_lock(file: Path) -> threading.Lock:
    return _threads.setdefault(os.path.normcase(os.path.realpath(file)), threading.Lock())


def is_held(layout: Layout) -> bool:
    file = layout.write_lock
    record = files.read(file)
    return _thread_lock(file).locked() or (record is not None and not _is_stale(file, record))


@contextmanager
def locked(layout: Layout) -> Iterator[None]:
    """Hold the profile's lock, then dshpm's own for the home, since profiles share its patch file and presets."""
    with ExitStack() as stack:
        for file in (layout.write_lock, layout.records / "lock"):
            thread_lock = _thread_lock(file)
            _wait(partial(thread_lock.acquire, blocking=False), partial(_describe_holder, file))
            stack.callback(thread_lock.release)
            _wait(partial(_take, file), partial(_describe_holder, file))
            stack.callback(_release, file, layout.home)
            for claim in file.parent.glob(f"{file.name}.takeover-*"):
                _drop_if_stale(claim)
        _wait(
            lambda: not _is_pnpm_running(layout),
            lambda: _("a pnpm that is still running in {folder}").format(folder=layout.folder),
        )
        yield


def _holder(file: Path, record: bytes | None) -> Holder | None:
    if record and record.strip().isdigit() and len(record) < 20:
        return _find_process(int(record), file)
    return None


def _find_process(pid: int, file: Path) -> Holder | None:
    """Return the process whose pid the file holds, or None if it is not running."""
    import psutil

    try:
        running = psutil.Process(pid)
        if running.status() == psutil.STATUS_ZOMBIE:
            return None
        return Holder(pid, running.name(), running.create_time() > file.stat().st_mtime + _CLOCK_TOLERANCE_S)
    except (psutil.AccessDenied, OSError):
        return Holder(pid, "?", is_younger=False)
    except (psutil.Error, ValueError, OverflowError):
        return None


def _describe_holder(file: Path) -> str:
    with suppress(OSError):
        holder = _holder(file, files.read(file))
        if holder:
            return _("another program, {process}, which holds {file}").format(process=holder, file=file)
    return _("another program, which holds {file}").format(file=file)


@contextmanager
def announcing_pnpm(layout: Layout) -> Iterator[Callable[[int], None]]:
    """Record the pid of pnpm. If dshpm is killed, that keeps other writers out for as long as pnpm lives."""
    record = layout.folder / _PNPM_RECORD

    def announce(pid: int) -> None:
        record.parent.mkdir(exist_ok=True)
        filesystem.write(record, b'{"pid":%d,"grouped":false}' % pid)

    try:
        yield announce
    finally:
        _release(record, layout.folder)


def _is_pnpm_running(layout: Layout) -> bool:
    # A kill can fall between the start of pnpm and the record of its pid.
    if history.interrupted(layout) and process.is_working_in(layout.folder, run.MARKER_FLAG):
        return True
    file = layout.folder / _PNPM_RECORD
    record = files.read(file)
    if record is None:
        return False
    with suppress(ValueError, KeyError, TypeError):
        holder = _find_process(json.loads(record)["pid"], file)
        if holder and not holder.is_unrelated:
            return True
    _release(file, layout.folder)
    return False


def _wait(attempt: Callable[[], bool], describe: Callable[[], str]) -> None:
    if attempt():
        return
    deadline = time.monotonic() + WAIT_S
    pause = 0.02
    with context.step(_("Waiting for {holder}").format(holder=describe())):
        while not attempt():
            if time.monotonic() > deadline:
                raise LOCK_TIMEOUT.refusal(seconds=f"{WAIT_S:g}", holder=describe())
            time.sleep(pause)
            pause = min(pause * 2, 0.2)


def _create(file: Path) -> bool:
    if file.name == "lock":
        filesystem.make_private_folder(file.parent)
    else:
        file.parent.mkdir(parents=True, exist_ok=True)
    try:
        descriptor = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL | getattr(os, "O_BINARY", 0), 0o600)
    except (FileExistsError, FileNotFoundError):  # The last holder may have swept the empty folder away.
        return False
    except PermissionError:
        if os.name == "nt" and os.access(file.parent, os.W_OK) and os.path.lexists(file):
            return False  # Windows says so of a file that is being deleted.
        raise
    try:
        with open(descriptor, "wb") as record:
            record.write(b"%d\n" % os.getpid())
    except BaseException:
        filesystem.delete_file(file)
        raise
    return True


def _is_stale(file: Path, record: bytes) -> bool:
    if record.strip().isdigit():
        holder = _holder(file, record)
        return not holder or holder.pid == os.getpid() or holder.is_unrelated
    with suppress(OSError):
        return not record.strip(b"\0") and time.time() - file.stat().st_mtime > _UNFINISHED_S
    return False


def _take(file: Path) -> bool:
    if _create(file):
        return True
    with suppress(PermissionError):
        record = files.read(file)
        holder = _holder(file, record)
        if record is not None and _is_stale(file, record):
            if holder and holder.is_unrelated:
                text = _("Taking over a stale lock, {file}. Its pid now belongs to {process}, which started later.")
                context.announce(text.format(file=file, process=holder))
            _take_over(file, record)
        elif holder and holder.is_younger:
            raise LOCK_LOOKS_STALE.refusal(holder=holder, at=Place(file))
    return _create(file)


def _take_over(file: Path, record: bytes) -> None:
    """Delete a stale lock. Only the one who holds the claim may, so a fresh lock is never deleted instead."""
    claim = file.with_name(f"{file.name}.takeover-{hashlib.sha256(record).hexdigest()[:16]}")
    if not _create(claim):
        _drop_if_stale(claim)
        return
    try:
        if files.read(file) == record and _is_stale(file, record):
            filesystem.delete_file(file)
    finally:
        filesystem.delete_file(claim)


def _drop_if_stale(claim: Path) -> None:
    record = files.read(claim)
    if record is not None and _is_stale(claim, record):
        filesystem.delete_file(claim)


def _release(file: Path, root: Path) -> None:
    with suppress(OSError):
        filesystem.delete_file(file)
        remove_empty_folders(file.parent, root)

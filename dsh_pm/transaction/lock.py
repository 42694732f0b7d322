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
from dsh_pm.system import context, process
from dsh_pm.transaction.writes import remove_empty_folders

WAIT_S = 120.0
_UNFINISHED_S = 5.0
"""A record that stays empty for this long was left by a kill between its creation and its write."""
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


def _turn(file: Path) -> threading.Lock:
    return _threads.setdefault(os.path.normcase(os.path.realpath(file)), threading.Lock())


def is_held(layout: Layout) -> bool:
    record = files.read(layout.write_lock)
    return _turn(layout.write_lock).locked() or (record is not None and not _is_stale(layout.write_lock, record))


@contextmanager
def locked(layout: Layout) -> Iterator[None]:
    """The profile's lock, then dshpm's own for the home, since profiles share its patch file and presets."""
    with ExitStack() as stack:
        for file in (layout.write_lock, layout.records / "lock"):
            turn = _turn(file)
            _wait(partial(turn.acquire, blocking=False), partial(_describe_holder, file))
            stack.callback(turn.release)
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
    return find(int(record), file) if record and record.strip().isdigit() and len(record) < 20 else None


def _describe_holder(file: Path) -> str:
    with suppress(OSError):
        if found := _holder(file, files.read(file)):
            return _("another program, {process}, which holds {file}").format(process=found, file=file)
    return _("another program, which holds {file}").format(file=file)


@contextmanager
def announcing_pnpm(layout: Layout) -> Iterator[Callable[[int], None]]:
    """If dshpm is killed, this record keeps other writers out for as long as its pnpm lives."""
    record = _run_record(layout)

    def announce(pid: int) -> None:
        record.parent.mkdir(exist_ok=True)
        record.write_bytes(b'{"pid":%d,"grouped":false}' % pid)

    try:
        yield announce
    finally:
        with suppress(OSError):
            record.unlink()
            record.parent.rmdir()


def _run_record(layout: Layout) -> Path:
    return layout.folder / ".plugin-manager" / "run.json"


def _is_pnpm_running(layout: Layout) -> bool:
    # A kill can fall between the start of pnpm and the record of its pid.
    if history.interrupted(layout) and process.is_working_in(layout.folder, run.MARKER_FLAG):
        return True
    if (record := files.read(_run_record(layout))) is None:
        return False
    with suppress(ValueError, KeyError, TypeError):
        if (found := find(json.loads(record)["pid"], _run_record(layout))) and not found.is_unrelated:
            return True
    with suppress(OSError):
        _run_record(layout).unlink()
        _run_record(layout).parent.rmdir()
    return False


def _wait(attempt: Callable[[], bool], describe: Callable[[], str]) -> None:
    if attempt():
        return
    deadline, pause = time.monotonic() + WAIT_S, 0.02
    with context.step(_("Waiting for {holder}").format(holder=describe())):
        while not attempt():
            if time.monotonic() > deadline:
                raise LOCK_TIMEOUT.refusal(seconds=f"{WAIT_S:g}", holder=describe())
            time.sleep(pause)
            pause = min(pause * 2, 0.2)


def _create(file: Path) -> bool:
    file.parent.mkdir(mode=0o700 if file.name == "lock" else 0o777, parents=True, exist_ok=True)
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
        file.unlink()
        raise
    return True


def _is_stale(file: Path, record: bytes) -> bool:
    if record.strip().isdigit():
        found = _holder(file, record)
        return not found or found.pid == os.getpid() or found.is_unrelated
    with suppress(OSError):
        return not record and time.time() - file.stat().st_mtime > _UNFINISHED_S
    return False


def _take(file: Path) -> bool:
    if _create(file):
        return True
    with suppress(PermissionError):
        record = files.read(file)
        found = _holder(file, record)
        if record is not None and _is_stale(file, record):
            if found and found.is_unrelated:
                text = _("Taking over a stale lock, {file}. Its pid now belongs to {process}, which started later.")
                context.announce(text.format(file=file, process=found))
            _take_over(file, record)
        elif found and found.is_younger:
            raise LOCK_LOOKS_STALE.refusal(holder=found, at=Place(file))
    return _create(file)


def _take_over(file: Path, record: bytes) -> None:
    """Only the one who holds the claim may delete the stale lock, so a fresh lock is never deleted instead."""
    claim = file.with_name(f"{file.name}.takeover-{hashlib.sha256(record).hexdigest()[:16]}")
    if not _create(claim):
        _drop_if_stale(claim)
        return
    try:
        if files.read(file) == record and _is_stale(file, record):
            file.unlink(missing_ok=True)
    finally:
        claim.unlink(missing_ok=True)


def _drop_if_stale(claim: Path) -> None:
    if (record := files.read(claim)) is not None and _is_stale(claim, record):
        claim.unlink(missing_ok=True)


def _release(file: Path, home: Path) -> None:
    with suppress(OSError):
        file.unlink()
        remove_empty_folders(file.parent, home)


# The process that a lock file names. After a crash or a restart, its pid may belong to another program.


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
    import psutil

    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return None
        return Holder(pid, process.name(), process.create_time() > file.stat().st_mtime + _CLOCK_TOLERANCE_S)
    except (psutil.AccessDenied, OSError):
        return Holder(pid, "?", is_younger=False)
    except (psutil.Error, ValueError, OverflowError):
        return None

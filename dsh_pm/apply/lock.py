"""The host's own write lock, which `dsh plugin` and DSH's settings take too."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from dsh_pm import process, progress
from dsh_pm.apply.writes import remove_empty_folders
from dsh_pm.findings import refuse
from dsh_pm.pnpm import run
from dsh_pm.profile import files, history
from dsh_pm.profile.layout import Layout

WAIT_S = 120.0
_UNFINISHED_S = 5.0
"""A record that stays empty for this long was left by a kill between its creation and its write."""


def is_held(layout: Layout) -> bool:
    record = files.read(layout.write_lock)
    return record is not None and not _is_stale(layout.write_lock, record)


@contextmanager
def locked(layout: Layout) -> Iterator[None]:
    """The profile's lock, then dshpm's own for the home, since profiles share its patch file and presets."""
    with ExitStack() as stack:
        for file in (layout.write_lock, layout.records / "lock"):
            _wait(partial(_take, file), f"another program, which holds {file}")
            stack.callback(_release, file, layout.home)
            for claim in file.parent.glob(f"{file.name}.takeover-*"):
                _drop_if_stale(claim)
        _wait(lambda: not _is_pnpm_running(layout), f"a pnpm that is still running in {layout.folder}")
        yield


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
    if history.interrupted(layout) and process.is_working_in(layout.folder, run.TELLTALE_FLAG):
        return True
    if (record := files.read(_run_record(layout))) is None:
        return False
    with suppress(ValueError, KeyError, TypeError):
        if process.is_running(json.loads(record)["pid"]):
            return True
    with suppress(OSError):
        _run_record(layout).unlink()
        _run_record(layout).parent.rmdir()
    return False


def _wait(attempt: Callable[[], bool], what: str) -> None:
    if attempt():
        return
    deadline, pause = time.monotonic() + WAIT_S, 0.02
    with progress.step(f"Waiting for {what}"):
        while not attempt():
            if time.monotonic() > deadline:
                hint = "Let it finish, or end it, and try again."
                raise refuse("locked", f"gave up after {WAIT_S:g} s of waiting for {what}", hint)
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
        return int(record) == os.getpid() or not process.is_running(int(record))
    with suppress(OSError):
        return not record and time.time() - file.stat().st_mtime > _UNFINISHED_S
    return False


def _take(file: Path) -> bool:
    if _create(file):
        return True
    with suppress(PermissionError):
        if (record := files.read(file)) is not None and _is_stale(file, record):
            _take_over(file, record)
    return _create(file)


def _take_over(file: Path, record: bytes) -> None:
    """Only the one who holds the claim may delete the stale lock, so a fresh lock is never deleted instead."""
    import hashlib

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

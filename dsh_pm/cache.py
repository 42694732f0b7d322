"""dshpm's cache. Everything in it can be deleted at any time."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar, cast

T = TypeVar("T")

_ABANDONED_AFTER_S = 24 * 3600


def folder() -> Path:
    if chosen := os.environ.get("DSHPM_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("dsh-pm", appauthor=False)


def scratch(purpose: str) -> Path:
    """Make a private folder for the caller to delete, and sweep up those that killed runs left."""
    import tempfile
    import time

    parent = folder() / "scratch"
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.iterdir():
        with suppress(OSError):
            if time.time() - old.stat().st_mtime > _ABANDONED_AFTER_S:
                discard(old)
    return Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=parent)).resolve()


def discard(tree: Path) -> None:
    import shutil

    shutil.rmtree(tree, ignore_errors=True)


def entry(kind: str, key: str) -> Path:
    return folder() / kind / f"{zlib.crc32(key.encode(errors='replace')):08x}.json"


def store(file: Path, data: bytes) -> None:
    """Write a cache file whole or not at all. A cache that cannot be written only costs time."""
    with suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_name(f"{file.name}.{os.getpid()}-{id(data)}")
        partial.write_bytes(data)
        partial.replace(file)


def remembered(kind: str, key: str, compute: Callable[[], T]) -> T:
    """Return the JSON value that `compute` gave for this key before, or compute and keep it."""
    file = entry(kind, key)
    with suppress(OSError, ValueError, KeyError, TypeError):
        return cast(T, json.loads(file.read_bytes())[key])
    value = compute()
    store(file, json.dumps({key: value}).encode())
    return value


def identity(command: Sequence[str]) -> str:
    """A key that changes when the program is replaced."""
    program = os.path.realpath(command[-1])
    status = os.stat(program)
    return f"{program} {status.st_size} {status.st_mtime_ns} {status.st_ino}"

"""dshpm's cache. Everything in it can be deleted at any time.

DSHPM_CACHE_DIR may name a folder that holds the user's files too, so only what is provably dshpm's is ever deleted.
"""

from __future__ import annotations

import json
import os
import re
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import platformdirs

from dsh_pm import __version__
from dsh_pm.formats.values import Value
from dsh_pm.system import context, filesystem

T = TypeVar("T")

_ABANDONED_AFTER_S = 24 * 3600
_SCRATCH_NAME = r"dshpm-(\d{1,10})-[a-z-]+-[a-z0-9_]{8}"
_ENTRY_NAME = r"[0-9a-f]{8}\.json"
_PARTIAL_NAME = r"[0-9a-f]{8}\.json\.dshpm-(\d{1,10})-\d+"
_ENTRY_START = b'["dshpm",'
_PLACE_VARIABLES = ("HOME", "USERPROFILE", "XDG_CACHE_HOME", "LOCALAPPDATA")


def folder() -> Path:
    """The system's usual place, by the caller's environment, which need not be that of the process."""
    env = context.env()
    if chosen := env.get("DSHPM_CACHE_DIR"):
        return Path(context.expand_user(chosen)).absolute()
    if all(env.get(name) == os.environ.get(name) for name in _PLACE_VARIABLES):
        return platformdirs.user_cache_path("dsh-pm", appauthor=False)
    # platformdirs knows only the process's environment, and a caller of the library has handed in another.
    if sys.platform == "win32":
        return Path(env.get("LOCALAPPDATA") or context.user_home() / "AppData/Local", "dsh-pm/Cache")
    if os.path.isabs(shared := env.get("XDG_CACHE_HOME", "")):
        return Path(shared, "dsh-pm")
    return context.user_home() / ("Library/Caches/dsh-pm" if sys.platform == "darwin" else ".cache/dsh-pm")


def pnpm_folder() -> Path:
    """Where a fetched pnpm goes. In a folder that the user chose, `pnpm` may well be pnpm's own."""
    return folder() / ("dshpm-pnpm" if _is_chosen() else "pnpm")


def _is_chosen() -> bool:
    return bool(context.env().get("DSHPM_CACHE_DIR"))


def scratch(purpose: str) -> Path:
    """Make a private folder for the caller to delete, and sweep up those that killed runs left."""
    parent = folder() / "scratch"
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.iterdir():
        with suppress(OSError):
            is_old = re.fullmatch(_SCRATCH_NAME, old.name) and time.time() - old.stat().st_mtime > _ABANDONED_AFTER_S
            if is_old and _is_removable(old):
                discard(old)
    made = parent.resolve() / f"dshpm-{os.getpid()}-{purpose}-{os.urandom(4).hex()}"
    made.mkdir(mode=0o700)
    return made


@contextmanager
def temporary(purpose: str) -> Iterator[Path]:
    """A scratch folder that lasts as long as the block."""
    made = scratch(purpose)
    try:
        yield made
    finally:
        discard(made)


def abandoned(purpose: str) -> list[Path]:
    """The scratch folders that killed runs left."""
    named = (path for path in _children(folder() / "scratch") if re.fullmatch(_SCRATCH_NAME, path.name))
    return [path for path in named if path.name.split("-")[2] == purpose and _is_removable(path)]


def discard(tree: Path) -> None:
    with suppress(OSError):
        filesystem.delete(tree)


def entry(kind: str, key: str) -> Path:
    return folder().joinpath(kind, _name(key))


def _name(key: str) -> str:
    return f"{zlib.crc32(key.encode(errors='replace')):08x}.json"


def _header(body: bytes | memoryview) -> bytes:
    """The checksum shows that this release wrote the entry and nothing changed it, so its shape can be trusted."""
    return b'%b"%08x",' % (_ENTRY_START, zlib.crc32(body, zlib.crc32(__version__.encode())))


def load(kind: str, key: str) -> Any:
    """The value has the type that was saved. Raises KeyError if the entry is missing or damaged."""
    try:
        data = entry(kind, key).read_bytes()
    except OSError:
        raise KeyError(key) from None
    if not data.startswith(_header(memoryview(data)[len(_header(b"")) :])):
        raise KeyError(key)
    text = data.decode()
    del data  # The plugin index has megabytes.
    return json.loads(text)[2][key]


def save(kind: str, key: str, value: Value) -> None:
    """Write an entry whole or not at all. A cache that cannot be written only costs time."""
    file, body = entry(kind, key), json.dumps({key: value}).encode() + b"]"
    partial = file.with_name(f"{file.name}.dshpm-{os.getpid()}-{threading.get_ident()}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(_header(body) + body)
        filesystem.rename(partial, file)
    except OSError:
        discard(partial)


def remembered(kind: str, key: str, compute: Callable[[], T]) -> T:
    """Return the JSON value that `compute` gave for this key before, or compute and keep it."""
    with suppress(KeyError):
        return cast(T, load(kind, key))
    value = compute()
    save(kind, key, value)
    return value


def removable() -> list[Path]:
    """The files and folders that are dshpm's, without those that a running dshpm is using."""
    found = []
    for top in _children(folder()):
        if top == pnpm_folder():
            found.append(top)
        elif not filesystem.is_link(top):
            found += filter(_is_removable, _children(top))
    return found


def _children(parent: Path) -> Iterator[Path]:
    with suppress(OSError):
        yield from sorted(parent.iterdir())


def _is_removable(path: Path) -> bool:
    import psutil

    if filesystem.is_link(path):
        return False
    if named := re.fullmatch(_SCRATCH_NAME if path.parent.name == "scratch" else _PARTIAL_NAME, path.name):
        return not psutil.pid_exists(int(named[1]) % 2**31)
    if not _is_chosen():
        return True
    with suppress(OSError, ValueError, RecursionError):
        if re.fullmatch(_ENTRY_NAME, path.name) and path.is_file():
            data = path.read_bytes()
            # An entry of the first release has no header, and is named after its one key.
            return data.startswith(_ENTRY_START) or (
                data.startswith(b"{") and [_name(key) for key in json.loads(data)] == [path.name]
            )
    return False


def identity(command: Sequence[str]) -> str:
    """A key that changes when the program is replaced."""
    program = os.path.realpath(command[-1])
    status = os.stat(program)
    return f"{program} {status.st_size} {status.st_mtime_ns} {status.st_ino}"

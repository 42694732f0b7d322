"""dshpm's cache. Everything in it can be deleted at any time.

DSHPM_CACHE_DIR may name a folder that holds the user's files too, so only what is provably dshpm's is ever deleted.
"""

from __future__ import annotations

import errno
import hashlib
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

COMPILED_CODE = "dshpm-node"
"""The folder of Node's compile cache, which makes a trial faster."""
_ABANDONED_AFTER_S = 24 * 3600
_SCRATCH_NAME = r"dshpm-(\d{1,10})-[a-z-]+-[a-z0-9_]{8}"
_ENTRY_NAME = r"[0-9a-f]{32}\.json"
_PARTIAL_NAME = _ENTRY_NAME + r"\.dshpm-(\d{1,10})-\d+"
_ENTRY_START = b'["dshpm",'
_PLACE_VARIABLES = ("HOME", "USERPROFILE", "XDG_CACHE_HOME", "LOCALAPPDATA")


def folder() -> Path:
    """Return the system's usual place, by the caller's environment, which need not be that of the process."""
    env = context.env()
    if _is_chosen():
        return Path(context.expand_user(env["DSHPM_CACHE_DIR"])).absolute()
    if all(env.get(name) == os.environ.get(name) for name in _PLACE_VARIABLES):
        return platformdirs.user_cache_path("dsh-pm", appauthor=False)
    # platformdirs knows only the process's environment, and a caller of the library has handed in another.
    if sys.platform == "win32":
        return Path(env.get("LOCALAPPDATA") or context.user_home() / "AppData/Local", "dsh-pm/Cache")
    shared = env.get("XDG_CACHE_HOME", "")
    if os.path.isabs(shared):
        return Path(shared, "dsh-pm")
    if sys.platform == "darwin":
        return context.user_home() / "Library/Caches/dsh-pm"
    return context.user_home() / ".cache/dsh-pm"


def pnpm_folder() -> Path:
    """Return where a fetched pnpm goes. In a folder that the user chose, `pnpm` may well be pnpm's own."""
    return folder() / ("dshpm-pnpm" if _is_chosen() else "pnpm")


def _is_chosen() -> bool:
    return bool(context.env().get("DSHPM_CACHE_DIR"))


def scratch(purpose: str) -> Path:
    """Make a private folder for the caller to delete.

    In the sandbox of DSH's agent the cache is read-only, and the temp folder takes its place.
    """
    name = f"dshpm-{os.getpid()}-{purpose}-{os.urandom(4).hex()}"
    try:
        return _scratch_in_cache(name)
    except OSError as error:
        is_read_only = error.errno in (errno.EROFS, errno.EACCES, errno.EPERM)
        # The copy of `try` holds credentials, so it must lie where it is found again after a kill.
        if not is_read_only or purpose == "try" or (_is_chosen() and not context.is_dry_run()):
            raise
    import tempfile

    made = Path(tempfile.gettempdir()).resolve() / name
    filesystem.make_private_folder(made)
    return made


def _scratch_in_cache(name: str) -> Path:
    """This also sweeps up the folders that killed runs left."""
    parent = folder() / "scratch"
    parent.mkdir(parents=True, exist_ok=True)
    for old in parent.iterdir():
        with suppress(OSError):
            is_old = re.fullmatch(_SCRATCH_NAME, old.name) and time.time() - old.stat().st_mtime > _ABANDONED_AFTER_S
            if is_old and _is_removable(old):
                discard(old)
    made = parent.resolve() / name
    filesystem.make_private_folder(made)
    return made


@contextmanager
def temporary(purpose: str) -> Iterator[Path]:
    """Make a scratch folder that lasts as long as the block."""
    made = scratch(purpose)
    try:
        yield made
    finally:
        discard(made)


def abandoned(purpose: str) -> list[Path]:
    """Return the scratch folders that killed runs left."""
    folders = []
    for path in _children(folder() / "scratch"):
        if re.fullmatch(_SCRATCH_NAME, path.name) and path.name.split("-")[2] == purpose and _is_removable(path):
            folders.append(path)
    return folders


def discard(tree: Path) -> None:
    with suppress(OSError):
        filesystem.delete(tree)


def entry(kind: str, key: str) -> Path:
    digest = hashlib.sha256(key.encode(errors="backslashreplace")).hexdigest()
    return folder() / kind / f"{digest[:32]}.json"


def _header(body: bytes | memoryview) -> bytes:
    """The checksum shows that this release wrote the entry and nothing changed it, so its shape can be trusted."""
    return b'%b"%08x",' % (_ENTRY_START, zlib.crc32(body, zlib.crc32(__version__.encode())))


def load(kind: str, key: str) -> Any:
    """Return the value that was saved. Raise KeyError if the entry is missing or damaged."""
    try:
        data = entry(kind, key).read_bytes()
    except OSError:
        raise KeyError(key) from None
    body_start = len(_header(b""))
    if not data.startswith(_header(memoryview(data)[body_start:])):
        raise KeyError(key)
    text = data.decode()
    del data  # The plugin index has megabytes.
    _mark, _checksum, by_key = json.loads(text)
    return by_key[key]


def save(kind: str, key: str, value: Value) -> None:
    """Write an entry whole or not at all. A cache that cannot be written only costs time."""
    file = entry(kind, key)
    body = json.dumps({key: value}).encode() + b"]"
    partial = file.with_name(f"{file.name}.dshpm-{os.getpid()}-{threading.get_ident()}")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        filesystem.write(partial, _header(body) + body)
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
    """Return the files and folders that are dshpm's, without those that a running dshpm is using."""
    paths = []
    for top in _children(folder()):
        if top in (pnpm_folder(), folder() / COMPILED_CODE):
            paths.append(top)
        elif not filesystem.is_link(top):
            paths += [path for path in _children(top) if _is_removable(path)]
    return paths


def _children(parent: Path) -> Iterator[Path]:
    with suppress(OSError):
        yield from sorted(parent.iterdir())


def _is_removable(path: Path) -> bool:
    import psutil

    if filesystem.is_link(path):
        return False
    pattern = _SCRATCH_NAME if path.parent.name == "scratch" else _PARTIAL_NAME
    with_pid = re.fullmatch(pattern, path.name)
    if with_pid:
        return not psutil.pid_exists(int(with_pid[1]) % 2**31)
    if not _is_chosen():
        return True
    try:
        is_named_as_entry = re.fullmatch(_ENTRY_NAME, path.name) is not None
        return is_named_as_entry and path.is_file() and path.read_bytes().startswith(_ENTRY_START)
    except OSError:
        return False


def identity(command: Sequence[str]) -> str:
    """Return a key that changes when the program is replaced."""
    program = os.path.realpath(command[-1])
    status = os.stat(program)
    return f"{program} {status.st_size} {status.st_mtime_ns} {status.st_ino}"

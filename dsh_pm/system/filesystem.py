"""Deleting and renaming that never follow a link, and that work on Windows too."""

from __future__ import annotations

import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

_IS_WINDOWS = os.name == "nt"
_PAUSES_S = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)

if sys.platform == "win32":
    import _winapi


def is_link(path: Path) -> bool:
    """True of symbolic links, and of the junctions that pnpm makes on Windows."""
    try:
        os.readlink(path)
    except (OSError, ValueError):
        return False
    return True


def link_folder(target: str, path: Path) -> None:
    """Link a folder as pnpm does. A junction needs no privilege, where a symbolic link on Windows does."""
    if sys.platform == "win32":
        _winapi.CreateJunction(os.path.join(path.parent, target.removeprefix("\\\\?\\")), str(path))
    else:
        os.symlink(target, path)


def first_link(path: Path, root: Path) -> Path | None:
    """The first link on the way from `root`, which does not count, down to the path, which does."""
    steps = [path, *path.parents]
    return next(filter(is_link, reversed(steps[: steps.index(root)])), None)


def is_broken_link(path: Path) -> bool:
    return is_link(path) and not os.path.exists(path)


def rename(source: Path, target: Path) -> None:
    _retried(partial(os.replace, source, target))


def delete(path: Path) -> None:
    """Delete a file or a whole folder. Of a link, only the link goes."""
    if is_link(path) or not path.is_dir():
        with suppress(FileNotFoundError, NotADirectoryError):
            _retried(partial(_unlink, path))
        return
    top = unlimited(path)

    def try_harder(_operation: object, name: str, _error: object) -> None:
        entry = Path(name)
        if entry != top:
            entry.parent.chmod(stat.S_IRWXU)
        if entry.is_dir() and not is_link(entry):
            entry.chmod(stat.S_IRWXU)
            for inner in entry.iterdir():
                delete(inner)
            _retried(entry.rmdir)
        else:
            _retried(partial(_unlink, entry))

    shutil.rmtree(top, onerror=try_harder)


def unlimited(path: Path) -> Path:
    """The form of a path that Windows does not limit to 260 characters."""
    return Path(extended(os.path.abspath(path))) if _IS_WINDOWS else path


def extended(windows_path: str) -> str:
    if windows_path.startswith("\\\\?\\"):
        return windows_path
    return f"\\\\?\\UNC{windows_path[1:]}" if windows_path.startswith("\\\\") else f"\\\\?\\{windows_path}"


def _unlink(path: Path) -> None:
    try:
        path.unlink(missing_ok=True)
    except PermissionError:
        if not _IS_WINDOWS or is_link(path):
            raise
        path.chmod(stat.S_IREAD | stat.S_IWRITE)  # Windows will not delete a read-only file, such as a git pack.
        path.unlink()


def _retried(operation: Callable[[], object]) -> None:
    """On Windows a reader, such as an indexer or a virus scanner, blocks a file or its folder for a moment."""
    for pause in _PAUSES_S if _IS_WINDOWS else ():
        with suppress(PermissionError):
            operation()
            return
        time.sleep(pause)
    operation()


def entries_under(root: Path, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Every file, link and folder, by its path from the root. No link is followed."""
    with suppress(NotADirectoryError), os.scandir(root) as found:
        for entry in sorted(found, key=lambda each: each.name):
            yield prefix + entry.name, entry.stat(follow_symlinks=False)
            if entry.is_dir(follow_symlinks=False):
                yield from entries_under(root / entry.name, f"{prefix}{entry.name}/")


# `file:` addresses. urllib.request is slow to load, so this is a module of its own.


def to_path(url: str) -> str:
    from urllib.request import url2pathname

    return url2pathname(urlsplit(url).path)

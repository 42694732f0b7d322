"""Links, paths, deleting and renaming. Nothing here follows a link, and all of it works on Windows too."""

from __future__ import annotations

import os
import shutil
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

_IS_WINDOWS = os.name == "nt"
_LONG_PREFIX = "\\\\?\\"
_PAUSES_S = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)

if sys.platform == "win32":
    import _winapi  # Python has no public way to make a junction.


def is_link(path: Path) -> bool:
    """Say whether the path is a symbolic link, or one of the junctions that pnpm makes on Windows."""
    try:
        os.readlink(path)
    except (OSError, ValueError):
        return False
    return True


def link_folder(target: str, path: Path) -> None:
    """Link a folder as pnpm does. A junction needs no privilege, where a symbolic link on Windows does."""
    if sys.platform == "win32":
        _winapi.CreateJunction(os.path.join(path.parent, target.removeprefix(_LONG_PREFIX)), str(path))
    else:
        os.symlink(target, path)


def first_link(path: Path, root: Path) -> Path | None:
    """Return the first link on the way from `root`, which does not count, down to the path, which does."""
    step = root
    for name in path.relative_to(root).parts:
        step = step / name
        if is_link(step):
            return step
    return None


def is_broken_link(path: Path) -> bool:
    return is_link(path) and not os.path.exists(path)


def rename(source: Path, target: Path) -> None:
    _retried(lambda: os.replace(source, target))


def delete(path: Path) -> None:
    """Delete a file or a whole folder. Of a link, only the link goes."""
    if is_link(path) or not path.is_dir():
        with suppress(FileNotFoundError, NotADirectoryError):
            _retried(lambda: _unlink(path))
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
            _retried(lambda: _unlink(entry))

    shutil.rmtree(top, onerror=try_harder)


def unlimited(path: Path) -> Path:
    """Return the form of a path that Windows does not limit to 260 characters."""
    if _IS_WINDOWS:
        return Path(extended(os.path.abspath(path)))
    return path


def extended(windows_path: str) -> str:
    if windows_path.startswith(_LONG_PREFIX):
        return windows_path
    if windows_path.startswith("\\\\"):  # A network share.
        return _LONG_PREFIX + "UNC" + windows_path.removeprefix("\\")
    return _LONG_PREFIX + windows_path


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
    if _IS_WINDOWS:
        for pause in _PAUSES_S:
            try:
                operation()
                return
            except PermissionError:
                time.sleep(pause)
    operation()


def entries_under(root: Path, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Yield every file, link and folder, by its path from the root. No link is followed."""
    with suppress(NotADirectoryError), os.scandir(root) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            yield prefix + entry.name, entry.stat(follow_symlinks=False)
            if entry.is_dir(follow_symlinks=False):
                yield from entries_under(root / entry.name, f"{prefix}{entry.name}/")


def to_path(url: str) -> str:
    """Return the path that a `file:` address names."""
    from urllib.request import url2pathname  # It is slow to load.

    return url2pathname(urlsplit(url).path)

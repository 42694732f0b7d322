"""Links, paths, copying, deleting and renaming. Nothing here follows a link, and all of it works on Windows too."""

from __future__ import annotations

import errno
import os
import shutil
import stat
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, TypeVar
from urllib.parse import urlsplit

T = TypeVar("T")
AnyPath = TypeVar("AnyPath", str, Path)

PRIVATE = 0o600

_IS_WINDOWS = os.name == "nt"
_LONG_PREFIX = "\\\\?\\"
_PAUSES_S = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
_ERROR_PRIVILEGE_NOT_HELD = 1314
_LOADED_SUFFIXES = (".node", ".dll", ".exe")

if _IS_WINDOWS:
    from dsh_pm.system import windows


def is_link(path: Path | str) -> bool:
    """Say whether the path is a symbolic link, or one of the junctions that pnpm makes on Windows."""
    try:
        os.readlink(unlimited(os.fspath(path)))
    except (OSError, ValueError):
        return False
    return True


def is_real_folder(entry: os.DirEntry[str]) -> bool:
    """Say whether the entry is a folder and no link. Python takes a junction for a plain folder."""
    return entry.is_dir(follow_symlinks=False) and not (_IS_WINDOWS and is_link(entry.path))


def link_folder(target: str, path: Path) -> None:
    """Link a folder as pnpm does. A junction needs no privilege, where a symbolic link on Windows does."""
    if _IS_WINDOWS:
        absolute = os.path.abspath(os.path.join(ordinary(str(path.parent)), ordinary(target)))
        windows.make_junction(absolute, unlimited(path))
    else:
        os.symlink(target, path)


def copy_link(source: Path, path: Path, target: str | None = None) -> None:
    """Make a link like `source`, to the same target or to another one."""
    target = target or os.readlink(source)
    # A junction can only hold the absolute path of a folder on this machine.
    fits_junction = os.path.isabs(target) and not source.is_file() and not ordinary(target).startswith("\\\\")
    if fits_junction:
        link_folder(target, path)
        return
    try:
        os.symlink(target, path, target_is_directory=not source.is_file())
    except OSError as error:
        # Without developer mode, Windows lets only an administrator make a symbolic link.
        if getattr(error, "winerror", None) != _ERROR_PRIVILEGE_NOT_HELD:
            raise
        if source.is_file():
            shutil.copy2(source, path)
        else:
            link_folder(os.path.realpath(source), path)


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


def copy(source: Path, target: Path) -> None:
    """Copy a file, a link or a whole folder, with modes and times. A folder is merged into one that exists."""
    source = unlimited(source)
    target = unlimited(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    _copy(source, target)


def _copy(source: Path, target: Path) -> None:
    # shutil.copytree would copy what lies behind a junction, and fail on a broken one.
    if is_link(source):
        copy_link(source, target)
    elif stat.S_ISDIR(source.stat().st_mode):
        target.mkdir(exist_ok=True)
        for name in os.listdir(source):
            _copy(source / name, target / name)
        shutil.copystat(source, target)
    elif source.is_file():
        shutil.copy2(source, target)


def hard_link(source: str, target: str) -> None:
    """Give a file a second name, or copy it where that cannot be done."""
    # While a program has loaded a file, Windows may refuse to delete it under any of its names.
    if not (_IS_WINDOWS and source.lower().endswith(_LOADED_SUFFIXES)):
        with suppress(OSError):
            os.link(source, target)
            return
    shutil.copy2(source, target)


def rename(source: Path, target: Path) -> None:
    retried(lambda: os.replace(unlimited(source), unlimited(target)))


def move(source: Path, target: Path) -> None:
    """Move a file, a link or a folder to a path that is free, also on another drive."""
    unlimited(target).parent.mkdir(parents=True, exist_ok=True)
    try:
        rename(source, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        copy(source, target)
        delete(source)


def delete(path: Path) -> None:
    """Delete a file or a whole folder. Of a link, only the link goes."""
    top = unlimited(path)
    if is_link(top) or not top.is_dir():
        delete_file(top)
        return

    def try_harder(_operation: object, name: str, _error: object) -> None:
        entry = Path(name)
        if entry != top:
            entry.parent.chmod(stat.S_IRWXU)
        if entry.is_dir() and not is_link(entry):
            entry.chmod(stat.S_IRWXU)
            for inner in entry.iterdir():
                delete(inner)
            retried(entry.rmdir)
        else:
            delete_file(entry)

    shutil.rmtree(top, onerror=try_harder)


def delete_file(path: Path) -> None:
    """Delete a file or a link, if it is there."""
    with suppress(FileNotFoundError, NotADirectoryError):
        retried(lambda: _unlink(unlimited(path)))


def _unlink(path: Path) -> None:
    try:
        path.unlink()
    except PermissionError:
        if not _IS_WINDOWS or is_link(path):
            raise
        path.chmod(stat.S_IREAD | stat.S_IWRITE)  # Windows will not delete a read-only file, such as a git pack.
        path.unlink()


def retried(operation: Callable[[], T]) -> T:
    """On Windows a reader, such as an indexer or a virus scanner, blocks a file or its folder for a moment."""
    if _IS_WINDOWS:
        for pause in _PAUSES_S:
            try:
                return operation()
            except OSError as error:
                # A deleted file stays in its folder until the last reader has closed it.
                if not isinstance(error, PermissionError) and error.errno != errno.ENOTEMPTY:
                    raise
            time.sleep(pause)
    return operation()


def file_in_use(paths: Iterable[Path]) -> Path | None:
    """Return a file at or below these paths that cannot be replaced, because a program keeps it open or loaded."""
    if not _IS_WINDOWS:
        return None
    for path in paths:
        for file in _regular_files(path):
            try:
                retried(partial(_require_unused, file))
            except PermissionError:
                return file
    return None


def _regular_files(path: Path) -> Iterator[Path]:
    if unlimited(path).is_file():
        yield path
    elif unlimited(path).is_dir() and not is_link(path):
        for name, status in entries_under(path):
            if stat.S_ISREG(status.st_mode):
                yield path / name


def _require_unused(file: Path) -> None:
    if windows.is_in_use(unlimited(file)):
        raise PermissionError


def open_to_write(path: Path, mode: int = 0o666) -> BinaryIO:
    """Create or empty a file. With a private mode, a new one is closed to other users before it holds anything."""
    path = unlimited(path)

    def open_file() -> BinaryIO:
        return open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode))

    file = retried(open_file)
    _restrict(path, mode)
    return file


def write(path: Path, data: bytes) -> None:
    """Write a file in place. That is for a file which no kill can make a loss, such as one in a scratch folder."""
    with open_to_write(path) as file:
        file.write(data)


def make_private_folder(path: Path) -> None:
    """Make a folder that is closed to other users. One that exists stays as it is."""
    if path.is_dir():
        return
    # On Windows, Python turns 0o700 into an access list that can lock the user out.
    path.mkdir(mode=0o777 if _IS_WINDOWS else 0o700, parents=True, exist_ok=True)
    _restrict(unlimited(path), PRIVATE)


def set_mode(path: Path, mode: int) -> None:
    unlimited(path).chmod(mode)
    _restrict(unlimited(path), mode)


def copy_access_list(source: Path, target: Path) -> None:
    """Keep what a user of Windows has set by hand. A private list is left to `set_mode`, so that undo can end it."""
    if _IS_WINDOWS:
        windows.copy_access_list(unlimited(source), unlimited(target))


def _restrict(path: Path, mode: int) -> None:
    """Windows ignores the bits for other users, so a mode without them becomes an access list."""
    if _IS_WINDOWS and not mode & 0o077:
        windows.make_private(path)


def mode_of(path: Path) -> int | None:
    """Return the permission bits of a file, or None if there is no such file."""
    path = unlimited(path)
    try:
        mode = stat.S_IMODE(path.stat().st_mode)
    except (FileNotFoundError, NotADirectoryError):
        return None
    if _IS_WINDOWS and windows.is_private(path):
        return mode & 0o700
    return mode


def unlimited(path: AnyPath) -> AnyPath:
    """Return the form of a path that Windows does not limit to 260 characters."""
    if _IS_WINDOWS:
        return type(path)(extended(os.path.abspath(path)))
    return path


def extended(windows_path: str) -> str:
    if windows_path.startswith((_LONG_PREFIX, "\\\\.\\")):  # The second is a device, such as NUL.
        return windows_path
    if windows_path.startswith("\\\\"):  # A network share.
        return _LONG_PREFIX + "UNC" + windows_path.removeprefix("\\")
    return _LONG_PREFIX + windows_path


def ordinary(windows_path: str) -> str:
    """Return an extended path as people write it."""
    if windows_path.startswith(_LONG_PREFIX + "UNC\\"):
        return "\\" + windows_path.removeprefix(_LONG_PREFIX + "UNC")
    return windows_path.removeprefix(_LONG_PREFIX)


def name_on_disk(root: Path, name: str) -> str:
    """Return a path from the root, with `/`, as the disk spells it. That differs only on a disk that ignores case."""
    folder = unlimited(root)
    parts = []
    for part in name.split("/"):
        if os.path.lexists(folder / part):
            names = os.listdir(folder)
            if part not in names:
                part = next((other for other in names if _folded(other) == _folded(part)), part)
        parts.append(part)
        folder = folder / part
    return "/".join(parts)


def _folded(name: str) -> str:
    # macOS also ignores whether an accent is a character of its own.
    return unicodedata.normalize("NFD", name).casefold()


def entries_under(root: Path, prefix: str = "") -> Iterator[tuple[str, os.stat_result]]:
    """Yield every file, link and folder, by its path from the root. No link is followed."""
    with suppress(NotADirectoryError), os.scandir(unlimited(root)) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            yield prefix + entry.name, entry.stat(follow_symlinks=False)
            if is_real_folder(entry):
                yield from entries_under(root / entry.name, f"{prefix}{entry.name}/")


def walk(root: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    """Like os.walk, which would go into a junction, and leave out a folder whose path is too long."""
    top = unlimited(root)
    for parent, folders, names in os.walk(top):
        if _IS_WINDOWS:
            folders[:] = [name for name in folders if not is_link(os.path.join(parent, name))]
        yield root / parent.removeprefix(str(top)).lstrip(os.sep), folders, names


def to_path(url: str) -> str:
    """Return the path that a `file:` address names."""
    from urllib.request import url2pathname  # It is slow to load.

    if not _IS_WINDOWS:
        return url2pathname(urlsplit(url).path)
    address = urlsplit(url.replace("\\", "/"))
    if address.netloc in ("", "localhost"):
        return url2pathname(address.path)
    # As Node reads them, file://D:/notes names a drive, and file://server/notes a network share.
    start = "/" if address.netloc.endswith(":") else "//"
    return url2pathname(start + address.netloc + address.path)

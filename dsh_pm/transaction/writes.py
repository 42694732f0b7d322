"""Atomic writes, in an order that leaves a profile that boots after each one."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from dsh_pm.language import _
from dsh_pm.presets.model import ROWS_FILE
from dsh_pm.profile import links
from dsh_pm.profile.files import Executable
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.store import PRIVATE, mode_of
from dsh_pm.system import filesystem


def put(layout: Layout, path: Path, data: bytes | None, spare: Path | None = None, mode: int | None = None) -> None:
    """Write a file of the home, or for None delete it, unless a link of the user's protects it."""
    if layout.is_private(path):
        mode = PRIVATE
    if data is not None or not links.protecting(layout, path):
        replace_file(path, data, layout.home, spare, mode=mode)


def replace_file(
    path: Path, data: bytes | None, home: Path, spare: Path | None = None, durable: bool = True, mode: int | None = None
) -> None:
    """Write by rename, through a symbolic link. None deletes. Without `mode`, an existing file keeps its own.

    `spare` is a file with the same content, which is linked into place if the disk is too full to write.
    """
    if data is None:
        path.unlink(missing_ok=True)
        partial_of(path).unlink(missing_ok=True)
        remove_empty_folders(path.parent, home)
        return
    if filesystem.is_link(path) or not path.parent.is_dir():
        path = Path(os.path.realpath(path))
        path.parent.mkdir(parents=True, exist_ok=True)
    partial = partial_of(path)
    if mode is None:
        mode = mode_of(path)
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, _("The file is read-only"), str(path))
    try:
        try:
            partial.unlink(missing_ok=True)
            create(partial, data, 0o666 if mode is None else PRIVATE, durable)
        except OSError as error:
            if error.errno != errno.ENOSPC or spare is None:
                raise
            partial.unlink(missing_ok=True)
            os.link(spare, partial)
        if mode is not None:
            partial.chmod(mode)
        filesystem.rename(partial, path)
    except BaseException:
        with suppress(OSError):
            partial.unlink()
        raise


def partial_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.dshpm-partial")


def create(path: Path, data: bytes, mode: int, durable: bool = True) -> None:
    mode |= (mode & 0o444) >> 2 if isinstance(data, Executable) else 0
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def remove_empty_folders(folder: Path, home: Path) -> None:
    with suppress(OSError):
        # On Windows, rmdir would take out a junction.
        while home in folder.parents and not filesystem.is_link(folder):
            folder.rmdir()
            folder = folder.parent


def in_safe_order(layout: Layout, contents: dict[Path, bytes | None]) -> Iterable[tuple[Path, bytes | None]]:
    """Files that rows load, then the rows, then the list of bundles, and last whatever is deleted."""

    def rank(path: Path) -> tuple[int, ...]:
        if contents[path] is None:
            return (5, path != layout.manifest and path.name != ROWS_FILE)
        return ({layout.home_patch: 2, layout.patch: 3, layout.manifest: 4}.get(path, path.name == ROWS_FILE),)

    return ((path, contents[path]) for path in sorted(contents, key=rank))

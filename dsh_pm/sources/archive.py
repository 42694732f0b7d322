"""Unpacking release archives within limits, and packing a plugin as pnpm wants it."""

from __future__ import annotations

import gzip
import os
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from dsh_pm.findings import Refusal, refuse

MAX_BYTES = 1 << 30
MAX_ENTRIES = 200_000
_DAMAGED = (zipfile.BadZipFile, tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, RuntimeError, ValueError)


class _Member(NamedTuple):
    name: str
    size: int
    mode: int
    link: str | None
    open: Callable[[], IO[bytes] | None]


def unpack(file: Path, label: str, into: Path) -> Path:
    """Return the archive's top folder, or `into` if it has none. Nothing is written until all of it has passed."""
    try:
        with ExitStack() as stack:
            for member, parts in _checked(_members(file, stack), label):
                target = into.joinpath(*parts)
                target.parent.mkdir(parents=True, exist_ok=True)
                if content := member.open():
                    with content, open(target, "wb") as sink:
                        shutil.copyfileobj(content, sink)
                    target.chmod(0o755 if member.mode & 0o100 else 0o644)
    except UnicodeDecodeError:
        message = f"the file names in {label} are not UTF-8 but in a code page such as GBK"
        raise refuse("bad-archive", message, "Unpack it yourself, and add the folder.") from None
    except (*_DAMAGED, FileExistsError, IsADirectoryError, NotADirectoryError) as error:
        cause = (
            "it is neither a zip nor a tar" if isinstance(error, tarfile.ReadError) and ":\n" in str(error) else error
        )
        raise refuse("bad-archive", f"{label} cannot be unpacked: {cause}", "Download it again.") from None
    top = list(into.iterdir())
    return top[0] if len(top) == 1 and top[0].is_dir() else into


def pack(folder: Path, target: Path, with_node_modules: bool) -> None:
    """The same files always give the same bytes, so that a lock file's hash holds on another machine."""
    left_out = (".git",) if with_node_modules else (".git", "node_modules")
    paths = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    with gzip.GzipFile(target, "wb", compresslevel=0, mtime=0) as zipped, tarfile.open(fileobj=zipped, mode="w") as tar:
        for name, path in sorted(paths.items()):
            if name.partition("/")[0] not in left_out:
                info = tarfile.TarInfo(f"package/{name}")
                info.size, info.mode = path.stat().st_size, 0o755 if os.stat(path).st_mode & 0o100 else 0o644
                with open(path, "rb") as content:
                    tar.addfile(info, content)


def _members(file: Path, stack: ExitStack) -> Iterator[_Member]:
    if zipfile.is_zipfile(file) and not tarfile.is_tarfile(file):
        zipped = stack.enter_context(zipfile.ZipFile(file, metadata_encoding="utf-8"))
        for entry in zipped.infolist():
            mode = entry.external_attr >> 16
            link = (
                zipped.read(entry).decode(errors="replace") if stat.S_ISLNK(mode) and entry.file_size < 4096 else None
            )
            yield _Member(entry.filename, entry.file_size, mode, link, partial(zipped.open, entry))
    else:
        tar = stack.enter_context(tarfile.open(file))  # noqa: SIM115
        for info in tar:
            link = None if info.isfile() or info.isdir() else info.linkname
            yield _Member(info.name + "/" * info.isdir(), info.size, info.mode, link, partial(tar.extractfile, info))


def _checked(members: Iterator[_Member], label: str) -> list[tuple[_Member, tuple[str, ...]]]:
    """The regular files. As with npm, links are left out."""
    files, size = [], 0
    for count, member in enumerate(members, 1):
        size += member.size
        if size > MAX_BYTES or count > MAX_ENTRIES:
            limit = f"{MAX_BYTES >> 30} GiB" if size > MAX_BYTES else f"{MAX_ENTRIES:,} entries"
            raise refuse(
                "too-large", f"{label} unpacks to more than the limit of {limit}", "Check that it is a plugin."
            )
        name = member.name.replace("\\", "/")  # As Windows PowerShell's Compress-Archive writes them.
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or ":" in name[:2] or (os.name == "nt" and ":" in name):
            raise _escape(label, member.name)
        if member.link is None:
            if path.parts and not name.endswith("/") and path.parts[0] != "__MACOSX" and path.name != ".DS_Store":
                files.append((member, path.parts))
        elif member.link.startswith("/") or os.path.normpath(path.parent / member.link).startswith(".."):
            raise _escape(label, member.name)
    return files


def _escape(label: str, member: str) -> Refusal:
    return refuse("bad-archive", f"{label} holds '{member}', which leads out of its folder", "Do not install it.")

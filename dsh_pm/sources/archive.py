"""Unpacking release archives within limits, and packing a plugin as pnpm wants it."""

from __future__ import annotations

import gzip
import os
import shutil
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Literal, NamedTuple

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import ERROR, Diagnostic, Refusal
from dsh_pm.language import _
from dsh_pm.system import filesystem

MAX_BYTES = 1 << 30
MAX_ENTRIES = 200_000
_Kind = Literal["zip", "r:", "r:gz", "r:bz2", "r:xz"]
_SIGNATURES: dict[bytes, _Kind] = {b"PK\3\4": "zip", b"\x1f\x8b": "r:gz", b"BZh": "r:bz2", b"\xfd7zXZ": "r:xz"}

BAD_ARCHIVE = Diagnostic(
    "bad-archive",
    ERROR,
    message="{archive} cannot be unpacked: {cause}",
    hint="Download it again.",
    explanation="An archive is damaged, its file names are not UTF-8, or one of its paths points outside it. "
    "Download it again, or unpack it and add the folder.",
)
NAMES_NOT_UTF8 = BAD_ARCHIVE.variant(
    "the file names in {archive} are not UTF-8 but in a code page such as GBK",
    "Unpack it yourself, and add the folder.",
)
PATH_OUTSIDE = BAD_ARCHIVE.variant(
    "{archive} contains '{member}', which points outside its folder", "Do not install it."
)
TOO_MANY_BYTES = general.TOO_LARGE.variant(
    "{archive} unpacks to more than the limit of {limit} GiB", "Check that it is a plugin."
)
TOO_MANY_ENTRIES = general.TOO_LARGE.variant(
    "{archive} unpacks to more than the limit of {limit:,} entries", "Check that it is a plugin."
)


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
            for member, parts in _checked(_members(file, _kind(file), stack), label):
                target = filesystem.unlimited(into.joinpath(*parts))
                target.parent.mkdir(parents=True, exist_ok=True)
                content = member.open()
                if content:
                    with content, filesystem.open_to_write(target) as sink:
                        shutil.copyfileobj(content, sink)
                    target.chmod(_plain_mode(member.mode))
    except UnicodeDecodeError:
        raise NAMES_NOT_UTF8.refusal(archive=label) from None
    except Exception as error:  # Each format and each compression has errors of its own.
        if isinstance(error, Refusal) or _is_fault_of_disk(error):
            raise
        raise BAD_ARCHIVE.refusal(archive=label, cause=error) from None
    top = list(into.iterdir())
    return top[0] if len(top) == 1 and top[0].is_dir() else into


def pack(folder: Path, target: Path, with_node_modules: bool) -> None:
    """Pack a folder. The same files give the same bytes, so that a lock file's hash holds on another machine."""
    left_out = {".git"}
    if not with_node_modules:
        left_out.add("node_modules")
    names = sorted(name for name, _status in filesystem.entries_under(folder))
    with gzip.GzipFile(target, "wb", compresslevel=0, mtime=0) as zipped, tarfile.open(fileobj=zipped, mode="w") as tar:
        for name in names:
            path = filesystem.unlimited(folder / name)
            if name.partition("/")[0] in left_out or not path.is_file():
                continue
            status = path.stat()
            info = tarfile.TarInfo(f"package/{name}")
            info.size = status.st_size
            info.mode = _plain_mode(status.st_mode)
            with open(path, "rb") as content:
                tar.addfile(info, content)


def _is_fault_of_disk(error: Exception) -> bool:
    """Tell a full disk or a locked file from an archive that is damaged, or has a file and a folder of one name."""
    is_clash = isinstance(error, (FileExistsError, IsADirectoryError, NotADirectoryError))
    return isinstance(error, OSError) and error.errno is not None and not is_clash


def _plain_mode(mode: int) -> int:
    return 0o755 if mode & stat.S_IXUSR else 0o644


def _kind(file: Path) -> _Kind:
    """Tell the format by the first bytes. Left to guess, tarfile takes minutes to try a file of zeros as LZMA."""
    with open(file, "rb") as content:
        head = content.read(tarfile.BLOCKSIZE)
    if not any(head):
        raise ValueError(_("it is empty or starts with zeros, like an unfinished download"))
    with suppress(tarfile.HeaderError):
        tarfile.TarInfo.frombuf(head, "utf-8", "surrogateescape")
        return "r:"
    for signature, kind in _SIGNATURES.items():
        if head.startswith(signature):
            return kind
    if zipfile.is_zipfile(file):  # A zip can have other data in front.
        return "zip"
    raise ValueError(_("it is neither a zip nor a tar file"))


def _members(file: Path, kind: _Kind, stack: ExitStack) -> Iterator[_Member]:
    if kind == "zip":
        zipped = stack.enter_context(zipfile.ZipFile(file, metadata_encoding="utf-8"))
        for entry in zipped.infolist():
            mode = entry.external_attr >> 16
            link = None
            if stat.S_ISLNK(mode) and entry.file_size < 4096:
                link = zipped.read(entry).decode(errors="replace")
            yield _Member(entry.filename, entry.file_size, mode, link, partial(zipped.open, entry))
    else:
        tar = stack.enter_context(tarfile.open(file, kind))  # noqa: SIM115
        for info in tar:
            name = info.name
            link = None
            if info.isdir():
                name += "/"
            elif not info.isfile():
                link = info.linkname
            yield _Member(name, info.size, info.mode, link, partial(tar.extractfile, info))
        # The checksum of a compressed file comes after the last member, where tarfile stops reading.
        tar.fileobj.seek(tar.fileobj.tell() + MAX_BYTES)


def _checked(members: Iterator[_Member], label: str) -> list[tuple[_Member, tuple[str, ...]]]:
    """Return the regular files, with the parts of their paths. As with npm, links are left out."""
    files = []
    size = 0
    for count, member in enumerate(members, 1):
        size += member.size
        if size > MAX_BYTES:
            raise TOO_MANY_BYTES.refusal(archive=label, limit=MAX_BYTES >> 30)
        if count > MAX_ENTRIES:
            raise TOO_MANY_ENTRIES.refusal(archive=label, limit=MAX_ENTRIES)
        name = member.name.replace("\\", "/")  # As Windows PowerShell's Compress-Archive writes them.
        path = PurePosixPath(name)
        if path.is_absolute() or ".." in path.parts or ":" in name[:2] or (os.name == "nt" and ":" in name):
            raise PATH_OUTSIDE.refusal(archive=label, member=member.name)
        if member.link is None:
            if path.parts and not name.endswith("/") and path.parts[0] != "__MACOSX" and path.name != ".DS_Store":
                files.append((member, path.parts))
        elif member.link.startswith("/") or os.path.normpath(path.parent / member.link).startswith(".."):
            raise PATH_OUTSIDE.refusal(archive=label, member=member.name)
    return files

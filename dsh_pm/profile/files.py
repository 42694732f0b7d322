"""Reading files once, and knowing later whether they have changed."""

from __future__ import annotations

import codecs
import errno
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Self

from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats import json_edit
from dsh_pm.formats.values import MAX_BYTES, Fields, KeyPath, LimitError, TextError, Value, sequence, too_large
from dsh_pm.formats.yaml_document import Document
from dsh_pm.system import filesystem

Reader = Callable[[Path], bytes | None]
_SMALL_BYTES = 2000
_MAX_LOCK_BYTES = 256 << 20


class Executable(bytes):
    """The content of a file that has the executable bit."""


def read(path: Path, limit: int = MAX_BYTES) -> bytes | None:
    """Return a file's content, or None if there is no such file."""
    if path.name.endswith("lock.yaml"):
        limit = _MAX_LOCK_BYTES
    try:
        with open(filesystem.unlimited(path), "rb") as file:
            status = os.fstat(file.fileno())
            data = b""
            if not stat.S_ISREG(status.st_mode):
                # A pipe or a device has no size, and may have no end.
                data = file.read(limit + 1)
            elif status.st_size <= limit:
                data = file.read()
    except (FileNotFoundError, NotADirectoryError, ValueError):  # The last is for a name that no file can have.
        return None
    if max(status.st_size, len(data)) > limit:
        raise OSError(errno.EFBIG, str(too_large(limit)), str(path))
    if status.st_mode & stat.S_IXUSR:
        return Executable(data)
    return data


def read_or_empty(path: Path, reader: Reader = read) -> bytes:
    """Return the content of a file that is only searched. It is empty if the file is absent or cannot be read."""
    try:
        return reader(path) or b""
    except OSError:
        return b""


def files_under(folder: Path) -> list[Path]:
    """Return the regular files of a package or preset, without its dependencies and its git history."""
    return sorted(folder / name for name in names_under(folder))


def names_under(folder: Path) -> Iterator[str]:
    """Yield the same files as `files_under`, by their paths from the folder, with `/`."""
    top = filesystem.unlimited(folder)
    pending = [""]
    for prefix in pending:
        with suppress(OSError), os.scandir(os.path.join(top, prefix.replace("/", os.sep))) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    yield prefix + entry.name
                elif filesystem.is_real_folder(entry) and entry.name not in ("node_modules", ".git"):
                    pending.append(f"{prefix}{entry.name}/")


def by_names_on_disk(root: Path, contents: Mapping[Path, bytes | None]) -> dict[Path, bytes | None]:
    """Merge the paths that are one file on a disk that ignores case. A content wins over a deletion."""
    merged: dict[Path, bytes | None] = {}
    for path, data in contents.items():
        if root in path.parents:
            path = root / filesystem.name_on_disk(root, path.relative_to(root).as_posix())
        if merged.get(path) is None:
            merged[path] = data
    return merged


class Disk:
    """The files as one command first saw them."""

    def __init__(self) -> None:
        self._seen: dict[Path, bytes | None] = {}

    def read(self, path: Path) -> bytes | None:
        if path not in self._seen:
            self._seen[path] = read(path)
        return self._seen[path]

    def is_stale(self) -> bool:
        return any(read(path) != data for path, data in self._seen.items())


@dataclass(frozen=True, eq=False, repr=False)
class _ParsedFile:
    """A file that is absent, is parsed, or carries the error that keeps it from being read."""

    path: Path | str
    data: bytes | None = None
    error: TextError | None = field(default=None, kw_only=True)

    @classmethod
    def of(cls, data: bytes | None, path: Path = Path()) -> Self:
        return cls.read(path, lambda _path: data)

    @classmethod
    def read(cls, path: Path, reader: Reader = read, label: str | None = None) -> Self:
        data = None
        try:
            data = reader(path)
            return cls(label or path) if data is None else cls._parse(label or path, data)
        except TextError as error:
            return cls(label or path, data, error=error)
        except OSError as error:
            kind = LimitError if error.errno == errno.EFBIG else TextError
            return cls(label or path, error=kind(error.strerror or str(error)))

    @classmethod
    def _parse(cls, path: Path | str, data: bytes) -> Self:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class YamlFile(_ParsedFile):
    document: Document | None = None

    @classmethod
    def _parse(cls, path: Path | str, data: bytes) -> Self:
        return cls(path, data, parse_yaml(data))

    @property
    def value(self) -> Value:
        return self.document.value if self.document else None

    @property
    def items(self) -> list[Value]:
        return sequence(self.value)

    def place(self, path: KeyPath = ()) -> Place:
        if self.document:
            return Place(self.path, self.document.line(path))
        return Place(self.path, self.error.line if self.error else None)


@dataclass(frozen=True, eq=False, repr=False)
class JsonFile(_ParsedFile):
    """A file that should hold a JSON object."""

    fields: Fields = field(default_factory=dict)

    @classmethod
    def _parse(cls, path: Path | str, data: bytes) -> Self:
        return cls(path, data, json_edit.load(data))

    @property
    def has_bom(self) -> bool:
        return (self.data or b"").startswith(codecs.BOM_UTF8)

    def place(self, path: KeyPath = ()) -> Place:
        if self.error:
            return Place(self.path, self.error.line)
        return Place(self.path, None if self.data is None else json_edit.line(self.data, path))


def parse_yaml(data: bytes) -> Document:
    parse = _parse_small if len(data) < _SMALL_BYTES else _parse_large
    parsed = parse(data)
    if isinstance(parsed, TextError):
        raise parsed
    return parsed


def _parse(data: bytes) -> Document | TextError:
    """Return a failure too, so that it is cached. Otherwise every rule would parse a bad file again."""
    try:
        return Document.from_bytes(data)
    except TextError as error:
        error.__context__ = None
        return error.with_traceback(None)  # Its frames hold all that was parsed.


# Two caches, so that the patch files of many plugins do not push out the user's long one.
_parse_small = lru_cache(maxsize=512)(_parse)
_parse_large = lru_cache(maxsize=8)(_parse)

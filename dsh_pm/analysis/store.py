"""Surfaces, cached by content. An index of file stamps spares an unchanged file even the hash."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from dsh_pm.analysis import reader
from dsh_pm.analysis.surface import UNREAD, Stored, Surface
from dsh_pm.language import _
from dsh_pm.lazy import hashlib
from dsh_pm.system import cache, context, progress

_FORMAT = 4
_MAX_BYTES = 48 << 20
_SLOW_BYTES = 300_000
_SETTLED_AFTER_NS = 50_000_000
"""A file that changed a moment ago can change again and keep its stamp."""


class Store:
    def __init__(self, folder: Path, planned: Mapping[Path, bytes | None]) -> None:
        self._key = f"{_FORMAT} {folder}"
        self._planned = {os.path.realpath(path): data for path, data in planned.items()}
        self._index: dict[str, tuple[list[int], Stored, str]] | None = None
        self._digests: dict[str, str] = {}
        self._is_changed = False

    def is_file(self, path: str) -> bool:
        return self._planned[path] is not None if path in self._planned else os.path.isfile(path)

    def content(self, path: str) -> bytes:
        if path in self._planned:
            return self._planned[path] or b""
        with open(path, "rb", buffering=0) as file:
            return file.readall()

    def digest(self, path: str) -> str:
        """The hash of a file whose surface was asked for. Empty if it could not be read."""
        return self._digests.get(path, "")

    def on_disk(self, path: str, spare: Path) -> str:
        """Where another program finds the content. That of a planned file is written to `spare`."""
        if path not in self._planned:
            return path
        spare.write_bytes(self.content(path))
        return str(spare)

    def surface(self, path: str, language: str) -> Surface:
        try:
            if path in self._planned:
                return Surface.from_json(self._by_content(path, language))
            return Surface.from_json(self._by_stamp(path, language))
        except OSError:
            return UNREAD

    def save(self) -> None:
        if self._is_changed and self._index is not None:
            existing = {path: record for path, record in self._index.items() if os.path.exists(path)}
            cache.save("code-index", self._key, existing)
            self._is_changed = False

    def _by_stamp(self, path: str, language: str) -> Stored:
        if self._index is None:
            self._index = {}
            with suppress(KeyError):
                self._index = cache.load("code-index", self._key)
        status = os.stat(path)
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        if path in self._index:
            known_stamp, known_surface, known_digest = self._index[path]
            if known_stamp == stamp:
                self._digests[path] = known_digest
                return known_surface
        is_settled = time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns) > _SETTLED_AFTER_NS
        surface = UNREAD if status.st_size > _MAX_BYTES else self._by_content(path, language)
        if is_settled:
            self._index[path] = (stamp, surface, self.digest(path))
            self._is_changed = True
        return surface

    def _by_content(self, path: str, language: str) -> Stored:
        source = self.content(path)
        self._digests[path] = digest(source)

        def read() -> Surface:
            if len(source) < _SLOW_BYTES:
                return reader.read(language, source)
            with progress.step(_("Reading {file}").format(file=path.rpartition(f"node_modules{os.sep}")[2])):
                return reader.read(language, source)

        key = f"{_FORMAT} {language} {self._digests[path]}"
        return context.once(key, lambda: cache.remembered("code", key, read))


def digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()

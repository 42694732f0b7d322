"""Surfaces, cached by content. An index of file stamps spares an unchanged file even the hash."""

from __future__ import annotations

import hashlib
import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from dsh_pm.checks.code.surface import UNREAD, Stored, Surface
from dsh_pm.language import _
from dsh_pm.system import cache, context, filesystem, process

_FORMAT = 7
_MAX_BYTES = 48 << 20
_SLOW_BYTES = 300_000
_SETTLED_AFTER_NS = 50_000_000
"""A file that changed a moment ago can change again and keep its stamp."""

Files = Sequence[tuple[str, bool]]
"""Paths, each with whether it is an ES module."""

_OLDEST_NODE = 20
_QUIET = {"NODE_OPTIONS": "", "NO_COLOR": "1"}
_NEW_SYNTAX = ("Unexpected token", "Unexpected identifier", "Invalid regular expression")
"""How a Node rejects what a later one accepts."""


class Store:
    def __init__(self, folder: Path, planned: Mapping[Path, bytes | None]) -> None:
        self._key = f"{_FORMAT} {folder}"
        self._planned = {os.path.realpath(path): data for path, data in planned.items()}
        self._index: dict[str, tuple[list[int], Stored, str]] | None = None
        self._digests: dict[str, str] = {}
        self._is_changed = False

    def is_file(self, path: str) -> bool:
        if path in self._planned:
            return self._planned[path] is not None
        return os.path.isfile(filesystem.unlimited(path))

    def content(self, path: str) -> bytes:
        if path in self._planned:
            return self._planned[path] or b""
        with open(filesystem.unlimited(path), "rb", buffering=0) as file:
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
        status = os.stat(filesystem.unlimited(path))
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
        from dsh_pm.checks.code import reader

        source = self.content(path)
        self._digests[path] = digest(source)

        def read() -> Surface:
            if len(source) < _SLOW_BYTES:
                return reader.read_surface(language, source)
            with context.step(_("Reading {file}").format(file=path.rpartition(f"node_modules{os.sep}")[2])):
                return reader.read_surface(language, source)

        key = f"{_FORMAT} {language} {self._digests[path]}"
        return context.once(key, lambda: cache.remembered("code", key, read))


def digest(source: bytes) -> str:
    return hashlib.sha256(source).hexdigest()


# Node itself is asked about syntax, since the grammar both lags behind V8 and accepts more. It runs no plugin's code.


class Verdict(NamedTuple):
    line: int | None
    """None if the file parses."""
    cause: str
    major: int = 0

    def holds_for(self, node_version: str | None) -> bool:
        """Whether the Node that runs DSH rejects the file too."""
        is_as_new = node_version is not None and self.major >= int(node_version.partition(".")[0])
        return is_as_new or not self.cause.startswith(_NEW_SYNTAX)


def rejected_paths(store: Store, groups: Sequence[Files]) -> set[str]:
    """The paths that V8 does not compile. Each group is remembered on its own, and one start serves all new ones."""
    node = context.which("node") if any(groups) else None
    if not node:
        return set()
    identity = cache.identity([node])
    paths: set[str] = set()
    new = {}
    for files in groups:
        if not files:
            continue
        stamps = [f"{store.digest(path)}{is_module:d}" for path, is_module in files]
        key = " ".join([identity, *stamps])
        try:
            indexes: list[int] = context.once(key, partial(cache.load, "syntax", key))
            paths.update(_paths_at(files, indexes))
        except KeyError:
            new[tuple(files)] = key
    with suppress(OSError, ValueError):
        unknown = list(dict.fromkeys(chain.from_iterable(new)))
        if unknown:
            paths.update(_paths_at(unknown, _compile(node, store, unknown)))
        for files, key in new.items():
            rejected = [index for index, (path, _is_module) in enumerate(files) if path in paths]
            cache.save("syntax", key, rejected)
    return paths


def _paths_at(files: Files, indexes: list[int]) -> list[str]:
    return [files[index][0] for index in indexes]


def _compile(node: str, store: Store, files: Files) -> list[int]:
    with cache.temporary("syntax") as folder:
        listed = []
        for index, (path, is_module) in enumerate(files):
            listed.append((store.on_disk(path, folder / str(index)), is_module))
        (folder / "files.json").write_text(json.dumps(listed))
        script = Path(__file__).with_name("parse_files.mjs")
        command = [node, "--experimental-vm-modules", "--no-warnings", str(script), str(folder / "files.json")]
        return list(json.loads(process.run(command, env=_QUIET, timeout=60).stdout))


def has_built_in(specifier: str, name: str | None) -> bool:
    """Whether the Node on PATH has it. A DSH from npm runs on that one, which may be newer than the recorded one."""
    node = context.which("node")
    if not node:
        return False
    script = "const [, from, name] = process.argv; import(from).then((it) => process.exit(!name || name in it ? 0 : 1))"

    def ask() -> bool:
        return process.run([node, "-e", script, specifier, name or ""], env=_QUIET, timeout=60).status == 0

    question = f"{specifier} {name or ''}"
    # The text comes from a plugin, and Node must import nothing but a module of its own.
    if not re.fullmatch(r"node:[\w/]+ [\w$]*", question):
        return False
    try:
        return cache.remembered("syntax", f"{cache.identity([node])} {question}", ask)
    except OSError:
        return False


def check_syntax(source: bytes, is_module: bool) -> Verdict | None:
    """None if there is no Node to ask, or only one too old to trust."""
    node = context.which("node")
    if not node:
        return None
    key = f"{cache.identity([node])} {is_module} {digest(source)}"
    answer = cache.remembered("syntax", key, lambda: _ask(node, source, is_module))
    return answer and Verdict(*answer)


def _ask(node: str, source: bytes, is_module: bool) -> Verdict | None:
    try:
        with cache.temporary("syntax") as folder:
            file = folder / ("checked.mjs" if is_module else "checked.cjs")
            file.write_bytes(source)
            outcome = process.run([node, "--check", str(file)], env=_QUIET, timeout=60)
    except OSError:
        return None
    if outcome.status == 0:
        return Verdict(None, "")
    line = re.search(r"(?m)checked\.[mc]js:(\d+)\s*$", outcome.stderr)
    cause = re.findall(r"(?m)^SyntaxError: (.{1,200})", outcome.stderr)
    version = re.search(r"Node\.js v(\d+)\S*\s*\Z", outcome.stderr)
    if not (line and cause and version) or int(version[1]) < _OLDEST_NODE:
        return None
    return Verdict(int(line[1]), cause[-1].strip(), int(version[1]))

"""Surfaces, cached by content. An index of file stamps spares an unchanged file even the hash."""

from __future__ import annotations

import hashlib
import json
import os
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

from dsh_pm.checks.code.surface import UNREAD, Stored, Surface
from dsh_pm.language import _
from dsh_pm.system import cache, context, filesystem, process

_FORMAT = 8
_MAX_BYTES = 48 << 20
_SLOW_BYTES = 300_000
_SETTLED_AFTER_NS = 50_000_000
"""A file that changed a moment ago can change again and keep its stamp."""

_OLDEST_NODE = 20
_QUIET = {"NODE_OPTIONS": "", "NO_COLOR": "1"}
_NEW_SYNTAX = ("Unexpected token", "Unexpected identifier", "Invalid regular expression")
"""How a Node rejects what a later one accepts."""


class Script(NamedTuple):
    path: str
    digest: str
    is_module: bool


class Store:
    def __init__(self, folder: Path, planned: Mapping[Path, bytes | None]) -> None:
        # `info` and `lint` make up a new profile for each run. Those share one index, or the cache would only grow.
        self._key = f"{_FORMAT} {folder if os.path.isdir(folder) else ''}"
        self._planned = {os.path.realpath(path): data for path, data in planned.items()}
        self._is_changed = False

    @cached_property
    def _index(self) -> dict[str, tuple[list[int], Stored, str]]:
        try:
            return dict(cache.load("code-index", self._key))
        except KeyError:
            return {}

    def is_file(self, path: str) -> bool:
        if path in self._planned:
            return self._planned[path] is not None
        return os.path.isfile(filesystem.unlimited(path))

    def content(self, path: str) -> bytes:
        if path in self._planned:
            return self._planned[path] or b""
        return Path(filesystem.unlimited(path)).read_bytes()

    def read(self, path: str, language: str) -> tuple[Surface, str]:
        """Return a file's surface, and its hash, which is empty if it could not be read."""
        read = self._by_content if path in self._planned else self._by_stamp
        try:
            stored, content_digest = read(path, language)
        except OSError:
            return UNREAD, ""
        return Surface.from_json(stored), content_digest

    def save(self) -> None:
        if self._is_changed:
            existing = {path: record for path, record in self._index.items() if self.is_file(path)}
            cache.save("code-index", self._key, existing)
            self._is_changed = False

    def _by_stamp(self, path: str, language: str) -> tuple[Stored, str]:
        status = os.stat(filesystem.unlimited(path))
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]
        if path in self._index and self._index[path][0] == stamp:
            return self._index[path][1:]
        if status.st_size > _MAX_BYTES:
            return UNREAD, ""
        is_settled = time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns) > _SETTLED_AFTER_NS
        reading = self._by_content(path, language)
        if is_settled:
            self._index[path] = (stamp, *reading)
            self._is_changed = True
        return reading

    def _by_content(self, path: str, language: str) -> tuple[Stored, str]:
        source = self.content(path)

        def read() -> Surface:
            from dsh_pm.checks.code import reader

            if len(source) < _SLOW_BYTES:
                return reader.read_surface(language, source)
            with context.step(_("Reading {file}").format(file=path.rpartition(f"node_modules{os.sep}")[2])):
                return reader.read_surface(language, source)

        content_digest = digest(source)
        key = f"{_FORMAT} {language} {content_digest}"
        return context.once(key, partial(cache.remembered, "code", key, read)), content_digest

    def rejected(self, groups: Sequence[list[Script]]) -> set[str]:
        """Return the hashes of the files that V8 does not compile. One start serves all groups that are not cached."""
        node = context.which("node") if any(groups) else None
        if not node:
            return set()
        identity = cache.identity([node])
        rejected: set[str] = set()
        new = {}
        for scripts in filter(None, groups):
            key = " ".join([identity, *(f"{script.digest}-{script.is_module:d}" for script in scripts)])
            try:
                rejected.update(context.once(key, partial(cache.load, "syntax", key)))
            except KeyError:
                new[key] = scripts
        if new:
            with suppress(OSError, ValueError):
                in_new = self._compile(node, list(set().union(*new.values())))
                for key, scripts in new.items():
                    cache.save("syntax", key, [script.digest for script in scripts if script in in_new])
                rejected.update(script.digest for script in in_new)
        return rejected

    def _compile(self, node: str, scripts: list[Script]) -> list[Script]:
        with cache.temporary("syntax") as folder:
            listed = []
            for path, name, is_module in scripts:
                if path in self._planned:
                    (folder / name).write_bytes(self.content(path))
                    path = str(folder / name)
                listed.append((path, is_module))
            (folder / "files.json").write_text(json.dumps(listed))
            program = Path(__file__).with_name("parse_files.mjs")
            command = [node, "--experimental-vm-modules", "--no-warnings", str(program), str(folder / "files.json")]
            return [scripts[index] for index in json.loads(process.run(command, env=_QUIET, timeout=60).stdout)]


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


def has_built_in(specifier: str, name: str = "") -> bool:
    """Whether the Node on PATH has it. A DSH from npm runs on that one, which may be newer than the recorded one."""
    node = context.which("node")
    question = f"{specifier} {name}"
    # The text comes from a plugin, and Node must import nothing but a module of its own.
    if not (node and re.fullmatch(r"node:[\w/]+ [\w$]*", question)):
        return False
    script = "const [, from, name] = process.argv; import(from).then((it) => process.exit(!name || name in it ? 0 : 1))"

    def ask() -> bool:
        return process.run([node, "-e", script, specifier, name], env=_QUIET, timeout=60).status == 0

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

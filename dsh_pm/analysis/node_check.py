"""What only Node can tell: the grammar both lags behind V8 and accepts more. None of a plugin's code is run."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dsh_pm.analysis.store import Store, digest
from dsh_pm.system import cache, context, process

Files = Sequence[tuple[str, bool]]
"""Paths, each with whether it is an ES module."""

_OLDEST_NODE = 20
_QUIET = {"NODE_OPTIONS": "", "NO_COLOR": "1"}
_NEW_SYNTAX = ("Unexpected token", "Unexpected identifier", "Invalid regular expression")
"""How a Node rejects what a later one accepts."""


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
    for files in filter(None, groups):
        key = " ".join([identity, *(f"{store.digest(path)}{is_module:d}" for path, is_module in files)])
        try:
            indexes: list[int] = context.once(key, partial(cache.load, "syntax", key))
            paths.update(files[index][0] for index in indexes)
        except KeyError:
            new[tuple(files)] = key
    with suppress(OSError, ValueError):
        unknown = list(dict.fromkeys(file for files in new for file in files))
        if unknown:
            paths.update(unknown[index][0] for index in _compile(node, store, unknown))
        for files, key in new.items():
            cache.save("syntax", key, [index for index, (path, _is_module) in enumerate(files) if path in paths])
    return paths


def _compile(node: str, store: Store, files: Files) -> list[int]:
    with cache.temporary("syntax") as folder:
        listed = [(store.on_disk(path, folder / str(index)), flag) for index, (path, flag) in enumerate(files)]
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

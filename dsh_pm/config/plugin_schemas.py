"""The schemas of plugins. A schema is code, so the real DSH imports it in a scratch home, and the answer is cached."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypedDict

from dsh_pm.host import scratch_home
from dsh_pm.host.model import Host
from dsh_pm.host.parts import Description
from dsh_pm.language import _
from dsh_pm.lazy import hashlib
from dsh_pm.profile.files import files_under
from dsh_pm.system import cache, progress

TIME_LIMIT_S = 20
_KIND = "schemas"
_CODE = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".json")


class Answer(TypedDict, total=False):
    schema: Description
    error: str


class Module(NamedTuple):
    name: str
    file: Path
    root: Path | None
    """Its package's folder. None for a loose file."""
    dependencies: tuple[str, ...] = ()
    """Their names and versions."""

    def key(self) -> str:
        """Names its content. The files are read again only when their sizes or times have changed."""
        folder = self.root or self.file.parent
        files = files_under(folder) if self.root else [path for path in sorted(folder.iterdir()) if path.is_file()]
        # Beside a loose file, JSON is DSH's own state.
        code = [path for path in files if path.suffix in (_CODE if self.root else _CODE[:-1])]

        def digest() -> str:
            total = hashlib.sha256()
            for path in code:
                total.update(os.fsencode(path.relative_to(folder)) + hashlib.sha256(path.read_bytes()).digest())
            return total.hexdigest()

        stamps = [(str(path), (s := path.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for path in code]
        content = cache.remembered(_KIND, f"files {hashlib.sha256(ascii(stamps).encode()).hexdigest()}", digest)
        return " ".join([content, os.path.relpath(self.file, folder), *self.dependencies])


def cached(host: Host, module: Module) -> Answer | None:
    """What an earlier import gave. With no DSH installed, the answer of any DSH will do."""
    try:
        answers = _answers(module.key())
    except OSError as error:
        return {"error": error.strerror or str(error)}
    if host.command:
        return answers.get(host.identity)
    return next((answer for answer in answers.values() if "schema" in answer), None)


def _answers(key: str) -> dict[str, Answer]:
    try:
        answers: dict[str, Answer] = cache.load(_KIND, key)
    except KeyError:
        return {}
    return answers


def import_missing(host: Host, modules: Iterable[Module], retry: bool = False) -> bool:
    """Import those that have no answer yet, or with `retry` no schema. This runs their code. True if any ran."""
    if not host.command:
        return False
    answers = {module: cached(host, module) for module in dict.fromkeys(modules)}
    todo = [module for module, answer in answers.items() if answer is None or (retry and "error" in answer)]
    waiting = {module.file.as_uri(): module for module in todo}
    while waiting:
        # A module that exits or hangs ends the start, so the ones after it need another.
        for url, answer in _import(host.command, waiting).items():
            key = waiting.pop(url).key()
            cache.save(_KIND, key, {**_answers(key), host.identity: answer})
    return bool(todo)


def _import(command: tuple[str, ...], modules: dict[str, Module]) -> dict[str, Answer]:
    names = ", ".join(module.name for module in modules.values())
    step = progress.step(_("Importing {names} to read the config schema (once)").format(names=names))
    try:
        with step, scratch_home.scratch_home(command) as home:
            answers: dict[str, Answer] = home._replace(time_limit=TIME_LIMIT_S).ask(
                "probe_plugins.mjs", {"urls": list(modules)}
            )
    except scratch_home.ProbeError as error:
        return {url: {"error": str(error)} for url in modules}
    return answers

"""What an installed DSH answers about itself: its build, its own rows, and the texts of its schemas.

Each answer is cached. The build is asked for again when a file behind the command changes.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from dsh_pm.diagnostics import general
from dsh_pm.formats import ranges
from dsh_pm.formats.values import Fields, mappings, same, to_json, to_text
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host.scratch_home import Command, ProbeError, cause_in, scratch_home
from dsh_pm.host.table import Description
from dsh_pm.language import _
from dsh_pm.system import cache, context

_TRUST_WRAPPER_S = 24 * 3600
"""A version manager's shim can start another DSH with no change to any file that dshpm knows of."""
_TRUST_FAILURE_S = 3600
_TIME_LIMIT_S = 60

_NOT_IN_BOX = re.compile("cannot resolve profile bundle|declares no dsh.bundle")

_MAX_BYTES = 16 * 1024
_MAX_FILES = 64
_VARIABLE = re.compile(r"\$\{?(\w+)\}?|%(\w+)%")
_CHANGING = frozenset({"DSH_HOME", "PWD", "OLDPWD", "PATH", "SHLVL", "_"})
_WORD = re.compile(r"""[^\s"'`=;()<>|&]+""")
_QUOTED = re.compile(r""""([^"\n]+)"|'([^'\n]+)'""")


class Build(NamedTuple):
    version: str
    fingerprint: str
    """A hash of its packages and their versions, or of the command's files if those could not be listed."""
    failure: str | None = None
    """Why its packages could not be listed."""


def remembered(command: Command) -> Build | None:
    with suppress(KeyError):
        kept = cache.load("host-identity", json.dumps(command))
        is_fresh = kept["until"] is None or time.time() < kept["until"]
        if is_fresh and _stamps(kept["files"]) == kept["files"] and _checksum(kept["variables"]) == kept["values"]:
            return Build(*kept["build"])
    return None


def identify(command: Command) -> Build:
    known = remembered(command)
    if known:
        return known
    mentioned, variables = _mentioned_by(command[-1])
    before = _stamps([*command, *mentioned])
    with context.step(_("Asking DSH for its version (once)")):
        build, files = _ask(command, before)

    stamps = {path: stamp for path, stamp in _stamps(files).items() if stamp}
    for path, stamp in before.items():
        # A file that changed while DSH ran, such as a wrapper's log, says nothing about the build.
        if path in command or _stamp(path) == stamp:
            stamps[path] = stamp

    is_wrapper = os.path.realpath(command[-1]) not in map(os.path.realpath, files)
    until = None
    if build.failure:
        until = time.time() + _TRUST_FAILURE_S
    elif is_wrapper:
        until = time.time() + _TRUST_WRAPPER_S
    kept = {"build": build, "files": stamps, "variables": variables, "values": _checksum(variables), "until": until}
    cache.save("host-identity", json.dumps(command), kept)
    return build


def _ask(command: Command, stamps: dict[str, str]) -> tuple[Build, list[str]]:
    """Return the build, and the files that it runs from."""
    with scratch_home(command) as home:
        status, output, errors = home.run("--version")
        if status or not ranges.parse_version(output):
            raise general.HOST_FAILED.refusal(program=command[-1], cause=cause_in(errors or output))
        version = output.strip().lstrip("v=")
        try:
            answer = home._replace(time_limit=_TIME_LIMIT_S).ask("probe_identity.mjs")
        except ProbeError as error:
            return Build(version, _digest(stamps.values()), str(error)), []
    return Build(version, _digest(answer["inventory"])), answer["files"]


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(lines)).encode()).hexdigest()[:16]


def _stamps(paths: Iterable[str]) -> dict[str, str]:
    return {path: _stamp(path) for path in paths}


def _stamp(path: str) -> str:
    """Return a text that changes with the file, also when a link points elsewhere. It is empty for a missing file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


def _checksum(variables: list[str]) -> int:
    """Return a checksum of the variables' values, which cannot be stored since one may be a secret."""
    return zlib.crc32(json.dumps([context.env().get(name) for name in variables]).encode())


def _mentioned_by(program: str) -> tuple[list[str], list[str]]:
    """Return the files and the variables that a script names, and that the scripts among those files name."""
    files = [program]
    variables = set()
    for file in files:  # The list grows while it is walked.
        text = _read_script(file)
        for posix_name, windows_name in _VARIABLE.findall(text):
            variables.add(posix_name or windows_name)
        for path in _possible_paths(text, file):
            if len(files) < _MAX_FILES and path not in files and os.path.isfile(path):
                files.append(path)
    return files[1:], sorted(variables - _CHANGING)


def _read_script(file: str) -> str:
    """Return the text of a short shell script, and nothing for any other file."""
    try:
        with open(file, "rb") as stream:
            data = stream.read(_MAX_BYTES + 1)
    except OSError:
        return ""
    is_shell = re.match(rb"#![^\n]*sh\b", data) or file.lower().endswith((".cmd", ".bat", ".ps1"))
    if not is_shell or len(data) > _MAX_BYTES:
        return ""
    return to_text(data)


def _possible_paths(text: str, script: str) -> Iterator[str]:
    text = _VARIABLE.sub(_expand_variable, text)
    quoted = [double or single for double, single in _QUOTED.findall(text)]
    folders = {os.path.dirname(script), os.path.dirname(os.path.realpath(script))}
    for word in [*quoted, *_WORD.findall(text)]:
        word = context.expand_user(word.replace("%~dp0", ""))
        if os.path.isabs(word):
            yield word
        # What stood before it may have been the script's own folder.
        for folder in folders:
            yield os.path.join(folder, word.lstrip("/\\"))
        program = re.fullmatch(r"[\w.-]*dsh[\w.-]*", word) and context.which(word)
        if program:
            yield program


def _expand_variable(match: re.Match[str]) -> str:
    name = match[1] or match[2]
    if name in _CHANGING:
        return ""
    return context.env().get(name, "")


def layer(command: Command, identity: str, beneath: tuple[str, ...], bundle: str) -> list[Fields] | None:
    """Return, as JSON, the patch items that an in-box bundle adds to those beneath it. None if DSH does not ship it."""

    def rows_of(bundles: tuple[str, ...]) -> list[Fields] | None:
        return cache.remembered("host", f"rows {identity} {bundles}", lambda: _dump_rows(command, bundles))

    def compare_dumps() -> list[Fields] | None:
        after = rows_of((*beneath, bundle))
        if after is None:
            return None
        return _difference(rows_of(beneath) or [], after)

    return cache.remembered("host", f"layer {identity} {beneath} {bundle}", compare_dumps)


def _dump_rows(command: Command, bundles: tuple[str, ...]) -> list[Fields] | None:
    if not bundles:
        return []
    step = context.step(_("Reading DSH's own rows of {bundle} (once)").format(bundle=bundles[-1]))
    with step, scratch_home(command) as home:
        home.profile("probe", bundles)
        status, output, errors = home.dump("probe")
    if _NOT_IN_BOX.search(errors):
        return None
    if status:
        raise general.HOST_FAILED.refusal(program=command[-1], cause=cause_in(errors))
    return mappings(to_json(Document(output).value))


def _difference(before: list[Fields], after: list[Fields]) -> list[Fields]:
    overrides = []
    for old, new in zip(before, after, strict=False):
        changed = {key: value for key, value in new.items() if not same(old.get(key), value)}
        if changed:
            overrides.append({"id": new.get("id"), **changed})
    return [*overrides, {"insert": after[len(before) :]}]


def is_retired(command: Command, identity: str, bundle: str) -> bool:
    """Return whether DSH takes the bundle out of a profile that lists it."""

    def dump() -> bool:
        with scratch_home(command) as home:
            home.profile("probe", [bundle])
            home.dump("probe")
            return bundle not in home.listed_bundles("probe")

    return cache.remembered("host", f"retired {identity} {bundle}", dump)


def described_schema(command: Command, identity: str, module: str) -> Description | None:
    """Return the schema of an in-box module, with the descriptions that a table leaves out."""

    def ask() -> Description | None:
        step = context.step(_("Reading the config keys of {module} (once)").format(module=module))
        with step, scratch_home(command) as home:
            return home.ask("probe_modules.mjs", {"only": module})["schema"] or None

    try:
        return cache.remembered("host", f"schema {identity} {module}", ask)
    except ProbeError:
        return None

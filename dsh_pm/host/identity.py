"""Which build of DSH a command starts. It is asked once, and again when a file behind the command changes."""

from __future__ import annotations

import json
import os
import time
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from dsh_pm.diagnostics import host as codes
from dsh_pm.formats import ranges
from dsh_pm.host import scratch_home, wrappers
from dsh_pm.language import _
from dsh_pm.lazy import hashlib
from dsh_pm.system import cache, context, progress

Command = tuple[str, ...]

_TRUST_WRAPPER_S = 24 * 3600
"""A version manager's shim can start another DSH with no change to any file that dshpm knows of."""
_TRUST_FAILURE_S = 3600
_TIME_LIMIT_S = 60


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
        if is_fresh and _stamps(kept["files"]) == kept["files"] and _values(kept["variables"]) == kept["values"]:
            return Build(*kept["build"])
    return None


def identify(command: Command) -> Build:
    if known := remembered(command):
        return known
    mentioned, variables = wrappers.mentioned_by(command[-1])
    before = _stamps([*command, *mentioned])
    with progress.step(_("Asking DSH for its version (once)")):
        build, files = _ask(command, before)
    # A file that changed while DSH ran, such as a wrapper's log, says nothing about the build.
    stamps = {path: stamp for path, stamp in before.items() if path in command or _stamp(path) == stamp}
    is_wrapper = os.path.realpath(command[-1]) not in map(os.path.realpath, files)
    trust = _TRUST_FAILURE_S if build.failure else _TRUST_WRAPPER_S if is_wrapper else None
    kept = {
        "build": build,
        "files": {**{path: stamp for path, stamp in _stamps(files).items() if stamp}, **stamps},
        "variables": variables,
        "values": _values(variables),
        "until": trust and time.time() + trust,
    }
    cache.save("host-identity", json.dumps(command), kept)
    return build


def _ask(command: Command, stamps: dict[str, str]) -> tuple[Build, list[str]]:
    """The build, and the files that it runs from."""
    with scratch_home.scratch_home(command) as home:
        status, output, errors = home.run("--version")
        if status or not ranges.parse_version(output):
            raise codes.HOST_FAILED.refusal(program=command[-1], cause=scratch_home.cause_in(errors or output))
        version = output.strip().lstrip("v=")
        try:
            answer = home._replace(time_limit=_TIME_LIMIT_S).ask("probe_identity.mjs")
        except scratch_home.ProbeError as error:
            return Build(version, _digest(stamps.values()), str(error)), []
    return Build(version, _digest(answer["inventory"])), answer["files"]


def _digest(lines: Iterable[str]) -> str:
    return hashlib.sha256(json.dumps(list(lines)).encode()).hexdigest()[:16]


def _stamps(paths: Iterable[str]) -> dict[str, str]:
    return {path: _stamp(path) for path in paths}


def _stamp(path: str) -> str:
    """It follows links, so it also changes when a link points elsewhere. Empty if there is no such file."""
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


def _values(variables: list[str]) -> int:
    """A checksum, since a value may be a secret."""
    return zlib.crc32(json.dumps([context.env().get(name) for name in variables]).encode())

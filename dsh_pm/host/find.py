"""Where DSH is."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from dsh_pm.diagnostics.finding import ERROR, Diagnostic, Finding, Refusal
from dsh_pm.diagnostics.general import HOST_FAILED
from dsh_pm.formats import ranges
from dsh_pm.host import identity, releases
from dsh_pm.host.model import Host
from dsh_pm.system import context, desktop

_NPM_ENTRY = "node_modules/@deepseek-ai/dsh/lib/bin.js"
_PYPI_STAGE = r"(?i)-(?:alpha|beta|rc|a|b|c|pre|preview)[._-]?\d+(?:\.post\d+)?$"
"""npm could parse 0.2.1-rc2 or 0.2.1-c.2 too, but they mean 0.2.1-rc.2."""
_STAGES = {"a": "alpha", "b": "beta"}

HOST_MISSING = HOST_FAILED.variant("there is no DSH at {program}", "Check --dsh and DSHPM_DSH.")
BAD_VERSION = Diagnostic(
    "bad-version",
    ERROR,
    message="'{text}' is not a valid DSH version",
    hint="Give one such as 0.2.1-rc.2.",
    explanation="`--dsh-version` takes a version as npm writes it (0.2.1-rc.2) or as PyPI does (0.2.1rc2).",
)


def find(executable: str | None, version: str | None, home: Path, profile: str = "") -> tuple[Host, list[Finding]]:
    """The host to judge against, and what went wrong on the way to it."""
    if version:
        return Host(npm_version(version)), []
    if executable:
        if not (command := _command(context.which(executable) or context.expand_user(executable))):
            raise HOST_MISSING.refusal(program=executable)
        return installed(command), []
    problems: list[Finding] = []
    for candidate in _candidates(home, profile):
        if command := _command(candidate):
            try:
                return installed(command), problems
            except Refusal as refusal:
                problems += [found.as_warning() for found in refusal.findings]
    return Host(), problems


def without_starting(executable: str | None, version: str | None, home: Path) -> Host:
    """The version that `find` gave last time, as a host that is only named. For Tab, which must not wait."""
    if version:
        return Host(npm_version(version))
    paths = [context.which(executable) or context.expand_user(executable)] if executable else _candidates(home, "")
    builds = (identity.remembered(command) for command in map(_command, paths) if command)
    return Host(next((build.version for build in builds if build), None))


def installed(command: identity.Command) -> Host:
    """The DSH that a command starts. It is measured when something first asks for more than its version."""
    return Host(identity.identify(command).version, command)


def _command(path: str | Path | None) -> identity.Command | None:
    if not path or not os.path.isfile(path):
        return None
    path = os.path.abspath(path)
    return (context.which("node") or "node", path) if path.endswith((".js", ".mjs")) else (path,)


def _candidates(home: Path, profile: str) -> Iterator[str | Path | None]:
    if profile == desktop.PROFILE:
        yield _desktop_dsh()
    yield context.which("dsh")
    env = context.env()
    default = (
        Path(env.get("LOCALAPPDATA", ""), "npm-cache") if sys.platform == "win32" else context.user_home() / ".npm"
    )
    npm_cache = Path(env.get("npm_config_cache") or env.get("NPM_CONFIG_CACHE") or default)
    yield from sorted(npm_cache.glob(f"_npx/*/{_NPM_ENTRY}"), key=lambda entry: -entry.parents[4].stat().st_mtime)
    # Older hosts link themselves into each home that they have run in.
    yield os.path.realpath(home / "profiles" / _NPM_ENTRY)
    if profile != desktop.PROFILE:
        yield _desktop_dsh()
    # The `host` extra, in an environment that is not on PATH.
    yield shutil.which("dsh", path=os.path.dirname(sys.executable))


def _desktop_dsh() -> Path | None:
    return app.dsh if (app := desktop.find()) else None


def npm_version(text: str) -> str:
    """A DSH version as npm writes it. It also takes every spelling that PyPI takes, as in 0.2.1rc2 or 0.2.1c2."""
    is_known = text in releases.shipped_versions()  # This spares most runs the import below.
    if is_known or (ranges.parse_version(text) and not re.search(_PYPI_STAGE, text)):
        return text.strip().lstrip("v=")
    from packaging.version import InvalidVersion, Version

    try:
        version = Version(text.strip().lstrip("="))
    except InvalidVersion:
        raise BAD_VERSION.refusal(text=text) from None
    # A post-release or a local version is another build of the same DSH. The rest has no spelling in npm.
    if version.epoch or version.is_devrelease or any(version.release[3:]):
        raise BAD_VERSION.refusal(text=text)
    release = f"{version.major}.{version.minor}.{version.micro}"
    if version.pre is None:
        return release
    stage, number = version.pre
    return f"{release}-{_STAGES.get(stage, stage)}.{number}"

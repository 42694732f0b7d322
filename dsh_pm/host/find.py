"""Where DSH is."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

from dsh_pm.diagnostics.finding import Caution, Finding, Refusal, refuse
from dsh_pm.formats import ranges
from dsh_pm.host import identity
from dsh_pm.host.model import Host
from dsh_pm.system import context

_NPM_ENTRY = "node_modules/@deepseek-ai/dsh/lib/bin.js"


def find(executable: str | None, version: str | None, home: Path) -> tuple[Host, list[Finding]]:
    """The host to judge against, and what went wrong on the way to it."""
    if version:
        return Host(_npm_version(version)), []
    if executable:
        if not (command := _command(shutil.which(executable) or os.path.expanduser(executable))):
            raise refuse("host-failed", f"there is no DSH at {executable}", "Check --dsh and DSHPM_DSH.")
        return Host(identity.identify(command).version, command), []
    problems: list[Finding] = []
    for candidate in _candidates(home):
        if command := _command(candidate):
            try:
                return Host(identity.identify(command).version, command), problems
            except Refusal as refusal:
                problems += [Caution(found.code, found.message, found.hint) for found in refusal.findings]
    return Host(), problems


def without_starting(executable: str | None, version: str | None, home: Path) -> Host:
    """The version that `find` gave last time, as a host that is only named. For Tab, which must not wait."""
    if version:
        return Host(_npm_version(version))
    paths = [context.which(executable) or context.expand_user(executable)] if executable else _candidates(home)
    builds = (identity.remembered(command) for command in map(_command, paths) if command)
    return Host(next((build.version for build in builds if build), None))


def _command(path: str | Path | None) -> identity.Command | None:
    if not path or not os.path.isfile(path):
        return None
    path = os.path.abspath(path)
    return (shutil.which("node") or "node", path) if path.endswith((".js", ".mjs")) else (path,)


def _candidates(home: Path) -> Iterator[str | Path | None]:
    yield shutil.which("dsh")
    default = Path(os.environ.get("LOCALAPPDATA", ""), "npm-cache") if sys.platform == "win32" else Path.home() / ".npm"
    npm_cache = Path(os.environ.get("npm_config_cache") or os.environ.get("NPM_CONFIG_CACHE") or default)  # noqa: SIM112
    yield from sorted(npm_cache.glob(f"_npx/*/{_NPM_ENTRY}"), key=lambda entry: -entry.parents[4].stat().st_mtime)
    # Older hosts link themselves into each home that they have run in.
    yield os.path.realpath(home / "profiles" / _NPM_ENTRY)
    # The `host` extra, in an environment that is not on PATH.
    yield shutil.which("dsh", path=os.path.dirname(sys.executable))


def _npm_version(text: str) -> str:
    """Also takes PyPI's spelling, as in 0.2.1rc2."""
    if ranges.parse_version(text):
        return text.strip().lstrip("v=")
    from packaging.version import InvalidVersion, Version

    try:
        version = Version(text)
    except InvalidVersion:
        raise refuse("bad-version", f"'{text}' is no DSH version", "Give one such as 0.2.1-rc.2.") from None
    stages = {"a": "alpha", "b": "beta", "rc": "rc"}
    prerelease = f"-{stages[version.pre[0]]}.{version.pre[1]}" if version.pre else ""
    return f"{version.major}.{version.minor}.{version.micro}{prerelease}"

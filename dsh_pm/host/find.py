"""Find the DSH to judge against, from a path, a version or the places where DSH gets installed."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from dsh_pm.diagnostics.finding import ERROR, Diagnostic, Finding, Refusal
from dsh_pm.diagnostics.general import HOST_FAILED
from dsh_pm.formats import ranges
from dsh_pm.host import answers, releases
from dsh_pm.host.model import Host
from dsh_pm.host.scratch_home import Command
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
    """Return the host to judge against, and what went wrong on the way to it."""
    if version:
        return Host(npm_version(version)), []
    problems: list[Finding] = []
    for command in _commands(executable, home, profile):
        try:
            return installed(command), problems
        except Refusal as refusal:
            if executable:
                raise
            problems += map(Finding.as_warning, refusal.findings)
    if executable:
        raise HOST_MISSING.refusal(program=executable)
    return Host(), problems


def without_starting(executable: str | None, version: str | None, home: Path) -> Host:
    """Return the version that `find` gave last time, as a host that is only named. Tab completion must not wait."""
    if version:
        return Host(npm_version(version))
    for command in _commands(executable, home, profile=""):
        build = answers.remembered(command)
        if build:
            return Host(build.version)
    return Host()


def installed(command: Command) -> Host:
    """Return the DSH that a command starts. It is measured when something first asks for more than its version."""
    return Host(answers.identify(command).version, command)


def _commands(executable: str | None, home: Path, profile: str) -> Iterator[Command]:
    """Yield the command of the DSH that the user named, or else of each one on this machine, best first."""
    for path in _candidates(executable, home, profile):
        if not path or not os.path.isfile(path):
            continue
        program = os.path.abspath(path)
        if program.endswith((".js", ".mjs")):
            yield (context.which("node") or "node", program)
        else:
            yield (program,)


def _candidates(executable: str | None, home: Path, profile: str) -> Iterator[str | Path | None]:
    if executable:
        yield context.which(executable) or context.expand_user(executable)
        return
    if profile == desktop.PROFILE:
        yield _desktop_dsh()
    yield context.which("dsh")
    from_npx = _npm_cache().glob(f"_npx/*/{_NPM_ENTRY}")
    yield from sorted(from_npx, key=lambda entry: entry.parents[4].stat().st_mtime, reverse=True)
    # Older hosts link themselves into each home that they have run in.
    yield os.path.realpath(home / "profiles" / _NPM_ENTRY)
    if profile != desktop.PROFILE:
        yield _desktop_dsh()
    # The `host` extra, in an environment that is not on PATH.
    yield context.which("dsh", os.path.dirname(sys.executable))


def _npm_cache() -> Path:
    env = context.env()
    configured = env.get("npm_config_cache") or env.get("NPM_CONFIG_CACHE")
    if configured:
        return Path(configured)
    if sys.platform == "win32":
        return Path(env.get("LOCALAPPDATA") or context.user_home() / "AppData/Local", "npm-cache")
    return context.user_home() / ".npm"


def _desktop_dsh() -> Path | None:
    app = desktop.find()
    return app.dsh if app else None


def npm_version(text: str) -> str:
    """Return a DSH version as npm writes it. Every spelling that PyPI takes works too, as 0.2.1rc2 or 0.2.1c2."""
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

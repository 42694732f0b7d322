"""One start of the host in a scratch copy, and the end of all that it started."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypedDict

from dsh_pm.boot import home_files, overlay
from dsh_pm.dataclasses import dataclass, field
from dsh_pm.formats import secrets
from dsh_pm.lazy import psutil
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.system import context, process

_FRESH_S = 2.5
_MAX_LOG_BYTES = 4 << 20
_USER_FOLDERS = ("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP", "APPDATA", "XDG_CONFIG_HOME", "XDG_STATE_HOME")
"""Some plugins write there whatever DSH_HOME says. The data folders stay, for Node's version managers live in them."""


class _Report(TypedDict, total=False):
    """What probe.mjs writes."""

    up: bool
    active: list[tuple[str, str]]
    loading: list[tuple[str, str]]
    waiting: list[tuple[str, str, list[str]]]


@dataclass(frozen=True)
class Start:
    is_up: bool
    output: str
    timed_out_after: float | None = None
    status: int | None = None
    """The exit status, if DSH ended by itself."""
    active: frozenset[tuple[str, str]] = frozenset()
    """The id and module of each row that ran once DSH was up. A row inside a preset may share another's id."""
    loading: Mapping[str, str] = field(default_factory=dict)
    """The module of each row that had not finished loading at a time-out, by id."""
    waiting: Sequence[tuple[str, str, list[str]]] = ()
    """Each row that the trial held back: its id, its module, and the services that it would have lacked."""


def time_limit() -> float:
    with suppress(ValueError):
        return float(context.env().get("DSHPM_BOOT_TIMEOUT", ""))
    return 90.0


def start(profile: Profile, copy: Layout, limit: float) -> Start:
    """The copy must hold the profile's files already."""
    folder = copy.home.parent
    env = dict.fromkeys(_USER_FOLDERS, str(folder))
    env.update(DSH_HOME=str(copy.home), DSH_TELEMETRY_DISABLED="1", NO_COLOR="1")
    log, report, family = folder / "boot.log", folder / "report.json", set[psutil.Process]()
    report.unlink(missing_ok=True)
    command = [*(profile.host.command or ()), *overlay.arguments(profile, copy, report)]

    def printed() -> str:
        return home_files.masked(_as_in_real_home(log, profile.layout, copy), profile)

    try:
        with open(log, "wb") as sink, process.started(command, folder, env, sink, True, printed) as host:
            deadline = time.monotonic() + limit
            while host.poll() is None and time.monotonic() < deadline and not _report(report).get("up"):
                time.sleep(0.1)
                family.update(process.descendants(host.pid))
            status, seen = host.poll(), _report(report)
    finally:
        _end_strays(family, copy)
    output = _as_in_real_home(log, profile.layout, copy)
    if status is not None:
        return Start(False, output, status=status)
    if not seen.get("up"):
        return Start(False, output, limit, loading=dict(seen.get("loading", ())))
    return Start(
        True, output, active=frozenset((row, module) for row, module in seen["active"]), waiting=seen["waiting"]
    )


def _report(file: Path) -> _Report:
    """An old report is void: a plugin that never yields has stopped the probe too."""
    with suppress(OSError, ValueError):
        found: _Report = json.loads(file.read_bytes())
        if found.get("up") or time.time() - file.stat().st_mtime < _FRESH_S:
            return found
    return {}


def _as_in_real_home(log: Path, real: Layout, copy: Layout) -> str:
    with open(log, "rb") as file:
        output = file.read(_MAX_LOG_BYTES).decode(errors="replace").replace("\r\n", "\n")
    output = re.sub(r"(?m)^dsh web: .*$|token=[\w-]+", "", output)
    for there, here in ((copy.folder, real.folder), (copy.home, real.home)):
        output = output.replace(there.as_uri(), str(here)).replace(str(there), str(here))
    return secrets.replace_in_file(output, lambda _: secrets.MASK, is_code=True)


def _end_strays(family: set[psutil.Process], copy: Layout) -> None:
    """A daemon may leave the family before it is seen in it, but it keeps this trial's DSH_HOME."""
    for member in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if member in family or member.environ().get("DSH_HOME") == str(copy.home):
                member.kill()

"""One start of the host in a scratch copy, and the end of all that it started."""

from __future__ import annotations

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from dsh_pm import process
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.text import secrets
from dsh_pm.trial import scratch

_READY = "dsh web: http"
_GRACE_S = 1.0
"""An older host can print its address and then die; a newer one can warn after it."""
_MAX_LOG_BYTES = 4 << 20
_USER_FOLDERS = ("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP", "APPDATA", "XDG_CONFIG_HOME", "XDG_STATE_HOME")
"""Some plugins write there whatever DSH_HOME says. The data folders stay, for Node's version managers live in them."""


@dataclass(frozen=True)
class Start:
    is_up: bool
    output: str
    timed_out: bool = False


def time_limit() -> float:
    with suppress(ValueError):
        return float(os.environ.get("DSHPM_BOOT_TIMEOUT", ""))
    return 90.0


def start(profile: Profile, copy: Layout) -> Start:
    scratch.write_files(profile, copy)
    folder = copy.home.parent
    env = dict.fromkeys(_USER_FOLDERS, str(folder))
    env.update(DSH_HOME=str(copy.home), DSH_TELEMETRY_DISABLED="1", NO_COLOR="1")
    command = [*(profile.host.command or ()), "--profile", copy.name, "--no-open", "--port", "0"]
    log, family = folder / "boot.log", set[psutil.Process]()
    try:
        with open(log, "wb") as sink, process.started(command, folder, env, sink, own_group=True) as host:
            is_ready, deadline = False, time.monotonic() + time_limit()
            while host.poll() is None and time.monotonic() < deadline:
                with suppress(psutil.Error):
                    family.update(psutil.Process(host.pid).children(recursive=True))
                if not is_ready and _READY in _read(log):
                    is_ready, deadline = True, time.monotonic() + _GRACE_S
                time.sleep(0.05)
            is_alive = host.poll() is None
    finally:
        _end_strays(family, copy)
    output = re.sub(r"(?m)^dsh web: .*$|token=[\w-]+", "", _read(log))
    real = str(profile.layout.home)
    output = output.replace(copy.home.as_uri(), real).replace(str(copy.home), real)
    output = secrets.replace_in_file(output, lambda _: secrets.MASK, is_code=True)
    return Start(is_alive and is_ready, output, is_alive and not is_ready)


def _end_strays(family: set[psutil.Process], copy: Layout) -> None:
    """A daemon may leave the family before it is seen in it, but it keeps this trial's DSH_HOME."""
    for member in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if member in family or member.environ().get("DSH_HOME") == str(copy.home):
                member.kill()


def _read(log: Path) -> str:
    with open(log, "rb") as file:
        return file.read(_MAX_LOG_BYTES).decode(errors="replace")

"""A throwaway DSH home that holds a copy of a profile, and one start of the host in it."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil

from dsh_pm import cache, process
from dsh_pm.pnpm import state
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.text.values import mapping

_READY = "dsh web: http"
_GRACE_S = 1.0
"""An older host can print its address and then die; a newer one can warn after it."""
_MAX_LOG_BYTES = 4 << 20


@dataclass(frozen=True)
class Start:
    is_up: bool
    output: str
    timed_out: bool = False


def time_limit() -> float:
    with suppress(ValueError):
        return float(os.environ.get("DSHPM_BOOT_TIMEOUT", ""))
    return 90.0


@contextmanager
def copy_of(profile: Profile, with_packages: bool = True) -> Iterator[Layout]:
    """Conversations and credentials are not copied. Files are real copies, since plugins may write to them."""
    real, scratch = profile.layout, cache.scratch("boot")
    # The plain host refuses a profile that is named desktop, and dsh.cmd would read & or % in a name.
    is_usable = real.name != "desktop" and re.fullmatch(r"\w[\w.-]*", real.name)
    layout = Layout(scratch / ".dsh", real.name if is_usable else "trial")
    try:
        layout.folder.mkdir(parents=True)
        if with_packages:
            _copy(real.folder, layout.folder)
            _copy(real.presets, layout.presets)
            _overlay_installs(profile, layout)
        yield layout
    finally:
        cache.discard(scratch)


def _copy(source: Path, target: Path) -> None:
    if state.is_link(source) and source.is_dir() and not target.exists():
        state.link(os.path.realpath(source), target)
    elif source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for name in os.listdir(source):
            if name not in ("package.json.lock", ".plugin-manager", ".bin"):
                _copy(source / name, target / name)
    elif source.is_file():
        shutil.copy(source, target)


def _overlay_installs(profile: Profile, layout: Layout) -> None:
    for name, install in profile.installs.items():
        target = layout.node_modules / name
        if state.is_link(target):
            target.unlink()
        cache.discard(target)
        if not (install and install.package):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if not install.package.is_staged:
            state.link(str(install.package.real_root), target)
            continue
        _copy(install.package.root, target)
        for chain in profile.packages.closure([install.package]):
            needed = chain[-1]
            if chain[1:] and install.stage and needed.root == install.stage / needed.name:
                there = profile.packages.installed(needed.name)
                place = target / "node_modules" if there and there.version != needed.version else layout.node_modules
                if not (place / needed.name).exists():
                    _copy(needed.root, place / needed.name)


def start(profile: Profile, layout: Layout) -> Start:
    """Write the profile's files into the copy, start the host, and end all that it started."""
    real = profile.layout
    profile = _on_a_free_port(profile)
    for path in {real.manifest, real.patch, real.home_patch, *profile.edits}:
        is_own = real.folder in path.parents
        target = layout.folder / path.relative_to(real.folder) if is_own else layout.home / real.relative(path)
        if real.records not in path.parents and (data := profile.read(path)) is not None:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(data)
        else:
            target.unlink(missing_ok=True)
    scratch = layout.home.parent
    # Some plugins write to ~/.dsh whatever DSH_HOME says.
    env = dict.fromkeys(["HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP"], str(scratch))
    env.update(DSH_HOME=str(layout.home), DSH_TELEMETRY_DISABLED="1", NO_COLOR="1")
    command = [*(profile.host.command or ()), "--profile", layout.name, "--no-open", "--port", "0"]
    log, family = scratch / "boot.log", set[psutil.Process]()
    try:
        with open(log, "wb") as sink, process.started(command, scratch, env, sink, own_group=True) as host:
            is_ready, deadline = False, time.monotonic() + time_limit()
            while host.poll() is None and time.monotonic() < deadline:
                with suppress(psutil.Error):
                    family.update(psutil.Process(host.pid).children(recursive=True))
                if not is_ready and _READY in _read(log):
                    is_ready, deadline = True, time.monotonic() + _GRACE_S
                time.sleep(0.05)
            is_alive = host.poll() is None
    finally:
        for member in family:  # Those that detached themselves from a host that has died.
            with suppress(psutil.Error):
                member.kill()
    output = re.sub(r"(?m)^dsh web: .*$|token=[\w-]+", "", _read(log))
    output = output.replace(layout.home.as_uri(), str(real.home)).replace(str(layout.home), str(real.home))
    return Start(is_alive and is_ready, output, is_alive and not is_ready)


def _read(log: Path) -> str:
    with open(log, "rb") as file:
        return file.read(_MAX_LOG_BYTES).decode(errors="replace")


def _on_a_free_port(profile: Profile) -> Profile:
    """A config with a fixed address would win over --port, and clash with the DSH that is running."""
    row, home = profile.tree.row("webserver"), profile.user_layers[1].file
    if not row or all(setter.layer.tier is Tier.IN_BOX for setter in row.setters("config")):
        return profile
    if home and home.data is not None and not patch.loads(home):
        return profile
    config = {**mapping(row.fields["config"]), "host": "127.0.0.1", "port": 0}
    return profile.edit(profile.layout.home_patch, partial(patch.append, item={"id": "webserver", "config": config}))

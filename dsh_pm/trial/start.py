"""One start of DSH, in a copy or in the real home, and the end of all that it started."""

from __future__ import annotations

import json
import re
import shutil
import subprocess
import time
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from dsh_pm.formats import secrets
from dsh_pm.formats.values import Fields
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.system import cache, context, process
from dsh_pm.trial import overlay, scratch

if TYPE_CHECKING:
    import psutil

DATA_FOLDERS = (overlay.SESSIONS, "storages")
"""Where DSH keeps conversations and its own records."""
USER_FOLDERS = ("HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP", "APPDATA", "XDG_CONFIG_HOME", "XDG_STATE_HOME")
"""Some plugins write there whatever DSH_HOME says. The data folders stay, for Node's version managers live in them."""
_POLL_S = 0.02
_CENSUS_S = 0.5
_FRESH_S = 2.5
_SHUTDOWN_S = 6
_WITHOUT_NETWORK_S = 15
_ANSWER = re.compile(rb'(?m)^\{"(up|error)":.*\n')
_MAX_LOG_BYTES = 4 << 20
_MARK = "DSHPM_START"
"""This variable names the watcher's settings, and so marks each process of one start."""


class _Event(TypedDict, total=False):
    """A line of the report, from probe.mjs or watch.cjs."""

    up: bool
    active: list[tuple[str, str]]
    off: list[tuple[str, str]]
    waiting: list[tuple[str, str, list[str]]]
    loading: list[tuple[str, str]]
    time: float
    error: str
    opened: str
    missed: str
    refused: str
    ended: str
    stack: str


class Site(NamedTuple):
    """Where DSH is started."""

    layout: Layout
    scratch: Path
    """The folder for the log and the probe. In a trial it also holds the copy, and stands in for the user's folders."""
    cwd: Path
    is_sealed: bool = False
    """For the default trial: DSH gets no secret from the environment, and cannot connect to another machine."""

    @property
    def is_copy(self) -> bool:
        return self.scratch in self.layout.home.parents

    @classmethod
    def of_copy(cls, copy: Layout) -> Site:
        return cls(copy, copy.home.parent, copy.home.parent)


@dataclass(frozen=True)
class Start:
    is_up: bool
    output: str
    timed_out_after: float | None = None
    status: int | None = None
    """The exit status, if DSH ended by itself."""
    active: frozenset[tuple[str, str]] = frozenset()
    """The id and module of each row that ran once DSH was up. A row inside a preset may share another's id."""
    off: frozenset[str] = frozenset()
    """The id of each row that was switched off by then."""
    loading: Mapping[str, str] = field(default_factory=dict)
    """The module of each row that had not finished loading at a time-out, by id."""
    waiting: Sequence[tuple[str, str, list[str]]] = ()
    """Each row that was held back: its id, its module, and the services that it would have lacked."""
    probe_error: str | None = None
    opened: tuple[Path, ...] = ()
    """What DSH opened in its data folders, in order."""
    missed: Sequence[tuple[Path, str]] = ()
    """Each path that was looked for in a copy and was not there, with the stack of the code that asked."""
    refused: str | None = None
    """A host that code tried to reach from a sealed trial."""
    ended_by: str = ""
    """The stack of the uncaught error, or of the call, that ended DSH."""


def time_limit() -> float:
    with suppress(ValueError):
        return float(context.env().get("DSHPM_BOOT_TIMEOUT", ""))
    return 90.0


def start_dsh(
    profile: Profile, site: Site, limit: float, overrides: Sequence[Fields] = (), hidden: Sequence[Path] = ()
) -> Start:
    """Start DSH on the files that are at the site, with the overrides on top, and without the hidden files."""
    import psutil

    # Each start has its own files, since Windows cannot delete one that a scanner has open.
    folder = site.scratch / f"start-{uuid.uuid4().hex[:8]}"
    folder.mkdir()
    log = folder / "boot.log"
    report = folder / "report.jsonl"
    command = _command(profile, site, overrides, report)
    env = _environment(site, hidden, report)
    if site.is_copy:
        env["NODE_COMPILE_CACHE"] = str(cache.entry(cache.COMPILED_CODE, profile.host.identity).with_suffix(""))

    def masked_output() -> str:
        return scratch.masked(_as_in_real_home(log, profile.layout, site.layout), profile)

    family: set[psutil.Process] = set()
    try:
        with (
            open(log, "wb") as sink,
            process.started(command, site.cwd, env, sink, own_group=True, printed=masked_output) as host,
        ):
            limit = _wait_for_answer(host, report, limit, family)
            status = host.poll()
            events = _events(report)
            ended_at = time.time()
            output = _as_in_real_home(log, profile.layout, site.layout)
            if status is None and not site.is_copy:
                # DSH and its plugins may be writing the user's real files, so they get the time to finish.
                with suppress(psutil.Error):
                    process.stop([psutil.Process(host.pid)], _SHUTDOWN_S)
    finally:
        _end_strays(family, env[_MARK])

    latest: _Event = {}
    opened = []
    missed = []
    for event in events:
        latest.update(event)
        if "opened" in event:
            opened.append(Path(event["opened"]))
        if "missed" in event:
            missed.append((Path(event["missed"]), event["stack"]))
    is_up = status is None and latest.get("up", False)
    is_late = status is None and not is_up
    # An old list is void: a plugin that never yields has stopped the probe too.
    is_fresh = ended_at - latest.get("time", 0) < _FRESH_S
    return Start(
        is_up,
        output,
        timed_out_after=limit if is_late else None,
        status=status,
        active=frozenset((row, module) for row, module in latest.get("active", ())),
        off=frozenset(row for row, _module in latest.get("off", ())),
        loading=dict(latest["loading"]) if is_late and is_fresh else {},
        waiting=latest.get("waiting", ()),
        probe_error=latest.get("error"),
        opened=tuple(opened),
        missed=missed,
        refused=latest.get("refused"),
        ended_by=latest.get("ended", ""),
    )


def _wait_for_answer(host: subprocess.Popen[bytes], report: Path, limit: float, family: set[psutil.Process]) -> float:
    """Wait until DSH is up or has ended, and add what it starts to `family`. Return the time limit that applied."""
    began = time.monotonic()
    next_census = began
    while host.poll() is None and time.monotonic() < began + limit:
        told = _read_report(report)
        if _ANSWER.search(told):
            break
        if b'{"refused":' in told:
            # Code that waits for the network may wait for ever, and a longer wait would prove nothing.
            limit = min(limit, round(time.monotonic() - began) + _WITHOUT_NETWORK_S)
        time.sleep(_POLL_S)
        # This reads every process of the machine, so it is done far less often.
        if time.monotonic() >= next_census:
            family.update(process.descendants(host.pid))
            next_census = time.monotonic() + _CENSUS_S
    family.update(process.descendants(host.pid))
    return limit


def _command(profile: Profile, site: Site, overrides: Sequence[Fields], report: Path) -> list[str]:
    probe = report.with_name("probe.mjs")
    shutil.copyfile(Path(__file__).with_name(probe.name), probe)
    layer = report.with_name("dshpm.patch.yml")
    layer.touch(0o600)
    layer.write_bytes(overlay.layer(profile, overrides, probe, report))
    if site.is_copy:
        layer = layer.relative_to(site.cwd)
    host = profile.host.command or ()
    return [*host, "--profile", site.layout.name, "--patch", str(layer), *overlay.app_arguments(profile)]


def _environment(site: Site, hidden: Sequence[Path], report: Path) -> dict[str, str]:
    settings = report.with_name("watch.json")
    fields: dict[str, object] = {"report": report, "copy": None, "data": [], "hidden": list(hidden)}
    fields["isSealed"] = site.is_sealed
    if site.is_copy:
        fields["copy"] = site.scratch
    else:
        fields["data"] = [site.layout.home / name for name in DATA_FOLDERS]
    settings.write_bytes(json.dumps(fields, default=str).encode())
    watcher = Path(__file__).with_name("watch.cjs").as_posix()
    env = {
        _MARK: str(settings),
        "NODE_OPTIONS": f'{context.env().get("NODE_OPTIONS", "")} --require "{watcher}"'.strip(),
        "DSH_HOME": str(site.layout.home),
        "DSH_TELEMETRY_DISABLED": "1",
        "NO_COLOR": "1",
    }
    if site.is_copy:
        env.update(dict.fromkeys(USER_FOLDERS, str(site.scratch)))
    if site.is_sealed:
        env.update(scratch.sealed_variables())
    return env


def _read_report(report: Path) -> bytes:
    try:
        return report.read_bytes()
    except OSError:
        return b""


def _events(report: Path) -> list[_Event]:
    events = []
    for line in _read_report(report).splitlines():
        # The last line may be half written.
        with suppress(ValueError):
            events.append(json.loads(line))
    return events


def _as_in_real_home(log: Path, real: Layout, used: Layout) -> str:
    with open(log, "rb") as file:
        output = process.decode(file.read(_MAX_LOG_BYTES)).replace("\r\n", "\n")
    output = re.sub(r"(?m)^dsh web: .*$", "", output)
    for used_path, real_path in ((used.folder, real.folder), (used.home, real.home)):
        output = output.replace(used_path.as_uri(), str(real_path)).replace(str(used_path), str(real_path))
    return secrets.replace_in_file(output, lambda _: secrets.MASK, is_code=True)


def _end_strays(family: set[psutil.Process], mark: str) -> None:
    """End all that the start left running. A daemon may leave the family unseen, but it keeps the start's mark."""
    import psutil

    for member in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if member in family or member.environ().get(_MARK) == mark:
                member.kill()

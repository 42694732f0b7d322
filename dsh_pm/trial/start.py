"""One start of DSH, in a copy or in the real home, and the end of all that it started."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from dsh_pm.formats import secrets, yaml_edit
from dsh_pm.formats.values import Fields, Value, sequence
from dsh_pm.formats.yaml_document import Document
from dsh_pm.host.model import WEB_SERVER
from dsh_pm.profile.compose import Row
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.system import cache, context, process
from dsh_pm.trial import scratch

if TYPE_CHECKING:
    import psutil

PROBE_ROW = "dshpm-trial"
SESSIONS = "sessions"
DATA_FOLDERS = (SESSIONS, "storages")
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
_SERVICE = "dshpmTrial"
_RUNNERS = ("@deepseek-ai/dsh-headless", "@deepseek-ai/dsh-acp", "@deepseek-ai/dsh-sdk-jsonrpc-server")
"""These would call the model, or end DSH when its input ends."""
_APP_ARGUMENTS = {
    "@deepseek-ai/dsh-web-app/startup": ["--no-open", "--port", "0"],
    "@deepseek-ai/dsh-headless/startup": ["no task"],
}
"""These keep an app from opening a browser, or from asking for a task."""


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
    def for_copy(cls, folder: Path, name: str, is_sealed: bool = False) -> Site:
        return cls(scratch.layout_in(folder, name), folder, folder, is_sealed)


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


def held_rows(profile: Profile) -> list[Row]:
    return [row for row in profile.tree.rows if row.module in _RUNNERS and row.is_on is not False]


def web_servers(profile: Profile) -> list[Row]:
    return [row for row in profile.tree.rows if row.module == WEB_SERVER and row.is_on is not False]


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
    env = _environment(profile, site, hidden, report)
    read_output = partial(_as_in_real_home, log, profile.layout, site.layout)

    def masked_output() -> str:
        return scratch.masked(profile, read_output())[0]

    family: set[psutil.Process] = set()
    try:
        with (
            open(log, "wb") as sink,
            process.started(command, site.cwd, env, sink, own_group=True, printed=masked_output) as host,
        ):
            limit = _wait_for_answer(host, report, limit, family)
            status = host.poll()
            start = _read_start(report, read_output, status, limit)
            if status is None and not site.is_copy:
                # DSH and its plugins may be writing the user's real files, so they get the time to finish.
                with suppress(psutil.Error):
                    process.stop([psutil.Process(host.pid)], _SHUTDOWN_S)
            return start
    finally:
        _end_strays(family, env[_MARK])


def _read_start(report: Path, read_output: Callable[[], str], status: int | None, limit: float) -> Start:
    """Each line of the report is an event of probe.mjs or watch.cjs."""
    latest: dict[str, Any] = {}
    opened = []
    missed = []
    for line in _read_report(report).splitlines():
        # The last line may be half written.
        with suppress(ValueError):
            event = json.loads(line)
            latest.update(event)
            if "opened" in event:
                opened.append(Path(event["opened"]))
            if "missed" in event:
                missed.append((Path(event["missed"]), event["stack"]))
    is_up = status is None and latest.get("up", False)
    # An old list is void: a plugin that never yields has stopped the probe too.
    if time.time() - latest.get("time", 0) > _FRESH_S:
        latest["loading"] = ()
    start = Start(
        is_up,
        read_output(),
        status=status,
        active=frozenset(map(tuple, latest.get("active", ()))),
        off=frozenset(dict(latest.get("off", ()))),
        waiting=latest.get("waiting", ()),
        opened=tuple(opened),
        missed=missed,
        refused=latest.get("refused"),
        ended_by=latest.get("ended", ""),
    )
    # Once DSH has failed by itself, the probe may well fail too, so its error counts only at a time-out.
    if status is None and not is_up:
        return replace(start, timed_out_after=limit, loading=dict(latest["loading"]), probe_error=latest.get("error"))
    return start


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
    """All that dshpm adds is one last layer, given with --patch, so that the user's files are tried as they are."""
    layer = report.with_name("dshpm.patch.yml")
    layer.touch(0o600)
    layer.write_bytes(as_patch_file([*overrides, *_probe_items(profile, report)]))
    if site.is_copy:
        layer = layer.relative_to(site.cwd)
    command = [*(profile.host.command or ()), "--profile", site.layout.name, "--patch", str(layer)]
    for module, arguments in _APP_ARGUMENTS.items():
        if any(row.module == module for row in profile.tree.rows):
            return command + arguments
    return command


def as_patch_file(items: Sequence[Value]) -> bytes:
    return yaml_edit.put(Document.from_bytes(b""), (), list(items)).to_bytes()


def _probe_items(profile: Profile, report: Path) -> list[Fields]:
    probe = report.with_name("probe.mjs")
    shutil.copyfile(Path(__file__).with_name(probe.name), probe)
    held = held_rows(profile)
    config = {
        "file": str(report),
        "service": _SERVICE,
        "owner": os.getpid(),
        "nodeOptions": context.env().get("NODE_OPTIONS", ""),
        "held": [[row.id, row.module] for row in held],
    }
    items: list[Fields] = [{"insert": [{"id": PROBE_ROW, "name": probe.as_uri(), "config": config}]}]
    for row in held:
        items.append({"id": row.fields["id"], "disabled": True})
    for row in web_servers(profile):
        # It waits for the probe, and so cannot listen before the probe has moved it.
        wanted = row.fields.get("inject")
        inject: Value = [*sequence(wanted), _SERVICE]
        if isinstance(wanted, dict):
            inject = {**wanted, _SERVICE: None}
        items.append({"id": row.fields["id"], "inject": inject})
    return items


def _environment(profile: Profile, site: Site, hidden: Sequence[Path], report: Path) -> dict[str, str]:
    settings = report.with_name("watch.json")
    fields = {"report": report, "copy": None, "data": [], "hidden": list(hidden), "isSealed": site.is_sealed}
    watcher = Path(__file__).with_name("watch.cjs").as_posix()
    env = {
        _MARK: str(settings),
        "NODE_OPTIONS": f'{context.env().get("NODE_OPTIONS", "")} --require "{watcher}"'.strip(),
        "DSH_HOME": str(site.layout.home),
        "DSH_TELEMETRY_DISABLED": "1",
        "NO_COLOR": "1",
    }
    if site.is_copy:
        fields["copy"] = site.scratch
        env.update(dict.fromkeys(USER_FOLDERS, str(site.scratch)))
        env["NODE_COMPILE_CACHE"] = str(cache.entry(cache.COMPILED_CODE, profile.host.identity).with_suffix(""))
    else:
        fields["data"] = [site.layout.home / name for name in DATA_FOLDERS]
    if site.is_sealed:
        env.update(scratch.sealed_variables())
    settings.write_bytes(json.dumps(fields, default=str).encode())
    return env


def _read_report(report: Path) -> bytes:
    try:
        return report.read_bytes()
    except OSError:
        return b""


def _as_in_real_home(log: Path, real: Layout, used: Layout) -> str:
    """Return what DSH printed, with each file of its home as a plain path into the real one."""
    home_url = unquote(used.home.as_uri())

    def as_path(url: re.Match[str]) -> str:
        # Node and Python escape different characters, so the URLs are compared without escapes.
        plain = unquote(url[0])
        if not plain.startswith(home_url):
            return url[0]
        return str(used.home) + plain.removeprefix(home_url).replace("/", os.sep)

    with open(log, "rb") as file:
        output = process.decode(file.read(_MAX_LOG_BYTES)).replace("\r\n", "\n")
    output = re.sub(r"(?m)^dsh web: .*$", "", output)
    output = re.sub(r"file://\S+", as_path, output)
    output = output.replace(str(used.folder), str(real.folder)).replace(str(used.home), str(real.home))
    return secrets.replace_in_file(output, lambda _: secrets.MASK, is_code=True)


def _end_strays(family: set[psutil.Process], mark: str) -> None:
    """End all that the start left running. A daemon may leave the family unseen, but it keeps the start's mark."""
    import psutil

    for member in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if member in family or member.environ().get(_MARK) == mark:
                member.kill()

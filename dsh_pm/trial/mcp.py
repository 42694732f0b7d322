"""mcp test: DSH's own client, and so its copy of the official SDK, connects to one server from a scratch home."""

from __future__ import annotations

import json
import os
import re
import time
from pathlib import Path
from typing import TypedDict

from dsh_pm.changes import mcp_server
from dsh_pm.diagnostics import config_codes
from dsh_pm.diagnostics.config_codes import FAILED
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.formats import secrets
from dsh_pm.formats.values import Fields, Value, leaves, mapping, to_json
from dsh_pm.host import scratch_home
from dsh_pm.system import process

_PROBE = Path(__file__).with_name("mcp_probe.mjs")
_HOST_START_S = 60
_SHUTDOWN_S = 2
_POLL_S = 0.1
_OUTPUT_BYTES, _OUTPUT_LINES, _LONGEST_LINE = 1 << 16, 15, 300

NOT_STARTED = FAILED.variant(
    "the command of server '{name}' could not be started: {cause}{output}",
    "Check that the command is installed and on PATH, and that its folder exists.",
)
EXITED = FAILED.variant(
    "the command of server '{name}' ended with exit status {status}{output}",
    "Check its arguments and variables: dshpm show {name}",
)
NO_ANSWER = FAILED.variant(
    "server '{name}' did not answer within {seconds:g} s{output}",
    "Check that it is an MCP server. If its first start downloads it, allow more time with --timeout.",
)
HOST_FAILED = FAILED.variant("DSH stopped before it could test server '{name}'{output}", "Run 'dshpm doctor'.")


class Tool(TypedDict):
    name: str
    description: str


class _Answer(TypedDict, total=False):
    tools: list[Tool]
    causes: list[str]
    isLate: bool
    status: int | None
    """Of the server's command, if that ended by itself."""
    outputFrom: int
    """How many bytes were printed before it started."""
    config: Value
    """With its expressions evaluated."""
    values: dict[str, str]
    """Of the variables that they read."""


def tools(
    command: scratch_home.Command, name: str, config: Value, home: Path, cwd: Path, seconds: float
) -> list[Tool] | Finding:
    """The server's tools under the names that the model sees, or why there are none."""
    request = {"config": to_json(config), "home": str(home), "variables": mcp_server.names(config), "seconds": seconds}
    with scratch_home.scratch_home(command) as scratch:
        answer, output = _ask(scratch, request, cwd, seconds + _HOST_START_S)

    def masked(text: str) -> str:
        return _masked(text, answer.get("config", config), answer.get("values", {}))

    if "tools" in answer:
        return [Tool(name=masked(tool["name"]), description=masked(tool["description"])) for tool in answer["tools"]]
    lines = [line[:_LONGEST_LINE] for line in masked(output).splitlines() if line.strip()][-_OUTPUT_LINES:]
    printed = "".join(f"\n{line}" for line in lines)
    if (status := answer.get("status")) or (status == 0 and "closed" in str(answer.get("causes"))):
        return EXITED(name=name, status=status, output=printed)
    if answer.get("isLate"):
        return NO_ANSWER(name=name, seconds=seconds, output=printed)
    if not (causes := answer.get("causes")):
        return HOST_FAILED(name=name, output=printed)
    # The first only says that the connection failed.
    cause = " ".join(masked(": ".join(dict.fromkeys(causes[1:] or causes))).split())[: 2 * _LONGEST_LINE]
    code = NOT_STARTED if re.search(r"\bspawn .* E[A-Z]+", cause) else config_codes.FAILED
    return code(name=name, cause=cause, output=printed)


def _ask(scratch: scratch_home.ScratchHome, request: Fields, cwd: Path, seconds: float) -> tuple[_Answer, str]:
    """Return the probe's answer, which is empty if it gave none, and the end of what the server printed."""
    import psutil

    answer, log = scratch.folder / "answer.json", scratch.folder / "output.log"
    config = {**request, "answer": str(answer), "owner": os.getpid()}
    row = {"id": scratch_home.PROBE_ROW, "name": f"./{_PROBE.name}", "config": config}
    scratch.profile("mcp", files={_PROBE.name: _PROBE.read_text("utf-8"), "cordis.patch.yml": [{"insert": [row]}]})
    deadline, started = time.monotonic() + seconds, set[psutil.Process]()
    with (
        log.open("wb") as sink,
        process.started([*scratch.command, "--profile", "mcp"], cwd, scratch.env, sink, own_group=True) as host,
    ):
        try:
            is_done = False
            while not is_done:
                time.sleep(_POLL_S)
                is_done = answer.exists() or host.poll() is not None or time.monotonic() > deadline
                started.update(process.descendants(host.pid))
        finally:
            # Asked first, a server can clean up, and `docker run` can stop its container.
            process.stop(started, _SHUTDOWN_S)
            process.kill(started)
    given: _Answer = json.loads(answer.read_bytes()) if answer.exists() else {}
    return given, _last_lines(log, given.get("outputFrom", 0))


def _last_lines(log: Path, first: int) -> str:
    with log.open("rb") as file:
        start = file.seek(max(first, log.stat().st_size - _OUTPUT_BYTES))
        text = file.read().decode(errors="replace")
    # A line that was cut could hold the rest of a secret.
    return text.partition("\n")[2] if start > first else text


def _masked(text: str, config: Value, values: dict[str, str]) -> str:
    """A server may repeat a secret anywhere. Every header and every variable that was passed on counts as one."""
    headers = [value for _path, value in leaves(mapping(config).get("headers")) if isinstance(value, str)]
    passed = [value for name, value in values.items() if name not in ("HOME", "USERPROFILE", "DSH_HOME")]
    known = [*headers, *(header.rpartition(" ")[2] for header in headers), *passed]
    return secrets.replace_in_text(secrets.hide(text, [config, {"secrets": known}]))

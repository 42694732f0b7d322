"""mcp test: DSH's own client, and so its copy of the official SDK, connects to one server from a scratch home."""

from __future__ import annotations

import json
import os
import re
import time
from pathlib import Path
from typing import TypedDict

from dsh_pm.changes import mcp_server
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
_OUTPUT_BYTES = 1 << 16
_OUTPUT_LINES = 15
_LONGEST_LINE = 300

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
    """Return the server's tools under the names that the model sees, or why there are none."""
    request = {"config": to_json(config), "home": str(home), "variables": mcp_server.names(config), "seconds": seconds}
    with scratch_home.scratch_home(command) as scratch:
        answer, output = _ask(scratch, request, cwd, seconds + _HOST_START_S)
    answer.setdefault("config", config)
    if "tools" not in answer:
        return _explain_failure(name, answer, output, seconds)
    listed = []
    for tool in answer["tools"]:
        listed.append(Tool(name=_masked(tool["name"], answer), description=_masked(tool["description"], answer)))
    return listed


def _explain_failure(name: str, answer: _Answer, output: str, seconds: float) -> Finding:
    lines = []
    for line in _masked(output, answer).splitlines():
        if line.strip():
            lines.append(f"\n{line[:_LONGEST_LINE]}")
    printed = "".join(lines[-_OUTPUT_LINES:])
    status = answer.get("status")
    causes = answer.get("causes")
    if status or (status == 0 and "closed" in str(causes)):
        return EXITED(name=name, status=status, output=printed)
    if answer.get("isLate"):
        return NO_ANSWER(name=name, seconds=seconds, output=printed)
    if not causes:
        return HOST_FAILED(name=name, output=printed)

    if len(causes) > 1:
        causes = causes[1:]  # The first only says that the connection failed.
    cause = _masked(": ".join(dict.fromkeys(causes)), answer)
    cause = " ".join(cause.split())[: 2 * _LONGEST_LINE]
    if re.search(r"\bspawn .* E[A-Z]+", cause):
        return NOT_STARTED(name=name, cause=cause, output=printed)
    return FAILED(name=name, cause=cause, output=printed)


def _ask(scratch: scratch_home.ScratchHome, request: Fields, cwd: Path, seconds: float) -> tuple[_Answer, str]:
    """Return the probe's answer, which is empty if it gave none, and the end of what the server printed."""
    import psutil

    answer_file = scratch.folder / "answer.json"
    log = scratch.folder / "output.log"
    config = {**request, "answer": str(answer_file), "owner": os.getpid()}
    row = {"id": scratch_home.PROBE_ROW, "name": f"./{_PROBE.name}", "config": config}
    scratch.profile("mcp", files={_PROBE.name: _PROBE.read_text("utf-8"), "cordis.patch.yml": [{"insert": [row]}]})
    deadline = time.monotonic() + seconds
    started: set[psutil.Process] = set()
    with (
        log.open("wb") as sink,
        process.started([*scratch.command, "--profile", "mcp"], cwd, scratch.env, sink, own_group=True) as host,
    ):
        try:
            is_done = False
            while not is_done:
                time.sleep(_POLL_S)
                is_done = answer_file.exists() or host.poll() is not None or time.monotonic() > deadline
                started.update(process.descendants(host.pid))
        finally:
            # Asked first, a server can clean up, and `docker run` can stop its container.
            process.stop(started, _SHUTDOWN_S)
            process.kill(started)
    answer: _Answer = {}
    if answer_file.exists():
        answer = json.loads(answer_file.read_bytes())
    return answer, _last_lines(log, answer.get("outputFrom", 0))


def _last_lines(log: Path, first: int) -> str:
    with log.open("rb") as file:
        start = file.seek(max(first, log.stat().st_size - _OUTPUT_BYTES))
        text = process.decode(file.read())
    if start > first:
        # A line that was cut could hold the rest of a secret.
        return text.partition("\n")[2]
    return text


def _masked(text: str, answer: _Answer) -> str:
    """Hide every header and every variable that was passed on, since a server may repeat a secret anywhere."""
    config = answer["config"]
    known = []
    for _path, header in leaves(mapping(config).get("headers")):
        if isinstance(header, str):
            last_word = header.rpartition(" ")[2]
            known += [header, last_word]
    for variable, value in answer.get("values", {}).items():
        if variable not in ("HOME", "USERPROFILE", "DSH_HOME"):
            known.append(value)
    return secrets.replace_in_text(secrets.hide(text, [config, {"secrets": known}]))

"""Add, import, remove and test MCP servers."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from dsh_pm.changes import mcp, mcp_import, mcp_server, plan
from dsh_pm.changes.mcp_server import Server
from dsh_pm.diagnostics import config_codes
from dsh_pm.diagnostics.config_codes import FAILED, NO_TARGET
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.formats.values import MAX_BYTES, Fields
from dsh_pm.language import _
from dsh_pm.operations import change
from dsh_pm.operations.listing import ServerFields, describe_servers, require_server
from dsh_pm.operations.session import Session
from dsh_pm.profile.model import Profile
from dsh_pm.system import context
from dsh_pm.trial import mcp as trial_mcp

TIME_LIMIT_S = 30

BAD_VARIABLE = NO_TARGET.variant(
    "an --env with no value is not the name of a variable", "Write --env KEY=VALUE, or --env KEY to pass it on."
)
NEEDS_HOST = FAILED.variant(
    "the test uses DSH's own MCP client, and no DSH was found",
    "Install DSH, give its path with --dsh, or leave out --dsh-version.",
)


class Changed(NamedTuple):
    outcome: change.Outcome
    servers: list[ServerFields]
    """Those that the command names."""


class Tested(NamedTuple):
    server: ServerFields
    tools: list[trial_mcp.Tool] | None
    """None if it failed."""
    findings: list[Finding]


def add_server(
    session: Session,
    name: str,
    command: Sequence[str] = (),
    *,
    url: str | None = None,
    env: Mapping[str, str | None] | None = None,
    headers: Mapping[str, str] | None = None,
    cwd: str | None = None,
    force: bool = False,
) -> Changed:
    """A variable whose value is None is passed on when DSH starts, as is `${env:NAME}` in any text."""
    variables: Fields = {}
    for key, value in (env or {}).items():
        if value is not None:
            variables[key] = mcp_server.parse(value)
        elif re.fullmatch(mcp_server.NAME, key):
            variables[key] = mcp_server.variable(key)
        else:
            raise BAD_VARIABLE.refusal()
    fields: Fields = {
        "command": command and mcp_server.parse(command[0]),
        "args": [mcp_server.parse(word) for word in command[1:]],
        "env": variables,
        "cwd": cwd and mcp_server.parse(cwd),
        "url": url and mcp_server.parse(url),
        "headers": {key: mcp_server.parse(value) for key, value in (headers or {}).items()},
    }
    server = Server(name, {key: value for key, value in fields.items() if value})
    server = server.checked().with_full_paths(session.options.cwd)
    # The summary is kept in the history, so it leaves the values out.
    return _add(session, f"mcp add {name}", [server], [], force)


def import_servers(session: Session, source: Path | bytes, *, force: bool = False) -> Changed:
    """`source` is a file, or its content."""
    cwd = session.options.cwd
    if isinstance(source, bytes):
        servers, findings = mcp_import.read(source, "<stdin>", cwd)
    else:
        path = Path(os.path.normpath(cwd / source))
        with path.open("rb") as file:
            servers, findings = mcp_import.read(file.read(MAX_BYTES + 1), path, cwd)
    return _add(session, f"mcp import {' '.join(server.name for server in servers)}", servers, findings, force)


def _add(session: Session, summary: str, servers: list[Server], findings: list[Finding], force: bool) -> Changed:
    def make(profile: Profile) -> plan.Plan:
        after = mcp.add(profile.require_rows(), servers, force)
        notes = list(findings)
        for server in servers:
            if server.enabled is not False:
                notes += mcp.check(server, after, session.options.cwd)
        return plan.make(profile, after.noting(*notes))

    outcome = change.run(session, summary, make)
    return Changed(outcome, _describe_named(outcome.plan.after, [server.name for server in servers]))


def remove_servers(session: Session, names: Sequence[str]) -> Changed:
    summary = f"mcp remove {' '.join(names)}"
    outcome = change.edit(session, summary, lambda profile: mcp.remove(profile.require_rows(), *names))
    return Changed(outcome, _describe_named(outcome.plan.before, names))


def test_server(session: Session, name: str, *, seconds: float = TIME_LIMIT_S) -> Tested:
    """This runs the server's command, also if the server is switched off."""
    profile = session.open().require_existing().require_rows()
    cwd = session.options.cwd
    known = describe_servers(profile)
    row = require_server(profile, name)
    if not profile.host.command:
        raise NEEDS_HOST.refusal()
    config = row.fields.get("config", {})
    findings = list(mcp.unset_variables(name, config, profile, cwd))
    if known[row]["enabled"] is False:
        findings.append(config_codes.STAYS_OFF(name=row.id or name))
    with context.step(_("Connecting to {name}").format(name=name)):
        answer = trial_mcp.tools(profile.host.command, name, config, session.home, cwd, seconds)
    if isinstance(answer, Finding):
        at = (row.setters("config") or row.origins)[-1].place()
        return Tested(known[row], None, [*findings, replace(answer, at=at)])
    return Tested(known[row], answer, findings)


def _describe_named(profile: Profile, names: Sequence[str]) -> list[ServerFields]:
    wanted = set(chain.from_iterable(mcp.find_rows(profile, names).values()))
    return [server for row, server in describe_servers(profile).items() if row in wanted]

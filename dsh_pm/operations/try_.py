"""Run DSH on a throwaway copy of the profile, with more plugins."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from dsh_pm.audit import report
from dsh_pm.changes.plan import Plan
from dsh_pm.diagnostics import boot_codes
from dsh_pm.diagnostics.boot_codes import RIGHTS
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.diagnostics.history_codes import SHARED_HOME_PATCH
from dsh_pm.operations import change, plugins
from dsh_pm.operations.session import Session
from dsh_pm.system import cache
from dsh_pm.trial import runs, scratch, try_run

CREDENTIALS_DROPPED = RIGHTS.variant(
    "the credentials were changed in the copy; your own are as they were",
    "If DSH renewed a login there, you may have to log in again.",
)
NO_HOST = boot_codes.CANNOT_BOOT.variant("'dshpm try' needs an installed DSH", "Name one with --dsh PATH.")


def plan(
    session: Session,
    sources: Sequence[str],
    settings: Sequence[tuple[str, object]] = (),
    *,
    clean: bool = False,
    accept_risk: bool = False,
    on_audit: Callable[[list[report.Audit]], None] | None = None,
) -> Plan:
    """Return the plan of `add`, which only the copy gets."""
    profile = session.open().require_existing()
    if clean:
        profile = try_run.from_template(profile)
    if not profile.host.command:
        raise NO_HOST.refusal()
    obstacle = runs.obstacle(profile)
    if obstacle:
        raise Refusal(obstacle)
    with plugins.planning(session, sources, settings, False, accept_risk, on_audit) as make:
        made = make(profile)
    # Nothing is written to the real home, so no action names it, and no other profile is affected.
    actions = []
    for action in made.actions:
        if action.kind != "create-profile":
            detail = action.detail.replace(f"{session.home}{os.sep}", f"$DSH_HOME{os.sep}")
            actions.append(replace(action, detail=detail))
    findings = tuple(finding for finding in made.findings if not SHARED_HOME_PATCH.matches(finding))
    made = replace(made, actions=tuple(actions), findings=findings)
    return change.strictly(session, change.add_findings(made, RIGHTS()))


def run(
    session: Session, planned: Plan, arguments: Sequence[str], on_start: Callable[[Plan], None], to_stderr: bool
) -> int | None:
    """Return DSH's exit status, or None if the user stopped it. `on_start` gets the plan with its last findings."""
    folder = cache.scratch("try")
    cwd = session.options.cwd
    try:
        copy = scratch.layout_in(folder, session.layout.name)
        checked = change.strictly(session, replace(planned, findings=tuple(try_run.make_copy(planned, copy))))
        layer = try_run.write_layer(planned.after, copy, _port(arguments), cwd)
        given = try_run.bring_private_files(session.layout, copy)
        on_start(checked)
        command = [*(session.host.command or ()), "--profile", copy.name, "--patch", str(layer), *arguments]
        status = try_run.run(command, folder, cwd, to_stderr)
        if given - try_run.credentials(copy):
            session.notices.append(CREDENTIALS_DROPPED())
        return status
    finally:
        session.notices += try_run.delete(folder)


def _port(arguments: Sequence[str]) -> int:
    """Return the port that the user gave DSH, or else 0, which is any free port."""
    words = []
    for argument in arguments:
        words += argument.split("=", 1)
    port = 0
    for option, value in pairwise(words):
        if option == "--port" and value.isdecimal():
            port = int(value)
    return port

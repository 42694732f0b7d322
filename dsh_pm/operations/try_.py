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
from dsh_pm.operations import change, plugins
from dsh_pm.operations.session import Session
from dsh_pm.system import cache
from dsh_pm.trial import runs, scratch, try_copy, try_run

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
    """The plan of `add`, which only the copy gets."""
    profile = session.open().require_existing()
    profile = try_copy.from_template(profile) if clean else profile
    if obstacle := runs.obstacle(profile) if profile.host.command else NO_HOST():
        raise Refusal(obstacle)
    with plugins.planning(session, sources, settings, False, accept_risk, on_audit) as make:
        made = make(profile)
    # Nothing is written to the real home, so no action names it.
    shown = (action for action in made.actions if action.kind != "create-profile")
    actions = tuple(
        replace(each, detail=each.detail.replace(f"{session.home}{os.sep}", f"$DSH_HOME{os.sep}")) for each in shown
    )
    return change.strictly(session, replace(made, actions=actions, findings=(*made.findings, boot_codes.RIGHTS())))


def run(
    session: Session, planned: Plan, arguments: Sequence[str], on_start: Callable[[Plan], None], to_stderr: bool
) -> int | None:
    """Return DSH's exit status, or None if the user stopped it. `on_start` gets the plan with its last findings."""
    folder, cwd = cache.scratch("try"), session.options.cwd
    try:
        copy = scratch.layout_in(folder, session.layout.name)
        checked = change.strictly(session, replace(planned, findings=tuple(try_copy.make(planned, copy))))
        layer = try_copy.write_layer(planned.after, copy, _port(arguments), cwd)
        try_copy.bring_private_files(session.layout, copy)
        given = try_copy.credentials(copy)
        on_start(checked)
        command = [*(session.host.command or ()), "--profile", copy.name, "--patch", str(layer), *arguments]
        status = try_run.run(command, folder, cwd, to_stderr)
        if given - try_copy.credentials(copy):
            session.notices.append(CREDENTIALS_DROPPED())
        return status
    finally:
        session.notices += try_run.delete(folder)


def _port(arguments: Sequence[str]) -> int:
    """The one that the user gave DSH, or else 0, which is any free port."""
    words = (word for each in arguments for word in each.split("=", 1))
    given = [value for option, value in pairwise(words) if option == "--port" and value.isdecimal()]
    return int(given[-1]) if given else 0

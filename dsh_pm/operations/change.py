"""The way of every change: plan, try, apply; and plan again if another program got there first."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import TypeVar

from dsh_pm.changes import plan
from dsh_pm.changes.plan import Plan
from dsh_pm.checks import config_check, rules
from dsh_pm.checks.config import known_secrets
from dsh_pm.diagnostics import boot_codes, general
from dsh_pm.diagnostics.finding import INFO, WARNING, Finding, Refusal, Severity
from dsh_pm.diagnostics.history_codes import SHARED_HOME_PATCH
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.operations.session import Session
from dsh_pm.profile import files, history, store
from dsh_pm.profile.model import Profile
from dsh_pm.transaction import writes

T = TypeVar("T")

_MAX_ROUNDS = 200

BOOT_AFTER_PNPM = boot_codes.CANNOT_BOOT.variant(
    "the result can be started only after pnpm has installed it", "A real run starts it.", WARNING
)
HOME_PATCH_EDITED = SHARED_HOME_PATCH.variant(
    "this edits the home patch file, so it applies to these profiles too: {profiles}", "", INFO
)


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    change: int | None = None
    """The id in the history. None after a dry run, or if there was nothing to do."""

    @property
    def restart(self) -> bool:
        return self.plan.changed and self.plan.needs_restart


def run(session: Session, summary: str, make: Callable[[Profile], Plan], *, boot: bool = True) -> Outcome:
    """Plan a change with `make`, and apply it unless this is a dry run.

    The summary goes into the history. `boot=False` is for a caller that makes the trial boot itself.
    """
    outcome, _result = run_with_result(session, summary, lambda profile: (make(profile), None), boot=boot)
    return outcome


def run_with_result(
    session: Session, summary: str, make: Callable[[Profile], tuple[Plan, T]], *, boot: bool = True
) -> tuple[Outcome, T]:
    """Do what `run` does, and also return the value that `make` gave with the plan that was used."""
    boot = boot and session.options.boot
    # The plan is made without the lock, because DSH's settings wait only briefly for that.
    for _round in range(_MAX_ROUNDS):
        profile = session.open(to_change=True)
        session.while_fetching = partial(_get_ready, profile)
        try:
            planned, result = make(profile)
            planned = _check(session, planned, boot)
        except Refusal:
            if _is_stale(session, profile):
                continue
            raise
        if session.options.dry_run:
            return Outcome(planned), result

        _store_known_secrets(planned)
        if planned.changed:
            change = _apply(session, planned, summary, boot)
            if change is not None:
                findings = config_check.once_applied(planned.findings, planned.before)
                return Outcome(replace(planned, findings=findings), change), result
        elif not _is_stale(session, profile):
            return Outcome(planned), result
    raise general.LOCKED.refusal()


def edit(session: Session, summary: str, change: Callable[[Profile], Profile]) -> Outcome:
    """Run a plain edit of a profile that exists."""
    return run(session, summary, lambda profile: plan.make(profile, change(profile.require_existing())))


def _get_ready(profile: Profile) -> None:
    """Load what the change will need anyway: the profile's findings, and the code that applies a plan."""
    rules.check(profile)
    import_module("dsh_pm.transaction.apply")


def _is_stale(session: Session, profile: Profile) -> bool:
    if session.options.dry_run:
        return False
    return profile.disk.is_stale() or history.interrupted(profile.layout) is not None


def _check(session: Session, plan: Plan, boot: bool) -> Plan:
    """Return the plan with the findings that every change gets, and refuse it if a trial or --strict says so."""
    if plan.starts_new_profile:
        plan = add_findings(plan, *history.similar(plan.after))
    plan = _with_shared_edit(plan)
    if plan.changed:
        known_secrets.learn_config(plan.before, plan.after)
    if boot and plan.changed:
        from dsh_pm.trial import verdict

        if not plan.is_judged_in_place:
            plan = add_findings(plan, *verdict.try_change(plan.after, plan.before))
        elif session.options.dry_run:
            plan = add_findings(plan, BOOT_AFTER_PNPM())
    return strictly(session, plan)


def _with_shared_edit(plan: Plan) -> Plan:
    layout = plan.after.layout
    if layout.home_patch not in plan.files:
        return plan
    is_said = any(SHARED_HOME_PATCH.matches(finding) for finding in plan.findings)
    names = [other.name for other in layout.others()]
    if is_said or not names:
        return plan
    return add_findings(plan, HOME_PATCH_EDITED(profiles=", ".join(names)))


def strictly(session: Session, plan: Plan) -> Plan:
    """Return the plan, or refuse it if it has a warning and --strict is given."""
    warnings = [finding for finding in plan.findings if finding.severity is Severity.WARNING]
    if session.options.strict and warnings:
        raise Refusal(*warnings, general.STRICT())
    return plan


def add_findings(plan: Plan, *findings: Finding) -> Plan:
    return replace(plan, findings=(*plan.findings, *findings))


def _store_known_secrets(plan: Plan) -> None:
    """This comes before the change, so that no kill leaves a secret in the profile that dshpm does not know."""
    # A sync that changes nothing still tells which values came from variables.
    if not (plan.changed or plan.secrets.to_store):
        return
    layout = plan.after.layout
    record = known_secrets.updated_record(plan.after)
    if record:
        writes.replace_file(known_secrets.record_path(layout), record, layout.home, mode=store.PRIVATE)


def _with_private_modes(plan: Plan) -> Plan:
    """Make each file that gets a secret its owner's alone. Undo and restore bring back the modes of that time."""
    if plan.undoes or plan.is_exact:
        return plan
    modes = dict(plan.modes)
    for path, (old, new) in plan.files.items():
        if known_secrets.gains_secret(path, old, new):
            is_program = isinstance(new, files.Executable) or os.access(path, os.X_OK)
            modes[path] = 0o700 if is_program and os.name != "nt" else store.PRIVATE
    return replace(plan, modes=modes)


def _apply(session: Session, plan: Plan, summary: str, boot: bool) -> int | None:
    from dsh_pm.transaction import apply

    plan = _with_private_modes(plan)
    verify = None
    if boot and plan.is_judged_in_place:
        from dsh_pm.trial import verdict

        verify = partial(verdict.try_installed, arriving=plan.after.installs)
    change = apply.apply(plan, replace_in_text(summary), verify)
    session.has_changed |= change is not None
    return change

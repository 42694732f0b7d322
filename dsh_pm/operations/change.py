"""The way of every change: plan, try, apply; and plan again if another program got there first."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module

from dsh_pm.changes import plan
from dsh_pm.changes.plan import FolderPlan, Plan
from dsh_pm.checks import host, rules
from dsh_pm.checks.config import known_secrets, report
from dsh_pm.checks.config.rows import NO_HOST
from dsh_pm.diagnostics import boot_codes, general, plugin_codes
from dsh_pm.diagnostics.finding import INFO, WARNING, Finding, Refusal, Severity, first_few, quoted
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.language import _
from dsh_pm.operations.session import Session
from dsh_pm.profile import compose, files, history, presets
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import MCP_CLIENT, owner
from dsh_pm.system import filesystem
from dsh_pm.transaction import writes

_MAX_ROUNDS = 200
_MAX_NAMES = 3

BOOT_AFTER_PNPM = boot_codes.CANNOT_BOOT.variant(
    "the result can be started only after pnpm has installed it", "A real run starts it.", WARNING
)
NOT_STARTED_WITHOUT_DSH = boot_codes.CANNOT_BOOT.variant(
    "no trial starts {names}, because dshpm has no installed {host} to start", "", INFO
)
NOT_STARTED_OR_CHECKED = general.UNKNOWN.variant(
    "dshpm has no installed {host}, so no trial starts {names}, and these are not fully checked: {unchecked}",
    NO_HOST.hint,
)
NOT_STARTED_AND_ASSUMED = general.UNKNOWN.variant(
    "no DSH was found, so no trial starts {names}, the newest known DSH was assumed, "
    "and these are not fully checked: {unchecked}",
    report.NO_VERSION.hint,
)
NOT_STARTED_IN_DRY_RUN = boot_codes.CANNOT_BOOT.variant("the real run will first start {names} in a trial", "", INFO)
NOT_SEEN_TO_START = plugin_codes.INCOMPATIBLE.variant(
    "the declared range excludes {host}, and the trial did not show that the plugin starts",
    "To install it anyway, give --accept-risk.",
)


@dataclass(frozen=True)
class Outcome:
    plan: Plan
    change: int | None = None
    """The id in the history. None after a dry run, or if there was nothing to do."""
    trial: str | None = None
    """What a trial said of the new code: "starts", "unknown" or "skipped". None if no code is new."""

    @property
    def restart(self) -> bool:
        return self.plan.changed and self.plan.needs_restart


def run(
    session: Session, summary: str, make: Callable[[Profile], Plan], *, boot: bool = True, tries_new_code: bool = False
) -> Outcome:
    """Plan a change with `make`, and apply it unless this is a dry run.

    The summary goes into the history. `boot=False` is for a change that gets no trial, even with --boot.
    `tries_new_code` is for a command that brings plugins or switches them on, and so gets the default trial.
    """
    # The plan is made without the lock, because DSH's settings wait only briefly for that.
    for _round in range(_MAX_ROUNDS):
        profile = session.open(to_change=True)
        session.while_fetching = partial(_get_ready, profile)
        try:
            outcome = _check(session, make(profile), boot, tries_new_code)
        except Refusal:
            if _is_stale(session, profile):
                continue
            raise
        if session.options.dry_run:
            return outcome

        _store_known_secrets(outcome.plan)
        if outcome.plan.changed:
            applied = _apply(session, outcome, summary, boot, tries_new_code)
            if applied:
                return applied
        elif not _is_stale(session, profile):
            return outcome
    raise general.LOCKED.refusal()


def summary_of(*words: str) -> str:
    """Return a command as the history shows it. A word with a space is quoted, so that it does not look like two."""
    return " ".join(quoted(word) if " " in word else word for word in words)


def edit(
    session: Session, summary: str, change: Callable[[Profile], Profile], *, tries_new_code: bool = False
) -> Outcome:
    """Run a plain edit of a profile that exists."""

    def make(profile: Profile) -> Plan:
        return plan.make(profile, change(profile.require_existing()))

    return run(session, summary, make, tries_new_code=tries_new_code)


def _get_ready(profile: Profile) -> None:
    """Load what the change will need anyway: the profile's findings, and the code that applies a plan."""
    rules.check(profile)
    import_module("dsh_pm.transaction.apply")


def _is_stale(session: Session, profile: Profile) -> bool:
    if session.options.dry_run:
        return False
    return profile.disk.is_stale() or history.interrupted(profile.layout) is not None


def _check(session: Session, plan: Plan, boot: bool, tries_new_code: bool) -> Outcome:
    """Do all that can refuse a plan before its first write: --strict, and the trial."""
    if plan.changed:
        known_secrets.learn_config(plan.before, plan.after)
    strictly(session, plan)
    is_tried_later = plan.is_judged_in_place and not session.options.dry_run
    if boot and plan.changed and not is_tried_later:
        return _try(session, plan, plan.after, tries_new_code)
    return Outcome(plan)


def _apply(session: Session, outcome: Outcome, summary: str, boot: bool, tries_new_code: bool) -> Outcome | None:
    """Apply the plan. Return None if the profile has changed since it was planned."""
    from dsh_pm.transaction import apply

    plan = outcome.plan

    def try_installed(installed: Profile) -> Outcome:
        return _try(session, plan, installed, tries_new_code)

    verify = try_installed if boot and plan.is_judged_in_place else None
    applied = apply.apply(_with_private_modes(plan), replace_in_text(summary), verify)
    if applied is None:
        return None
    session.has_changed = True
    change, tried = applied
    outcome = tried or outcome
    findings = report.once_applied(outcome.plan.findings, plan.before)
    return Outcome(replace(outcome.plan, findings=findings), change, outcome.trial)


def _try(session: Session, plan: Plan, after: Profile, tries_new_code: bool) -> Outcome:
    """Return the plan with what its trial says. Raise a refusal if `after` fails that."""
    new = _new_code(plan, after) if tries_new_code else {}
    if session.options.boot:
        result, findings = _try_whole_profile(session, plan, after)
        return Outcome(strictly(session, add_findings(plan, *findings)), trial=result if new else None)
    # A way back, or a copy, is wanted as it is, even where the rules could not judge it.
    is_wanted_as_it_is = plan.undoes or plan.is_exact or isinstance(plan, FolderPlan)
    if not new and (is_wanted_as_it_is or not host.needs_trial(plan.before, after)):
        return Outcome(plan)
    if skips_default_trial(session):
        return Outcome(plan, trial="skipped")

    result = "skipped"
    names = first_few(list(new), _MAX_NAMES) or _("the profile")
    if not after.host.command:
        plan = _with_note_of_no_dsh(plan, names)
    elif session.options.dry_run:
        plan = add_findings(plan, NOT_STARTED_IN_DRY_RUN(names=names))
    else:
        from dsh_pm.trial.new_code import try_change

        verdict, findings = try_change(plan.before, after, new, plan.after.accepted_risks)
        result = verdict.value
        if plan.must_start and result != "starts":
            doubts = [replace(finding, hint="") for finding in findings]
            raise Refusal(NOT_SEEN_TO_START(host=after.host), *doubts)
        plan = add_findings(plan, *findings)
    return Outcome(strictly(session, plan), trial=result)


def _try_whole_profile(session: Session, plan: Plan, after: Profile) -> tuple[str, list[Finding]]:
    from dsh_pm.trial import verdict

    if not plan.is_judged_in_place:
        return "starts", verdict.try_change(after, plan.before)
    if session.options.dry_run:
        return "skipped", [BOOT_AFTER_PNPM()]
    verdict.try_installed(after, plan.after.installs)
    return "starts", []


def _with_note_of_no_dsh(plan: Plan, names: str) -> Plan:
    """The plan may already have a note of what needs a DSH. One note then says both."""
    dsh = plan.after.host
    unchecked = ", ".join(finding.unchecked for finding in plan.findings if finding.unchecked)
    others = [finding for finding in plan.findings if not finding.unchecked]
    note = NOT_STARTED_WITHOUT_DSH
    if unchecked:
        note = NOT_STARTED_OR_CHECKED if dsh.version else NOT_STARTED_AND_ASSUMED
    return replace(plan, findings=(*others, note(names=names, host=dsh, unchecked=unchecked)))


def skips_default_trial(session: Session) -> bool:
    if session.options.no_boot:
        return True
    return session.options.env.get("DSHPM_NO_BOOT", "").lower() not in ("", "0", "false", "no")


def _new_code(plan: Plan, after: Profile) -> dict[str, list[Row]]:
    """Return the rows that begin to run a plugin's code, by the plugin's name, or else by the row's id."""
    before = plan.before
    arriving = {name for name, install in plan.after.installs.items() if install}
    was_on = {(row.id, str(row.module)) for row in before.tree.rows if _may_run(before, row)}
    new: dict[str, list[Row]] = {}
    for row in after.tree.rows:
        layer = row.origin.layer
        is_dshs_own = layer.tier is Tier.IN_BOX and layer.name in after.host.template_bundles
        if is_dshs_own or row.is_group or row.module in (MCP_CLIENT, presets.MODULE):
            continue
        is_replaced = layer.name in arriving or row.package_name in arriving
        if (is_replaced or (row.id, str(row.module)) not in was_on) and _may_run(after, row):
            new.setdefault(owner(after, row) or row.label, []).append(row)

    # A bundle needs no row of its own to stop one of DSH's.
    was_loaded = {layer.name for layer in before.tree.layers}
    for override in compose.foreign_overrides(after.tree):
        is_new = override.plugin in arriving or override.plugin not in was_loaded
        if is_new and override.row.origin.layer.tier is Tier.IN_BOX:
            new.setdefault(override.plugin, [])
    return new


def _may_run(profile: Profile, row: Row) -> bool:
    if row.is_on is False:
        return False
    # DSH skips a bundle for its range, and then the tree lacks its rows. A row of the user's stays in the tree.
    package = profile.packages.get(row.package_name or "") if row.origin.layer.is_users else None
    return not (package and profile.is_refused_by_host(package))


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
        writes.replace_file(known_secrets.record_path(layout), record, layout.home, mode=filesystem.PRIVATE)


def _with_private_modes(plan: Plan) -> Plan:
    """Make each file that gets a secret its owner's alone. Undo and restore bring back the modes of that time."""
    if plan.undoes or plan.is_exact:
        return plan
    modes = dict(plan.modes)
    for path, (old, new) in plan.files.items():
        if known_secrets.gains_secret(path, old, new):
            is_program = isinstance(new, files.Executable) or os.access(path, os.X_OK)
            modes[path] = 0o700 if is_program and os.name != "nt" else filesystem.PRIVATE
    return replace(plan, modes=modes)

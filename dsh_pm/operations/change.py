"""The way of every change: plan, try, apply; and plan again if another program got there first."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from typing import TypeVar

from dsh_pm.changes import plan
from dsh_pm.changes.plan import Plan
from dsh_pm.checks import host, rules
from dsh_pm.checks.config import known_secrets, report
from dsh_pm.diagnostics import boot_codes, general, plugin_codes
from dsh_pm.diagnostics.finding import INFO, WARNING, Finding, Refusal, Severity, first_few
from dsh_pm.diagnostics.history_codes import SHARED_HOME_PATCH
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.language import _
from dsh_pm.operations.session import Session
from dsh_pm.profile import compose, files, history, presets
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import MCP_CLIENT, owner
from dsh_pm.system import filesystem
from dsh_pm.transaction import writes

T = TypeVar("T")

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
    "Give one with --dsh PATH.",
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
HOME_PATCH_EDITED = SHARED_HOME_PATCH.variant(
    "this edits the home patch file, so it applies to these profiles too: {profiles}", "", INFO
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

    The summary goes into the history. `boot=False` is for a caller that makes the trial boot itself.
    `tries_new_code` is for a command that brings plugins or switches them on, and so gets the default trial.
    """
    outcome, _result = run_with_result(
        session, summary, lambda profile: (make(profile), None), boot=boot, tries_new_code=tries_new_code
    )
    return outcome


def run_with_result(
    session: Session,
    summary: str,
    make: Callable[[Profile], tuple[Plan, T]],
    *,
    boot: bool = True,
    tries_new_code: bool = False,
) -> tuple[Outcome, T]:
    """Do what `run` does, and also return the value that `make` gave with the plan that was used."""
    tries_profile = boot and bool(session.options.boot)
    # The plan is made without the lock, because DSH's settings wait only briefly for that.
    for _round in range(_MAX_ROUNDS):
        profile = session.open(to_change=True)
        session.while_fetching = partial(_get_ready, profile)
        try:
            planned, result = make(profile)
            trial = _Trial(session, _check(session, planned), tries_profile, tries_new_code, tries_unchecked=boot)
            trial.before_applying()
        except Refusal:
            if _is_stale(session, profile):
                continue
            raise
        if session.options.dry_run:
            return Outcome(trial.plan, trial=trial.result), result

        _store_known_secrets(planned)
        if planned.changed:
            change = _apply(session, trial, summary)
            if change is not None:
                findings = report.once_applied(trial.plan.findings, planned.before)
                return Outcome(replace(trial.plan, findings=findings), change, trial.result), result
        elif not _is_stale(session, profile):
            return Outcome(trial.plan), result
    raise general.LOCKED.refusal()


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


def _check(session: Session, plan: Plan) -> Plan:
    """Return the plan with the findings that every change gets, and refuse it if --strict says so."""
    if plan.starts_new_profile:
        plan = add_findings(plan, *history.warn_of_similar_name(plan.after))
    plan = _with_shared_edit(plan)
    if plan.changed:
        known_secrets.learn_config(plan.before, plan.after)
    return strictly(session, plan)


@dataclass
class _Trial:
    """The trial of one plan. It comes before the first write, unless a package is complete only once installed."""

    session: Session
    plan: Plan
    """The trial adds its findings to it."""
    tries_profile: bool
    tries_new_code: bool
    tries_unchecked: bool
    result: str | None = None

    def before_applying(self) -> None:
        if not self.plan.changed:
            return
        if not self.plan.is_judged_in_place:
            self.judge(self.plan.after)
        elif self.session.options.dry_run and self.tries_profile:
            self.result = "skipped" if self._new_code(self.plan.after) else None
            self._tell(BOOT_AFTER_PNPM())
        elif self.session.options.dry_run:
            self.judge(self.plan.after)

    def judge(self, after: Profile) -> None:
        """Raise a refusal if `after` fails its trial."""
        new = self._new_code(after)
        if self.tries_profile:
            self._try_profile(after)
            self.result = "starts" if new else None
            return
        if not (new or self._is_unchecked(after)):
            return
        self.result = "skipped"
        if skips_default_trial(self.session):
            return
        names = first_few(list(new), _MAX_NAMES) or _("the profile")
        if not after.host.command:
            self._tell_of_no_dsh(names)
        elif self.session.options.dry_run:
            self._tell(NOT_STARTED_IN_DRY_RUN(names=names))
        else:
            from dsh_pm.trial.new_code import try_change

            tried = try_change(self.plan.before, after, new, self.plan.after.accepted_risks)
            self.result = tried.verdict.value
            if self.plan.must_start and self.result != "starts":
                doubts = [replace(finding, hint="") for finding in tried.findings]
                raise Refusal(NOT_SEEN_TO_START(host=after.host), *doubts)
            self._tell(*tried.findings)

    def _tell_of_no_dsh(self, names: str) -> None:
        """The plan may already have a note of what needs a DSH. One note then says both."""
        dsh = self.plan.after.host
        unchecked = [finding.unchecked for finding in self.plan.findings if finding.unchecked]
        if not unchecked:
            self._tell(NOT_STARTED_WITHOUT_DSH(names=names, host=dsh))
            return
        others = tuple(finding for finding in self.plan.findings if not finding.unchecked)
        self.plan = replace(self.plan, findings=others)
        note = NOT_STARTED_OR_CHECKED if dsh.version else NOT_STARTED_AND_ASSUMED
        self._tell(note(names=names, host=dsh, unchecked=", ".join(unchecked)))

    def _new_code(self, after: Profile) -> dict[str, list[Row]]:
        if not self.tries_new_code:
            return {}
        arriving = [name for name, install in self.plan.after.installs.items() if install]
        return new_code(self.plan.before, after, arriving)

    def _is_unchecked(self, after: Profile) -> bool:
        """Whether the rules could not judge the change. A way back, or a copy, is wanted as it is."""
        if self.plan.undoes or self.plan.is_exact or isinstance(self.plan, plan.FolderPlan):
            return False
        return self.tries_unchecked and host.needs_trial(self.plan.before, after)

    def _try_profile(self, after: Profile) -> None:
        from dsh_pm.trial import verdict

        if self.plan.is_judged_in_place:
            verdict.try_installed(after, self.plan.after.installs)
        else:
            self._tell(*verdict.try_change(after, self.plan.before))

    def _tell(self, *findings: Finding) -> None:
        self.plan = strictly(self.session, add_findings(self.plan, *findings))


def skips_default_trial(session: Session) -> bool:
    if session.options.no_boot:
        return True
    return session.options.env.get("DSHPM_NO_BOOT", "").lower() not in ("", "0", "false", "no")


def new_code(before: Profile, after: Profile, arriving: Collection[str]) -> dict[str, list[Row]]:
    """Return the rows that begin to run a plugin's code, by the plugin's name, or else by the row's id."""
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


def _apply(session: Session, trial: _Trial, summary: str) -> int | None:
    from dsh_pm.transaction import apply

    plan = _with_private_modes(trial.plan)
    verify = trial.judge if plan.is_judged_in_place else None
    change = apply.apply(plan, replace_in_text(summary), verify)
    session.has_changed |= change is not None
    return change

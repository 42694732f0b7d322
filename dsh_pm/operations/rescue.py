"""Make a profile work again: after a fault, or on another DSH."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from dsh_pm.audit import report
from dsh_pm.changes import plan
from dsh_pm.changes.builds import Consent, ask_last
from dsh_pm.diagnostics import boot_codes, history_codes
from dsh_pm.diagnostics.boot_codes import NOT_MEASURED
from dsh_pm.diagnostics.finding import Finding, Place, Severity
from dsh_pm.language import _
from dsh_pm.operations import change, history
from dsh_pm.operations.session import Session
from dsh_pm.profile import files as disk_files
from dsh_pm.profile.model import Profile
from dsh_pm.repair import files
from dsh_pm.repair import migrate as migration
from dsh_pm.repair.rescue import Rescuer, by_reading
from dsh_pm.transaction.undo import moved_files
from dsh_pm.trial import runs
from dsh_pm.trial.verdict import Verdict

ONLY_READ = boot_codes.CANNOT_BOOT.variant("only the files were checked, because {cause}", "{advice}")
ONLY_TRIED = boot_codes.CANNOT_BOOT.variant("DSH was tried only on a copy, because {cause}", "{advice}")
NO_HOST = NOT_MEASURED.variant("no DSH was found to migrate to", "Give --dsh PATH or --dsh-version V.")


class Witness(StrEnum):
    READING = "reading"
    TRIAL = "trial"
    REAL_START = "real-start"


class Rescued(NamedTuple):
    outcome: change.Outcome
    disabled: list[str]
    boots: int
    witness: Witness
    """Who judged the result."""
    verdict: Verdict
    findings: list[Finding]
    """What there is to say beyond the plan. With an error among them, the rescue has not reached its goal."""


def rescue(session: Session) -> Rescued:
    profile = session.open(to_change=True).require_existing()
    is_dry_run = session.options.dry_run
    no_trial = runs.obstacle(profile)
    obstacle = no_trial or runs.obstacle_to_real_start(profile)
    if not (obstacle or is_dry_run):
        return _by_real_starts(session, profile)

    home = _Change(session, profile)
    boots, witness, wording = 0, Witness.READING, ONLY_READ
    if no_trial:
        result = by_reading(profile)
    else:
        with runs.trials(profile) as trials:
            # A dry run shows the edits of private files that the real run makes if DSH rejects the real ones too.
            rescuer = Rescuer(trials, trials, home.apply, edits_private_files=not obstacle)
            result = rescuer.rescue(trials.faults(profile))
        boots, witness, wording = trials.count, Witness.TRIAL, ONLY_TRIED
    home.apply(result.profile)
    findings = list(result.findings)
    if obstacle:
        limit = wording(cause=obstacle.message, advice=obstacle.hint, at=obstacle.at)
        findings.append(limit.as_warning() if is_dry_run else limit)
    return Rescued(home.outcome, result.disabled, boots, witness, result.verdict, findings)


def _by_real_starts(session: Session, profile: Profile) -> Rescued:
    with runs.real_starts(profile, session.options.cwd) as real:
        faults = real.faults(profile)
        # DSH writes to its home when it starts, so the files are read again.
        real.profile = session.open(to_change=True)
        home = _Change(session, real.profile)
        with runs.trials(real.profile) as trials:
            try:
                result = Rescuer(real, trials, home.apply).rescue(faults)
            except BaseException:
                # What is on disk now may be only a guess that no start has judged.
                home.take_back()
                raise
    boots = real.count + trials.count
    return Rescued(home.outcome, result.disabled, boots, Witness.REAL_START, result.verdict, result.findings)


class _Change:
    """The one change of a rescue. Each new variant takes the place of the last, so that one `undo` is enough."""

    def __init__(self, session: Session, original: Profile) -> None:
        self._session = session
        self._original = original
        self._applied = original
        self.outcome = change.Outcome(plan.make(original, original))

    def apply(self, variant: Profile) -> None:
        whole = self._with_later_edits(variant)
        self.take_back()
        if variant is not self._original:
            self.outcome = change.run(self._session, "rescue", partial(_plan, whole), boot=False)
            self._applied = variant

    def take_back(self) -> None:
        if self.outcome.change is not None:
            # Neither --strict nor --boot may keep this from happening.
            plain = self._session.of_profile(self._session.profile_name)
            plain.options = replace(plain.options, strict=False, boot=False)
            plain.host = self._session.host
            history.undo(plain, self.outcome.change)
            self._session.has_changed = False
        self._applied = self._original
        self.outcome = change.Outcome(plan.make(self._original, self._original))

    def _with_later_edits(self, variant: Profile) -> Profile:
        """DSH, or the user, may have written to a file since the rescue read it. That must not be lost."""
        set_aside = files.records_set_aside(variant)
        edits = dict(variant.edits)
        for path, data in variant.edits.items():
            is_from_template = path in self._original.edits and self._original.edits[path] == data
            if path in set_aside or is_from_template:
                continue
            expected = self._applied.read(path)
            now = disk_files.read(path)
            if now == expected:
                continue
            if data != expected:
                raise history_codes.EDITED_MEANWHILE.refusal(name=path.name, at=Place(path))
            edits[path] = now
        return replace(variant, edits=edits)


def _plan(variant: Profile, profile: Profile) -> plan.Plan:
    """Return the plan that gives the profile, as it is on disk now, the edits of the variant."""
    set_aside = files.records_set_aside(variant)
    edits = {path: data for path, data in variant.edits.items() if path not in set_aside}
    notes = (*variant.notes, *variant.switched_off.values())
    after = replace(profile, edits={**profile.edits, **edits}, installs=variant.installs, notes=notes)
    # What has no fix does not hold up the rest. The plan names it.
    if after.installs:
        # A copy of DSH's own package moves into the history, so that neither this nor its undo needs pnpm.
        made = plan.make_exact(profile, after, plan.errors(after), None)
    else:
        made = plan.make(profile, after, tolerated=plan.errors(after))
    moves = moved_files([profile.layout.relative(path) for path in set_aside], ())
    return replace(made, actions=(*made.actions, *moves), moves_aside=set_aside, is_rescue=True)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class _MigrationPlan(plan.Plan):
    plugins: list[migration.PluginFields]
    """What becomes of each plugin."""


class Migrated(NamedTuple):
    outcome: change.Outcome
    plugins: list[migration.PluginFields]


def migrate(session: Session, *, accept_risk: bool = False, may_fetch: bool = False) -> Migrated:
    session.has_compared_hosts = True
    _know_host(session, may_fetch)

    def plan_migration(profile: Profile, consent: Consent) -> _MigrationPlan:
        after, plugins = migration.migrate(profile.require_existing(), session.resolver, consent, accept_risk)
        return _MigrationPlan(**vars(plan.make(profile, after)), plugins=plugins)

    def make(profile: Profile) -> plan.Plan:
        made = ask_last(session.consent, partial(plan_migration, profile))
        return change.add_findings(made, *report.gains(made))

    outcome = change.run(session, f"migrate to {session.host}", make, tries_new_code=True)
    assert isinstance(outcome.plan, _MigrationPlan)
    return Migrated(outcome, outcome.plan.plugins)


def _know_host(session: Session, may_fetch: bool) -> None:
    """A dry run can go on without a table, and then says what it does not know."""
    host = session.host
    ask = session.options.ask
    if not host.version:
        raise NO_HOST.refusal()
    if host.command or host.is_recorded:
        return
    offer = _(
        "dshpm has no record of {host}.\nIt can download it from your registry into its cache, with no install scripts, "
        "and start it in a scratch home to measure it."
    )
    if may_fetch or (ask and ask(offer.format(host=host), _("Fetch it?"))):
        session.host = migration.measured(host.version, session.resolver.project(Profile(session.layout, host)))
    elif session.options.dry_run:
        session.notices.append(boot_codes.NOT_MEASURED(version=host.version, severity=Severity.WARNING))
    else:
        raise boot_codes.NOT_MEASURED.refusal(version=host.version)

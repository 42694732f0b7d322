"""Check a profile, and repair what has one safe repair."""

from __future__ import annotations

from typing import NamedTuple

from dsh_pm import rules
from dsh_pm.boot import runs, trial
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import boot, config, general, host
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.edits import repair
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.planning import config_check, plan
from dsh_pm.profile.layout import ENV
from dsh_pm.profile.model import Profile
from dsh_pm.rules import records, settings


class Diagnosis(NamedTuple):
    profile: Profile
    findings: list[Finding]
    """After a repair, those that are left."""
    repair: change.Outcome | None = None

    @property
    def needs_rescue(self) -> bool:
        """`rescue` cannot help with DSH itself or with a file outside its home, and a doubt needs no rescue."""
        beyond_help = (boot.CANNOT_BOOT.code, boot.TRIAL_UNKNOWN.code, host.HOST_FAILED.code, host.HOST_ROW_BROKEN.code)
        home_env = self.profile.layout.home / ENV
        for finding in self.findings:
            is_outside = config.ENV_REFUSED.matches(finding) and finding.at and finding.at.file != home_env
            if finding.is_error and finding.code not in beyond_help and not is_outside:
                return True
        return False


def doctor(session: Session, *, fix: bool = False) -> Diagnosis:
    repaired = _repair(session) if fix else None
    profile = repaired.plan.after if repaired and session.options.dry_run else session.open().require_existing()
    findings = list(rules.check(config_check.for_doctor(profile)))
    findings += settings.current_folder(profile)
    findings += [each for each in records.damaged_history(profile.layout) if each not in session.notices]
    if profile.host.version is None:
        findings.append(general.UNKNOWN())
    if session.options.boot:
        obstacle = runs.obstacle(profile)
        findings += [obstacle] if obstacle else trial.try_profile(profile).findings
    return Diagnosis(profile, findings, repaired)


def _repair(session: Session) -> change.Outcome:
    def make(profile: Profile) -> plan.Plan:
        after = repair.repair(profile.require_existing(), session.resolver, session.consent)
        # Each repair was checked on its own. What comes to light is reported with all that is left.
        return replace(plan.make(profile, after, tolerated=plan.errors(after)), findings=after.notes)

    return change.run(session, "doctor --fix", make, boot=False)

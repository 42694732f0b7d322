"""Check a profile, repair what has one safe repair, and find the plugins that break the start."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, TypedDict

from dsh_pm.changes import plan
from dsh_pm.checks import config_values, files, rules
from dsh_pm.diagnostics import boot_codes, config_codes, general
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.profile.layout import ENV
from dsh_pm.profile.model import Profile


class Diagnosis(NamedTuple):
    profile: Profile
    findings: list[Finding]
    """After a repair, those that are left."""
    repair: change.Outcome | None = None

    @property
    def needs_rescue(self) -> bool:
        """`rescue` cannot help with DSH itself or with a file outside its home, and a doubt needs no rescue."""
        beyond_help = (
            boot_codes.CANNOT_BOOT.code,
            boot_codes.TRIAL_UNKNOWN.code,
            general.HOST_FAILED.code,
            general.HOST_ROW_BROKEN.code,
        )
        home_env = self.profile.layout.home / ENV
        for finding in self.findings:
            is_outside = config_codes.ENV_REFUSED.matches(finding) and finding.at and finding.at.file != home_env
            if finding.is_error and finding.code not in beyond_help and not is_outside:
                return True
        return False


def doctor(session: Session, *, fix: bool = False) -> Diagnosis:
    repaired = _repair(session) if fix else None
    if repaired and session.options.dry_run:  # noqa: SIM108
        profile = repaired.plan.after
    else:
        profile = session.open().require_existing()
    findings = list(rules.check(profile, may_import=True))
    findings += config_values.current_folder(profile)
    for damage in files.damaged_history(profile.layout):
        if damage not in session.notices:
            findings.append(damage)
    if profile.host.version is None:
        findings.append(general.UNKNOWN())
    if session.options.boot:
        from dsh_pm.trial import runs, verdict

        obstacle = runs.obstacle(profile)
        if obstacle:
            findings.append(obstacle)
        else:
            findings += verdict.try_profile(profile).findings
    return Diagnosis(profile, findings, repaired)


def _repair(session: Session) -> change.Outcome:
    from dsh_pm.repair import fix

    def make(profile: Profile) -> plan.Plan:
        after = fix.repair(profile.require_existing(), session.resolver, session.consent)
        # Each repair was checked on its own. What comes to light is reported with all that is left.
        return replace(plan.make(profile, after, tolerated=plan.errors(after)), findings=after.notes)

    return change.run(session, "doctor --fix", make, boot=False)


class GroupFields(TypedDict):
    plugins: list[str]
    cause: str


class BisectFields(TypedDict):
    culprits: list[str]
    groups: list[GroupFields]
    boots: int
    remedy: str | None


def bisect(session: Session) -> BisectFields:
    from dsh_pm.trial import verdict

    groups, boots, warnings = verdict.bisect(session.open().require_existing())
    session.notices += warnings
    result: BisectFields = {"culprits": [], "groups": [], "boots": boots, "remedy": None}
    to_disable = []
    for group, cause in groups:
        result["groups"].append({"plugins": group, "cause": cause})
        to_disable.append(group[-1])
        for name in group:
            if name not in result["culprits"]:
                result["culprits"].append(name)
    if to_disable:
        result["remedy"] = session.layout.command("disable", *to_disable)
    return result

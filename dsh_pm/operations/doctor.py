"""Check a profile, repair what has one safe repair, and find the plugins that break the start."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, TypedDict

from dsh_pm.changes import plan
from dsh_pm.checks import files, rules
from dsh_pm.checks.config import home_files, report
from dsh_pm.diagnostics import boot_codes, config_codes, general, plugin_codes
from dsh_pm.diagnostics.finding import Finding, Refusal, Severity
from dsh_pm.operations import change
from dsh_pm.operations.session import Session, since
from dsh_pm.profile import history
from dsh_pm.profile.layout import ENV
from dsh_pm.profile.model import Profile


class Diagnosis(NamedTuple):
    profile: Profile
    findings: list[Finding]
    """After a repair, those that are left."""
    repair: change.Outcome | None = None


def doctor(session: Session, *, fix: bool = False) -> Diagnosis:
    repaired = _repair(session) if fix else None
    if repaired and session.options.dry_run:  # noqa: SIM108
        profile = repaired.plan.after
    else:
        profile = session.open().require_existing()
    findings = list(rules.check(profile, may_import=True))
    findings += home_files.ignored_variables(profile, profile.layout.home)
    findings += home_files.current_folder(profile)
    for damage in files.damaged_history(profile.layout):
        if damage not in session.notices:
            findings.append(damage)
    unchecked = [finding for finding in findings if finding.unchecked]
    if profile.host.version is None and len(unchecked) < 2:
        findings.append(general.UNKNOWN())
    findings = list(report.said_once(findings, profile))
    if session.options.boot:
        from dsh_pm.trial import runs, verdict

        obstacle = runs.obstacle(profile)
        if obstacle:
            findings.append(obstacle)
        else:
            findings += verdict.try_profile(profile).findings
    if profile.exemptions.fields:
        from dsh_pm.trial.verdict import untried_exemptions

        findings += untried_exemptions(profile)
    return Diagnosis(profile, findings, repaired)


class Advice(NamedTuple):
    remedy: str | None
    """The one repair command that fits: restore, doctor --fix, migrate or rescue."""
    outside: str | None
    """The plugins and files that were changed outside dshpm since its last change."""


def advise(diagnosis: Diagnosis) -> Advice:
    from dsh_pm.operations.history import changed_names
    from dsh_pm.transaction import journal

    layout = diagnosis.profile.layout
    outside = None if diagnosis.repair else journal.unrecorded(layout)
    return Advice(_choose_remedy(diagnosis, outside), changed_names(outside) if outside else None)


def _choose_remedy(diagnosis: Diagnosis, outside: history.Snapshot | None) -> str | None:
    from dsh_pm.repair import fix

    profile = diagnosis.profile
    problems = [finding for finding in diagnosis.findings if finding.severity is not Severity.INFO]
    errors = [finding for finding in problems if finding.is_error and _can_be_repaired(profile, finding)]
    may_fix = not diagnosis.repair
    if not problems:
        return None

    last_dsh = history.last_dsh(profile.layout)
    if last_dsh and profile.host.version not in (None, last_dsh) and since(profile, last_dsh, ""):
        return "migrate"
    if not errors:
        return "doctor --fix" if may_fix and any(map(_names_fix, problems)) else None
    # A fault that only a trial shows is in no record, and no rule repairs it.
    if not set(errors) <= set(rules.check(profile)):
        return "rescue"
    # A restore would drop the whole edit for one typing mistake.
    if may_fix and not _errors(fix.readable(profile)):
        return "doctor --fix"
    if outside and not any(error.key in outside.record["errors"] for error in errors):
        return "restore"
    if may_fix and all(map(_names_fix, _errors(fix.without_network(profile)))):
        return "doctor --fix"
    if all(map(plugin_codes.INCOMPATIBLE.matches, errors)):
        return "migrate"
    return "rescue"


def _errors(profile: Profile) -> list[Finding]:
    return [finding for finding in rules.errors(profile) if _can_be_repaired(profile, finding)]


def _names_fix(finding: Finding) -> bool:
    return any(command.words[:2] == ("doctor", "--fix") for command in finding.commands)


def _can_be_repaired(profile: Profile, finding: Finding) -> bool:
    """No command helps with DSH itself or with a file outside its home, and a doubt needs no repair."""
    if config_codes.ENV_REFUSED.matches(finding) and finding.at:
        return finding.at.file == profile.layout.home / ENV
    beyond_help = (boot_codes.CANNOT_BOOT, boot_codes.TRIAL_UNKNOWN, general.HOST_FAILED, general.HOST_ROW_BROKEN)
    return not any(diagnostic.matches(finding) for diagnostic in beyond_help)


def _repair(session: Session) -> change.Outcome:
    from dsh_pm.repair import fix

    def make(profile: Profile) -> plan.Plan:
        after, unfixed = fix.repair(profile.require_existing(), session.resolver, session.consent)
        # Each repair was checked on its own. What comes to light is reported with all that is left.
        made = plan.make(profile, after, tolerated=plan.errors(after))
        return replace(made, findings=(*made.after.notes, *unfixed))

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
    from dsh_pm.trial import blame, runs, verdict

    with runs.trials(session.open().require_existing().require_rows()) as trials:
        groups = verdict.breaking_groups(trials)
    unknowns = list(map(blame.unknown, trials.left_out.values()))
    if unknowns and not groups:
        raise Refusal(*unknowns)
    session.notices += map(Finding.as_warning, unknowns)
    result: BisectFields = {"culprits": [], "groups": [], "boots": trials.count, "remedy": None}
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

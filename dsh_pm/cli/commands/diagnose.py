"""doctor and bisect."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import typer

from dsh_pm import rules
from dsh_pm.boot import runs, trial
from dsh_pm.cli.command import INSTALLS, READS, command
from dsh_pm.cli.session import Session
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Finding, Severity
from dsh_pm.edits import config_check, repair
from dsh_pm.edits import plan as plans
from dsh_pm.language import _, plural
from dsh_pm.profile.model import Profile
from dsh_pm.rules import records


@command(INSTALLS)
def doctor(
    session: Session,
    fix: Annotated[bool, typer.Option("--fix", help="Fix all that has one safe repair, as one change.")] = False,
) -> None:
    """Say what will stop DSH, and what it will drop in silence.

    \b
    Examples:
      dshpm doctor
      dshpm doctor --fix --dry-run
      dshpm doctor --dsh-version 0.2.1-rc.2
      dshpm doctor --boot
    """
    wants_boot, session.options.boot = session.options.boot, False
    if fix:
        profile, findings = _fix(session)
    else:
        profile = session.open().require_existing()
        findings = list(rules.check(config_check.for_doctor(profile)))
        session.heading()
    findings += [each for each in records.damaged_history(profile.layout) if each not in session.report.findings]
    if profile.host.version is None:
        findings.append(general.UNKNOWN())
    if wants_boot:
        obstacle = runs.obstacle(profile)
        findings += [obstacle] if obstacle else trial.try_profile(profile)
    if fix and findings:
        session.report.say(_("Left for you:"))
    session.report.tell(findings, sys.stdout)
    if any(finding.is_error for finding in findings):
        session.report.say(_tally(findings))
        session.status = 1
    elif wants_boot:
        session.report.say(_tally(findings), " ", _("{host} started.").format(host=profile.host))
    else:
        session.report.say(_tally(findings), " ", _("No plugin was started; to try a real start, add --boot."))


def _fix(session: Session) -> tuple[Profile, list[Finding]]:
    def make(profile: Profile) -> plans.Plan:
        after = repair.repair(profile.require_existing(), session.resolver, session.consent)
        # Each repair was checked on its own. What comes to light is listed below, with all that is left.
        return replace(plans.make(profile, after, tolerated=plans.errors(after)), findings=after.notes)

    made = session.change("doctor --fix", make)
    profile = made.after if session.is_dry else session.open()
    return profile, list(rules.check(config_check.for_doctor(profile)))


def _tally(findings: Sequence[Finding]) -> str:
    errors, warnings = (sum(each.severity is kind for each in findings) for kind in (Severity.ERROR, Severity.WARNING))
    parts = [plural("{count} error", "{count} errors", errors).format(count=errors)] if errors else []
    if warnings:
        parts.append(plural("{count} warning", "{count} warnings", warnings).format(count=warnings))
    return ", ".join(parts) + "." if parts else _("No problems found.")


@command(READS)
def bisect(session: Session) -> None:
    """Find the smallest set of plugins that breaks the start.

    It boots DSH several times in a scratch copy, which runs plugin code, and changes nothing.

    \b
    Example:
      dshpm bisect
    """
    groups, boots = trial.bisect(session.open().require_existing())
    report, culprits = session.report, list(dict.fromkeys(name for group, _cause in groups for name in group))
    report.result.update(
        culprits=culprits, groups=[{"plugins": group, "cause": cause} for group, cause in groups], boots=boots
    )
    session.heading()
    for group, cause in groups:
        sentence = plural("{plugins} breaks the start", "{plugins} break the start together", len(group))
        report.say((sentence.format(plugins=" + ".join(group)), "bold"))
        report.say(f"  {cause}")
    suffix = "" if session.layout.name == "web" else f" -p {session.layout.name}"
    remedy = f"dshpm disable {' '.join(group[-1] for group, _cause in groups)}{suffix}"
    report.result["remedy"] = remedy if groups else None
    if groups:
        report.say(_("Found in {boots} boots. To start again: {remedy}").format(boots=boots, remedy=remedy))
    else:
        report.say(_("DSH starts with all plugins on."))

"""doctor and bisect."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import typer

from dsh_pm import rules
from dsh_pm.cli.command import INSTALLS, READS, command
from dsh_pm.cli.session import Session
from dsh_pm.findings import Finding, Note, Severity
from dsh_pm.profile.model import Profile


@command(INSTALLS)
def doctor(
    session: Session,
    fix: Annotated[bool, typer.Option("--fix", help="Mend all that has one safe repair, as one change.")] = False,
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
        findings = list(rules.check(profile))
        session.heading()
    if profile.host.version is None:
        message = "no DSH was found, so this is judged by the newest known one, and version ranges are not"
        findings.append(Note("unknown", message, "Give --dsh PATH or --dsh-version V."))
    if wants_boot:
        from dsh_pm.trial import boot

        obstacle = boot.obstacle(profile)
        findings += [obstacle] if obstacle else boot.try_profile(profile)
    if fix and findings:
        session.report.say("Left for you:")
    session.report.tell(findings, sys.stdout)
    session.report.say(
        _tally(findings) + f" {profile.host} started." * (wants_boot and not any(f.is_error for f in findings))
    )
    if any(finding.is_error for finding in findings):
        session.status = 1


def _fix(session: Session) -> tuple[Profile, list[Finding]]:
    from dsh_pm.changes import plan as plans
    from dsh_pm.changes.repair import repair

    def make(profile: Profile) -> plans.Plan:
        after = repair(profile.require_existing(), session.resolver, session.consent)
        # Each repair was checked on its own. What comes to light is listed below, with all that is left.
        return replace(plans.make(profile, after, tolerated=plans.errors(after)), findings=after.notes)

    made = session.change("doctor --fix", make)
    profile = made.after if session.is_dry else session.open()
    return profile, list(rules.check(profile))


def _tally(findings: Sequence[Finding]) -> str:
    counts = {
        kind: sum(finding.severity is kind for finding in findings) for kind in (Severity.ERROR, Severity.WARNING)
    }
    return (", ".join(f"{n} {kind}{'s' * (n > 1)}" for kind, n in counts.items() if n) or "No problems found") + "."


@command(READS)
def bisect(session: Session) -> None:
    """Find the smallest set of plugins that breaks the start.

    It boots DSH several times in a scratch copy, which runs plugin code, and changes nothing.

    \b
    Example:
      dshpm bisect
    """
    from dsh_pm.trial import boot

    groups, boots = boot.bisect(session.open().require_existing())
    report, culprits = session.report, list(dict.fromkeys(name for group, _ in groups for name in group))
    report.result.update(
        culprits=culprits, groups=[{"plugins": group, "cause": cause} for group, cause in groups], boots=boots
    )
    session.heading()
    for group, cause in groups:
        report.say(
            (" and ".join(group), "bold"), " breaks the start" if len(group) == 1 else " break the start together"
        )
        report.say(f"  {cause}")
    suffix = f" -p {session.layout.name}" * (session.layout.name != "web")
    remedy = f"dshpm disable {' '.join(group[-1] for group, _ in groups)}{suffix}"
    report.result["remedy"] = remedy if groups else None
    report.say(f"Found in {boots} boots. To start again: {remedy}" if groups else "DSH starts with all plugins on.")

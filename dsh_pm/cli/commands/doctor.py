"""dshpm doctor."""

import sys
from collections.abc import Sequence

from dsh_pm.cli import bug_report, every_profile
from dsh_pm.cli.arguments import ALL
from dsh_pm.cli.command import command, option
from dsh_pm.cli.invocation import FAILED, Invocation
from dsh_pm.cli.options import INSTALLS
from dsh_pm.cli.usage import UsageError
from dsh_pm.diagnostics.finding import Finding, Severity
from dsh_pm.language import _, plural, sentences
from dsh_pm.operations import doctor as operation


@command(
    option("--fix", help="Fix all that has one safe repair, as one change."),
    option("--report", name="as_report", help="Print a bug report that is safe to paste."),
    ALL,
    shared=INSTALLS,
)
def main(cli: Invocation, fix: bool, as_report: bool, for_all: bool) -> None:
    """Check what will stop DSH, and what it will silently skip.

    \b
    Examples:
      dshpm doctor
      dshpm doctor --fix --dry-run
      dshpm doctor --dsh-version 0.2.1-rc.2
      dshpm doctor --boot
      dshpm doctor --all
      dshpm doctor --report
    """
    cli.is_change = fix
    if as_report:
        if fix or for_all:
            raise UsageError(_("--report cannot be used with {option}.").format(option="--fix" if fix else "--all"))
        bug_report.show(cli)
    elif for_all:
        every_profile.run(cli, lambda one: _check(one, fix))
    else:
        _check(cli, fix)


def _check(cli: Invocation, fix: bool) -> None:
    report, diagnosis = cli.report, operation.doctor(cli.session, fix=fix)
    if diagnosis.repair:
        cli.show_change(diagnosis.repair)
    else:
        cli.heading()
    if fix and diagnosis.findings:
        report.say(_("Not fixed:"))
    report.tell(diagnosis.findings, sys.stdout)
    tally = _tally(diagnosis.findings)
    if any(finding.is_error for finding in diagnosis.findings):
        report.say(tally)
        if diagnosis.needs_rescue:
            report.result["remedy"] = remedy = cli.session.layout.command("rescue")
            report.say(_("If DSH does not start, this makes it start again: {command}").format(command=remedy))
        cli.status = FAILED
    elif cli.flags.boot:
        report.say(sentences(tally, _("{host} started.").format(host=diagnosis.profile.host)))
    else:
        report.say(sentences(tally, _("No plugin was started; to try a real start, add --boot.")))


def _tally(findings: Sequence[Finding]) -> str:
    errors, warnings = (sum(each.severity is kind for each in findings) for kind in (Severity.ERROR, Severity.WARNING))
    parts = [plural("{count} error", "{count} errors", errors).format(count=errors)] if errors else []
    if warnings:
        parts.append(plural("{count} warning", "{count} warnings", warnings).format(count=warnings))
    return _("{counts}.").format(counts=", ".join(parts)) if parts else _("No problems found.")

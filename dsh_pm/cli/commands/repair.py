"""dshpm doctor, rescue, bisect, migrate, history, undo and restore."""

import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dsh_pm.cli import options, preview, terminal
from dsh_pm.cli.command import Group
from dsh_pm.cli.invocation import FAILED, Invocation
from dsh_pm.cli.options import CHANGES, INSTALLS, PREVIEWS, READS, UsageError
from dsh_pm.cli.report import finding_text
from dsh_pm.cli.terminal import Line
from dsh_pm.diagnostics.finding import Finding, Severity
from dsh_pm.language import _, plural, sentences
from dsh_pm.operations import doctor, history

if TYPE_CHECKING:
    from dsh_pm.operations.bug_report import BugReport

commands = Group()


@commands.command("doctor", INSTALLS)
def check_profile(
    cli: Invocation,
    fix: Annotated[bool, Option("--fix", help="Fix all that has one safe repair, as one change.")] = False,
    as_report: Annotated[bool, Option("--report", help="Print a bug report that is safe to paste.")] = False,
    for_all: options.EveryProfile = False,
) -> None:
    """Check what will stop DSH, and what it will silently skip.

    $ dshpm doctor
    $ dshpm doctor --fix --dry-run
    $ dshpm doctor --dsh-version 0.2.1-rc.2
    $ dshpm doctor --boot
    $ dshpm doctor --all
    $ dshpm doctor --report
    """
    cli.is_change = fix
    if as_report and (fix or for_all):
        raise UsageError(_("--report cannot be used with {option}.").format(option="--fix" if fix else "--all"))
    if as_report:
        _show_bug_report(cli)
    elif for_all:
        cli.for_every_profile(lambda one: _check(one, fix))
    else:
        _check(cli, fix)


def _check(cli: Invocation, fix: bool) -> None:
    report = cli.report
    diagnosis = doctor.doctor(cli.session, fix=fix)
    if diagnosis.repair:
        cli.show_change(diagnosis.repair)
    else:
        cli.heading()
    if fix and any(finding.severity is not Severity.INFO for finding in diagnosis.findings):
        report.say(_("Not fixed:"))
    report.tell(diagnosis.findings, sys.stdout)
    tally = _tally(diagnosis.findings)
    if any(finding.is_error for finding in diagnosis.findings):
        report.say(tally)
        cli.status = FAILED
    elif cli.flags.boot:
        report.say(sentences(tally, _("{host} started in a trial on a copy.").format(host=diagnosis.profile.host)))
    else:
        report.say(sentences(tally, _("No plugin was started; to try them on a copy, add --boot.")))
    _show_advice(cli, doctor.advise(diagnosis))


def _show_advice(cli: Invocation, advice: doctor.Advice) -> None:
    report = cli.report
    layout = cli.session.layout
    if advice.outside:
        report.result["changed_outside"] = True
        report.say(_("The profile was changed outside dshpm: {names}").format(names=advice.outside))
        if advice.remedy != "restore":
            report.say(_("To take that back: {command}").format(command=layout.command("restore")))
    if not advice.remedy:
        return
    # The repair must be made for the DSH that the profile was checked against.
    host_options = []
    if cli.flags.dsh:
        host_options += ["--dsh", cli.flags.dsh]
    if cli.flags.dsh_version and advice.remedy != "rescue":
        host_options += ["--dsh-version", cli.flags.dsh_version]
    sentences_by_remedy = {
        "restore": _("To take that back: {command}"),
        "doctor --fix": _("To repair it: {command}"),
        "migrate": _("To make the profile work on this DSH: {command}"),
        "rescue": _("If DSH does not start, this makes it start again: {command}"),
    }
    command = layout.command(advice.remedy, *host_options)
    report.result["remedy"] = command
    report.say(sentences_by_remedy[advice.remedy].format(command=command))


def _tally(findings: Sequence[Finding]) -> str:
    severities = [finding.severity for finding in findings]
    errors = severities.count(Severity.ERROR)
    warnings = severities.count(Severity.WARNING)
    counts = []
    if errors:
        counts.append(plural("{count} error", "{count} errors", errors).format(count=errors))
    if warnings:
        counts.append(plural("{count} warning", "{count} warnings", warnings).format(count=warnings))
    if not counts:
        return _("No problems found.")
    return _("{counts}.").format(counts=", ".join(counts))


def _show_bug_report(cli: Invocation) -> None:
    from dsh_pm.operations import bug_report as bug_report_operations

    bug_report = bug_report_operations.bug_report(cli.session)
    text = _as_markdown(bug_report, cli.flags.boot)
    report = cli.report
    report.home = Path("$DSH_HOME")
    report.profile = bug_report.profile
    report.stdout_is_data = True
    report.findings += bug_report.findings
    report.result["report"] = text
    if not report.as_json:
        terminal.write_content(text)
    cli.fail_if_any_error(bug_report.findings)


def _as_markdown(bug_report: "BugReport", has_booted: bool) -> str:
    versions = [(name, version or _("not found")) for name, version in bug_report.versions.items()]
    if bug_report.plugins is None:
        plugins = [_("The plugins could not be listed.")]
    else:
        plugins = _columns(bug_report.plugins) or [_("No plugins.")]
    sections = {
        _("Versions"): _columns([*versions, (_("Profile"), bug_report.profile)]),
        _("Plugins"): plugins,
        _("Findings"): list(map(finding_text, bug_report.findings)) or [_("No problems found.")],
    }
    parts = []
    for title, lines in sections.items():
        parts += [f"### {title}", terminal.code_block(terminal.harmless("\n".join(lines)), "text")]
    if has_booted:
        parts.append(_("Made by `dshpm doctor --report --boot`."))
    else:
        parts.append(_("Made by `dshpm doctor --report`. No plugin was started."))
    return "\n\n".join(parts) + "\n"


def _columns(rows: Sequence[Sequence[str]]) -> list[str]:
    lines = terminal.aligned([list(map(terminal.one_line, row)) for row in rows])
    return [terminal.plain(*line) for line in lines]


@commands.command("rescue", (*PREVIEWS, "boot", *READS))
def rescue(cli: Invocation) -> None:
    """Make DSH start again, with the least loss.

    It starts DSH in your own home, which runs your plugins, and changes nothing if that works. Otherwise it repairs
    what it can, and switches off what it must. It needs no network, and 'dshpm undo' takes it back. A dry run starts
    only a copy.

    $ dshpm rescue
    $ dshpm rescue --dry-run
    """
    from dsh_pm.operations import rescue as rescue_operations

    rescued = rescue_operations.rescue(cli.session)
    report = cli.report
    report.result.update(
        disabled=rescued.disabled, boots=rescued.boots, witness=rescued.witness.value, verdict=rescued.verdict.value
    )
    has_failed = any(finding.is_error for finding in rescued.findings)
    if rescued.outcome.plan.changed or not has_failed:
        cli.show_change(rescued.outcome)
    report.tell(rescued.findings)
    if has_failed:
        cli.status = FAILED
    elif rescued.witness is rescue_operations.Witness.REAL_START:
        report.say(_("DSH starts: {host} was started in your own home, on a free port.").format(host=cli.session.host))
    if cli.session.options.dry_run:
        report.say(_("A dry run makes no real start, so it cannot show whether your own home starts."))


@commands.command("bisect", READS)
def bisect(cli: Invocation) -> None:
    """Find the smallest set of plugins that breaks the start.

    It starts DSH several times on a copy of the profile, which runs plugin code. It changes nothing.

    $ dshpm bisect
    """
    report = cli.report
    result = doctor.bisect(cli.session)
    report.result.update(result)
    cli.heading()
    for group in result["groups"]:
        sentence = plural("{plugins} breaks the start", "{plugins} break the start together", len(group["plugins"]))
        report.say((sentence.format(plugins=" + ".join(group["plugins"])), "bold"))
        report.say(f"  {group['cause']}")
    if result["groups"]:
        report.say(_("Found in {boots} trials on a copy. To start again: {remedy}").format_map(result))
    else:
        report.say(_("In a trial on a copy, DSH started with all plugins on."))


@commands.command("migrate", INSTALLS)
def migrate(
    cli: Invocation,
    accept_risk: Annotated[
        bool, Option("--accept-risk", help="Keep plugins that are excluded only by their declared range.")
    ] = False,
    fetch: Annotated[
        bool, Option("--fetch", help="If dshpm does not know that DSH, download it and measure it.")
    ] = False,
) -> None:
    """Make the profile work on another DSH, newer or older.

    Each plugin is kept if it loads there, moved to the newest version that does, or switched off. Presets and
    overrides follow. Without --dsh or --dsh-version, it migrates to the installed DSH.

    $ dshpm migrate --dsh-version 0.2.1-rc.2 --dry-run
    $ dshpm migrate
    """
    from dsh_pm.operations import rescue as rescue_operations

    outcome, plugins = rescue_operations.migrate(cli.session, accept_risk=accept_risk, may_fetch=fetch)
    cli.report.result["plugins"] = plugins
    cli.show_change(outcome, plugins)


@commands.command("history", ("diff", *READS))
def show_history(
    cli: Invocation,
    change: Annotated[int | None, Argument(metavar="[ID]", help="Show this entry's actions and diff.")] = None,
) -> None:
    """List past changes, newest first, or show one.

    What was changed outside dshpm is an entry too.

    $ dshpm history
    $ dshpm history 3
    """
    if change is not None:
        fields, plan = history.entry(cli.session, change)
        _list_changes(cli, [fields])
        preview.show_plan(cli.report, plan, cli.flags.diff, with_diff=True)
        return
    changes, findings = history.history(cli.session)
    _list_changes(cli, changes)
    if not changes and not findings:
        cli.report.say(_("No changes yet."))
    if changes and changes[0]["outside"]:
        command = cli.session.layout.command("restore")
        cli.report.say(_("To take back what was changed outside dshpm: {command}").format(command=command))
    cli.report.tell(findings)


def _list_changes(cli: Invocation, changes: list[history.ChangeFields]) -> None:
    rows: list[Line] = []
    for change in changes:
        time = datetime.fromisoformat(change["time"]).astimezone()
        summary = _("changes made outside dshpm") if change["outside"] else change["summary"]
        if change["undone"]:
            summary = _("{summary} (undone)").format(summary=summary)
        rows.append([str(change["id"]), (f"{time:%Y-%m-%d %H:%M}", "dim"), summary])
    cli.heading()
    cli.report.result["changes"] = changes
    cli.report.table(rows)


@commands.command("undo", CHANGES)
def undo(
    cli: Invocation,
    change: Annotated[int | None, Argument(metavar="[ID]", help="From history. The last change by default.")] = None,
) -> None:
    """Revert a change, and keep whatever came after it.

    Each plain undo goes one change further back. To redo a change, undo its undo. To take back what was changed
    outside dshpm, use 'dshpm restore'.

    $ dshpm undo
    $ dshpm undo 3 --dry-run
    """
    cli.show_change(history.undo(cli.session, change))


@commands.command("restore", CHANGES)
def restore(
    cli: Invocation,
    change: Annotated[
        int | None, Argument(metavar="[ID]", help="From history. The last change of dshpm by default.")
    ] = None,
) -> None:
    """Go back to the state right after a change.

    It puts back files and installed code, whoever has changed them since. 'dshpm undo' takes it back.

    $ dshpm restore
    $ dshpm restore 3 --dry-run
    """
    cli.show_change(history.restore(cli.session, change))

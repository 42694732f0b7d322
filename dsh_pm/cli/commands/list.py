"""dshpm list."""

from dsh_pm.cli.command import command, option
from dsh_pm.cli.invocation import FAILED, Invocation
from dsh_pm.cli.options import READS
from dsh_pm.cli.report import Cell
from dsh_pm.cli.usage import UsageError
from dsh_pm.language import _, term
from dsh_pm.operations import list as operation

_COLOURS = {"enabled": "green", "disabled": "dim", "inactive": "dim", "unknown": "yellow"}


@command(
    option("--outdated", help="Look up newer versions, and show only those."),
    option("--all", name="everything", help="Also show DSH's own rows and optional bundles."),
    shared=READS,
)
def main(cli: Invocation, outdated: bool, everything: bool) -> None:
    """List the plugins, in load order, with their true state.

    It is also called ls.

    \b
    Examples:
      dshpm list
      dshpm list --all
      dshpm list --outdated -p headless
    """
    if outdated and everything:
        raise UsageError(_("--all cannot be used with --outdated."))
    if outdated:
        _show_outdated(cli)
        return
    plugins, findings = operation.list_plugins(cli.session)
    cli.heading()
    cli.report.result["plugins"] = plugins
    rows: list[list[Cell]] = [
        [
            each["name"],
            each["version"] or "-",
            (term(each["state"]), _COLOURS.get(each["state"], "red")),
            each["source"] or "",
        ]
        for each in plugins
    ]
    cli.report.table(rows or [[_("No plugins yet. To find some, run 'dshpm search WORDS'.")]])
    if everything:
        _show_the_rest(cli)
    cli.report.tell(findings)


def _show_the_rest(cli: Invocation) -> None:
    report, (rows, bundles) = cli.report, operation.list_the_rest(cli.session)
    report.result.update(rows=rows, bundles=bundles)
    report.say("")
    report.say((_("Other rows"), "bold"), " ", _("(for enable, disable and config)"))
    report.table([[each["id"], (term(each["state"]), _COLOURS[each["state"]]), each["module"]] for each in rows])
    if bundles:
        report.say("")
        report.say((_("Optional bundles of DSH"), "bold"), " ", _("(for enable and disable)"))
        report.table([[each["name"], (term(each["state"]), _COLOURS[each["state"]])] for each in bundles])


def _show_outdated(cli: Invocation) -> None:
    plugins, failures = operation.list_outdated(cli.session)
    cli.heading()
    cli.report.result["plugins"] = plugins
    if plugins:
        titles = [(title, "dim") for title in (_("name"), _("installed"), _("compatible"), _("newest"), _("why"))]
        rows = [
            [each["name"], each["installed"] or "-", each["compatible"] or "-", each["newest"] or "-", each["reason"]]
            for each in plugins
        ]
        cli.report.table([titles, *rows])
        if links := [[f"  {each['name']}", each["changes"]] for each in plugins if each["changes"]]:
            cli.report.say(_("What changed:"))
            cli.report.table(links)
    elif not failures:
        cli.report.say(_("Everything is up to date."))
    cli.report.tell(failures)
    if failures:
        cli.status = FAILED

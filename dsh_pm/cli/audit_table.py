"""Audits as a table, or in the JSON."""

import shutil
import sys
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from dsh_pm.audit import report as audits
from dsh_pm.audit.check import Check, Evidence, Verdict
from dsh_pm.cli import terminal
from dsh_pm.cli.report import Report
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.language import _, term
from dsh_pm.operations.results import place_fields

_COLOURS = {Verdict.MET: "green", Verdict.NOT_MET: "red", Verdict.UNKNOWN: "yellow"}
_SHOWN = 8


def show(report: Report, done: Sequence[audits.Audit]) -> None:
    report.result["checks"] = [_fields(audit.package.name, check) for audit in done for check in audit.checks]
    report.result["disclaimer"] = audits.disclaimer()
    for audit in done if report.is_talking else ():
        table = Table(_("check"), _("verdict"), _("decide"), box=None, pad_edge=False)
        table.add_column(_("evidence"), overflow="fold")
        for check in audit.checks:
            decide = _("yes") if check.needs_decision else _("no")
            table.add_row(term(check.id), Text(term(check.verdict), _COLOURS[check.verdict]), decide, _evidence(check))
        report.say((_("Audit of {package}").format(package=audit.package), "bold"))
        Console(width=shutil.get_terminal_size().columns if sys.stdout.isatty() else 160).print(table)
        report.say(audits.disclaimer())


def _evidence(check: Check) -> Text:
    ranked = sorted(check.evidence, key=lambda item: list(Verdict).index(item.verdict))
    lines = [_line(item) for item in ranked[:_SHOWN]]
    if len(ranked) > _SHOWN:
        lines.append(_("and {count} more; --json has all").format(count=len(ranked) - _SHOWN))
    return Text("\n".join("- " + terminal.harmless(replace_in_text(line).replace("\n", " ")) for line in lines))


def _line(item: Evidence) -> str:
    text = f"{item.text} ({item.at})" if item.at else item.text
    return _("{cause}. {advice}").format(cause=text, advice=item.hint) if item.hint else text


def _fields(plugin: str, check: Check) -> dict[str, object]:
    evidence = [
        {
            "verdict": item.verdict,
            "text": replace_in_text(item.text),
            **place_fields(item.at),
            "hint": item.hint,
            "stops": item.stops,
        }
        for item in check.evidence
    ]
    return {
        "plugin": plugin,
        "check": check.id,
        "verdict": check.verdict,
        "decide": check.needs_decision,
        "evidence": evidence,
    }

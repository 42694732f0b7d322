"""audit."""

import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from dsh_pm.audit import report as audits
from dsh_pm.audit.check import Check, Verdict
from dsh_pm.cli import complete, terminal
from dsh_pm.cli.command import READS, command
from dsh_pm.cli.report import located
from dsh_pm.cli.session import Session
from dsh_pm.cli.suggest import suggestions
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.edits.plan import Plan
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.formats.values import Value
from dsh_pm.profile.plugins import find_plugin
from dsh_pm.sources import spec

_COLOURS = {Verdict.MET: "green", Verdict.NOT_MET: "red", Verdict.UNKNOWN: "yellow"}
_SHOWN = 8


@command(READS)
def audit(
    session: Session,
    source: Annotated[
        str,
        typer.Argument(
            metavar="SOURCE", help="Whatever add takes, or an installed plugin.", autocompletion=complete.plugins
        ),
    ],
) -> None:
    """Read a plugin without running it, and report on nine checks.

    It exits 1 on an unmet requirement or a high risk.

    \b
    Examples:
      dshpm audit github:owner/repo
      dshpm audit dsh-mnemon --json
    """
    profile, resolver = session.open(), session.resolver
    if (plugin := find_plugin(profile, source)) and plugin.package:
        done = audits.of_installed(profile, plugin, plugin.package, resolver)
    else:
        parsed = spec.parse(source, Path.cwd())
        with suggestions("audit", [parsed]):
            candidate = resolver.resolve(profile, [parsed])[0]
        done = audits.of_candidate(profile, candidate, parsed, resolver)
    session.heading()
    _show(session, done)
    if stoppers := done.stoppers():
        raise Refusal(*stoppers)


def gate(session: Session, plan: Plan) -> None:
    """For add --audit."""
    done = audits.of_plan(plan, session.resolver)
    session.report.result["checks"] = []
    for each in done:
        _show(session, each)
    if stoppers := [finding for each in done for finding in each.stoppers()]:
        raise Refusal(*stoppers)


def _show(session: Session, done: audits.Audit) -> None:
    report = session.report
    report.result.setdefault("checks", []).extend(_as_json(done.package.name, check) for check in done.checks)
    report.result["disclaimer"] = audits.disclaimer()
    if report.as_json:
        return
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table("check", "verdict", "decide", box=None, pad_edge=False)
    table.add_column("evidence", overflow="fold")
    for check in done.checks:
        ranked = sorted(check.evidence, key=lambda item: list(Verdict).index(item.verdict))
        lines = [
            item.text + f" ({item.at})" * bool(item.at) + f". {item.hint}" * bool(item.hint) for item in ranked[:_SHOWN]
        ]
        lines += [f"and {len(ranked) - _SHOWN} more; --json has all"] * (len(ranked) > _SHOWN)
        evidence = Text("\n".join("- " + terminal.harmless(replace_in_text(line).replace("\n", " ")) for line in lines))
        table.add_row(
            check.id, Text(check.verdict, _COLOURS[check.verdict]), "yes" if check.needs_decision else "no", evidence
        )
    report.say((f"Audit of {done.package}", "bold"))
    Console(width=shutil.get_terminal_size().columns if sys.stdout.isatty() else 160).print(table)
    report.say(audits.disclaimer())


def _as_json(plugin: str, check: Check) -> dict[str, Value]:
    return {
        "plugin": plugin,
        "check": check.id,
        "verdict": check.verdict,
        "decide": check.needs_decision,
        "evidence": [
            {
                "verdict": item.verdict,
                "text": replace_in_text(item.text),
                **located(item.at),
                "hint": item.hint,
                "stops": item.stops,
            }
            for item in check.evidence
        ],
    }

"""`doctor --report` as Markdown."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from dsh_pm.cli import terminal
from dsh_pm.cli.invocation import FAILED, Invocation
from dsh_pm.cli.markdown import code_block
from dsh_pm.cli.report import pad, width_of
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.language import _
from dsh_pm.operations import bug_report as operation


def show(cli: Invocation) -> None:
    found, report = operation.bug_report(cli.session), cli.report
    report.home, report.profile, report.stdout_is_data = Path("$DSH_HOME"), found.profile, True
    report.findings += found.findings
    report.result["report"] = text = _markdown(found, cli.flags.boot)
    if not report.as_json:
        terminal.write_utf8(text)
    if any(finding.is_error for finding in found.findings):
        cli.status = FAILED


def _markdown(found: operation.BugReport, has_booted: bool) -> str:
    about = [(name, version or _("not found")) for name, version in found.versions.items()]
    findings = [line for finding in found.findings for line in _lines(finding)]
    no_plugins = _("The plugins could not be listed.") if found.plugins is None else _("No plugins.")
    parts = [
        _section(_("Versions"), _columns([*about, (_("Profile"), found.profile)])),
        _section(_("Plugins"), _columns(found.plugins or ()) or [no_plugins]),
        _section(_("Findings"), findings or [_("No problems found.")]),
        _("Made by `dshpm doctor --report --boot`.")
        if has_booted
        else _("Made by `dshpm doctor --report`. No plugin was started."),
    ]
    return "\n\n".join(parts) + "\n"


def _section(title: str, lines: list[str]) -> str:
    """In a code block no text is markup, and a package's scope mentions nobody."""
    return f"### {title}\n\n" + code_block(terminal.harmless("\n".join(lines)), "text")


def _columns(rows: Iterable[tuple[str, ...]]) -> list[str]:
    cells = [[terminal.one_line(cell) for cell in row] for row in rows]
    widths = [max(map(width_of, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(pad, row, widths)).rstrip() for row in cells]


def _lines(finding: Finding) -> Iterator[str]:
    yield f"{finding.severity}[{finding.code}]: {terminal.continued(finding.message)}"
    yield from (f"  --> {terminal.one_line(str(place))}" for place in (finding.at, finding.see) if place)
    if finding.hint:
        yield f"  {terminal.continued(finding.hint.strip())}"

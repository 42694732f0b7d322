"""What a command has to say, as text or as the one JSON document."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from dsh_pm.cli import annotation, cells, hints, terminal
from dsh_pm.dataclasses import dataclass, field
from dsh_pm.diagnostics.finding import Finding, Severity
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.formats.values import Fields, to_json
from dsh_pm.language import _
from dsh_pm.operations import results

if TYPE_CHECKING:
    from dsh_pm.planning.actions import Action

SCHEMA = 1
Cell = str | tuple[str, str]
"""Text, or text and its colour."""
_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}


@dataclass(eq=False, repr=False)
class Report:
    """What one command tells, as text at once or as JSON at the end."""

    as_json: bool
    is_quiet: bool = False
    profile: str | None = None
    home: Path | None = None
    host_version: str | None = None
    dry_run: bool = False
    changed: bool = False
    actions: Sequence[Action] = ()
    result: Fields = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    stdout_is_data: bool = False
    other_profile: Callable[[Finding], str | None] = lambda _finding: None
    """The profile that a finding is about, unless it is the default one."""

    @property
    def is_talking(self) -> bool:
        return not (self.as_json or self.is_quiet)

    def say(self, *parts: Cell) -> None:
        """One line of the result, whatever the parts hold. In JSON, `result` holds it instead."""
        if self.is_talking:
            terminal.say(*(_safe(part) if isinstance(part, str) else (_safe(part[0]), part[1]) for part in parts))

    def table(self, rows: Sequence[Sequence[Cell]]) -> None:
        safe = [[(_safe(c), "") if isinstance(c, str) else (_safe(c[0]), c[1]) for c in row] for row in rows]
        widths = [max(width_of(cell[0]) for cell in column) for column in zip(*safe, strict=True)]
        for row in safe if self.is_talking else ():
            count = max((index + 1 for index, (text, _colour) in enumerate(row) if text), default=0)
            padded = [(pad(text, width + 2), colour) for (text, colour), width in zip(row, widths, strict=True)]
            terminal.say(*padded[: count - 1], *row[count - 1 : count])

    def tell(self, findings: Iterable[Finding], stream: TextIO | None = None) -> None:
        """Findings go to stderr, unless they are the result."""
        for finding in map(self._for_profile, findings):
            self.findings.append(finding)
            if self.is_talking or not (self.as_json or finding.severity is Severity.INFO):
                _print(finding, stream or sys.stderr)
            if terminal.in_github_actions() and finding.severity is not Severity.INFO:
                print(
                    annotation.command(finding, self.home),
                    file=sys.stderr if self.as_json or self.stdout_is_data else sys.stdout,
                    flush=True,
                )

    def tell_about_change(self, findings: Sequence[Finding]) -> None:
        """Notes are a part of the result, and stand below the actions."""
        for note in map(self._for_profile, findings):
            if note.severity is Severity.INFO:
                self.findings.append(note)
                if self.is_talking:
                    hint = f"\n   {_continued(note.hint, '   ')}" if note.hint else ""
                    terminal.say(" * ", _continued(note.message, "   "), (hint, "dim"))
        self.tell(finding for finding in findings if finding.severity is not Severity.INFO)

    def _for_profile(self, finding: Finding) -> Finding:
        return hints.for_profile(finding, name) if (name := self.other_profile(finding)) else finding

    def finish(self, ok: bool) -> None:
        if not self.as_json:
            return
        document = {
            "schema": SCHEMA,
            "ok": ok,
            "changed": self.changed,
            "dry_run": self.dry_run,
            "home": self.home and str(self.home),
            "profile": self.profile,
            "host": {"version": self.host_version},
            "actions": [results.action_fields(action) for action in self.actions],
            "result": to_json(self.result),
            "findings": [results.finding_fields(finding) for finding in self.findings],
        }
        # ASCII reads the same in every code page.
        text = json.dumps(document, indent=2)
        print(text.replace("##[", "#\\u0023["), flush=True)


def _print(finding: Finding, stream: TextIO) -> None:
    terminal.say((f"{finding.severity}[{finding.code}]", _COLOURS[finding.severity]), _body(finding), stream=stream)


def finding_text(finding: Finding) -> str:
    return f"{finding.severity}[{finding.code}]{_body(finding)}"


def _body(finding: Finding) -> str:
    lines = [f": {_continued(finding.message)}"]
    if finding.at:
        lines.append(f"  --> {_safe(str(finding.at))}")
    if finding.see:
        lines.append("  " + _("and {place}").format(place=_safe(str(finding.see))))
    if finding.hint:
        lines.append(f"  {_continued(finding.hint.strip())}")
    return "\n".join(lines)


def line_text(*parts: Cell) -> str:
    """What `Report.say` prints, without colours."""
    return "".join(_safe(part if isinstance(part, str) else part[0]) for part in parts)


def _safe(text: str) -> str:
    return terminal.one_line(replace_in_text(text))


def _continued(text: str, margin: str = "  ") -> str:
    return terminal.continued(replace_in_text(text), margin)


def width_of(text: str) -> int:
    """A Chinese character takes two columns."""
    return len(text) if text.isascii() else cells.cell_len(text)


def pad(text: str, width: int) -> str:
    return text + " " * (width - width_of(text))


def clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."

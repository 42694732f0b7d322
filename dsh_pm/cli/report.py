"""What a command has to say: as text, as the one JSON document, and as annotations for GitHub Actions."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from dsh_pm.cli import terminal
from dsh_pm.cli.terminal import Cell
from dsh_pm.diagnostics.finding import Finding, Place, Severity
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.formats.values import Fields, to_json
from dsh_pm.language import _

if TYPE_CHECKING:
    from dsh_pm.changes.actions import Action

SCHEMA = 1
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
    with_profile_in_hint: Callable[[Finding], Finding] = lambda finding: finding

    @property
    def is_talking(self) -> bool:
        return not (self.as_json or self.is_quiet)

    def say(self, *parts: Cell) -> None:
        """Print one line of the result, whatever the parts hold. In JSON, `result` holds it instead."""
        if self.is_talking:
            terminal.say_wrapped(*_safe_cells(parts))

    def table(self, rows: Sequence[Sequence[Cell]]) -> None:
        if self.is_talking:
            terminal.table([_safe_cells(row) for row in rows])

    def section(self, title: str, rows: Sequence[Sequence[Cell]], note: str = "") -> None:
        """Print a table below its title, unless it is empty."""
        if rows:
            self.say()
            self.say((title, "bold"), note and f" {note}")
            self.table(rows)

    def tell(self, findings: Iterable[Finding], stream: TextIO | None = None) -> None:
        """Findings go to stderr, unless they are the result. A run of them with one hint has it at the end."""
        told = [self._record(finding) for finding in findings]
        for finding, following in zip_longest(told, told[1:]):
            if self.as_json or (self.is_quiet and finding.severity is Severity.INFO):
                continue
            if following and (_label(following), following.hint) == (_label(finding), finding.hint):
                finding = replace(finding, hint="")
            label = (_label(finding), _COLOURS[finding.severity])
            terminal.say_wrapped(label, _body(finding), stream=stream or sys.stderr, hanging="  ")

    def tell_details(self, finding: Finding) -> None:
        """Print only the place and the hint, below a line that has said the rest."""
        for line in _details(self._record(finding)):
            terminal.say_wrapped(line)

    def tell_about_change(self, findings: Sequence[Finding]) -> None:
        """Notes are a part of the result, and stand below the actions."""
        notes = [self._record(finding) for finding in findings if finding.severity is Severity.INFO]
        if self.is_talking:
            for note in notes:
                terminal.say_wrapped(" * ", _continued(note.message, "   "))
                if note.hint:
                    terminal.say_wrapped("   ", (_continued(note.hint, "   "), "dim"))
        self.tell(finding for finding in findings if finding.severity is not Severity.INFO)

    def _record(self, finding: Finding) -> Finding:
        """Keep a finding for the JSON, and hand it to GitHub. Return it with commands that reach its profile."""
        finding = self.with_profile_in_hint(finding)
        self.findings.append(finding)
        if finding.severity is not Severity.INFO and terminal.in_github_actions():
            log = sys.stderr if self.as_json or self.stdout_is_data else sys.stdout
            terminal.write_line(_annotation(finding, self.home), log)
        return finding

    def fields(self) -> Fields:
        """Return the part of the JSON document that each profile has of its own under --all."""
        from dsh_pm.operations import results

        return {
            "host": {"version": self.host_version},
            "actions": [results.action(action) for action in self.actions],
            "result": to_json(self.result),
            "findings": [results.finding(finding) for finding in self.findings],
        }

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
            **self.fields(),
        }
        # ASCII reads the same in every code page. GitHub would read ##[ as a workflow command.
        text = json.dumps(document, indent=2, default=asdict).replace("##[", "#\\u0023[")
        terminal.write_line(text, sys.stdout)


def finding_text(finding: Finding) -> str:
    return _label(finding) + _body(finding)


def _label(finding: Finding) -> str:
    return f"{finding.severity}[{finding.code}]"


def _body(finding: Finding) -> str:
    return "\n".join([f": {_continued(finding.message)}", *_details(finding)])


def _details(finding: Finding) -> list[str]:
    lines = []
    # A long path is not printed twice.
    if finding.at and not any(str(finding.at) in command.words for command in finding.commands):
        lines.append(f"  --> {_safe(str(finding.at))}")
    if finding.see:
        lines.append("  " + _("and {place}").format(place=_safe(str(finding.see))))
    if finding.hint:
        lines.append(f"  {_continued(finding.hint.strip())}")
    return lines


def line_text(*parts: Cell) -> str:
    """Return what `Report.say` prints, without colours."""
    return terminal.plain(*_safe_cells(parts))


def _safe_cells(cells: Iterable[Cell]) -> terminal.Line:
    return [(_safe(text), style) for text, style in map(terminal.with_style, cells)]


def _safe(text: str) -> str:
    return terminal.one_line(replace_in_text(text))


def _continued(text: str, margin: str = "  ") -> str:
    return terminal.continued(replace_in_text(text), margin)


def _annotation(finding: Finding, home: Path | None) -> str:
    """Return a workflow command on one line. It names a file only if the repository has it."""
    properties = []
    place = _in_repository(finding.at, home) or _in_repository(finding.see, home)
    if place:
        properties.append("file=" + _escaped(str(place.file), also=":,"))
    if place and place.line:
        properties.append(f"line={place.line}")
    properties.append(f"title={finding.code}")
    text = f"{finding.message}\n{finding.hint}".strip()
    return f"::{finding.severity} {','.join(properties)}::{_escaped(text)}"


def _escaped(text: str, also: str = "") -> str:
    text = replace_in_text(text)
    for character in "%\r\n" + also:
        text = text.replace(character, f"%{ord(character):02X}")
    return terminal.harmless(text)


def _in_repository(place: Place | None, home: Path | None) -> Place | None:
    if not (place and os.path.isfile(place.file)):
        return None
    root = Path(os.environ.get("GITHUB_WORKSPACE") or ".").resolve()
    file = Path(place.file).resolve()
    # A repository may be DSH's home itself, but a home inside it is one that the workflow made.
    if home and root in home.resolve().parents and file.is_relative_to(home.resolve()):
        return None
    if not file.is_relative_to(root) or "node_modules" in file.relative_to(root).parts:
        return None
    return Place(file.relative_to(root).as_posix(), place.line)

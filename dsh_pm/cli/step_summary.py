"""A preview as the summary of a step in GitHub Actions. A page has room for every value and every edited line."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from dsh_pm.cli import preview, terminal
from dsh_pm.cli.markdown import code_block
from dsh_pm.cli.report import Report, finding_text, line_text
from dsh_pm.diagnostics import operations as codes
from dsh_pm.diagnostics.finding import Place
from dsh_pm.language import _
from dsh_pm.planning.plan import Plan

_MOST_CHARACTERS = 200_000
"""GitHub drops a summary of more than 1 MiB, and a character takes up to 4 bytes."""


class StepSummary:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.actions: list[str] = []
        self.diff: list[str] = []

    def add(self, heading: str, plan: Plan) -> None:
        # The signs stand in the first column, where GitHub colours by them.
        actions = [line_text(*line)[1:] for line in preview.action_lines(plan, "→", is_whole=True)]
        self.actions += [line_text(heading), *actions]
        self.diff += map(terminal.one_line, preview.diff_lines(plan))

    def write(self, report: Report, is_ok: bool) -> None:
        if not is_ok:
            title = _("dshpm: the preview failed")
        else:
            title = _("dshpm: the profile would change") if report.changed else _("dshpm: nothing to change")
        text = markdown(title, [self.actions, list(map(finding_text, report.findings)), self.diff])
        try:
            with open(self.file, "a", encoding="utf-8", errors="backslashreplace") as file:
                file.write(text)
        except OSError as error:
            report.tell([codes.NO_SUMMARY(cause=error.strerror or error, at=Place(self.file))])


def markdown(title: str, blocks: Sequence[Sequence[str]]) -> str:
    """Only the title is dshpm's own, so all else stands in fences that no text can close."""
    parts, room = [f"### {title}"], _MOST_CHARACTERS
    for text in filter(None, (terminal.harmless("\n".join(lines)) for lines in blocks)):
        if len(text) > room:
            text = text[:room] + "\n" + _("(The rest is too long to show.)")
        room = max(room - len(text), 0)
        parts.append(code_block(text, "diff"))
    return "\n" + "\n\n".join(parts) + "\n"

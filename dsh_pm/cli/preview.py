"""A change in words: what it does or would do, and how to go back. It fits one screen, unless --diff asks for all."""

from __future__ import annotations

import sys
from collections.abc import Collection, Iterator, Sequence
from itertools import repeat
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_pm.changes import preview
from dsh_pm.changes.actions import Action
from dsh_pm.changes.plan import FolderPlan, Plan
from dsh_pm.cli import terminal
from dsh_pm.cli.report import Report, finding_text, line_text
from dsh_pm.cli.terminal import Line, clipped
from dsh_pm.diagnostics.boot_codes import PLUGIN_OFF
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.diagnostics.general import NO_SUMMARY
from dsh_pm.language import _, plural, sentences
from dsh_pm.operations.change import Outcome
from dsh_pm.operations.session import Session
from dsh_pm.profile.layout import Layout

if TYPE_CHECKING:
    from dsh_pm.repair.migrate import PluginFields

_COLOURS = {"+": "green", "-": "red", "~": "yellow", "@": "cyan"}
_SCREEN_LINES = 24
_OTHER_LINES = 5
"""The progress, the heading, the hint at --diff, the closing, and a line that the command may add."""
_FEWEST_DIFF_LINES = 4
_MOST_KEYS = 6
_WIDEST_SUBJECT = _WIDEST_VALUE = 40
_WIDEST_DIFF_LINE = 120

# GitHub drops a summary of more than 1 MiB, and a character takes up to 4 bytes.
_MOST_IN_SUMMARY = 200_000

Told = Collection[Action | Finding]


def show(
    report: Report, session: Session, outcome: Outcome, whole_diff: bool, migrated: Sequence[PluginFields]
) -> None:
    report.changed = outcome.plan.changed
    report.result.update(restart=outcome.restart, change=outcome.change, trial=outcome.trial)
    told = _show_migrated(report, outcome.plan, migrated) if report.is_talking else []
    show_plan(report, outcome.plan, whole_diff, with_diff=session.options.dry_run, told=told)
    report.say(sentences(*_closing(session, outcome)))


def _show_migrated(report: Report, plan: Plan, plugins: Sequence[PluginFields]) -> Told:
    """Say in one place what becomes of each plugin, why, and what to do. Return what this has told of the plan."""
    outcomes = {"kept": (_("kept"), "green"), "updated": (_("updated"), "yellow"), "disabled": (_("disabled"), "red")}
    rows: list[Line] = []
    for plugin in plugins:
        outcome, colour = outcomes[plugin["outcome"]]
        if plugin["verdict"] == "unknown":
            colour = "yellow"
        version = plugin["version"] or "-"
        if plugin["previous"] and plugin["previous"] != version:
            version = f"{plugin['previous']} -> {version}"
        rows.append([(plugin["name"], "bold"), version, (outcome, colour)])
    changed = [plugin["name"] for plugin in plugins if plugin["outcome"] != "kept"]
    told: list[Action | Finding] = []
    for plugin, line in zip(plugins, terminal.aligned(rows), strict=True):
        report.say(*line)
        if not plugin["as_before"]:
            report.say("  ", plugin["reason"])
        for finding in filter(PLUGIN_OFF.matches, plan.findings):
            if plugin["outcome"] == "disabled" and finding.plugin == plugin["name"]:
                report.tell_details(finding)
                told.append(finding)
                break  # Only the first warning gave the plugin's reason, so any other is still told in full.
    return told + [action for action in plan.actions if action.kind in ("update", "disable") and action.name in changed]


def show_plan(report: Report, plan: Plan, whole_diff: bool, with_diff: bool, told: Told = ()) -> None:
    report.actions = plan.actions
    report.result["diff"] = plan.diff() if report.as_json else ""
    if not report.is_talking:
        report.tell_about_change(plan.findings)
        return
    # Other code pages lack the arrow, or have a font that draws it two columns wide.
    arrow = "→" if (sys.stdout.encoding or "").lower().startswith("utf") else "->"
    lines = list(_action_lines(plan, arrow, whole_diff, told))
    for line in lines:
        report.say(*line)
    report.tell_about_change([finding for finding in plan.findings if finding not in told])
    if whole_diff:
        for text in plan.diff().split("\n")[:-1]:
            style = "bold" if text.startswith(("--- ", "+++ ")) else _COLOURS.get(text[:1], "")
            terminal.say((text, style))
    elif with_diff and plan.shown_files():
        used = _OTHER_LINES + len(lines) + sum(_height(finding) for finding in plan.findings)
        _show_short_diff(plan, room=_SCREEN_LINES - used)


def _action_lines(plan: Plan, arrow: str, is_whole: bool, told: Told = ()) -> Iterator[Line]:
    """Yield a line for each action, and below it one for each config value that it changes."""
    is_editing = any(action.kind.endswith(("-row", "-override", "-preset")) for action in plan.actions)
    changes = preview.changes(plan) if is_editing else {}
    actions = [action for action in plan.actions if action not in told]
    rows: list[Line] = [[(_subject(action, plan.after.layout), "bold"), action.detail] for action in actions]
    for action, line in zip(actions, terminal.aligned(rows, repeat(_WIDEST_SUBJECT)), strict=True):
        yield [" ", (action.sign, _COLOURS[action.sign]), " ", *line]
        keys = changes.get(action, [])
        shown = keys
        if not is_whole and len(keys) > _MOST_KEYS:
            shown = keys[: _MOST_KEYS - 1]
        for key, old, new in shown:
            if not is_whole:
                old, new = _shortened(old, new)
            yield [f"     {key}", ": ", (old, "red"), f" {arrow} ", (new, "green")]
        count = len(keys) - len(shown)
        if count:
            yield ["     ", (plural("and {count} more key", "and {count} more keys", count).format(count=count), "dim")]


def _diff_lines(plan: Plan) -> list[str]:
    """Return the lines that a person would have edited, each run below its place."""
    lines = []
    for hunk in preview.hunks(plan):
        lines += [f"@@ {_place(hunk.at, plan.after.layout)}", *hunk.lines]
    return lines


def _show_short_diff(plan: Plan, room: int) -> None:
    lines = _diff_lines(plan)
    shown = lines[: max(room, _FEWEST_DIFF_LINES)]
    if shown and shown[-1].startswith("@@"):
        shown.pop()
    for line in shown:
        terminal.say((terminal.one_line(clipped(line, _WIDEST_DIFF_LINE)), _COLOURS[line[0]]))
    count = sum(not line.startswith("@@") for line in lines[len(shown) :])
    if count:
        hint = plural(
            "{count} more line changes. To see the whole diff, add --diff.",
            "{count} more lines change. To see the whole diff, add --diff.",
            count,
        )
        terminal.say((hint.format(count=count), "dim"))
    else:
        terminal.say((_("To see the whole diff, add --diff."), "dim"))


def _height(finding: Finding) -> int:
    return 1 + finding.message.count("\n") + sum(map(bool, (finding.at, finding.see, finding.hint)))


def _subject(action: Action, layout: Layout) -> str:
    return _place(action.at, layout) if action.at else f"{action.name} {action.version or ''}".strip()


def _place(at: Place, layout: Layout) -> str:
    file = Path(at.file)
    if file.is_relative_to(layout.presets):
        return str(Place(file.relative_to(layout.presets).as_posix(), at.line))
    return str(Place(f"$DSH_HOME/{file.name}" if file.parent == layout.home else file.name, at.line))


def _shortened(old: str, new: str) -> tuple[str, str]:
    """Long values are shown from near the place where they start to differ."""
    shared = 0
    while shared < min(len(old), len(new)) and old[shared] == new[shared]:
        shared += 1
    start = shared - _WIDEST_VALUE // 4
    if start > _WIDEST_VALUE // 4 and max(len(old), len(new)) > _WIDEST_VALUE:
        old = f"...{old[start:]}"
        new = f"...{new[start:]}"
    return clipped(old, _WIDEST_VALUE), clipped(new, _WIDEST_VALUE)


def _closing(session: Session, outcome: Outcome) -> list[str]:
    if not outcome.plan.changed:
        return [_("Nothing to change.")]
    if session.options.dry_run:
        closing = [_("This was a dry run, and nothing was written.")]
        if outcome.restart:
            closing.append(_("DSH would need a restart."))
        return closing
    closing = []
    if not isinstance(outcome.plan, FolderPlan):
        closing.append(_("Restart DSH to apply this.") if outcome.restart else _("A running DSH needs no restart."))
    if outcome.plan.undoes:
        closing.append(_("To redo: {command}").format(command=session.layout.command("undo", str(outcome.change))))
    else:
        closing.append(_("To go back: {command}").format(command=session.layout.command("undo")))
    return closing


class StepSummary:
    """A preview as the summary of a step in GitHub Actions. A page has room for every value and every edited line."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.actions: list[str] = []
        self.diff: list[str] = []

    def add(self, heading: str, plan: Plan) -> None:
        self.actions.append(line_text(heading))
        for line in _action_lines(plan, "→", is_whole=True):
            # The signs stand in the first column, where GitHub colours by them.
            self.actions.append(line_text(*line)[1:])
        self.diff += [terminal.one_line(line) for line in _diff_lines(plan)]

    def write(self, report: Report, is_ok: bool) -> None:
        if not is_ok:
            title = _("dshpm: the preview failed")
        elif report.changed:
            title = _("dshpm: the profile would change")
        else:
            title = _("dshpm: nothing to change")
        findings = [finding_text(finding) for finding in report.findings]
        # Only the title is dshpm's own, so all else stands in code blocks.
        parts = [f"### {title}"]
        room = _MOST_IN_SUMMARY
        for lines in filter(None, [self.actions, findings, self.diff]):
            text = terminal.harmless("\n".join(lines))
            if len(text) > room:
                text = text[:room] + "\n" + _("(The rest is too long to show.)")
            room = max(room - len(text), 0)
            parts.append(terminal.code_block(text, "diff"))
        try:
            with open(self.file, "a", encoding="utf-8", errors="backslashreplace") as file:
                file.write("\n" + "\n\n".join(parts) + "\n")
        except OSError as error:
            report.tell([NO_SUMMARY(cause=error.strerror or error, at=Place(self.file))])

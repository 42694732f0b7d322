"""The tables that several commands print: audits, config keys, and the DSH versions that load a plugin."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dsh_pm.cli import terminal
from dsh_pm.cli.report import Report
from dsh_pm.cli.terminal import Cell, Line
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.formats.values import MISSING, Fields, Js, Value, to_json
from dsh_pm.formats.yaml_repair import format_key
from dsh_pm.language import _, term

if TYPE_CHECKING:
    from dsh_pm.audit.check import Check
    from dsh_pm.audit.fit import FitFields
    from dsh_pm.audit.report import Audit
    from dsh_pm.checks.config.schema import Key
    from dsh_pm.operations.listing import PresetFields, ServerFields

_MOST_EVIDENCE = 8
_WIDEST_KEY_COLUMNS = (28, 27, 10, 0)
"""With these, a short value still fits into 80 columns."""
_WIDEST_NESTED_VALUE = 48
_COLOURS = {"enabled": "green", "met": "green", "disabled": "dim", "inactive": "dim", "unknown": "yellow"}


def coloured(word: str) -> Cell:
    """Translate a state or a verdict. Any that has no colour of its own is a fault."""
    return term(word), _COLOURS.get(word, "red")


def titles(style: str, *texts: str) -> Line:
    return [(text, style) for text in texts]


def show_audits(report: Report, audits: Sequence[Audit]) -> None:
    from dsh_pm.audit.report import disclaimer

    checks = []
    for audit in audits:
        rows = [titles("bold", _("check"), _("verdict"), _("decide"), _("evidence"))]
        for check in audit.checks:
            checks.append(_check_fields(audit.package.name, check))
            decide = _("yes") if check.needs_decision else _("no")
            first, *others = _evidence(check) or [""]
            rows.append([term(check.id), coloured(check.verdict), decide, first])
            rows += [["", "", "", line] for line in others]
        report.say((_("Audit of {package}").format(package=audit.package), "bold"))
        report.table(rows)
        report.say(disclaimer())
    report.result.update(checks=checks, disclaimer=disclaimer())


def _evidence(check: Check) -> list[str]:
    from dsh_pm.audit.check import Verdict

    ranked = sorted(check.evidence, key=lambda item: list(Verdict).index(item.verdict))
    lines = []
    for item in ranked[:_MOST_EVIDENCE]:
        text = f"{item.text} ({item.at})" if item.at else item.text
        if item.hint:
            text = _("{cause}. {advice}").format(cause=text, advice=item.hint)
        lines.append(replace_in_text(text).replace("\n", " "))
    if len(ranked) > _MOST_EVIDENCE:
        lines.append(_("and {count} more; --json has all").format(count=len(ranked) - _MOST_EVIDENCE))
    return [f"- {line}" for line in lines]


def _check_fields(plugin: str, check: Check) -> Fields:
    from dsh_pm.operations.results import location

    evidence = []
    for item in check.evidence:
        text = replace_in_text(item.text)
        at = vars(location(item.at))
        evidence.append({"verdict": item.verdict, "text": text, **at, "hint": item.hint, "stops": item.stops})
    return {
        "plugin": plugin,
        "check": check.id,
        "verdict": check.verdict,
        "decide": check.needs_decision,
        "evidence": evidence,
    }


def show_keys(report: Report, keys: Sequence[Key], indent: str = "") -> None:
    if not (report.is_talking and keys):
        return
    parents = {key.path[:-1] for key in keys}
    labels = [_("key"), _("type"), _("default"), _("value")]
    rows: list[list[str]] = []
    for key in keys:
        has_keys_below = key.path in parents
        default = _("required") if key.is_required else _value_cell(key.default, has_keys_below)
        rows.append([format_key(key.path), key.type, default, _value_cell(key.value, has_keys_below)])
    first, *lines = terminal.aligned([titles("dim", *labels), *rows], _WIDEST_KEY_COLUMNS)
    # These lines go past the report, which would mask what --reveal is to show.
    if terminal.fits(indent, *first):
        terminal.say(indent, *first)
    for key, row, line in zip(keys, rows, lines, strict=True):
        if terminal.fits(indent, *line):
            terminal.say(indent, *line)
        else:
            details = zip(labels[1:], row[1:], strict=True)
            terminal.say(indent, row[0])
            terminal.table([[(f"{indent}    {label}", "dim"), text] for label, text in details if text != "-"])
        about = key.description.split()
        if key.limits:
            about.append(f"({key.limits})")
        if about:
            terminal.say_wrapped((f"{indent}    {' '.join(about)}", "dim"))


def _value_cell(value: Value, has_keys_below: bool) -> str:
    if value is MISSING or (has_keys_below and isinstance(value, dict)):
        return "-"
    if isinstance(value, Js):
        return f"!!js {' '.join(value.source.split())}"
    text = json.dumps(to_json(value), ensure_ascii=False)
    if isinstance(value, (dict, list)):
        return terminal.clipped(text, _WIDEST_NESTED_VALUE)
    return text


def show_fits(report: Report, fits: list[FitFields], yours: str | None = None) -> None:
    verdicts = {"loads": (_("loads"), "green"), "fails": (_("fails"), "red"), "unknown": coloured("unknown")}
    rows: list[Line] = []
    for fit in fits:
        name = _("DSH {version} (yours)") if fit["dsh"] == yours else "DSH {version}"
        rows.append([name.format(version=fit["dsh"]), verdicts[fit["verdict"]], fit["reason"]])
    report.result["fits"] = fits
    report.table(rows)


def server_row(server: ServerFields) -> Line:
    states = {True: coloured("enabled"), False: coloured("disabled"), None: (_("conditional"), "yellow")}
    state = states[server["enabled"]]
    return [(server["name"], "bold"), state, server["source"], server["transport"] or "-", server["target"]]


def preset_state(preset: PresetFields) -> Cell:
    if not preset["enabled"]:
        return coloured("disabled")
    if preset["loads"]:
        return _("loads"), "green"
    return _("does not load"), "red"


def show_preset(report: Report, preset: PresetFields) -> None:
    edited = _(", edited") if preset["edited"] else ""
    report.say((preset["id"], "bold"), f"  {preset['version'] or '-'}  ", preset_state(preset), edited)
    details = {_("source"): preset["source"], _("folder"): preset["folder"], _("problem"): preset["problem"]}
    report.table([[f"  {label}", text] for label, text in details.items() if text])

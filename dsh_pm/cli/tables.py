"""The tables that several commands print: audits, config keys, and the DSH versions that load a plugin."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from dsh_pm.cli import terminal
from dsh_pm.cli.report import Report
from dsh_pm.cli.terminal import Cell
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.formats.values import MISSING, Fields, Js, Value, to_json
from dsh_pm.language import _, term

if TYPE_CHECKING:
    from dsh_pm.audit.check import Check
    from dsh_pm.audit.fit import FitFields
    from dsh_pm.audit.report import Audit
    from dsh_pm.checks.config.schema import Key
    from dsh_pm.operations.listing import PresetFields, ServerFields

_MOST_EVIDENCE = 8
_WIDEST_COLUMN = 32
_WIDEST_NESTED_VALUE = 48


def show_audits(report: Report, audits: Sequence[Audit]) -> None:
    from dsh_pm.audit.report import disclaimer

    checks = []
    for audit in audits:
        checks += [_check_fields(audit.package.name, check) for check in audit.checks]
        if report.is_talking:
            report.say((_("Audit of {package}").format(package=audit.package), "bold"))
            _show_checks(report, audit.checks)
            report.say(disclaimer())
    report.result.update(checks=checks, disclaimer=disclaimer())


def _show_checks(report: Report, checks: Sequence[Check]) -> None:
    from dsh_pm.audit.check import Verdict

    colours = {Verdict.MET: "green", Verdict.NOT_MET: "red", Verdict.UNKNOWN: "yellow"}
    rows: list[list[Cell]] = [[(title, "bold") for title in (_("check"), _("verdict"), _("decide"), _("evidence"))]]
    for check in checks:
        verdict = (term(check.verdict), colours[check.verdict])
        decide = _("yes") if check.needs_decision else _("no")
        first, *others = _evidence(check) or [""]
        rows.append([term(check.id), verdict, decide, first])
        rows += [["", "", "", line] for line in others]
    report.table(rows)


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
    from dsh_pm.operations.results import place_fields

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


def show_keys(report: Report, keys: Sequence[Key], indent: str = "") -> None:
    if not (report.is_talking and keys):
        return
    parents = {key.path[:-1] for key in keys}
    rows = [[_("key"), _("type"), _("default"), _("value")]]
    rows += [_key_cells(key, key.path in parents) for key in keys]
    titles, *lines = terminal.aligned(rows, _WIDEST_COLUMN)
    # These lines go past the report, which would mask what --reveal is to show.
    terminal.say((indent + titles, "dim"))
    for key, line in zip(keys, lines, strict=True):
        terminal.say(indent + line)
        about = key.description.split()
        if key.limits:
            about.append(f"({key.limits})")
        if about:
            terminal.say_wrapped((f"{indent}    {' '.join(about)}", "dim"))


def _key_cells(key: Key, has_keys_below: bool) -> list[str]:
    from dsh_pm.formats.yaml_repair import format_key

    default = _("required") if key.is_required else _value_cell(key.default, has_keys_below)
    return [format_key(key.path), key.type, default, _value_cell(key.value, has_keys_below)]


def _value_cell(value: Value, has_keys_below: bool) -> str:
    if value is MISSING or (has_keys_below and isinstance(value, dict)):
        return "-"
    if isinstance(value, Js):
        return f"!!js {' '.join(value.source.split())}"
    text = json.dumps(to_json(value), ensure_ascii=False)
    if isinstance(value, (dict, list)) and len(text) > _WIDEST_NESTED_VALUE:
        return f"{text[:_WIDEST_NESTED_VALUE]}..."
    return text


def show_fits(report: Report, fits: list[FitFields], yours: str | None = None) -> None:
    from dsh_pm.audit import fit as audit_fit

    verdicts: dict[str, terminal.Cell] = {
        audit_fit.Verdict.LOADS: (_("loads"), "green"),
        audit_fit.Verdict.FAILS: (_("fails"), "red"),
        audit_fit.Verdict.UNKNOWN: (_("unknown"), "yellow"),
    }
    rows = []
    for fit in fits:
        name = _("DSH {version} (yours)") if fit["dsh"] == yours else "DSH {version}"
        rows.append([name.format(version=fit["dsh"]), verdicts[fit["verdict"]], fit["reason"]])
    report.result["fits"] = fits
    report.table(rows)


def server_row(server: ServerFields) -> list[Cell]:
    states = {True: (_("enabled"), "green"), False: (_("disabled"), "dim"), None: (_("conditional"), "yellow")}
    state = states[server["enabled"]]
    return [(server["name"], "bold"), state, server["source"], server["transport"] or "-", server["target"]]


def preset_state(preset: PresetFields) -> Cell:
    if not preset["enabled"]:
        return _("disabled"), "dim"
    if preset["loads"]:
        return _("loads"), "green"
    return _("does not load"), "red"


def show_preset(report: Report, preset: PresetFields) -> None:
    edited = _(", edited") if preset["edited"] else ""
    report.say((preset["id"], "bold"), f"  {preset['version'] or '-'}  ", preset_state(preset), edited)
    details = {_("source"): preset["source"], _("folder"): preset["folder"], _("problem"): preset["problem"]}
    report.table([[f"  {label}", text] for label, text in details.items() if text])

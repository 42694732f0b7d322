"""On which DSH versions a plugin loads, as a table or in the JSON."""

from __future__ import annotations

from dsh_pm.cli.report import Cell, Report
from dsh_pm.fit.verdict import FitFields, Verdict
from dsh_pm.language import _


def show(report: Report, fits: list[FitFields], yours: str | None = None) -> None:
    cells: dict[str, Cell] = {
        Verdict.LOADS: (_("loads"), "green"),
        Verdict.FAILS: (_("fails"), "red"),
        Verdict.UNKNOWN: (_("unknown"), "yellow"),
    }

    def name(version: str | None) -> str:
        return _("DSH {version} (yours)").format(version=version) if version == yours else f"DSH {version}"

    report.result["fits"] = fits
    report.table([[name(fit["dsh"]), cells[fit["verdict"]], fit["reason"]] for fit in fits])

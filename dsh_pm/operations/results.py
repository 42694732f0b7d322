"""Findings and actions as users get them: with the JSON's field names, and with secrets masked."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.formats.secrets import replace_in_text

if TYPE_CHECKING:
    from dsh_pm.changes.actions import Action


class PlaceFields(TypedDict):
    file: str | None
    line: int | None


class FindingFields(PlaceFields):
    code: str
    severity: str
    message: str
    hint: str
    plugin: str | None
    see: PlaceFields | None


class ActionFields(PlaceFields):
    kind: str
    name: str
    version: str | None
    detail: str


def place_fields(at: Place | None) -> PlaceFields:
    if at is None:
        return {"file": None, "line": None}
    return {"file": replace_in_text(str(at.file)), "line": at.line}


def finding_fields(finding: Finding) -> FindingFields:
    return {
        "code": finding.code,
        "severity": finding.severity.value,
        "message": replace_in_text(finding.message),
        **place_fields(finding.at),
        "hint": replace_in_text(finding.hint),
        "plugin": finding.plugin,
        "see": place_fields(finding.see) if finding.see else None,
    }


def action_fields(action: Action) -> ActionFields:
    return {
        "kind": action.kind,
        "name": action.name,
        "version": action.version,
        "detail": replace_in_text(action.detail),
        **place_fields(action.at),
    }

"""Findings and actions as users get them, in the JSON and from the library. Their secrets are masked."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from dsh_pm.diagnostics import finding as diagnostics
from dsh_pm.formats.secrets import replace_in_text

if TYPE_CHECKING:
    from dsh_pm.changes import actions


@dataclass(frozen=True, kw_only=True)
class Location:
    file: str | None
    line: int | None


@dataclass(frozen=True, kw_only=True)
class Finding:
    code: str
    severity: str
    message: str
    hint: str
    file: str | None
    line: int | None
    plugin: str | None
    see: Location | None


@dataclass(frozen=True, kw_only=True)
class Action:
    kind: str
    name: str
    version: str | None
    detail: str
    file: str | None
    line: int | None


def location(at: diagnostics.Place | None) -> Location:
    if at is None:
        return Location(file=None, line=None)
    return Location(file=replace_in_text(str(at.file)), line=at.line)


def finding(own: diagnostics.Finding) -> Finding:
    return Finding(
        code=own.code,
        severity=own.severity.value,
        message=replace_in_text(own.message),
        hint=replace_in_text(own.hint),
        plugin=own.plugin,
        see=location(own.see) if own.see else None,
        **vars(location(own.at)),
    )


def action(own: actions.Action) -> Action:
    detail = replace_in_text(own.detail)
    return Action(kind=own.kind, name=own.name, version=own.version, detail=detail, **vars(location(own.at)))

"""Find the plugins that break the start."""

from __future__ import annotations

from typing import TypedDict

from dsh_pm.boot import trial
from dsh_pm.operations.session import Session


class GroupFields(TypedDict):
    plugins: list[str]
    cause: str


class BisectFields(TypedDict):
    culprits: list[str]
    groups: list[GroupFields]
    boots: int
    remedy: str | None


def bisect(session: Session) -> BisectFields:
    groups, boots, warnings = trial.bisect(session.open().require_existing())
    session.notices += warnings
    return {
        "culprits": list(dict.fromkeys(name for group, _cause in groups for name in group)),
        "groups": [{"plugins": group, "cause": cause} for group, cause in groups],
        "boots": boots,
        "remedy": session.layout.command("disable", *[group[-1] for group, _cause in groups]) if groups else None,
    }

"""List past changes."""

from __future__ import annotations

from dataclasses import replace
from typing import TypedDict

from dsh_pm.diagnostics.finding import Finding, Severity
from dsh_pm.operations.session import Session
from dsh_pm.profile import history as records


class ChangeFields(TypedDict):
    id: int
    time: str
    summary: str
    undone: bool
    folder: str


def history(session: Session) -> tuple[list[ChangeFields], list[Finding]]:
    """The changes, newest first, and a warning for each record that cannot be read."""
    entries = records.entries(session.open().require_existing().layout)
    undone = records.undone(entries)
    changes: list[ChangeFields] = [
        {
            "id": entry.id,
            "time": entry.record["time"],
            "summary": f"undo {undoes}" if (undoes := entry.record["undoes"]) else entry.summary,
            "undone": entry.id in undone,
            "folder": str(entry.folder),
        }
        for entry in reversed(entries)
        if isinstance(entry, records.Snapshot)
    ]
    unusable = [entry.finding for entry in entries if isinstance(entry, records.Unusable)]
    return changes, [replace(each, severity=Severity.WARNING) for each in unusable if each not in session.notices]

"""List past changes, or show one."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypedDict

from dsh_pm.diagnostics import history as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.operations.session import Session
from dsh_pm.profile import history as records
from dsh_pm.profile.model import Profile
from dsh_pm.rollback import replay, undo

if TYPE_CHECKING:
    from dsh_pm.planning.plan import Plan


class ChangeFields(TypedDict):
    id: int
    time: str
    summary: str
    undone: bool
    folder: str
    outside: bool


def history(session: Session) -> tuple[list[ChangeFields], list[Finding]]:
    """The entries, newest first, and a warning for each record that cannot be read."""
    entries = _entries(session.open())
    undone = records.undone(entries)
    changes = [_fields(entry, undone) for entry in reversed(entries) if isinstance(entry, records.Snapshot)]
    unusable = [entry.finding for entry in entries if isinstance(entry, records.Unusable)]
    return changes, [each.as_warning() for each in unusable if each not in session.notices]


def entry(session: Session, change_id: int) -> tuple[ChangeFields, Plan]:
    entries = _entries(profile := session.open())
    if not (found := [each for each in entries if each.id == change_id]):
        raise codes.NO_SUCH_CHANGE.refusal(profile=profile.layout.name, id=change_id)
    snapshot = undo.usable(found[0])
    return _fields(snapshot, records.undone(entries)), replay.replay(profile, snapshot)


def _entries(profile: Profile) -> list[records.Snapshot | records.Unusable]:
    """A profile that was deleted still has its history, and can be restored from it."""
    return records.entries(profile.layout) or records.entries(profile.require_existing().layout)


def _fields(entry: records.Snapshot, undone: set[int]) -> ChangeFields:
    return {
        "id": entry.id,
        "time": entry.record["time"],
        "summary": f"undo {undoes}" if (undoes := entry.record["undoes"]) else entry.summary,
        "undone": entry.id in undone,
        "folder": str(entry.folder),
        "outside": entry.is_outside,
    }

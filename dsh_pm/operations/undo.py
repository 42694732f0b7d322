"""Revert one past change."""

from __future__ import annotations

from dsh_pm.edits import undo as undoing
from dsh_pm.operations import change
from dsh_pm.operations.session import Session


def undo(session: Session, change_id: int | None = None) -> change.Outcome:
    return change.run(session, "undo", lambda profile: undoing.undo(profile.require_existing(), change_id))

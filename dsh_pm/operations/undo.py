"""Revert one past change."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path

from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.planning.plan import Plan
from dsh_pm.profile.model import Profile
from dsh_pm.rollback import undo as undoing
from dsh_pm.rollback import undo_folder
from dsh_pm.system import cache


def undo(session: Session, change_id: int | None = None) -> change.Outcome:
    with ExitStack() as stack:

        def scratch() -> Path:
            return stack.enter_context(cache.temporary("undo"))

        def make(profile: Profile) -> Plan:
            return undo_folder.undo(profile, change_id) or undoing.undo(profile.require_existing(), change_id, scratch)

        return change.run(session, "undo", make)

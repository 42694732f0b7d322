"""Go back to the state after a past change."""

from __future__ import annotations

from contextlib import ExitStack

from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.planning.plan import Plan
from dsh_pm.profile import history
from dsh_pm.profile.model import Profile
from dsh_pm.rollback import restore as restoring
from dsh_pm.system import cache


def restore(session: Session, change_id: int | None = None) -> change.Outcome:
    with ExitStack() as stack:

        def make(profile: Profile) -> Plan:
            scratch = stack.enter_context(cache.temporary("restore"))
            return restoring.restore(profile, change_id, scratch, may_build=not session.options.dry_run)

        last = history.last_change(session.layout) if change_id is None else None
        return change.run(session, f"restore {last.id if last else change_id}", make)

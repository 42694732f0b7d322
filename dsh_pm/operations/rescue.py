"""Make DSH start again, with the least loss."""

from __future__ import annotations

from typing import NamedTuple

from dsh_pm.boot import ports, runs
from dsh_pm.diagnostics import rescue as codes
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.planning import exact, plan
from dsh_pm.profile import history
from dsh_pm.profile.model import Profile
from dsh_pm.rescue import run


class Rescued(NamedTuple):
    outcome: change.Outcome
    disabled: list[str]
    boots: int
    """If there was any, DSH started in one of the result."""


def rescue(session: Session) -> Rescued:
    attempts: list[run.Rescue] = []

    def make(profile: Profile) -> plan.Plan:
        obstacle = runs.obstacle(profile.require_existing())
        attempts.append(run.rescue(profile, None if obstacle else runs.trials))
        after = attempts[-1].profile
        if obstacle:
            after = after.noting(codes.NOT_PROVEN(cause=obstacle.message, advice=obstacle.hint, at=obstacle.at))
        else:
            after = after.noting(*ports.taken(after))
        # What has no fix does not hold up the rest. The plan names it.
        if after.installs:
            # A copy of DSH's own package moves into the history, so that neither this nor its undo needs pnpm.
            return exact.make(profile, after, plan.errors(after), None)
        return plan.make(profile, after, tolerated=plan.errors(after))

    outcome = change.run(session, history.RESCUE, make, boot=False)
    return Rescued(outcome, attempts[-1].disabled, sum(attempt.boots for attempt in attempts))

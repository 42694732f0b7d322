"""Switch plugins or rows off."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from dsh_pm.diagnostics import rows as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.edits import toggle
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.planning import plan
from dsh_pm.profile.model import Profile


def disable(
    session: Session, names: Sequence[str], *, everything: bool = False, accept_risk: bool = False
) -> change.Outcome:
    def blocks(finding: Finding) -> bool:
        return codes.NEEDED_ROW_OFF.matches(finding) and not accept_risk

    def make(profile: Profile) -> plan.Plan:
        after = reduce(toggle.disable, names, profile.require_existing())
        return plan.make(profile, toggle.disable_all(after) if everything else after, blocks)

    return change.run(session, " ".join(["disable", *names, *(["--all"] if everything else [])]), make)

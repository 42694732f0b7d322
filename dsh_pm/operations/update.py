"""Move plugins to newer versions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dsh_pm.audit import report as audits
from dsh_pm.edits import plan
from dsh_pm.edits import update as updates
from dsh_pm.edits.builds import Consent, ask_last
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.profile.model import Profile


def update(
    session: Session, names: Sequence[str], *, latest: bool = False, accept_risk: bool = False
) -> change.Outcome:
    def make(profile: Profile) -> plan.Plan:
        def with_consent(consent: Consent) -> plan.Plan:
            after = updates.update(profile.require_existing(), names, session.resolver, consent, latest, accept_risk)
            return plan.make(profile, after)

        made = ask_last(session.consent, with_consent)
        return replace(made, findings=(*made.findings, *audits.gains(made)))

    return change.run(session, " ".join(["update", *names]), make)

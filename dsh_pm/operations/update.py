"""Move plugins to newer versions."""

from __future__ import annotations

from collections.abc import Sequence

from dsh_pm.audit import report as audits
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import profiles as codes
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.edits import update as updates
from dsh_pm.edits.builds import Consent, ask_last
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.planning import plan
from dsh_pm.profile.layout import profile_names
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import find_plugin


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


def names_by_profile(session: Session, names: Sequence[str]) -> dict[str, list[str]]:
    """Which of the named plugins each profile has. One that cannot be read gets all, so that its update says why."""
    found = {name: _names_in(session.of_profile(name), names) for name in profile_names(session.home)}
    if absent := [name for name in names if not any(name in each for each in found.values())]:
        raise codes.IN_NO_PROFILE.refusal(name=absent[0])
    return {name: each for name, each in found.items() if each}


def _names_in(session: Session, names: Sequence[str]) -> list[str]:
    try:
        profile = session.open().require_rows()
    except (Refusal, OSError):
        return list(names)
    return [name for name in names if find_plugin(profile, name)]

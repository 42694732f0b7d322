"""Make a profile match a set-up file."""

from __future__ import annotations

from pathlib import Path

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.planning.plan import Plan
from dsh_pm.profile.model import Profile
from dsh_pm.setup_file import blame as sync_blame
from dsh_pm.setup_file import read as setup_file
from dsh_pm.setup_file import sync as syncing
from dsh_pm.setup_file.read import Setup
from dsh_pm.setup_file.variables import Variables


def sync(session: Session, file: Path, *, prune: bool = False, locked: bool = False) -> change.Outcome:
    variables = Variables(session.options.env, stand_ins=False)
    setup = setup_file.read(file, variables)
    session.suggested_profile = setup.profile
    return apply(session, setup, variables, prune=prune, locked=locked)


def apply(session: Session, setup: Setup, variables: Variables, *, prune: bool, locked: bool) -> change.Outcome:
    """Findings point at the lines of the file, since that is the one to edit. What a variable gave may be secret."""
    blame = sync_blame.Blame(setup, session.layout)

    def make(profile: Profile) -> Plan:
        return syncing.sync(profile, blame, session.resolver, session.consent, prune, locked)

    try:
        outcome = change.run(session, f"sync {Path(setup.file.path).name}", make)
    except Refusal as refusal:
        raise Refusal(*map(blame.place, refusal.findings)) from None
    findings = tuple(map(blame.place, outcome.plan.findings))
    return replace(outcome, plan=replace(outcome.plan, findings=findings))

"""Preview what one set-up file changes from another, as in a pull request. This machine's profile plays no part."""

from __future__ import annotations

from pathlib import Path

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import setup as codes
from dsh_pm.diagnostics.finding import Finding, Place, Refusal
from dsh_pm.edits.builds import Consent
from dsh_pm.operations import change, sync
from dsh_pm.operations.session import Session
from dsh_pm.planning.actions import Action
from dsh_pm.profile.layout import Layout
from dsh_pm.setup_file import base as base_file
from dsh_pm.setup_file import read as setup_file
from dsh_pm.setup_file.variables import Variables
from dsh_pm.system import context


def preview(session: Session, file: Path, base: Path, *, locked: bool = False) -> change.Outcome:
    """What `sync --prune` would do on a machine that was set up from the base.

    A pull request from a fork gets no secrets, so a variable that is not set has a stand-in.
    """
    assert session.options.dry_run
    variables = Variables(session.options.env)
    setup = setup_file.read(file, variables)
    notes = [codes.STAND_INS(names=", ".join(unset))] if (unset := variables.unset()) else []
    session.suggested_profile = setup.profile
    old, problems = base_file.read(base, file.absolute().parent, variables)
    if old and (session.options.profile or old.profile or session.default_profile) != session.profile_name:
        old, problems = None, [codes.BASE_OF_OTHER_PROFILE(path=base)]
    session.move_to(session.resolver.scratch())
    words = _Words(session.layout, variables)
    try:
        consent = Consent(session.options.builds)
        # The base's plugins look installed in the scratch home, but their code is the pull request's.
        with context.without_imports():
            notes += [*problems, *base_file.set_up(session.open(), old, session.resolver, consent, locked)]
            outcome = sync.apply(session, setup, variables, prune=True, locked=locked)
    except Refusal as refusal:
        raise Refusal(*map(words.finding, (*notes, *refusal.findings))) from None
    findings = tuple(map(words.finding, (*notes, *outcome.plan.findings)))
    actions = tuple(map(words.action, outcome.plan.actions))
    return replace(outcome, plan=replace(outcome.plan, actions=actions, findings=findings))


class _Words:
    """The scratch home is gone when the reader sees its path, and a stand-in is no value that the reader wrote."""

    def __init__(self, layout: Layout, variables: Variables) -> None:
        self.home, self.variables = str(layout.home), variables

    def path(self, text: str) -> str:
        return text.replace(self.home, "$DSH_HOME")

    def text(self, text: str) -> str:
        return str(self.variables.hidden(self.path(text)))

    def finding(self, each: Finding) -> Finding:
        return each.rewritten(self.text, self.path)

    def action(self, each: Action) -> Action:
        at = each.at and Place(self.path(str(each.at.file)), each.at.line)
        return replace(each, detail=self.text(each.detail), at=at)

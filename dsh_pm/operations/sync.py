"""Write a profile as a set-up file, make it match one, or preview one against another."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from dsh_pm.changes.actions import Action
from dsh_pm.changes.builds import Consent
from dsh_pm.changes.plan import Plan
from dsh_pm.diagnostics.finding import INFO, Finding, Place, Refusal
from dsh_pm.diagnostics.general import ENV_MISSING, LOCK_MISMATCH, NO_BASE, USAGE
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.setup_file import export as exporting
from dsh_pm.setup_file import read
from dsh_pm.setup_file import sync as syncing
from dsh_pm.setup_file.blame import Blame
from dsh_pm.setup_file.read import Setup, Variables
from dsh_pm.system import context

NO_LOCK = LOCK_MISMATCH.variant("profile {name} has no pnpm-lock.yaml", "Add or sync a plugin first.")
BASE_OF_OTHER_PROFILE = NO_BASE.variant("the base {path} is for another profile, so everything counts as new")
STAND_INS = ENV_MISSING.variant(
    "these variables are not set, and a long number stands in for each: {names}",
    "If a check needs another kind of value, set the variable to an example.",
    INFO,
)
LOCK_NEEDS_OUTPUT = USAGE.variant("the lock file is written beside the set-up file", "Name the set-up file too.")


def sync(session: Session, file: Path, *, prune: bool = False, locked: bool = False) -> change.Outcome:
    variables = Variables(session.options.env, stand_ins=False)
    setup = read.read(file, variables)
    session.suggested_profile = setup.profile
    return apply(session, setup, variables, prune=prune, locked=locked)


def apply(session: Session, setup: Setup, variables: Variables, *, prune: bool, locked: bool) -> change.Outcome:
    """Findings point at the lines of the file, since that is the one to edit. What a variable gave may be secret."""
    blame = Blame(setup, session.layout)

    def make(profile: Profile) -> Plan:
        return syncing.sync(profile, blame, session.resolver, session.consent, prune, locked)

    try:
        outcome = change.run(session, f"sync {Path(setup.file.path).name}", make, tries_new_code=True)
    except Refusal as refusal:
        raise Refusal(*map(blame.place, refusal.findings)) from None
    findings = tuple(map(blame.place, outcome.plan.findings))
    return replace(outcome, plan=replace(outcome.plan, findings=findings))


def preview(session: Session, file: Path, base: Path, *, locked: bool = False) -> change.Outcome:
    """Show what `sync --prune` would do on a machine that was set up from the base. This machine plays no part.

    A pull request from a fork gets no secrets, so a variable that is not set has a stand-in.
    """
    assert session.options.dry_run
    variables = Variables(session.options.env)
    setup = read.read(file, variables)
    notes = []
    unset = variables.unset()
    if unset:
        notes.append(STAND_INS(names=", ".join(unset)))
    session.suggested_profile = setup.profile
    old, problems = syncing.read(base, file.absolute().parent, variables)
    if old and (session.options.profile or old.profile or session.default_profile) != session.profile_name:
        old = None
        problems = [BASE_OF_OTHER_PROFILE(path=base)]
    session.move_to(session.resolver.scratch())
    words = _Words(session.layout, variables)
    try:
        consent = Consent(session.options.builds)
        # The base's plugins look installed in the scratch home, but their code is the pull request's.
        with context.without_imports():
            notes += [*problems, *syncing.set_up(session.open(), old, session.resolver, consent, locked)]
            outcome = apply(session, setup, variables, prune=True, locked=locked)
    except Refusal as refusal:
        raise Refusal(*map(words.finding, (*notes, *refusal.findings))) from None
    findings = tuple(map(words.finding, (*notes, *outcome.plan.findings)))
    actions = tuple(map(words.action, outcome.plan.actions))
    return replace(outcome, plan=replace(outcome.plan, actions=actions, findings=findings))


class _Words:
    """The scratch home is gone when the reader sees its path, and a stand-in is no value that the reader wrote."""

    def __init__(self, layout: Layout, variables: Variables) -> None:
        self.home = str(layout.home)
        self.variables = variables

    def path(self, text: str) -> str:
        return text.replace(self.home, "$DSH_HOME")

    def text(self, text: str) -> str:
        return str(self.variables.hidden(self.path(text)))

    def finding(self, finding: Finding) -> Finding:
        return finding.rewritten(self.text, self.path)

    def action(self, action: Action) -> Action:
        at = action.at and Place(self.path(str(action.at.file)), action.at.line)
        return replace(action, detail=self.text(action.detail), at=at)


def export(
    session: Session, output: Path | None = None, *, lock: bool = False, force: bool = False
) -> tuple[str, list[Finding]]:
    """Return the file's text, and what it cannot carry. With `output`, also write it."""
    if lock and not output:
        raise LOCK_NEEDS_OUTPUT.refusal()
    profile = session.open().require_existing()
    file = output and session.options.cwd / output
    locked = None
    if lock:
        locked = profile.read(profile.layout.lock)
        if locked is None:
            raise NO_LOCK.refusal(name=profile.layout.name)
    text, findings = exporting.export(profile, file.parent if file else session.options.cwd, lock)
    if file:
        if not force:
            exporting.require_nothing_lost(profile, file, text)
        file.write_bytes(text.encode())
        if locked:
            read.lock_beside(file).write_bytes(locked)
    return text, findings

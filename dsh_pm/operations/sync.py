"""Write a profile as a set-up file, make it match one, or preview one against another."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from dsh_pm.changes.actions import Action
from dsh_pm.changes.builds import Consent
from dsh_pm.changes.plan import Plan
from dsh_pm.diagnostics.finding import INFO, Finding, Place, Refusal
from dsh_pm.diagnostics.general import ENV_MISSING, LOCK_MISMATCH, NO_BASE, UNCHANGED, USAGE
from dsh_pm.formats.values import mapping, to_text
from dsh_pm.host.model import Host
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.setup_file import export as exporting
from dsh_pm.setup_file import read
from dsh_pm.setup_file import sync as syncing
from dsh_pm.setup_file.blame import Blame
from dsh_pm.setup_file.read import Setup, Variables

NO_LOCK = LOCK_MISMATCH.variant("profile {name} has no pnpm-lock.yaml", "Add or sync a plugin first.")
BASE_OF_OTHER_PROFILE = NO_BASE.variant("the base {path} is for another profile, so everything counts as new")
BASE_OF_OTHER_DSH = NO_BASE.variant("the base {path} is for DSH {version}, so everything counts as new")
DSH_NOT_WRITTEN = UNCHANGED.variant(
    "{path} already holds this profile, so it is left as it is, and does not name {host}",
    "To write this version into it, add --force.",
)
STAND_INS = ENV_MISSING.variant(
    "these variables are not set, and a long number stands in for each: {names}",
    "If a check needs another kind of value, set the variable to an example.",
    INFO,
)
LOCK_NEEDS_OUTPUT = USAGE.variant("the lock file is written beside the set-up file", "Name the set-up file too.")


def sync(session: Session, file: Path, *, prune: bool = False, locked: bool = False) -> change.Outcome:
    setup = _read(session, file, Variables(session.options.env, stand_ins=False))
    return _apply(session, setup, prune, locked)


def _read(session: Session, file: Path, variables: Variables) -> Setup:
    """Read the file, and turn the session to its profile. Its `dsh` counts only where none is installed or named."""
    setup = read.read(file, variables)
    session.suggested_profile = setup.profile
    if setup.dsh and not (session.host.version or session.host.command):
        session.options = replace(session.options, dsh_version=setup.dsh)
        session.host = Host(setup.dsh)
    return setup


def _apply(session: Session, setup: Setup, prune: bool, locked: bool) -> change.Outcome:
    """Findings point at the lines of the file, since that is the one to edit."""
    blame = Blame(setup, session.layout)

    def make(profile: Profile) -> Plan:
        return syncing.sync(profile, blame, session.resolver, session.consent, prune, locked)

    try:
        outcome = change.run(session, f"sync {Path(setup.file.path).name}", make, tries_new_code=True)
    except Refusal as refusal:
        raise Refusal(*map(blame.place, refusal.findings)) from None
    findings = tuple(map(blame.place, outcome.plan.findings))
    return replace(outcome, plan=replace(outcome.plan, findings=findings))


def preview(session: Session, file: Path, base: str, *, locked: bool = False) -> change.Outcome:
    """Show what `sync --prune` would do on a machine that was set up from the base. This machine plays no part.

    A pull request from a fork gets no secrets, so a variable that is not set has a stand-in.
    """
    assert session.options.dry_run
    variables = Variables(session.options.env)
    setup = _read(session, file, variables)
    notes = []
    unset = variables.unset()
    if unset:
        notes.append(STAND_INS(names=", ".join(unset)))
    copies = session.resolver.scratch()
    old, problems = syncing.read_base(base, file, variables, copies)
    if old and (session.options.profile or old.profile or session.default_profile) != session.profile_name:
        old = None
        problems = [BASE_OF_OTHER_PROFILE(path=base)]
    elif old and old.dsh and old.dsh != setup.dsh and session.host.version == setup.dsh:
        # On the new DSH the base would have the same errors as the file, and hide them.
        problems = [BASE_OF_OTHER_DSH(path=base, version=old.dsh)]
        old = None
    session.move_to(session.resolver.scratch())
    words = _Words(session.layout, variables, copies, base)
    try:
        consent = Consent(session.options.builds)
        notes += [*problems, *syncing.set_up(session.open(), old, session.resolver, consent, locked)]
        outcome = _apply(session, setup, prune=True, locked=locked)
    except Refusal as refusal:
        raise Refusal(*map(words.finding, (*notes, *refusal.findings))) from None
    findings = tuple(map(words.finding, (*notes, *outcome.plan.findings)))
    actions = tuple(map(words.action, outcome.plan.actions))
    before = outcome.plan.before
    manifest = before.layout.manifest
    before = before.write(manifest, words.file(before.read(manifest)))
    return replace(outcome, plan=replace(outcome.plan, actions=actions, findings=findings, before=before))


class _Words:
    """Scratch folders are gone when the reader sees their paths, and a stand-in is no value that the reader wrote."""

    def __init__(self, layout: Layout, variables: Variables, copies: Path, revision: str) -> None:
        self.home = str(layout.home)
        self.variables = variables
        self.copies = copies
        self.revision = revision

    def path(self, text: str) -> str:
        return self._in_revision(text).replace(self.home, "$DSH_HOME")

    def _in_revision(self, text: str) -> str:
        """Name the copy of a file as git would: REVISION:PATH."""
        for folder in (f"{self.copies}{os.sep}", f"{self.copies.as_posix()}/", str(self.copies)):
            text = text.replace(folder, f"{self.revision}:")
        return text

    def file(self, data: bytes | None) -> bytes | None:
        if data is None:
            return None
        return self._in_revision(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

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
    if not file:
        return exporting.export(profile, session.options.cwd, lock, profile.host.version)

    old = exporting.old_value(file)
    old_dsh = mapping(old).get("dsh")
    dsh = profile.host.version
    if dsh is None and isinstance(old_dsh, str):
        dsh = old_dsh
    text, findings = exporting.export(profile, file.parent, lock, dsh)
    # People who share a file have different DSH versions, and must not rewrite its line in turn.
    is_dsh_named = bool(session.options.dsh or session.options.dsh_version)
    is_current = exporting.has_same_profile(old, text) and (dsh == old_dsh or not is_dsh_named)
    if force or not is_current:
        if not force:
            exporting.require_nothing_lost(profile, file, old, text)
        file.write_bytes(text.encode())
    else:
        text = to_text(file.read_bytes())
        if dsh != old_dsh:
            findings.append(DSH_NOT_WRITTEN(path=file, host=profile.host))
    if locked:
        read.lock_beside(file).write_bytes(locked)
    return text, findings

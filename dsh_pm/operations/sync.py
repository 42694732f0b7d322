"""Write a profile as a set-up file, make it match one, or preview one against another."""

from __future__ import annotations

import os
import shutil
from dataclasses import replace
from pathlib import Path

from dsh_pm.changes.actions import Action
from dsh_pm.changes.builds import Consent
from dsh_pm.changes.plan import Plan
from dsh_pm.diagnostics.finding import INFO, Finding, Place, Refusal
from dsh_pm.diagnostics.general import ENV_MISSING, LOCK_MISMATCH, NO_BASE, NOT_FOUND, UNCHANGED, USAGE
from dsh_pm.formats.values import MISSING, mapping, to_text
from dsh_pm.host.model import Host
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.setup_file import export as exporting
from dsh_pm.setup_file import read
from dsh_pm.setup_file import sync as syncing
from dsh_pm.setup_file.read import Entry, Setup, Variables
from dsh_pm.setup_file.sync import Blame
from dsh_pm.sources import git
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Archive, Folder
from dsh_pm.system import filesystem

_SETUP_SUFFIXES = (".yml", ".yaml", ".json")
_EMPTY_LOCK = b"lockfileVersion: '9.0'\n"

NO_LOCK = LOCK_MISMATCH.variant("profile {name} has no pnpm-lock.yaml", "Add or sync a plugin first.")
BASE_OF_OTHER_PROFILE = NO_BASE.variant("the base {path} is for another profile, so everything counts as new")
BASE_OF_OTHER_DSH = NO_BASE.variant("the base {path} is for DSH {version}, so everything counts as new")
BASE_UNUSABLE = NO_BASE.variant("the base {path} cannot be applied, so everything counts as new: {cause}")
NO_SUCH_BASE = NOT_FOUND.variant(
    "there is no file or git revision {path}",
    "Check the name. In a shallow clone, fetch the revision first.",
)
BASE_ITEM_LEFT_OUT = NO_BASE.variant("the item at {place} cannot be applied, and is left out of the base: {cause}")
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
        outcome = change.run(session, change.summary_of("sync", Path(setup.file.path).name), make, tries_new_code=True)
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
    old, problems = _read_base(base, file, variables, copies)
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
        notes += [*problems, *_set_up(session.open(), old, session.resolver, consent, locked)]
        outcome = _apply(session, setup, prune=True, locked=locked)
    except Refusal as refusal:
        raise Refusal(*map(words.finding, (*notes, *refusal.findings))) from None
    findings = tuple(map(words.finding, (*notes, *outcome.plan.findings)))
    actions = tuple(map(words.action, outcome.plan.actions))
    before = outcome.plan.before
    manifest = before.layout.manifest
    data = before.read(manifest)
    if data:
        text = words.in_revision(data.decode(errors="surrogateescape"))
        before = before.write(manifest, text.encode(errors="surrogateescape"))
    return replace(outcome, plan=replace(outcome.plan, actions=actions, findings=findings, before=before))


def _read_base(base: str, file: Path, env: Variables, scratch: Path) -> tuple[Setup | None, list[Finding]]:
    """Read the base of `file`: another file, or else `file` itself at a git revision, which is copied to `scratch`.

    Its relative sources start at the folder of `file`, since a base is mostly a copy that was written somewhere else.
    """
    file = file.absolute()
    path = Path(base)
    revision = None
    if not path.exists() or path.is_dir():
        revision = git.find_revision(file.parent, base)
        # A base file is missing in the change that adds the set-up file. A missing revision is always a mistake.
        if revision is None and path.suffix.lower() not in _SETUP_SUFFIXES:
            raise NO_SUCH_BASE.refusal(path=base)
    try:
        if revision:
            path = revision.copy(file, scratch)
            revision.copy(read.lock_beside(file), scratch)
        parsed = read.parse(path) if path.exists() else None
        if not parsed or parsed.value is None or parsed.value is MISSING:
            return None, [NO_BASE(path=path)]
        setup = read.Reader(parsed, file.parent, env).setup()
    except Refusal as refusal:
        return None, [_unusable(path, refusal)]
    if revision is None:
        return setup, []
    old_plugins = [_at_revision(entry, revision, file, scratch) for entry in setup.plugins]
    old_presets = [_at_revision(entry, revision, file, scratch) for entry in setup.presets]
    return replace(setup, plugins=old_plugins, presets=old_presets), []


def _at_revision(entry: Entry, revision: git.Revision, file: Path, scratch: Path) -> Entry:
    """Point a local source to its old content. One that has not changed keeps its path, and so is no change."""
    source = entry.source
    own_files = (file, read.lock_beside(file))
    if isinstance(source, Folder) and revision.has_changed(source.path, but_for=own_files):
        return replace(entry, source=replace(source, path=revision.copy(source.path, scratch)))
    if isinstance(source, Archive) and isinstance(source.location, Path) and revision.has_changed(source.location):
        return replace(entry, source=replace(source, location=revision.copy(source.location, scratch)))
    return entry


def _set_up(new: Profile, setup: Setup | None, resolver: Resolver, consent: Consent, locked: bool) -> list[Finding]:
    """Write `new`, in a scratch home, with a base applied. No script runs.

    The change may be the very fix for the base, so what fails is left out.
    """
    profile = new
    notes = []
    while setup:
        blame = Blame(setup, new.layout)
        path = Path(setup.file.path)
        try:
            has_lock = locked and read.lock_beside(path).exists()
            profile = syncing.synced(new, blame, resolver, consent, prune=True, locked=has_lock)
            break
        except Refusal as refusal:
            causes = {finding.at: finding.message for finding in map(blame.place, refusal.findings)}
            failed = [entry for entry in (*setup.plugins, *setup.presets) if entry.at in causes]
            if not failed:
                notes = [_unusable(path, refusal)]
                break
            for entry in failed:
                notes.append(BASE_ITEM_LEFT_OUT(place=entry.at, cause=causes[entry.at]))
            kept_plugins = [entry for entry in setup.plugins if entry not in failed]
            kept_presets = [entry for entry in setup.presets if entry not in failed]
            setup = replace(setup, plugins=kept_plugins, presets=kept_presets)
    _write(profile)
    return notes


def _unusable(path: Path, refusal: Refusal) -> Finding:
    return BASE_UNUSABLE(path=path, cause=refusal.findings[0].message)


def _write(profile: Profile) -> None:
    """The packages are those that were fetched to be inspected. A lock file marks them as pnpm's."""
    layout = profile.layout
    for path, data in {layout.lock: _EMPTY_LOCK, **profile.edits}.items():
        if data is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    for stage in profile.packages.stages:
        filesystem.copy(stage, layout.node_modules)
    for name, planned in profile.installs.items():
        if planned and planned.package and not planned.stage:
            (layout.node_modules / name).parent.mkdir(parents=True, exist_ok=True)
            filesystem.link_folder(str(planned.package.real_root), layout.node_modules / name)
        if planned and planned.archive:
            (layout.folder / ARCHIVES).mkdir(exist_ok=True)
            shutil.copy(planned.archive, layout.folder / ARCHIVES)


class _Words:
    """Scratch folders are gone when the reader sees their paths, and a stand-in is no value that the reader wrote."""

    def __init__(self, layout: Layout, variables: Variables, copies: Path, revision: str) -> None:
        self.home = str(layout.home)
        self.variables = variables
        self.copies = copies
        self.revision = revision

    def path(self, text: str) -> str:
        return self.in_revision(text).replace(self.home, "$DSH_HOME")

    def in_revision(self, text: str) -> str:
        """Name the copy of a file as git would: REVISION:PATH."""
        for folder in (f"{self.copies}{os.sep}", f"{self.copies.as_posix()}/", str(self.copies)):
            text = text.replace(folder, f"{self.revision}:")
        return text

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

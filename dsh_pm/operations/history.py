"""List past changes, revert one, or go back to the state after one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from dsh_pm.changes import actions, plan
from dsh_pm.changes.actions import Action
from dsh_pm.changes.plan import Plan
from dsh_pm.diagnostics.finding import ERROR, INFO, Diagnostic, Finding, first_few
from dsh_pm.language import _
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.pnpm import lock_file
from dsh_pm.profile import history as records
from dsh_pm.profile import states
from dsh_pm.profile.history import Entry, Snapshot
from dsh_pm.profile.model import Profile
from dsh_pm.system import cache
from dsh_pm.transaction import journal
from dsh_pm.transaction import restore as restoring
from dsh_pm.transaction import undo as undoing

_MAX_NAMES = 3

CHANGED_OUTSIDE = Diagnostic(
    "changed-outside",
    INFO,
    message="what was changed outside dshpm stays: {names}",
    hint="If you meant to take that back instead, run 'dshpm restore {id}'.",
    explanation="Another program or a person has changed the profile since dshpm last did. A plain `undo` takes back "
    "only dshpm's own change. `dshpm history` shows the other changes, and `dshpm restore` takes them back.",
)
NOT_THE_LAST_CHANGE = CHANGED_OUTSIDE.variant(
    "the profile was changed outside dshpm ({names}), and undo would take back change {id} instead: {summary}",
    "To take back what was changed outside, run 'dshpm restore'. To undo change {id}, run 'dshpm undo {id}'.",
    ERROR,
)


class ChangeFields(TypedDict):
    id: int
    time: str
    summary: str
    undone: bool
    folder: str
    outside: bool


def history(session: Session) -> tuple[list[ChangeFields], list[Finding]]:
    """Return the entries, newest first, and a warning for each record that cannot be read."""
    _keep_lost_default(session)
    entries = _entries(session.open())
    undone = records.undone(entries)
    changes = []
    warnings = []
    for record in entries:
        if isinstance(record, Snapshot):
            changes.append(_fields(record, undone))
        elif record.finding not in session.notices:
            warnings.append(record.finding.as_warning())
    changes.reverse()
    return changes, warnings


def entry(session: Session, change_id: int) -> tuple[ChangeFields, Plan]:
    _keep_lost_default(session)
    profile = session.open()
    entries = _entries(profile)
    snapshot = records.usable(records.find(profile.layout, entries, change_id))
    return _fields(snapshot, records.undone(entries)), _replay(profile, snapshot)


def _keep_lost_default(session: Session) -> None:
    """A default profile that is gone is still the one meant, if no other profile has been changed since."""
    if session.options.profile is not None:
        return
    default = session.assumed_layout
    last = None if default.folder.exists() else records.last_change(default)
    if last is None:
        return
    for other in default.others():
        theirs = records.last_change(other)
        if theirs and theirs.record["time"] > last.record["time"]:
            return
    session.suggested_profile = default.name


def _entries(profile: Profile, until_now: bool = True) -> list[Entry]:
    """Return the entries, and last what others have changed since. A profile that was deleted still has them."""
    entries = records.entries(profile.layout)
    if not entries:
        profile.require_existing()
    outside = journal.unrecorded(profile.layout) if until_now else None
    if outside:
        entries.append(outside)
    return entries


def _fields(entry: Snapshot, undone: set[int]) -> ChangeFields:
    return {
        "id": entry.id,
        "time": entry.record["time"],
        "summary": f"undo {entry.undoes}" if entry.undoes else entry.summary,
        "undone": entry.id in undone,
        "folder": str(entry.folder),
        "outside": entry.is_outside,
    }


def _replay(profile: Profile, snapshot: Snapshot) -> Plan:
    """Return a plan that shows what a past change did."""
    layout = profile.layout
    if snapshot.is_removal:
        return Plan(profile, profile, {}, (Action("remove-profile", layout.name, str(layout.folder)),))
    old = {path: snapshot.read("before", path) for path in snapshot.paths}
    new = {path: snapshot.read("after", path) for path in snapshot.paths}

    done = []
    if old.get(layout.manifest, b"") is None and new[layout.manifest] is not None:
        done.append(actions.creation(layout, has_patch_file=old.get(layout.patch, b"") is not None))
        for path, data in layout.template(profile.host.template(layout.name)).items():
            if not old.get(path):
                old[path] = data
    before = replace(profile, edits=old)
    after = replace(profile, edits=new)
    files = {path: (old[path], new[path]) for path in new if old[path] != new[path]}
    done += _packages(snapshot, before, after)
    told = {action.name for action in done}
    for action in actions.describe(before, after, files):
        # Versions and bundles' overrides are read from what is installed today.
        if action.kind not in ("create-profile", "override-row") and (action.at or action.name not in told):
            done.append(replace(action, version=None))
    done += undoing.moved_files(snapshot.record.get("moved_aside", ()), snapshot.record.get("brought_back", ()))
    return Plan(before, after, files, tuple(done))


def _packages(snapshot: Snapshot, before: Profile, after: Profile) -> Iterator[Action]:
    state = states.load(snapshot)
    lock = after.layout.lock
    if state:
        versions = state["packages"]
    else:
        versions = dict.fromkeys(after.manifest.specs) | lock_file.versions(after.yaml(lock).value)
    indirect = lock_file.package_names(after.read(lock)) | lock_file.package_names(before.read(lock))
    for name, was in snapshot.record["packages"].items():
        old_spec = before.manifest.specs.get(name)
        spec = after.manifest.specs.get(name)
        version = versions.get(name)
        if name in indirect and not (old_spec or spec):
            continue
        if name not in versions or (old_spec and not spec and not after.manifest_file.error):
            yield Action("uninstall", name, old_spec or _("taken out of node_modules"), was)
        elif was and spec and old_spec and (was, old_spec) != (version, spec):
            previous = was if was != version else old_spec
            yield Action("update", name, _("{spec} (was {previous})").format(spec=spec, previous=previous), version)
        else:
            yield Action("reinstall" if was else "install", name, spec or _("copied in by hand"), version)


def undo(session: Session, change_id: int | None = None) -> change.Outcome:
    _keep_lost_default(session)
    with ExitStack() as stack:

        def scratch() -> Path:
            return stack.enter_context(cache.temporary("undo"))

        def make(profile: Profile) -> Plan:
            entries = _entries(profile)
            undo_plan = undoing.undo(profile, entries, change_id, scratch)
            if change_id is None and undo_plan.undoes:
                own = records.find(profile.layout, entries, undo_plan.undoes)
                return _check_outside_changes(session, undo_plan, own, entries)
            return undo_plan

        return change.run(session, "undo", make)


def _check_outside_changes(session: Session, undo_plan: Plan, own: Entry, entries: list[Entry]) -> Plan:
    """A plain undo passes over what others changed, which may be just what the user wants to take back."""
    outside = entries[-1]
    if not (isinstance(own, Snapshot) and isinstance(outside, Snapshot) and outside.is_outside):
        return undo_plan
    names = changed_names(outside)
    refusal = NOT_THE_LAST_CHANGE.refusal(names=names, id=own.id, summary=own.summary)
    ask = session.options.ask
    if ask and not session.options.dry_run:
        text = _("The profile was changed outside dshpm: {names}").format(names=names)
        text += "\n" + _("To take that back: {command}").format(command=own.layout.command("restore"))
        question = _("Undo change {id} ({summary}) instead?").format(id=own.id, summary=own.summary)
        if not ask(text, question):
            raise refusal
    elif _has_errors_from_outside(undo_plan, [*outside.record["errors"], *own.record["errors"]]):
        raise refusal
    return change.add_findings(undo_plan, CHANGED_OUTSIDE(names=names, id=entries[-2].id))


def _has_errors_from_outside(undo_plan: Plan, old_errors: list[str]) -> bool:
    """Tell whether an error came with the outside changes, and would still be there after the undo."""
    if isinstance(undo_plan, plan.FolderPlan):
        return False
    present = plan.errors(undo_plan.before)
    remaining = plan.added_errors(undo_plan.after, old_errors)
    return any(finding.key in present for finding in remaining)


def changed_names(entry: Snapshot) -> str:
    """Name the first few plugins and files that an entry changed."""
    names = [*entry.record["packages"], *(path.name for path in entry.changed_paths())]
    return first_few(list(dict.fromkeys(names)), _MAX_NAMES)


def restore(session: Session, change_id: int | None = None) -> change.Outcome:
    _keep_lost_default(session)
    with ExitStack() as stack:

        def make(profile: Profile) -> Plan:
            scratch = stack.enter_context(cache.temporary("restore"))
            entries = _entries(profile, until_now=change_id is not None)
            own = [entry.id for entry in entries if not entry.is_outside]
            if change_id is None and not own:
                raise restoring.NO_CHANGES.refusal(profile=profile.layout.name)
            wanted = own[-1] if change_id is None else change_id
            return restoring.restore(profile, entries, wanted, scratch, may_build=not session.options.dry_run)

        last = records.last_change(session.layout) if change_id is None else None
        return change.run(session, f"restore {last.id if last else change_id}", make)

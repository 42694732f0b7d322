"""List past changes, revert one, or go back to the state after one."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TypedDict

from dsh_pm.changes import actions
from dsh_pm.changes.actions import Action
from dsh_pm.changes.plan import Plan
from dsh_pm.diagnostics import history_codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.language import _
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.pnpm import lock_file
from dsh_pm.profile import history as records
from dsh_pm.profile import states
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.model import Profile
from dsh_pm.system import cache
from dsh_pm.transaction import restore as restoring
from dsh_pm.transaction import undo as undoing


class ChangeFields(TypedDict):
    id: int
    time: str
    summary: str
    undone: bool
    folder: str
    outside: bool


def history(session: Session) -> tuple[list[ChangeFields], list[Finding]]:
    """Return the entries, newest first, and a warning for each record that cannot be read."""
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
    profile = session.open()
    entries = _entries(profile)
    for record in entries:
        if record.id == change_id:
            snapshot = undoing.usable(record)
            return _fields(snapshot, records.undone(entries)), replay(profile, snapshot)
    raise history_codes.NO_SUCH_CHANGE.refusal(profile=profile.layout.name, id=change_id)


def _entries(profile: Profile) -> list[records.Snapshot | records.Unusable]:
    """A profile that was deleted still has its history, and can be restored from it."""
    return records.entries(profile.layout) or records.entries(profile.require_existing().layout)


def _fields(entry: records.Snapshot, undone: set[int]) -> ChangeFields:
    undoes = entry.record["undoes"]
    return {
        "id": entry.id,
        "time": entry.record["time"],
        "summary": f"undo {undoes}" if undoes else entry.summary,
        "undone": entry.id in undone,
        "folder": str(entry.folder),
        "outside": entry.is_outside,
    }


def replay(profile: Profile, snapshot: Snapshot) -> Plan:
    """Return a plan that shows what a past change did."""
    layout = profile.layout
    if records.is_removal(snapshot):
        return Plan(profile, profile, {}, (Action("remove-profile", layout.name, str(layout.folder)),))
    old = {}
    new = {}
    for name in snapshot.paths:
        old[layout.home / name] = snapshot.copy("before", name)
        new[layout.home / name] = snapshot.copy("after", name)

    done = []
    if old.get(layout.manifest, b"") is None and new[layout.manifest] is not None:
        done.append(Action("create-profile", layout.name, _("new profile in {folder}").format(folder=layout.folder)))
        for path, data in layout.template(profile.host.template(layout.name)).items():
            if not old.get(path):
                old[path] = data
    before = replace(profile, edits=old)
    after = replace(profile, edits=new)
    files = {path: (old[path], new[path]) for path in new if old[path] != new[path]}
    done += _packages(snapshot, before, after)
    told = {action.name for action in done}

    # The plugins and rows of a file that cannot be read did not come or go: they are unknown.
    unreadable = _unreadable(before) | _unreadable(after)
    known_edits = dict(old)
    readable_files = {}
    for path, contents in files.items():
        if path in unreadable:
            done.append(Action("edit-file", path.name, _("edited")))
            known_edits[path] = new[path]
        else:
            readable_files[path] = contents
    for action in actions.describe(replace(before, edits=known_edits), after, readable_files):
        # Versions and bundles' overrides are read from what is installed today.
        if action.kind not in ("create-profile", "override-row") and (action.at or action.name not in told):
            done.append(replace(action, version=None))
    done += undoing.moved_files(snapshot.record.get("moved_aside", ()), snapshot.record.get("brought_back", ()))
    return Plan(before, after, files, tuple(done))


def _unreadable(profile: Profile) -> set[Path]:
    paths = set()
    if profile.manifest_file.error:
        paths.add(Path(profile.manifest_file.path))
    for layer in profile.user_layers:
        if layer.file and layer.file.error:
            paths.add(Path(layer.file.path))
    return paths


def _packages(snapshot: Snapshot, before: Profile, after: Profile) -> Iterator[Action]:
    state = states.load(snapshot)
    lock = after.read(after.layout.lock)
    versions = state["packages"] if state else dict.fromkeys(after.manifest.specs) | records.locked_versions(lock)
    indirect = lock_file.package_names(lock) | lock_file.package_names(before.read(before.layout.lock))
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
    with ExitStack() as stack:

        def scratch() -> Path:
            return stack.enter_context(cache.temporary("undo"))

        def make(profile: Profile) -> Plan:
            of_folder = undoing.undo_folder(profile, change_id)
            return of_folder or undoing.undo(profile.require_existing(), change_id, scratch)

        return change.run(session, "undo", make)


def restore(session: Session, change_id: int | None = None) -> change.Outcome:
    with ExitStack() as stack:

        def make(profile: Profile) -> Plan:
            scratch = stack.enter_context(cache.temporary("restore"))
            return restoring.restore(profile, change_id, scratch, may_build=not session.options.dry_run)

        last = records.last_change(session.layout) if change_id is None else None
        return change.run(session, f"restore {last.id if last else change_id}", make)

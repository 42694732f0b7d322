"""An entry of the history as the plan that it once was, to show its actions and its diff."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from dsh_pm.dataclasses import replace
from dsh_pm.language import _
from dsh_pm.planning import actions
from dsh_pm.planning.actions import Action
from dsh_pm.planning.plan import Plan
from dsh_pm.pnpm import lock_file
from dsh_pm.profile import history, moves, states
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.model import Profile
from dsh_pm.rollback import undo


def replay(profile: Profile, snapshot: Snapshot) -> Plan:
    layout = profile.layout
    old = {layout.home / name: snapshot.copy("before", name) for name in snapshot.paths}
    new = {layout.home / name: snapshot.copy("after", name) for name in snapshot.paths}
    if moves.is_removal(snapshot):
        return Plan(profile, profile, {}, (Action("remove-profile", layout.name, str(layout.folder)),))
    found = []
    if old.get(layout.manifest, b"") is None and new[layout.manifest] is not None:
        found.append(Action("create-profile", layout.name, _("new profile in {folder}").format(folder=layout.folder)))
        old |= {
            path: data
            for path, data in layout.template(profile.host.template(layout.name)).items()
            if not old.get(path)
        }
    before, after = replace(profile, edits=old), replace(profile, edits=new)
    files = {path: (old[path], new[path]) for path in new if old[path] != new[path]}
    found += _packages(snapshot, before, after)
    told = {action.name for action in found}
    # The plugins and rows of a file that cannot be read did not come or go: they are unknown.
    unreadable = [path for path in files if path in (*_unreadable(before), *_unreadable(after))]
    found += [Action("edit-file", path.name, _("edited")) for path in unreadable]
    known = replace(before, edits=old | {path: new[path] for path in unreadable})
    for action in actions.describe(known, after, {path: files[path] for path in files if path not in unreadable}):
        # Versions and bundles' overrides are read from what is installed today.
        if action.kind not in ("create-profile", "override-row") and (action.at or action.name not in told):
            found.append(replace(action, version=None))
    found += undo.moved_files(snapshot.record.get("moved_aside", ()), snapshot.record.get("brought_back", ()))
    return Plan(before, after, files, tuple(found))


def _unreadable(profile: Profile) -> list[Path]:
    read = (profile.manifest_file, *(layer.file for layer in profile.user_layers))
    return [Path(file.path) for file in read if file and file.error]


def _packages(snapshot: Snapshot, before: Profile, after: Profile) -> Iterator[Action]:
    state, lock = states.load(snapshot), after.read(after.layout.lock)
    versions = state["packages"] if state else dict.fromkeys(after.manifest.specs) | history.locked_versions(lock)
    indirect = lock_file.package_names(lock) | lock_file.package_names(before.read(before.layout.lock))
    for name, was in snapshot.record["packages"].items():
        old_spec, spec, version = before.manifest.specs.get(name), after.manifest.specs.get(name), versions.get(name)
        if name in indirect and not (old_spec or spec):
            continue
        if name not in versions or (old_spec and not spec and not after.manifest_file.error):
            yield Action("uninstall", name, old_spec or _("taken out of node_modules"), was)
        elif was and spec and old_spec and (was, old_spec) != (version, spec):
            previous = was if was != version else old_spec
            yield Action("update", name, _("{spec} (was {previous})").format(spec=spec, previous=previous), version)
        else:
            yield Action("reinstall" if was else "install", name, spec or _("copied in by hand"), version)

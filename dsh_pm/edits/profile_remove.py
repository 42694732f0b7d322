"""Removing a profile, and undoing a removal or a copy."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dsh_pm.diagnostics import history as history_codes
from dsh_pm.diagnostics import profiles as codes
from dsh_pm.edits import undo as undoing
from dsh_pm.edits.actions import Action
from dsh_pm.edits.folder_plan import FolderPlan
from dsh_pm.formats.merge import Conflict
from dsh_pm.formats.values import MISSING, TextError
from dsh_pm.host.model import PresetForm
from dsh_pm.language import _
from dsh_pm.presets import remove as preset_remove
from dsh_pm.profile import fingerprints, history, links, modules, moves, receipts
from dsh_pm.profile.files import JsonFile, files_under
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins
from dsh_pm.system import desktop, filesystem


def remove(profile: Profile) -> FolderPlan:
    """No rule judges it, so that a broken profile can be removed."""
    layout, move = profile.layout, moves.leaving(profile.layout)
    if layout.name == desktop.PROFILE:
        raise codes.DESKTOP_PROFILE.refusal()
    _require_unused(profile)
    after = _without_presets(profile)
    for path in (layout.receipts, *files_under(fingerprints.folder(layout))):
        after = after.write(path, None)
    after = after.noting(codes.PROFILE_KEPT(folder=move.aside(layout)))
    actions = [Action("remove-profile", layout.name, str(layout.folder))]
    actions += [Action("uninstall", each.name, each.spec or "", each.version) for each in plugins(profile).values()]
    return folder_plan(profile, after, move, actions)


def folder_plan(before: Profile, after: Profile, move: moves.Move, actions: list[Action]) -> FolderPlan:
    layout = after.layout
    sides = {path: (before.disk.read(path), data) for path, data in after.edits.items()}
    files = {
        path: (old, new)
        for path, (old, new) in sides.items()
        if old != new and not (new is None and links.protecting(layout, path))
    }
    presets = dict.fromkeys(filter(None, map(layout.preset_of, files)))
    kind = "add-preset" if move.arrives else "remove-preset"
    actions = [*actions, *(Action(kind, name, str(layout.presets / name)) for name in presets)]
    return FolderPlan(before, after, files, tuple(actions), tuple(dict.fromkeys(after.notes)), move=move)


def require_free(layout: Layout) -> None:
    """The lock's own files do not count."""
    folder = layout.folder
    is_plain = folder.is_dir() and not filesystem.is_link(folder)
    if os.path.lexists(folder) and not (is_plain and all(map(layout.is_lock, folder.iterdir()))):
        raise codes.FOLDER_IN_THE_WAY.refusal(folder=folder)


def _require_unused(profile: Profile) -> None:
    layout = profile.layout
    if filesystem.is_link(layout.folder):
        return  # Only the link goes, and its files stay where they are.
    for other in layout.others():
        for what, path in _loaded_paths(Profile(other, profile.host)):
            if path.resolve().is_relative_to(layout.folder.resolve()):
                raise codes.PROFILE_IN_USE.refusal(other=other.name, what=what, name=layout.name, folder=layout.folder)


def _loaded_paths(profile: Profile) -> Iterator[tuple[str, Path]]:
    layout = profile.layout
    yield from ((path.name, path) for path in (layout.manifest, layout.patch))
    yield from ((name, each.package.root) for name, each in plugins(profile).items() if each.package)
    for row in profile.tree.rows:
        if row.origin.layer.is_users and row.is_on is not False and modules.is_path(row.module):
            yield row.module, modules.to_path(row.module, profile.file_of(row.origin.layer).parent)


def _without_presets(profile: Profile) -> Profile:
    layout = profile.layout
    # Such a host gives each preset folder to every profile, whichever installed it.
    is_shared = profile.host.preset_form is PresetForm.FOLDER and bool(layout.others())
    for preset_id in preset_uses(profile.json(layout.preset_receipts), layout.name):
        if is_shared:
            use = ("presets", preset_id, "profiles", layout.name)
            profile = profile.with_receipt(layout.preset_receipts, use, MISSING)
        else:
            profile = preset_remove.release(profile, preset_id)
    return profile


def preset_uses(file: JsonFile, name: str) -> dict[str, receipts.PresetUse]:
    """The presets that a profile installed."""
    known = receipts.presets(file)
    return {preset_id: each["profiles"][name] for preset_id, each in known.items() if name in each.get("profiles", {})}


def undo(profile: Profile, wanted: int | None) -> FolderPlan | None:
    """None unless the change to undo moved the whole folder."""
    layout = profile.layout
    if not any(history.folder(layout).glob(f"*/{moves.FILE}")):
        return None
    snapshot = undoing.choose(profile, wanted)
    if not isinstance(snapshot, Snapshot):
        return None
    if not (move := moves.load(snapshot.folder, layout)):
        if not profile.exists and (last := history.last_change(layout)) and moves.is_removal(last.folder, layout):
            raise codes.REMOVED_BY.refusal(name=layout.name, id=last.id)
        return None
    if move.arrives and not profile.exists:
        return None
    made = _take_away(profile, snapshot) if move.arrives else _bring_back(profile, snapshot, move)
    note = history_codes.UNDO(id=snapshot.id, summary=snapshot.summary)
    return replace(made, undoes=snapshot.id, findings=(*made.findings, note))


def _take_away(profile: Profile, snapshot: Snapshot) -> FolderPlan:
    entries = history.entries(profile.layout)
    undone = history.undone(entries)
    later = [each for each in entries if isinstance(each, Snapshot) and each.id > snapshot.id and each.id not in undone]
    if any((each.folder / history.DONE).exists() and not each.record["undoes"] for each in later):
        raise codes.LATER_CHANGES.refusal(id=snapshot.id, name=profile.layout.name)
    return remove(profile)


def _bring_back(profile: Profile, snapshot: Snapshot, move: moves.Move) -> FolderPlan:
    layout = profile.layout
    if profile.exists:
        raise codes.CREATED_AGAIN.refusal(name=layout.name, id=snapshot.id)
    require_free(layout)
    if not os.path.lexists(move.aside(layout)):
        raise codes.KEPT_FOLDER_GONE.refusal(folder=move.aside(layout))
    before = after = Profile(layout, profile.host, profile.disk)
    for name in snapshot.paths:
        if layout.folder not in (path := layout.home / name).parents:
            with suppress(Conflict, TextError):  # What was written there since is another profile's, and stays.
                old, new = snapshot.copy("before", name), snapshot.copy("after", name)
                after = after.write(path, undoing.reverted(path, old, new, after.read(path)))
    actions = [Action("create-profile", layout.name, _("is back in {folder}").format(folder=layout.folder))]
    return folder_plan(before, _with_presets_back(after, snapshot), move._replace(arrives=True), actions)


def _with_presets_back(profile: Profile, snapshot: Snapshot) -> Profile:
    """Other profiles may have added or removed presets meanwhile."""
    layout, path = profile.layout, profile.layout.preset_receipts
    old = JsonFile.of(snapshot.copy("before", layout.relative(path)))
    for preset_id, use in preset_uses(old, layout.name).items():
        if not profile.files_under(layout.presets / preset_id):
            profile = profile.with_receipt(path, ("presets", preset_id), MISSING).noting(
                codes.PRESET_GONE(id=preset_id)
            )
        elif preset_id not in preset_uses(profile.json(path), layout.name):
            receipt = receipts.presets(profile.json(path)).get(preset_id) or receipts.presets(old)[preset_id]
            users = {**receipt.get("profiles", {}), layout.name: use}
            profile = profile.with_receipt(path, ("presets", preset_id), {**receipt, "profiles": users})
    return profile

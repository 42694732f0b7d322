"""undo, for a change that copied or removed a whole profile."""

from __future__ import annotations

import os
from contextlib import suppress

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import history as history_codes
from dsh_pm.diagnostics import profiles as codes
from dsh_pm.edits import profile_remove
from dsh_pm.formats.merge import Conflict
from dsh_pm.formats.values import MISSING, TextError
from dsh_pm.language import _
from dsh_pm.planning import folder_plan
from dsh_pm.planning.actions import Action
from dsh_pm.planning.folder_plan import FolderPlan
from dsh_pm.profile import history, moves, receipts
from dsh_pm.profile.files import JsonFile
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.model import Profile
from dsh_pm.rollback import undo as undoing


def undo(profile: Profile, wanted: int | None) -> FolderPlan | None:
    """None unless the change to undo moved the whole folder."""
    layout = profile.layout
    snapshot = undoing.choose(profile, wanted)
    if not isinstance(snapshot, Snapshot):
        return None
    if not (move := moves.of(snapshot)):
        if not profile.exists and (last := history.last_change(layout)) and moves.is_removal(last):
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
    return profile_remove.remove(profile)


def _bring_back(profile: Profile, snapshot: Snapshot, move: moves.Move) -> FolderPlan:
    layout = profile.layout
    if profile.exists:
        raise codes.CREATED_AGAIN.refusal(name=layout.name, id=snapshot.id)
    folder_plan.require_free(layout)
    if not os.path.lexists(move.aside(layout)):
        raise codes.KEPT_FOLDER_GONE.refusal(folder=move.aside(layout))
    before = after = Profile(layout, profile.host, profile.disk)
    for name in snapshot.paths:
        if layout.folder not in (path := layout.home / name).parents:
            with suppress(Conflict, TextError):  # What was written there since is another profile's, and stays.
                old, new = snapshot.copy("before", name), snapshot.copy("after", name)
                after = after.write(path, undoing.reverted(path, old, new, after.read(path)))
    actions = [Action("create-profile", layout.name, _("is back in {folder}").format(folder=layout.folder))]
    made = folder_plan.make(before, _with_presets_back(after, snapshot), move._replace(arrives=True), actions)
    return replace(made, modes=undoing.old_modes(made, snapshot))


def _with_presets_back(profile: Profile, snapshot: Snapshot) -> Profile:
    """Other profiles may have added or removed presets meanwhile."""
    layout, path = profile.layout, profile.layout.preset_receipts
    old = JsonFile.of(snapshot.copy("before", layout.relative(path)))
    for preset_id, use in receipts.preset_uses(old, layout.name).items():
        if not profile.files_under(layout.presets / preset_id):
            profile = profile.with_receipt(path, ("presets", preset_id), MISSING).noting(
                codes.PRESET_GONE(id=preset_id)
            )
        elif preset_id not in receipts.preset_uses(profile.json(path), layout.name):
            receipt = receipts.presets(profile.json(path)).get(preset_id) or receipts.presets(old)[preset_id]
            users = {**receipt.get("profiles", {}), layout.name: use}
            profile = profile.with_receipt(path, ("presets", preset_id), {**receipt, "profiles": users})
    return profile

"""undo: revert one past change, and keep whatever happened to the same files since."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dsh_pm.changes import plan, profiles
from dsh_pm.changes.actions import Action
from dsh_pm.changes.plan import Plan
from dsh_pm.changes.remove import release_preset
from dsh_pm.diagnostics import general, history_codes
from dsh_pm.diagnostics.finding import INFO, WARNING, Diagnostic, Place, Refusal
from dsh_pm.diagnostics.plugin_codes import PROFILE_EXISTS
from dsh_pm.formats import ranges
from dsh_pm.formats.merge import Conflict
from dsh_pm.formats.values import MISSING, TextError
from dsh_pm.language import _
from dsh_pm.pnpm import state
from dsh_pm.profile import history, receipts
from dsh_pm.profile.files import JsonFile, by_names_on_disk
from dsh_pm.profile.history import Entry, Snapshot
from dsh_pm.profile.layout import broken_link_warning, kept_link_warning, protecting_link
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Install
from dsh_pm.profile.store import Damaged, Item
from dsh_pm.system import filesystem
from dsh_pm.transaction import restore_packages
from dsh_pm.transaction.revert import old_mode, revert_edit, shared_presets

FAULTS_RETURN = Diagnostic(
    "faults-return",
    WARNING,
    message="this undoes a rescue, so the faults that it fixed return, and DSH may not start",
    hint="'dshpm rescue' fixes them again.",
    explanation="`undo` puts back the profile as it was before `rescue`, with the faults that kept DSH from starting.",
)
UNDO = Diagnostic(
    "undo",
    INFO,
    message="undoes change {id}: {summary}",
    hint="",
    explanation="This is the change that is being undone. There is nothing to fix.",
)
NOTHING_TO_UNDO = general.UNCHANGED.variant("there is no change to undo")
ALREADY_UNDONE = general.UNCHANGED.variant("change {id} is already undone")
CREATED_AGAIN = PROFILE_EXISTS.variant(
    "the removed profile cannot come back, because there is a new profile '{name}'",
    "Run 'dshpm profile remove {name}', and then 'dshpm undo {id} -p {name}'.",
)
KEPT_FOLDER_GONE = history_codes.DAMAGED_CHANGE.variant(
    "the removed profile cannot come back, because its files are no longer in {folder}",
    "If you moved that folder, move it back.",
)
LATER_CHANGES = history_codes.UNDO_CONFLICT.variant(
    "undoing change {id} would remove profile {name}, which has been changed since",
    "Undo the later changes first, or run 'dshpm profile remove {name}'.",
)
REMOVED_BY = history_codes.UNDO_CONFLICT.variant(
    "profile {name} was removed by change {id}", "To bring it back, run 'dshpm undo {id} -p {name}'."
)
PRESET_GONE = general.NOT_FOUND.variant(
    "the preset '{id}' was removed from the home later than this profile",
    "Add it again with 'dshpm preset add'.",
    WARNING,
)


def undo(profile: Profile, entries: Sequence[Entry], wanted: int | None, scratch: Callable[[], Path]) -> Plan:
    """Plan the undo of a change. `scratch` makes an empty folder that lasts until the plan is applied."""
    layout = profile.layout
    undone = history.undone(entries)
    # Each plain undo goes further back. A damaged record is not passed over, since the user may mean that change.
    standing = [entry for entry in entries if not (entry.id in undone or entry.undoes or entry.is_outside)]
    if wanted in undone or (wanted is None and not standing):
        note = ALREADY_UNDONE(id=wanted) if wanted else NOTHING_TO_UNDO()
        return plan.make(profile, profile.require_existing().noting(note))
    snapshot = history.usable(standing[-1] if wanted is None else history.find(layout, entries, wanted))

    move = snapshot.move
    if move and not move.arrives:
        made = _bring_back(profile, snapshot, move)
    elif move and profile.exists:
        if any(isinstance(entry, Snapshot) and entry.id > snapshot.id for entry in standing):
            raise LATER_CHANGES.refusal(id=snapshot.id, name=layout.name)
        made = profiles.remove(profile)
    else:
        last = None if move or profile.exists else history.last_change(layout)
        if last and last.is_removal:
            raise REMOVED_BY.refusal(name=layout.name, id=last.id)
        made = _undo_in_place(profile.require_existing(), snapshot, _replaced_packages(snapshot, scratch))
    notes = [UNDO(id=snapshot.id, summary=snapshot.summary)]
    if snapshot.record.get("rescue"):
        notes.append(FAULTS_RETURN())
    made = replace(made, undoes=snapshot.id, modes=_old_modes(made, snapshot), findings=(*notes, *made.findings))
    if made.changed or not profile.exists:
        return made
    # Without an entry, each plain undo would stop at this change.
    errors = plan.errors(profile)
    manifest = profile.read(layout.manifest)
    action = Action("record", layout.name, _("no file changes, and the change counts as undone"))
    files = {layout.manifest: (manifest, manifest)}
    return replace(made, files=files, actions=(action,), old_errors=errors, new_errors=errors)


def _replaced_packages(snapshot: Snapshot, scratch: Callable[[], Path]) -> Path:
    """Return a folder with the packages that the change replaced. Refuse if a copy that must come back is damaged."""
    folder = scratch() if snapshot.record["replaced"] else snapshot.backup
    try:
        for item in snapshot.record.get("moved_aside", {}).values():
            snapshot.store.check(item)
        for name, item in snapshot.record["replaced"].items():
            snapshot.store.extract(item, folder / name)
    except Damaged as error:
        raise Refusal(history.damaged(snapshot.folder, str(error)).as_error()) from None
    return folder


def _old_modes(made: Plan, snapshot: Snapshot) -> dict[Path, int]:
    """Return the modes that go back with the files. A mode that the user has set since the change stays."""
    modes = {}
    for path, (now, data) in made.files.items():
        mode = old_mode(snapshot, path, data)
        if mode and (now is None or filesystem.mode_of(path) == snapshot.mode("after", path)):
            modes[path] = mode
    return modes


def moved_files(leaving: Iterable[str], returning: Iterable[str]) -> list[Action]:
    actions = []
    for name in leaving:
        actions.append(Action("edit-file", name, _("moved into the history"), own_sign="-"))
    for name in returning:
        actions.append(Action("edit-file", name, _("back from the history"), own_sign="+"))
    return actions


def _undo_in_place(profile: Profile, snapshot: Snapshot, packages: Path) -> Plan:
    """Plan the edits and installs. `packages` holds what the change replaced."""
    layout = profile.layout
    old = {path: snapshot.read("before", path) for path in snapshot.paths}
    has_same_lock = profile.read(layout.lock) == snapshot.read("after", layout.lock)
    keeps_lock = layout.lock in old and not has_same_lock
    if keeps_lock:
        del old[layout.lock]
    # The packages that a restore replaced fit until pnpm installs something.
    if snapshot.record.get("exact") and has_same_lock and profile.manifest.specs == snapshot.specs("after"):
        # No template stands in for a deleted profile.
        after, returning = _revert_files(replace(profile, edits={}), snapshot, old)
        made = _exact_plan(profile, after, snapshot, packages)
    else:
        if old.get(layout.manifest, b"") is None:
            # A profile that the change created stays, as DSH would have created it.
            for path, data in layout.template(profile.host.template(layout.name)).items():
                if old.get(path, b"") is None:
                    old[path] = data
        after, returning = _revert_files(profile, snapshot, old)
        made = _pnpm_plan(profile, after, snapshot, packages, keeps_lock)
        is_old_manifest = made.after.read(layout.manifest) == old.get(layout.manifest)
        made = replace(made, restores_lock=is_old_manifest and not keeps_lock)

    # What has the name of a returning file now moves into the history, as does what the change brought back.
    names = dict.fromkeys([*snapshot.record.get("brought_back", ()), *returning])
    leaving = [name for name in names if os.path.lexists(layout.home / name)]
    return replace(
        made,
        actions=(*made.actions, *moved_files(leaving, returning)),
        moves_aside=tuple(layout.home / name for name in leaving),
        brings_back={layout.home / name: item for name, item in returning.items()},
    )


def _revert_files(
    profile: Profile, snapshot: Snapshot, old: dict[Path, bytes | None]
) -> tuple[Profile, dict[str, Item]]:
    """Take the change's edits out of the files. Also return the files that come back whole from the history."""
    layout = profile.layout
    returning = dict(snapshot.record.get("moved_aside", {}))
    shared = shared_presets(snapshot, profile.read)
    for path, data in by_names_on_disk(layout.presets, old).items():
        new = snapshot.read("after", path)
        if data == new or layout.preset_of(path) in shared:
            continue
        if data is None and (link := protecting_link(layout, path)):
            profile = profile.noting(kept_link_warning(link))
            continue
        broken = broken_link_warning(layout, path)
        if broken:
            raise Refusal(broken.as_error())
        try:
            profile = profile.write(path, revert_edit(path, data, new, profile.read(path)))
        except (Conflict, TextError) as clash:
            item = snapshot.item("before", path)
            # DSH writes to these whenever it starts, so the edit of a rescue can seldom be merged.
            if item and snapshot.record.get("rescue") and path in layout.private_files and not filesystem.is_link(path):
                returning[layout.relative(path)] = item
            elif layout.records not in path.parents:
                conflict = history_codes.UNDO_CONFLICT(name=path.name, id=snapshot.id, place=clash, at=Place(path))
                raise Refusal(conflict) from None
    # These stay for their other users, and this profile only stops using them.
    for preset_id, receipt in shared.items():
        profile = profile.with_receipt(layout.preset_receipts, ("presets", preset_id), receipt)
        profile = release_preset(profile, preset_id)
    return profile, returning


def _pnpm_plan(before: Profile, after: Profile, snapshot: Snapshot, packages: Path, keeps_lock: bool) -> Plan:
    """Plan to install the old versions again. `after` has the files reverted."""
    specs_left = snapshot.specs("after")
    added = specs_left.keys() - snapshot.specs("before").keys()
    installs: dict[str, Install | None] = {}
    for name, version in snapshot.record["packages"].items():
        if name in added and after.manifest.specs.get(name) == specs_left[name]:
            # It is off now, so its line has moved, and the merge has missed it.
            after = after.with_manifest(after.manifest.unlist(name).drop(name))
        spec = after.manifest.specs.get(name)
        # Without the old lock file, the old range alone might bring another version.
        is_pinned = keeps_lock and version not in (None, spec) and spec is not None and ranges.is_range(spec)
        copy = packages / name
        if name in snapshot.record["replaced"] and (copy / "package.json").is_file() and not filesystem.is_link(copy):
            installs[name] = Install(None, version, is_pinned=is_pinned, hand_copy=copy)
        elif spec is None:
            installs[name] = None
        elif version is not None or spec != before.manifest.specs.get(name, spec):
            installs[name] = Install(None, version, is_pinned=is_pinned)
    after = restore_packages.keeping_hand_copies(before, after, installs)
    tolerated = plan.tolerating(after, snapshot.record["errors"])
    if snapshot.record.get("rescue"):
        # A file that could not be read hid the faults behind it, so the record does not list them all.
        tolerated += plan.errors(after)
    return plan.make(before, after, tolerated=tolerated)


def _exact_plan(before: Profile, after: Profile, snapshot: Snapshot, packages: Path) -> Plan:
    """Plan to bring the packages back as they were, even broken. `after` has the files reverted."""
    pnpm = snapshot.record["pnpm"]
    installs: dict[str, Install | None] = {}
    for name in snapshot.record["packages"]:
        if name in snapshot.record["replaced"]:
            installs[name] = plan.install(before, name, packages / name)
        elif pnpm and name in pnpm["present"]:
            raise Refusal(history.damaged(snapshot.folder, str(Damaged.of(name))).as_error())
        elif os.path.lexists(before.layout.node_modules / name):
            installs[name] = None
    after = restore_packages.name_lost_files(restore_packages.keeping_hand_copies(before, after, installs))
    is_as_left = all(before.read(path) == snapshot.read("after", path) for path in snapshot.paths)
    tolerated = plan.errors(after) if is_as_left else plan.tolerating(after, snapshot.record["errors"])
    # If node_modules did not exist, `packages` has none of pnpm's files, and they go.
    pnpm_files = packages if pnpm and state.BIN in pnpm["arriving"] else None
    return plan.make_exact(before, after, tolerated, pnpm_files)


def _bring_back(profile: Profile, snapshot: Snapshot, move: history.Move) -> Plan:
    layout = profile.layout
    if profile.exists:
        raise CREATED_AGAIN.refusal(name=layout.name, id=snapshot.id)
    plan.require_free(layout)
    if not os.path.lexists(move.aside(layout)):
        raise KEPT_FOLDER_GONE.refusal(folder=move.aside(layout))
    before = after = Profile(layout, profile.host, profile.disk)
    for path in snapshot.paths:
        if layout.folder not in path.parents:
            with suppress(Conflict, TextError):  # What was written there since is another profile's, and stays.
                data = revert_edit(path, snapshot.read("before", path), snapshot.read("after", path), after.read(path))
                after = after.write(path, data)
    actions = [Action("create-profile", layout.name, _("is back in {folder}").format(folder=layout.folder))]
    return plan.make_folder_plan(before, _with_presets_back(after, snapshot), move._replace(arrives=True), actions)


def _with_presets_back(profile: Profile, snapshot: Snapshot) -> Profile:
    """Record the profile as a user of its presets again. Others may have added or removed presets meanwhile."""
    layout = profile.layout
    path = layout.preset_receipts
    old = JsonFile.of(snapshot.read("before", path))
    for preset_id, use in receipts.preset_uses(old, layout.name).items():
        if not profile.files_under(layout.presets / preset_id):
            profile = profile.with_receipt(path, ("presets", preset_id), MISSING).noting(PRESET_GONE(id=preset_id))
        elif preset_id not in receipts.preset_uses(profile.json(path), layout.name):
            receipt = receipts.presets(profile.json(path)).get(preset_id) or receipts.presets(old)[preset_id]
            profile = profile.with_receipt(path, ("presets", preset_id), receipts.with_use(receipt, layout.name, use))
    return profile

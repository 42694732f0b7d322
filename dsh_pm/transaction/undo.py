"""undo: revert one past change, and keep whatever happened to the same files since."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dsh_pm.changes import plan, profiles
from dsh_pm.changes.actions import Action
from dsh_pm.changes.plan import FolderPlan
from dsh_pm.changes.remove import other_users, release_preset
from dsh_pm.diagnostics import general, history_codes
from dsh_pm.diagnostics.finding import INFO, WARNING, Diagnostic, Finding, Place, Refusal
from dsh_pm.diagnostics.plugin_codes import PROFILE_EXISTS
from dsh_pm.formats import ranges
from dsh_pm.formats.merge import Conflict
from dsh_pm.formats.values import MISSING, TextError
from dsh_pm.language import _
from dsh_pm.pnpm import state
from dsh_pm.profile import history, receipts
from dsh_pm.profile.files import JsonFile, by_names_on_disk
from dsh_pm.profile.history import Snapshot, Unusable
from dsh_pm.profile.installs import Install
from dsh_pm.profile.layout import broken_link_warning, kept_link_warning, protecting_link
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Manifest
from dsh_pm.profile.presets import Preset, presets
from dsh_pm.profile.store import Damaged, Item
from dsh_pm.system import filesystem
from dsh_pm.system.filesystem import PRIVATE
from dsh_pm.transaction import journal, restore_packages
from dsh_pm.transaction.revert import created_presets, revert_edit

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


def _choose(profile: Profile, wanted: int | None) -> Snapshot | Finding:
    """Return the change to undo. Without an id it is the last that still stands, so each undo goes further back."""
    entries = history.entries(profile.layout)
    if wanted is not None:
        entries = journal.entries_until_now(profile.layout)
    undone = history.undone(entries)
    if wanted in undone:
        return ALREADY_UNDONE(id=wanted)
    if wanted is not None:
        for entry in reversed(entries):
            if entry.id == wanted:
                return usable(entry)
        raise history_codes.NO_SUCH_CHANGE.refusal(profile=profile.layout.name, id=wanted)
    for entry in reversed(entries):
        if entry.id in undone:
            continue
        # A damaged record is not passed over, since the user may mean just that change.
        if isinstance(entry, Unusable) or not (entry.record["undoes"] or entry.is_outside):
            return usable(entry)
    return NOTHING_TO_UNDO()


def usable(entry: Snapshot | Unusable) -> Snapshot:
    if isinstance(entry, Unusable):
        raise Refusal(entry.finding.as_error())
    damage = history.damage(entry)
    if damage:
        raise Refusal(damage.as_error())
    return entry


def undo(profile: Profile, wanted: int | None, scratch: Callable[[], Path]) -> plan.Plan:
    """Plan the undo of a change. `scratch` makes an empty folder that lasts until the plan is applied."""
    snapshot = _choose(profile, wanted)
    if isinstance(snapshot, Finding):
        return plan.make(profile, profile.noting(snapshot))
    packages = None
    try:
        for item in snapshot.record.get("moved_aside", {}).values():
            snapshot.store.check(item)
        if snapshot.record["replaced"]:
            packages = scratch()
            for name, item in snapshot.record["replaced"].items():
                snapshot.store.extract(item, packages / name)
    except Damaged as error:
        raise Refusal(history.damaged(snapshot.folder, str(error)).as_error()) from None
    rewritten = _rewritten_since_rescue(profile, snapshot)
    undo_plan = _plan(profile, snapshot, packages, rewritten)
    undo_plan = replace(undo_plan, undoes=snapshot.id, modes=_old_modes(undo_plan, snapshot))
    return _with_moved_files(undo_plan, snapshot, snapshot.record.get("moved_aside", {}) | rewritten)


def _rewritten_since_rescue(profile: Profile, snapshot: Snapshot) -> dict[str, Item]:
    """Return the old copies of rescued files that cannot be merged. DSH writes to these whenever it starts."""
    if not snapshot.record.get("rescue"):
        return {}
    rewritten = {}
    for name, item in snapshot.items("before").items():
        path = profile.layout.home / name
        if path not in profile.layout.private_files or filesystem.is_link(path):
            continue
        try:
            revert_edit(path, snapshot.copy("before", name), snapshot.copy("after", name), profile.read(path))
        except (Conflict, TextError):
            rewritten[name] = item
    return rewritten


def _old_modes(undo_plan: plan.Plan, snapshot: Snapshot) -> dict[Path, int]:
    """Return the modes that go back with the files. A mode that the user has set since the change stays."""
    layout = undo_plan.after.layout
    modes = {}
    for path, (now, data) in undo_plan.files.items():
        name = layout.relative(path)
        if data is None or name not in snapshot.items("before"):
            continue
        old_mode = snapshot.mode("before", name)
        if now is None:
            modes[path] = old_mode or PRIVATE
        elif (
            old_mode
            and filesystem.mode_of(path) == snapshot.mode("after", name)
            and data == snapshot.copy("before", name)
        ):
            # Where a later edit stays, it may hold a secret, so the file is not opened to others again.
            modes[path] = old_mode
    return modes


def _with_moved_files(undo_plan: plan.Plan, snapshot: Snapshot, returning: Mapping[str, Item]) -> plan.Plan:
    """Bring files back whole. What has their name now moves into the history, as does what the change brought back."""
    home = undo_plan.after.layout.home
    names = dict.fromkeys([*snapshot.record.get("brought_back", ()), *returning])
    leaving = [name for name in names if os.path.lexists(home / name)]
    return replace(
        undo_plan,
        actions=(*undo_plan.actions, *moved_files(leaving, returning)),
        moves_aside=tuple(home / name for name in leaving),
        brings_back={home / name: item for name, item in returning.items()},
    )


def moved_files(leaving: Iterable[str], returning: Iterable[str]) -> list[Action]:
    actions = []
    for name in leaving:
        actions.append(Action("edit-file", name, _("moved into the history"), own_sign="-"))
    for name in returning:
        actions.append(Action("edit-file", name, _("back from the history"), own_sign="+"))
    return actions


def _plan(profile: Profile, snapshot: Snapshot, packages: Path | None, skipped: Container[str]) -> plan.Plan:
    """Plan the edits and installs. `packages` holds what the change replaced, and `skipped` files are not edited."""
    layout = profile.layout
    old = {layout.home / name: snapshot.copy("before", name) for name in snapshot.paths if name not in skipped}
    after = profile
    is_exact = _can_be_exact(profile, snapshot)
    if is_exact:
        after = replace(profile, edits={})  # Without the template that stands in for a deleted profile.
    elif layout.manifest in old and old[layout.manifest] is None:
        # A profile that the change created stays, as DSH would have created it.
        template = layout.template(profile.host.template(layout.name))
        for path in template:
            if path in old and old[path] is None:
                old[path] = template[path]
    lock_name = layout.relative(layout.lock)
    keeps_lock = layout.lock in old and profile.read(layout.lock) != snapshot.copy("after", lock_name)
    if keeps_lock:
        del old[layout.lock]
    after = _with_files_reverted(after, snapshot, old, _taken_up_by_others(profile, snapshot))
    after = after.noting(UNDO(id=snapshot.id, summary=snapshot.summary))
    if snapshot.record.get("rescue"):
        after = after.noting(FAULTS_RETURN())
    if is_exact:
        return _exact_plan(profile, after, snapshot, packages)
    after = _without_added(after, snapshot)
    after = after.with_installs(_installs(profile, after, snapshot, keeps_lock, packages))
    tolerated = plan.tolerating(after, snapshot.record["errors"])
    if snapshot.record.get("rescue"):
        # A file that could not be read hid the faults behind it, so the record does not list them all.
        tolerated += plan.errors(after)
    undo_plan = plan.make(profile, after, tolerated=tolerated)
    restores_lock = not keeps_lock and after.read(layout.manifest) == old.get(layout.manifest)
    return replace(undo_plan, restores_lock=restores_lock)


def _can_be_exact(profile: Profile, snapshot: Snapshot) -> bool:
    """Tell whether the packages that a restore replaced still fit, which they do until pnpm installs something."""
    if not snapshot.record.get("exact"):
        return False
    layout = profile.layout
    lock = snapshot.copy("after", layout.relative(layout.lock))
    manifest = snapshot.copy("after", layout.relative(layout.manifest))
    return profile.disk.read(layout.lock) == lock and profile.manifest.specs == Manifest.of(manifest).specs


def _with_files_reverted(
    profile: Profile, snapshot: Snapshot, old: Mapping[Path, bytes | None], shared: list[Preset]
) -> Profile:
    """Revert the files. The `shared` presets stay for their other users, and this profile only stops using them."""
    for path, data in by_names_on_disk(profile.layout.presets, old).items():
        if not any(preset.folder in path.parents for preset in shared):
            profile = _with_file_reverted(profile, snapshot, path, data)
    for preset in shared:
        profile = profile.with_receipt(profile.layout.preset_receipts, ("presets", preset.id), preset.receipt)
        profile = release_preset(profile, preset.id)
    return profile


def _with_file_reverted(profile: Profile, snapshot: Snapshot, path: Path, old: bytes | None) -> Profile:
    layout = profile.layout
    new = snapshot.copy("after", layout.relative(path))
    if old == new:
        return profile
    if old is None and (link := protecting_link(layout, path)):
        return profile.noting(kept_link_warning(link))
    broken = broken_link_warning(layout, path)
    if broken:
        raise Refusal(broken.as_error())
    try:
        return profile.write(path, revert_edit(path, old, new, profile.read(path)))
    except (Conflict, TextError) as clash:
        if layout.records in path.parents:
            return profile
        raise history_codes.UNDO_CONFLICT.refusal(name=path.name, id=snapshot.id, place=clash, at=Place(path)) from None


def _taken_up_by_others(profile: Profile, snapshot: Snapshot) -> list[Preset]:
    """Return the presets whose folder the change created, and which other profiles have come to use."""
    created = created_presets(snapshot, profile.layout)
    shared = []
    for preset in presets(profile).values():
        if preset.id in created and other_users(profile, preset):
            shared.append(preset)
    return shared


def _without_added(profile: Profile, snapshot: Snapshot) -> Profile:
    """Drop the packages that the change added. One that is off now has moved, and the merge misses it."""
    name = profile.layout.relative(profile.layout.manifest)
    old = Manifest.of(snapshot.copy("before", name)).specs
    new = Manifest.of(snapshot.copy("after", name)).specs
    for added in new.keys() - old.keys():
        if added in snapshot.record["packages"] and profile.manifest.specs.get(added) == new[added]:
            profile = profile.with_manifest(profile.manifest.unlist(added).drop(added))
    return profile


def _installs(
    before: Profile, after: Profile, snapshot: Snapshot, keeps_lock: bool, packages: Path | None
) -> dict[str, Install | None]:
    installs: dict[str, Install | None] = {}
    for name, version in snapshot.record["packages"].items():
        spec = after.manifest.specs.get(name)
        # Without the old lock file, the old range alone might bring another version.
        is_pinned = keeps_lock and version is not None and spec is not None and ranges.is_range(spec)
        is_pinned = is_pinned and spec != version
        if packages and (packages / name / "package.json").is_file() and not filesystem.is_link(packages / name):
            installs[name] = Install(None, version, is_pinned=is_pinned, hand_copy=packages / name)
        elif spec is None:
            installs[name] = None
        elif version is not None or (name in before.manifest.specs and spec != before.manifest.specs[name]):
            installs[name] = Install(None, version, is_pinned=is_pinned)
    return installs


def _exact_plan(before: Profile, after: Profile, snapshot: Snapshot, packages: Path | None) -> plan.Plan:
    """Plan to bring the packages back as they were, even broken. `after` has the files reverted."""
    layout = before.layout
    pnpm = snapshot.record["pnpm"]
    installs: dict[str, Install | None] = {}
    for name in snapshot.record["packages"]:
        if packages and name in snapshot.record["replaced"]:
            installs[name] = plan.install(before, name, packages / name)
        elif pnpm and name in pnpm["present"]:
            raise Refusal(history.damaged(snapshot.folder, str(Damaged.of(name))).as_error())
        elif os.path.lexists(layout.node_modules / name):
            installs[name] = None
    after = restore_packages.name_lost_files(after.with_installs(installs))
    is_as_left = all(before.read(layout.home / name) == snapshot.copy("after", name) for name in snapshot.paths)
    tolerated = plan.errors(after) if is_as_left else plan.tolerating(after, snapshot.record["errors"])
    pnpm_files = None
    if pnpm and state.BIN in pnpm["arriving"]:
        # If node_modules did not exist, nothing is kept, and pnpm's files go.
        pnpm_files = packages or snapshot.folder / history.BACKUP
    return plan.make_exact(before, after, tolerated, pnpm_files)


def undo_folder(profile: Profile, wanted: int | None) -> FolderPlan | None:
    """Plan the undo of a change that moved the whole folder. Return None for any other change."""
    layout = profile.layout
    snapshot = _choose(profile, wanted)
    if not isinstance(snapshot, Snapshot):
        return None
    move = history.move_of(snapshot)
    if not move:
        if not profile.exists:
            last = history.last_change(layout)
            if last and history.is_removal(last):
                raise REMOVED_BY.refusal(name=layout.name, id=last.id)
        return None
    if not move.arrives:
        undo_plan = _bring_back(profile, snapshot, move)
    elif profile.exists:
        undo_plan = _take_away(profile, snapshot)
    else:
        return None
    note = UNDO(id=snapshot.id, summary=snapshot.summary)
    return replace(undo_plan, undoes=snapshot.id, findings=(*undo_plan.findings, note))


def _take_away(profile: Profile, snapshot: Snapshot) -> FolderPlan:
    entries = history.entries(profile.layout)
    undone = history.undone(entries)
    for entry in entries:
        if not isinstance(entry, Snapshot) or entry.id <= snapshot.id or entry.id in undone:
            continue
        if (entry.folder / history.DONE).exists() and not entry.record["undoes"]:
            raise LATER_CHANGES.refusal(id=snapshot.id, name=profile.layout.name)
    return profiles.remove(profile)


def _bring_back(profile: Profile, snapshot: Snapshot, move: history.Move) -> FolderPlan:
    layout = profile.layout
    if profile.exists:
        raise CREATED_AGAIN.refusal(name=layout.name, id=snapshot.id)
    plan.require_free(layout)
    if not os.path.lexists(move.aside(layout)):
        raise KEPT_FOLDER_GONE.refusal(folder=move.aside(layout))
    before = after = Profile(layout, profile.host, profile.disk)
    for name in snapshot.paths:
        path = layout.home / name
        if layout.folder in path.parents:
            continue
        with suppress(Conflict, TextError):  # What was written there since is another profile's, and stays.
            old = snapshot.copy("before", name)
            new = snapshot.copy("after", name)
            after = after.write(path, revert_edit(path, old, new, after.read(path)))
    actions = [Action("create-profile", layout.name, _("is back in {folder}").format(folder=layout.folder))]
    undo_plan = plan.make_folder_plan(before, _with_presets_back(after, snapshot), move._replace(arrives=True), actions)
    return replace(undo_plan, modes=_old_modes(undo_plan, snapshot))


def _with_presets_back(profile: Profile, snapshot: Snapshot) -> Profile:
    """Record the profile as a user of its presets again. Others may have added or removed presets meanwhile."""
    layout = profile.layout
    path = layout.preset_receipts
    old = JsonFile.of(snapshot.copy("before", layout.relative(path)))
    for preset_id, use in receipts.preset_uses(old, layout.name).items():
        if not profile.files_under(layout.presets / preset_id):
            profile = profile.with_receipt(path, ("presets", preset_id), MISSING).noting(PRESET_GONE(id=preset_id))
        elif preset_id not in receipts.preset_uses(profile.json(path), layout.name):
            receipt = receipts.presets(profile.json(path)).get(preset_id) or receipts.presets(old)[preset_id]
            users = {**receipt.get("profiles", {}), layout.name: use}
            profile = profile.with_receipt(path, ("presets", preset_id), {**receipt, "profiles": users})
    return profile

"""restore: the profile as it was right after a change, whatever has happened since."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dsh_pm.changes import activate, plan
from dsh_pm.changes.actions import Action
from dsh_pm.changes.remove import release_preset
from dsh_pm.diagnostics import history_codes
from dsh_pm.diagnostics.finding import ERROR, Place, Refusal
from dsh_pm.diagnostics.history_codes import NOT_FETCHED, SHARED_HOME_PATCH
from dsh_pm.formats.values import MAX_BYTES, MISSING
from dsh_pm.language import _
from dsh_pm.profile import history, presets, receipts, states
from dsh_pm.profile.files import JsonFile, by_names_on_disk, files_under
from dsh_pm.profile.history import Entry, Snapshot
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.receipts import PresetReceipt
from dsh_pm.profile.store import Damaged, Item, Store
from dsh_pm.system import filesystem
from dsh_pm.system.filesystem import PRIVATE
from dsh_pm.transaction import restore_packages

Contents = Mapping[Path, bytes | None]

NO_STATE_AFTER_REMOVAL = history_codes.UNDO_CONFLICT.variant(
    "change {id} removed profile {name}, so it left nothing to restore",
    "Give the ID of another entry, or undo the removal with 'dshpm undo {id} -p {name}'.",
)
NO_CHANGES = history_codes.NO_SUCH_CHANGE.variant(
    "dshpm has not changed profile {profile} yet, so it has no state to go back to",
    "If DSH does not start, run 'dshpm rescue'.",
)
SHARED_PRESET = SHARED_HOME_PATCH.variant(
    "missing or unreadable files of preset {id} are restored, and these profiles also use it: {profiles}"
)
_MOVE_IT = "Move it away, then run the restore again."
FOLDER_IN_THE_WAY = NOT_FETCHED.variant("{name} cannot be restored, because a folder has its name", _MOVE_IT, ERROR)
FILE_IN_THE_WAY = NOT_FETCHED.variant("{name} cannot be restored, because a file has its name", _MOVE_IT, ERROR)
SWITCHED_OFF = NOT_FETCHED.variant(
    "{plugin} is switched off, because it would not load now: {cause}", "Fix that, then run 'dshpm enable {plugin}'."
)
PARTLY_RECORDED = NOT_FETCHED.variant(
    "change {id} has no full record of the profile, because an older dshpm made it or the record is damaged",
    "Hand-copied folders, and files that no change wrote (such as compatibility.json and presets), stay as they are.",
)
PACKAGES_UNKNOWN = NOT_FETCHED.variant(
    "node_modules is left as it is: after change {id}, package.json could not be read"
)
HOME_PATCH_LEFT = NOT_FETCHED.variant(
    "the home patch file is left as it is, because its old content would break profile {profile}: {cause}",
    "Edit it by hand, if this profile needs the old content.",
)
PRESET_LEFT = NOT_FETCHED.variant("preset {id} keeps its later edits, because these profiles also use it: {profiles}")
PRESET_OF_ALL = NOT_FETCHED.variant(
    "preset {id} was added by hand since, and stays because other profiles may use it",
    "To remove it, run 'dshpm preset remove {id}'.",
)


class _Copy(NamedTuple):
    """A stored file. Entries that are still in an older format each have a store of their own."""

    store: Store
    item: Item


def restore(profile: Profile, entries: Sequence[Entry], wanted: int, scratch: Path, may_build: bool) -> plan.Plan:
    """Plan a restore. `scratch` is an empty folder that lasts until the plan is applied."""
    layout = profile.layout
    snapshot = history.usable(history.find(layout, entries, wanted), ["after"])
    if snapshot.is_removal:
        raise NO_STATE_AFTER_REMOVAL.refusal(id=snapshot.id, name=layout.name)
    _require_right_kinds(layout)

    after = profile.noting(history_codes.RESTORE(id=snapshot.id, summary=snapshot.summary))
    state = states.load(snapshot)
    later = [entry for entry in entries if isinstance(entry, Snapshot) and entry.id > snapshot.id]
    if state:
        old: dict[Path, _Copy | None] = dict.fromkeys(states.fixed_files(layout))
        for name, item in state["files"].items():
            old[layout.home / name] = _Copy(snapshot.store, item)
        after = _with_files(after, old, is_whole=True)
        old_errors = state["errors"]
    else:
        earlier = [entry for entry in entries if isinstance(entry, Snapshot) and entry.id <= snapshot.id]
        old = _reconstruct_files(earlier, later)
        after = _with_files(after, old, is_whole=False).noting(PARTLY_RECORDED(id=snapshot.id))
        old_errors = list(snapshot.record["errors"])
        if later:
            # The errors from before the next entry are the nearest to those after this one.
            old_errors += later[0].record["errors"]

    pnpm_files = None
    if after.manifest_file.error or after.manifest_file.data is None:
        after = after.noting(PACKAGES_UNKNOWN(id=snapshot.id))
    elif state:
        after, pnpm_files = restore_packages.from_state(profile, after, snapshot.store, state, scratch, may_build)
    else:
        after, pnpm_files = restore_packages.from_lock_file(profile, after, later, scratch, may_build)
    tolerated = plan.tolerating(after, old_errors)
    if after.installs or after.edits:
        after = _without_failing(after, tolerated)
    return _with_modes(plan.make_exact(profile, after, tolerated, pnpm_files), old)


def _require_right_kinds(layout: Layout) -> None:
    """Refuse a folder in place of a file, or the reverse. The history could not hold it, so no undo would work."""
    for path in states.fixed_files(layout):
        if path.is_dir():
            raise FOLDER_IN_THE_WAY.refusal(name=path.name, at=Place(path))
    if layout.node_modules.is_file():
        raise FILE_IN_THE_WAY.refusal(name=layout.node_modules.name, at=Place(layout.node_modules))


def _reconstruct_files(earlier: list[Snapshot], later: list[Snapshot]) -> dict[Path, _Copy | None]:
    """Return each file as the last of the `earlier` changes left it, or else as it was before a `later` one."""
    old: dict[Path, _Copy | None] = {}
    for entry in [*reversed(later), *earlier]:
        for path in entry.paths:
            item = entry.item("before" if entry in later else "after", path)
            old[path] = _Copy(entry.store, item) if item else None
    return old


def _with_files(profile: Profile, old: Mapping[Path, _Copy | None], is_whole: bool) -> Profile:
    """Write the old contents, but never DSH's settings and credentials.

    With `is_whole`, a preset that `old` lacks did not exist.
    """
    layout = profile.layout
    contents: dict[Path, bytes | None] = {}
    for path, copy in old.items():
        if copy is None:
            contents[path] = None
        elif copy.item.get("size", 0) <= MAX_BYTES:  # A larger archive is left to pnpm's store.
            try:
                contents[path] = copy.store.read(copy.item)
            except Damaged as error:
                contents[path] = profile.read(path)
                profile = profile.noting(history_codes.COPY_DAMAGED(name=path.name, cause=error, at=Place(path)))
    contents = by_names_on_disk(layout.presets, contents)
    for path, data in contents.items():
        if layout.folder in path.parents or path == layout.receipts:
            profile = profile.write(path, data)
    profile = _with_home_patch(profile, contents.get(layout.home_patch, profile.read(layout.home_patch)))
    preset_ids = set(filter(None, map(layout.preset_of, contents)))
    if is_whole:
        preset_ids.update(presets.folder_names(layout))
    for preset_id in sorted(preset_ids):
        profile = _with_preset(profile, preset_id, contents, is_whole)
    # Where nothing else differs, the receipts go back to their very bytes.
    old_receipts = JsonFile.read(layout.preset_receipts, contents.get)
    if layout.preset_receipts in contents and old_receipts.fields == profile.json(layout.preset_receipts).fields:
        return profile.write(layout.preset_receipts, old_receipts.data)
    return profile


def _with_modes(made: plan.Plan, old: Mapping[Path, _Copy | None]) -> plan.Plan:
    """Give the restored files their old modes, but open none to more users than it is open to now."""
    layout = made.after.layout
    changed = dict(made.files)
    actions = list(made.actions)
    modes = {}
    for path, copy in old.items():
        if copy is None:
            continue
        current = filesystem.mode_of(path)
        mode = copy.item["mode"]
        if current is None:
            modes[path] = mode or PRIVATE
            continue
        if mode is None:
            continue
        mode &= current | 0o700
        if path in changed:
            modes[path] = mode
        elif mode != current and current & 0o200 and not states.is_archive(layout, path):
            modes[path] = mode
            changed[path] = (made.before.read(path), made.before.read(path))
            detail = _("mode {mode} (was {previous})").format(mode=f"{mode:o}", previous=f"{current:o}")
            actions.append(Action("edit-file", path.name, detail, at=Place(path)))
    return replace(made, files=changed, actions=tuple(actions), modes=modes)


def _without_failing(profile: Profile, tolerated: Sequence[str]) -> Profile:
    """Switch off each plugin that worked then and cannot now, so that the rest starts."""
    causes = {}
    # In reverse, so that a plugin's first error is the one that is named.
    for error in reversed(plan.added_errors(profile, tolerated)):
        if error.plugin:
            causes[error.plugin] = error.message
    for name, cause in causes.items():
        with suppress(Refusal):
            off = activate.disable(profile, name)
            if off.edits != profile.edits:
                profile = off.noting(SWITCHED_OFF(plugin=name, cause=cause))
    return profile


def _with_home_patch(profile: Profile, data: bytes | None) -> Profile:
    path = profile.layout.home_patch
    if profile.read(path) == data:
        return profile
    names = []
    for layout in profile.layout.others():
        other = Profile(layout, profile.host, profile.disk)
        added = plan.added_errors(other.write(path, data), plan.errors(other))
        if added:
            return profile.noting(HOME_PATCH_LEFT(profile=layout.name, cause=added[0].message, at=Place(path)))
        names.append(layout.name)
    profile = profile.write(path, data)
    if names:
        profile = profile.noting(SHARED_HOME_PATCH(profiles=", ".join(names), at=Place(path)))
    return profile


def _with_preset(profile: Profile, preset_id: str, old: Contents, is_whole: bool) -> Profile:
    """Restore a preset's folder and its receipt, as far as that harms no other profile that uses it."""
    layout = profile.layout
    folder = layout.presets / preset_id
    old_files = {path: data for path, data in old.items() if folder in path.parents and data is not None}
    current_files = _readable_files(profile, folder)
    old_receipt = receipts.presets(JsonFile.read(layout.preset_receipts, old.get)).get(preset_id, {})
    receipt = receipts.presets(profile.json(layout.preset_receipts)).get(preset_id, {})
    users = presets.other_users(layout, preset_id, receipt, profile.read)

    if not old_files or preset_id in states.presets_of_others(layout, old.get(layout.preset_receipts)):
        # This profile did not have the preset then.
        if layout.name in receipt.get("profiles", {}) or (not old_files and not layout.others()):
            return release_preset(profile, preset_id)
        is_added_by_hand = current_files and not old_files and not receipt
        return profile.noting(PRESET_OF_ALL(id=preset_id)) if is_added_by_hand else profile

    if users and profile.yaml(folder / presets.ROWS_FILE).document:
        # Only what is missing comes back.
        if any(current_files.get(path, data) != data for path, data in old_files.items()):
            profile = profile.noting(PRESET_LEFT(id=preset_id, profiles=", ".join(users), at=Place(folder)))
        old_files |= current_files
        if receipt:
            old_receipt = receipt | {"profiles": old_receipt.get("profiles", {})}
    if users and old_files != current_files:
        profile = profile.noting(SHARED_PRESET(id=preset_id, profiles=", ".join(users), at=Place(folder)))
    for path in old_files | current_files:
        if is_whole or path in old:
            profile = profile.write(path, old_files.get(path))
    if not old_receipt and (users or not is_whole):
        return profile
    return _with_old_receipt(profile, preset_id, old_receipt, receipt)


def _readable_files(profile: Profile, folder: Path) -> dict[Path, bytes]:
    contents = {}
    for path in files_under(folder):
        with suppress(OSError):  # A file that is too large to read is in no state either, so it stays.
            data = profile.read(path)
            if data is not None:
                contents[path] = data
    return contents


def _with_old_receipt(profile: Profile, preset_id: str, old: PresetReceipt, current: PresetReceipt) -> Profile:
    """What the receipt says of other profiles stays as it is now."""
    name = profile.layout.name
    merged = old | {"profiles": current.get("profiles", {})}
    merged = receipts.with_use(merged, name, old.get("profiles", {}).get(name))
    if merged == current:
        return profile
    return profile.with_receipt(profile.layout.preset_receipts, ("presets", preset_id), merged if old else MISSING)

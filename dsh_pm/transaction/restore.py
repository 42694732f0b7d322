"""restore: the profile as it was right after a change, whatever has happened since."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dsh_pm.changes import activate, plan, remove_presets
from dsh_pm.changes.actions import Action
from dsh_pm.checks import config_check
from dsh_pm.diagnostics import history_codes
from dsh_pm.diagnostics.finding import ERROR, Place, Refusal
from dsh_pm.diagnostics.history_codes import NOT_FETCHED, SHARED_HOME_PATCH
from dsh_pm.formats.values import MAX_BYTES, MISSING
from dsh_pm.language import _
from dsh_pm.profile import history, presets, receipts, states
from dsh_pm.profile.files import JsonFile
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.states import State
from dsh_pm.profile.store import PRIVATE, Damaged, Item, Store, mode_of
from dsh_pm.system import filesystem
from dsh_pm.transaction import restore_packages
from dsh_pm.transaction.restore_packages import Wanted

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


def restore(profile: Profile, wanted: int | None, scratch: Path, may_build: bool) -> plan.Plan:
    """`scratch` is an empty folder that lasts until the plan is applied."""
    layout, entries = profile.layout, history.entries(profile.layout)
    own = [each for each in entries if not (isinstance(each, Snapshot) and each.is_outside)]
    if not (fitting := own if wanted is None else [each for each in entries if each.id == wanted]):
        name = profile.require_existing().layout.name
        raise (NO_CHANGES if wanted is None else history_codes.NO_SUCH_CHANGE).refusal(profile=name, id=wanted)
    snapshot = fitting[-1]
    if isinstance(snapshot, history.Unusable):
        raise Refusal(snapshot.finding.as_error())
    if damage := history.damage(snapshot, ["after"]):
        raise Refusal(damage.as_error())
    if history.is_removal(snapshot):
        raise NO_STATE_AFTER_REMOVAL.refusal(id=snapshot.id, name=layout.name)
    _require_right_kinds(layout)
    others = [entry for entry in entries if isinstance(entry, Snapshot)]
    after = profile.noting(history_codes.RESTORE(id=snapshot.id, summary=snapshot.summary))
    state = states.load(snapshot)
    if state:
        old: dict[Path, _Copy | None] = dict.fromkeys(states.fixed_files(layout))
        old |= {layout.home / name: _Copy(snapshot.store, item) for name, item in state["files"].items()}
        after = _with_files(after, old, is_whole=True)
        packages = _recorded(snapshot.store, state, scratch)
    else:
        old = _reconstructed(layout, snapshot, others)
        after = _with_files(after, old, is_whole=False).noting(PARTLY_RECORDED(id=snapshot.id))
        packages = _inferred(after, [entry for entry in others if entry.id > snapshot.id], scratch)
    if after.manifest_file.error or after.manifest_file.data is None:
        after, pnpm_files = after.noting(PACKAGES_UNKNOWN(id=snapshot.id)), None
    else:
        after, pnpm_files = restore_packages.restore(after, packages, scratch, may_build)
    # With no state, the errors that the next entry found are the nearest to those of this one.
    near = (key for each in [each for each in others if each.id >= snapshot.id][:2] for key in each.record["errors"])
    tolerated = config_check.tolerating(after, state["errors"] if state else list(near))
    if after.installs or after.edits:
        after = _without_failing(after, tolerated)
    return _with_modes(plan.make_exact(profile, after, tolerated, pnpm_files), old)


def _require_right_kinds(layout: Layout) -> None:
    """The history could not hold what stands in the place, so the restore could not be undone."""
    for path in filter(Path.is_dir, states.fixed_files(layout)):
        raise FOLDER_IN_THE_WAY.refusal(name=path.name, at=Place(path))
    if layout.node_modules.is_file():
        raise FILE_IN_THE_WAY.refusal(name=layout.node_modules.name, at=Place(layout.node_modules))


def _reconstructed(layout: Layout, snapshot: Snapshot, others: Sequence[Snapshot]) -> dict[Path, _Copy | None]:
    """For a change with no state: each file as that change or an earlier one left it, or as a later one found it."""
    old: dict[Path, _Copy | None] = {}
    later = [entry for entry in reversed(others) if entry.id > snapshot.id]
    earlier = [entry for entry in others if entry.id <= snapshot.id]
    for entry in [*later, *earlier]:
        items = entry.items("before" if entry.id > snapshot.id else "after")
        for name in entry.paths:
            old[layout.home / name] = _Copy(entry.store, items[name]) if name in items else None
    return old


def _with_files(profile: Profile, old: Mapping[Path, _Copy | None], is_whole: bool) -> Profile:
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
    return restore_files(profile, contents, is_whole)


def _with_modes(made: plan.Plan, old: Mapping[Path, _Copy | None]) -> plan.Plan:
    """Give the restored files their old modes, but open none to more users than it is open to now."""
    layout = made.after.layout
    changed = dict(made.files)
    actions = list(made.actions)
    modes = {}
    for path, copy in old.items():
        if copy is None:
            continue
        current = mode_of(path)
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


def _recorded(store: Store, state: State, scratch: Path) -> Wanted:
    sources: dict[str, Path | Damaged | None] = {}
    for name, item in state["copies"].items():
        sources[name] = _extracted(store, item, scratch / "copies" / name) if item else None
    for name, target in state["links"].items():
        link = scratch / "links" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        filesystem.link_folder(target, link)
        sources[name] = link
    return Wanted(state["packages"], sources, state["time_ns"])


def _extracted(store: Store, item: Item, target: Path) -> Path | Damaged:
    try:
        store.extract(item, target)
    except Damaged as error:
        return error
    return target


def _inferred(profile: Profile, later: Sequence[Snapshot], scratch: Path) -> Wanted:
    """With no state, a hand-copied plugin can come from the change that replaced it, or from where pnpm moved it."""
    folder = profile.layout.node_modules
    specs = profile.manifest.specs
    loaded = {*profile.manifest.bundles, *(row.package_name or "" for row in profile.tree.rows)} - {""}
    sources: dict[str, Path | Damaged | None] = {}
    for name in sorted(loaded):
        if name in specs and not states.is_folder_copy(specs[name]):
            continue
        replacing = next((entry for entry in later if name in entry.record["packages"]), None)
        if replacing and name in replacing.record["replaced"]:
            sources[name] = _extracted(replacing.store, replacing.record["replaced"][name], scratch / "copies" / name)
        elif (folder / name).is_dir():
            sources[name] = folder / name
        elif (folder / ".ignored" / name).is_dir():
            sources[name] = folder / ".ignored" / name
    return Wanted(None, sources)


def _without_failing(profile: Profile, tolerated: Sequence[str]) -> Profile:
    """Switch off each plugin that worked then and cannot now, so that the rest starts."""
    causes = {each.plugin: each.message for each in reversed(plan.added_errors(profile, tolerated)) if each.plugin}
    for name, cause in causes.items():
        with suppress(Refusal):
            if (off := activate.disable(profile, name)).edits != profile.edits:
                profile = off.noting(SWITCHED_OFF(plugin=name, cause=cause))
    return profile


def restore_files(profile: Profile, old: Contents, is_whole: bool) -> Profile:
    """With `is_whole`, a preset that `old` lacks did not exist. DSH's settings and credentials are never touched."""
    layout = profile.layout
    for path, data in old.items():
        if layout.folder in path.parents or path == layout.receipts:
            profile = profile.write(path, data)
    if layout.home_patch in old:
        profile = _with_home_patch(profile, old[layout.home_patch])
    ids = {layout.preset_of(path) or "" for path in old} | set(presets.folder_names(layout) if is_whole else ())
    for preset_id in sorted(ids - {""}):
        profile = _with_preset(profile, preset_id, old, is_whole)
    # Where nothing else differs, the receipts go back to their very bytes.
    then = JsonFile.read(layout.preset_receipts, old.get)
    is_same = layout.preset_receipts in old and then.fields == profile.json(layout.preset_receipts).fields
    return profile.write(layout.preset_receipts, then.data) if is_same else profile


def _with_home_patch(profile: Profile, data: bytes | None) -> Profile:
    path = profile.layout.home_patch
    if profile.read(path) == data:
        return profile
    others = [Profile(layout, profile.host, profile.disk) for layout in profile.layout.others()]
    for other in others:
        if added := plan.added_errors(other.write(path, data), plan.errors(other)):
            return profile.noting(HOME_PATCH_LEFT(profile=other.layout.name, cause=added[0].message, at=Place(path)))
    names = ", ".join(other.layout.name for other in others)
    return profile.write(path, data).noting(
        *([history_codes.SHARED_HOME_PATCH(profiles=names, at=Place(path))] if others else [])
    )


def _with_preset(profile: Profile, preset_id: str, old: Contents, is_whole: bool) -> Profile:
    layout, folder = profile.layout, profile.layout.presets / preset_id
    then = {path: data for path, data in old.items() if folder in path.parents and data is not None}
    now = {folder / name: data for name, data in profile.files_under(folder).items()}
    old_receipt, receipt = (
        receipts.presets(JsonFile.read(layout.preset_receipts, read)).get(preset_id, {})
        for read in (old.get, profile.read)
    )
    users = presets.other_users(layout, preset_id, receipt, profile.read)
    if not then or preset_id in states.presets_of_others(layout, old.get(layout.preset_receipts)):
        if layout.name in receipt.get("profiles", {}) or not (then or layout.others()):
            return remove_presets.release(profile, preset_id)
        return profile if then or receipt or not now else profile.noting(PRESET_OF_ALL(id=preset_id))
    if users and (rows := profile.yaml(folder / presets.ROWS_FILE)).data is not None and not rows.error:
        # Only what is missing comes back.
        if any(now.get(path, data) != data for path, data in then.items()):
            profile = profile.noting(PRESET_LEFT(id=preset_id, profiles=", ".join(users), at=Place(folder)))
        then, old_receipt = (
            then | now,
            receipt | {"profiles": old_receipt.get("profiles", {})} if receipt else old_receipt,
        )
    if users and then != now:
        profile = profile.noting(SHARED_PRESET(id=preset_id, profiles=", ".join(users), at=Place(folder)))
    for path in then | now:
        if path in then or is_whole or path in old:
            profile = profile.write(path, then.get(path))
    uses = {name: use for name, use in receipt.get("profiles", {}).items() if name != layout.name}
    uses |= {name: use for name, use in old_receipt.get("profiles", {}).items() if name == layout.name}
    merged = old_receipt | {"profiles": uses} if old_receipt else {}
    if merged == receipt or (not old_receipt and (users or not is_whole)):
        return profile
    return profile.with_receipt(layout.preset_receipts, ("presets", preset_id), merged or MISSING)

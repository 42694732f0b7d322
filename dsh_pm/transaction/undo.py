"""undo: revert one past change, and keep whatever happened to the same files since."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dsh_pm.changes import plan, profiles, remove_presets
from dsh_pm.changes.actions import Action
from dsh_pm.changes.plan import FolderPlan
from dsh_pm.checks import config_check
from dsh_pm.diagnostics import general, history_codes
from dsh_pm.diagnostics.finding import INFO, WARNING, Diagnostic, Finding, Place, Refusal
from dsh_pm.diagnostics.plugin_codes import PROFILE_EXISTS
from dsh_pm.formats import json_edit, ranges, yaml_edit
from dsh_pm.formats.merge import Conflict, merge
from dsh_pm.formats.values import MISSING, TextError, Value, mapping
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_render import inline
from dsh_pm.language import _
from dsh_pm.pnpm import state
from dsh_pm.profile import history, receipts
from dsh_pm.profile import layout as profile_layout
from dsh_pm.profile.files import JsonFile
from dsh_pm.profile.history import Snapshot, Unusable
from dsh_pm.profile.installs import Install
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Manifest
from dsh_pm.profile.presets import ROWS_FILE, Preset, presets
from dsh_pm.profile.store import PRIVATE, Damaged, Item, mode_of
from dsh_pm.system import filesystem
from dsh_pm.transaction import restore_packages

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


def choose(profile: Profile, wanted: int | None) -> Snapshot | Finding:
    """Without an id: the last change that still stands, so that each undo goes one further back."""
    entries = history.entries(profile.layout)
    undone = history.undone(entries)
    if wanted in undone:
        return ALREADY_UNDONE(id=wanted)
    if wanted is None:
        # A damaged record is not passed over, since the user may mean just that change.
        fitting = [
            each
            for each in entries
            if each.id not in undone and (isinstance(each, Unusable) or not (each.record["undoes"] or each.is_outside))
        ]
    elif not (fitting := [each for each in entries if each.id == wanted]):
        raise history_codes.NO_SUCH_CHANGE.refusal(profile=profile.layout.name, id=wanted)
    if not fitting:
        return NOTHING_TO_UNDO()
    return usable(fitting[-1])


def usable(entry: Snapshot | Unusable) -> Snapshot:
    if isinstance(entry, Unusable):
        raise Refusal(entry.finding.as_error())
    if damage := history.damage(entry):
        raise Refusal(damage.as_error())
    return entry


def undo(profile: Profile, wanted: int | None, scratch: Callable[[], Path]) -> plan.Plan:
    """`scratch` makes an empty folder that lasts until the plan is applied."""
    snapshot = choose(profile, wanted)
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
    made = _plan(profile, snapshot, packages, rewritten)
    made = replace(made, undoes=snapshot.id, modes=old_modes(made, snapshot))
    return _with_moved_files(made, snapshot, snapshot.record.get("moved_aside", {}) | rewritten)


def _rewritten_since_rescue(profile: Profile, snapshot: Snapshot) -> dict[str, Item]:
    """The old copies of rescued files that cannot be merged. DSH writes to these files whenever it starts."""
    if not snapshot.record.get("rescue"):
        return {}
    rewritten = {}
    for name, item in snapshot.items("before").items():
        path = profile.layout.home / name
        if path not in profile.layout.private_files or filesystem.is_link(path):
            continue
        try:
            reverted(path, snapshot.copy("before", name), snapshot.copy("after", name), profile.read(path))
        except (Conflict, TextError):
            rewritten[name] = item
    return rewritten


def old_modes(made: plan.Plan, snapshot: Snapshot) -> dict[Path, int]:
    """The modes that go back with the files. A mode that the user has set since the change stays."""
    layout = made.after.layout
    modes = {}
    for path, (now, data) in made.files.items():
        name = layout.relative(path)
        if data is None or name not in snapshot.items("before"):
            continue
        old_mode = snapshot.mode("before", name)
        if now is None:
            modes[path] = old_mode or PRIVATE
        elif old_mode and mode_of(path) == snapshot.mode("after", name) and data == snapshot.copy("before", name):
            # Where a later edit stays, it may hold a secret, so the file is not opened to others again.
            modes[path] = old_mode
    return modes


def _with_moved_files(made: plan.Plan, snapshot: Snapshot, returning: Mapping[str, Item]) -> plan.Plan:
    """Bring files back whole. What has their name now moves into the history, as does what the change brought back."""
    home = made.after.layout.home
    names = dict.fromkeys([*snapshot.record.get("brought_back", ()), *returning])
    leaving = [name for name in names if os.path.lexists(home / name)]
    return replace(
        made,
        actions=(*made.actions, *moved_files(leaving, returning)),
        moves_aside=tuple(home / name for name in leaving),
        brings_back={home / name: item for name, item in returning.items()},
    )


def moved_files(leaving: Iterable[str], returning: Iterable[str]) -> list[Action]:
    actions = [Action("edit-file", name, _("moved into the history"), own_sign="-") for name in leaving]
    return actions + [Action("edit-file", name, _("back from the history"), own_sign="+") for name in returning]


def _plan(profile: Profile, snapshot: Snapshot, packages: Path | None, skipped: Container[str]) -> plan.Plan:
    """`packages` holds those that the change replaced and the history kept. The `skipped` files are not edited."""
    layout, after = profile.layout, profile
    old = {layout.home / name: snapshot.copy("before", name) for name in snapshot.paths if name not in skipped}
    is_exact = _can_be_exact(profile, snapshot)
    if is_exact:
        after = replace(profile, edits={})  # Without the template that stands in for a deleted profile.
    elif layout.manifest in old and old[layout.manifest] is None:
        # A profile that the change created stays, as DSH would have created it.
        template = layout.template(profile.host.template(layout.name))
        old |= {path: data for path, data in template.items() if old.get(path, b"") is None}
    keeps_lock = layout.lock in old and profile.read(layout.lock) != snapshot.copy(
        "after", layout.relative(layout.lock)
    )
    shared = _taken_up_by_others(profile, snapshot)
    for path, data in old.items():
        if not (path == layout.lock and keeps_lock) and not any(each.folder in path.parents for each in shared):
            after = _with_file_reverted(after, snapshot, path, data)
    for preset in shared:
        after = after.with_receipt(layout.preset_receipts, ("presets", preset.id), preset.receipt)
        after = remove_presets.release(after, preset.id)
    after = after.noting(*_notes(snapshot))
    if is_exact:
        return _exact_plan(profile, after, snapshot, packages)
    after = _without_added(after, snapshot)
    after = after.with_installs(_installs(profile, after, snapshot, keeps_lock, packages))
    tolerated = config_check.tolerating(after, snapshot.record["errors"])
    if snapshot.record.get("rescue"):
        # A file that could not be read hid the faults behind it, so the record does not list them all.
        tolerated += plan.errors(after)
    made = plan.make(profile, after, tolerated=tolerated)
    restores_lock = not keeps_lock and after.read(layout.manifest) == old.get(layout.manifest)
    return replace(made, restores_lock=restores_lock)


def _notes(snapshot: Snapshot) -> list[Finding]:
    note = UNDO(id=snapshot.id, summary=snapshot.summary)
    return [note, FAULTS_RETURN()] if snapshot.record.get("rescue") else [note]


def _can_be_exact(profile: Profile, snapshot: Snapshot) -> bool:
    """The packages that a restore replaced fit only as long as pnpm has installed nothing since."""
    layout = profile.layout
    lock, manifest = (snapshot.copy("after", layout.relative(path)) for path in (layout.lock, layout.manifest))
    is_same = profile.disk.read(layout.lock) == lock and profile.manifest.specs == Manifest.of(manifest).specs
    return snapshot.record.get("exact", False) and is_same


def _with_file_reverted(profile: Profile, snapshot: Snapshot, path: Path, old: bytes | None) -> Profile:
    layout = profile.layout
    if old == (new := snapshot.copy("after", layout.relative(path))):
        return profile
    if old is None and (link := profile_layout.protecting(layout, path)):
        return profile.noting(profile_layout.kept(link))
    if broken := profile_layout.broken(layout, path):
        raise Refusal(broken.as_error())
    try:
        return profile.write(path, reverted(path, old, new, profile.read(path)))
    except (Conflict, TextError) as clash:
        if layout.records in path.parents:
            return profile
        raise history_codes.UNDO_CONFLICT.refusal(name=path.name, id=snapshot.id, place=clash, at=Place(path)) from None


def created_presets(snapshot: Snapshot, layout: Layout) -> list[str]:
    """The ids of the presets whose folder the change created."""
    paths = (layout.home / name for name in snapshot.paths)
    rows = [path for path in paths if path.name == ROWS_FILE and path.parent.parent == layout.presets]
    return [path.parent.name for path in rows if layout.relative(path) not in snapshot.items("before")]


def _taken_up_by_others(profile: Profile, snapshot: Snapshot) -> list[Preset]:
    """The presets whose folder the change created, and which other profiles have come to use."""
    created = created_presets(snapshot, profile.layout)
    return [
        each for each in presets(profile).values() if each.id in created and remove_presets.other_users(profile, each)
    ]


def _without_added(profile: Profile, snapshot: Snapshot) -> Profile:
    """A package that was switched off since has moved within package.json, where the merge does not follow it."""
    name = profile.layout.relative(profile.layout.manifest)
    old, new = (Manifest.of(snapshot.copy(side, name)).specs for side in ("before", "after"))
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


def reverted(path: Path, old: bytes | None, new: bytes | None, now: bytes | None) -> bytes | None:
    """`now` without the edit that led from `old` to `new`. Raises Conflict where a later edit overlaps it."""
    if now in (new, old):
        return old
    if old == new:
        return now
    if now is None or new is None or path.suffix not in (".json", ".yml", ".yaml"):
        raise Conflict(())
    if path.suffix == ".json":
        base, ours, theirs = (json_edit.load(data or b"{}") for data in (new, now, old))
        theirs = {"version": base["version"], **theirs} if old is None and "version" in base else theirs
        return json_edit.rewrite(now, mapping(merge(base, ours, theirs)))
    source, document = Document.from_bytes(old or b""), Document.from_bytes(now)
    then = Document.from_bytes(new).value
    is_empty = source.value is MISSING and isinstance(then, (list, dict))
    merged = merge(then, document.value, type(then)() if is_empty else source.value)
    if old is None and ".agent-presets" in path.parts:
        raise Conflict(())
    return yaml_edit.put(document, (), _as_written(source, merged)).to_bytes()


def _as_written(source: Document, merged: Value) -> Value:
    """Items that come back do so with their old spelling and comments."""
    if not (isinstance(merged, list) and isinstance(source.value, list)):
        return merged
    first = {inline(old): index for index, old in reversed(list(enumerate(source.value)))}
    places = [first.get(inline(item)) for item in merged]
    return [
        item if index is None else source.written((index,), item) for index, item in zip(places, merged, strict=True)
    ]


def _exact_plan(before: Profile, after: Profile, snapshot: Snapshot, packages: Path | None) -> plan.Plan:
    """`after` has the files reverted. What was broken comes back broken."""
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
    tolerated = plan.errors(after) if is_as_left else config_check.tolerating(after, snapshot.record["errors"])
    pnpm_files = None
    if pnpm and state.BIN in pnpm["arriving"]:
        # If node_modules did not exist, nothing is kept, and pnpm's files go.
        pnpm_files = packages or snapshot.folder / history.BACKUP
    return plan.make_exact(before, after, tolerated, pnpm_files)


def undo_folder(profile: Profile, wanted: int | None) -> FolderPlan | None:
    """None unless the change to undo moved the whole folder."""
    layout = profile.layout
    snapshot = choose(profile, wanted)
    if not isinstance(snapshot, Snapshot):
        return None
    if not (move := history.of(snapshot)):
        if not profile.exists and (last := history.last_change(layout)) and history.is_removal(last):
            raise REMOVED_BY.refusal(name=layout.name, id=last.id)
        return None
    if move.arrives and not profile.exists:
        return None
    made = _take_away(profile, snapshot) if move.arrives else _bring_back(profile, snapshot, move)
    note = UNDO(id=snapshot.id, summary=snapshot.summary)
    return replace(made, undoes=snapshot.id, findings=(*made.findings, note))


def _take_away(profile: Profile, snapshot: Snapshot) -> FolderPlan:
    entries = history.entries(profile.layout)
    undone = history.undone(entries)
    later = [each for each in entries if isinstance(each, Snapshot) and each.id > snapshot.id and each.id not in undone]
    if any((each.folder / history.DONE).exists() and not each.record["undoes"] for each in later):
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
        if layout.folder not in (path := layout.home / name).parents:
            with suppress(Conflict, TextError):  # What was written there since is another profile's, and stays.
                old, new = snapshot.copy("before", name), snapshot.copy("after", name)
                after = after.write(path, reverted(path, old, new, after.read(path)))
    actions = [Action("create-profile", layout.name, _("is back in {folder}").format(folder=layout.folder))]
    made = plan.make_folder_plan(before, _with_presets_back(after, snapshot), move._replace(arrives=True), actions)
    return replace(made, modes=old_modes(made, snapshot))


def _with_presets_back(profile: Profile, snapshot: Snapshot) -> Profile:
    """Other profiles may have added or removed presets meanwhile."""
    layout, path = profile.layout, profile.layout.preset_receipts
    old = JsonFile.of(snapshot.copy("before", layout.relative(path)))
    for preset_id, use in receipts.preset_uses(old, layout.name).items():
        if not profile.files_under(layout.presets / preset_id):
            profile = profile.with_receipt(path, ("presets", preset_id), MISSING).noting(PRESET_GONE(id=preset_id))
        elif preset_id not in receipts.preset_uses(profile.json(path), layout.name):
            receipt = receipts.presets(profile.json(path)).get(preset_id) or receipts.presets(old)[preset_id]
            users = {**receipt.get("profiles", {}), layout.name: use}
            profile = profile.with_receipt(path, ("presets", preset_id), {**receipt, "profiles": users})
    return profile

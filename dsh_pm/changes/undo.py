"""undo: revert one past change, and keep whatever happened to the same files since."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from dsh_pm.changes import plan, preset_remove
from dsh_pm.findings import Note, Place, refuse
from dsh_pm.profile import history
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.installs import Install
from dsh_pm.profile.manifest import Manifest
from dsh_pm.profile.model import Profile
from dsh_pm.profile.presets import ROWS_FILE, Preset, presets
from dsh_pm.text import json_edit, ranges, yaml_edit
from dsh_pm.text.merge import Conflict, merge
from dsh_pm.text.values import MISSING, TextError, Value, same
from dsh_pm.text.yaml_document import Document


def choose(profile: Profile, wanted: int | None) -> Snapshot | Note:
    """Without an id: the last change that still stands, so that each undo goes one further back."""
    snapshots = history.snapshots(profile.layout)
    undone = history.undone(snapshots)
    if wanted is None:
        standing = [each for each in snapshots if each.id not in undone and each.fields.get("undoes") is None]
        return standing[-1] if standing else Note("unchanged", "there is no change to undo")
    if wanted in undone:
        return Note("unchanged", f"change {wanted} is already undone")
    if snapshot := next((each for each in snapshots if each.id == wanted), None):
        return snapshot
    raise refuse(
        "no-such-change", f"profile {profile.layout.name} has no change {wanted}", "'dshpm history' lists them."
    )


def undo(profile: Profile, wanted: int | None) -> plan.Plan:
    snapshot = choose(profile, wanted)
    if isinstance(snapshot, Note):
        return plan.make(profile, profile.noting(snapshot))
    layout, after = profile.layout, profile
    # A profile that the change created stays, as DSH would have created it.
    created = (
        layout.relative(layout.manifest) in snapshot.paths
        and snapshot.copy("before", layout.relative(layout.manifest)) is None
    )
    template = layout.template(profile.host.template(layout.name)) if created else {}
    keeps_lock, shared = False, _taken_up_by_others(profile, snapshot)
    for name in snapshot.paths:
        path = layout.home / name
        old, new, now = snapshot.copy("before", name), snapshot.copy("after", name), profile.read(path)
        old = template.get(path) if old is None else old
        if any(preset.folder in path.parents for preset in shared):
            continue
        if path == layout.lock and now != new:
            keeps_lock = True
            continue
        try:
            after = after.write(path, reverted(path, old, new, now))
        except (Conflict, TextError) as clash:
            if layout.records not in path.parents:
                message = f"{path.name} was edited after change {snapshot.id}, in the same place ({clash})"
                hint = f"Revert that edit first, or restore by hand from {snapshot.folder / 'before'}"
                raise refuse("undo-conflict", message, hint, Place(path)) from None
    for preset in shared:
        after = after.with_receipt(layout.preset_receipts, ("presets", preset.id), preset.receipt)
        after = preset_remove.release(after, preset.id)
    after = _without_added(after, snapshot)
    after = after.with_installs(_installs(profile, after, snapshot, keeps_lock))
    after = after.noting(Note("undo", f"undoes change {snapshot.id}: {snapshot.summary}"))
    made = plan.make(profile, after, tolerated=snapshot.fields.get("errors", ()))
    old_manifest = snapshot.copy("before", layout.relative(layout.manifest)) or template.get(layout.manifest)
    return replace(
        made, undoes=snapshot.id, restores_lock=not keeps_lock and after.read(layout.manifest) == old_manifest
    )


def _taken_up_by_others(profile: Profile, snapshot: Snapshot) -> list[Preset]:
    """The presets whose folder the change created, and which other profiles have come to use."""
    files = {profile.layout.relative(each.folder / ROWS_FILE): each for each in presets(profile).values()}
    created = [each for name, each in files.items() if name in snapshot.paths and snapshot.copy("before", name) is None]
    return [preset for preset in created if preset_remove.other_users(profile, preset)]


def _without_added(profile: Profile, snapshot: Snapshot) -> Profile:
    """A package that was switched off since has moved within package.json, where the merge does not follow it."""
    name = profile.layout.relative(profile.layout.manifest)
    old, new = (Manifest.of(snapshot.copy(side, name)).specs for side in ("before", "after"))
    for added in new.keys() - old.keys():
        if added in snapshot.packages and profile.manifest.specs.get(added) == new[added]:
            profile = profile.with_manifest(profile.manifest.unlist(added).drop(added))
    return profile


def _installs(before: Profile, after: Profile, snapshot: Snapshot, keeps_lock: bool) -> dict[str, Install | None]:
    installs: dict[str, Install | None] = {}
    for name, version in snapshot.packages.items():
        spec, copy = after.manifest.specs.get(name), snapshot.folder / "hand-copied" / name
        if copy.is_dir():
            installs[name] = Install(None, version, hand_copy=copy)
        elif spec is None:
            installs[name] = None
        elif version is not None or (name in before.manifest.specs and spec != before.manifest.specs[name]):
            # Without the old lock file, the old range alone might bring another version.
            is_pinned = keeps_lock and version is not None and ranges.is_range(spec) and spec != version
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
        return json_edit.rewrite(now, merge(base, ours, theirs))
    source, document = Document.from_bytes(old or b""), Document.from_bytes(now)
    base = Document.from_bytes(new).value
    merged = merge(
        base,
        document.value,
        type(base)() if source.value is MISSING and isinstance(base, (list, dict)) else source.value,
    )
    if old is None and ".agent-presets" in path.parts:
        raise Conflict(())
    return yaml_edit.put(document, (), _as_written(source, merged)).to_bytes()


def _as_written(source: Document, merged: Value) -> Value:
    """Items that come back do so with their old spelling and comments."""
    if not (isinstance(merged, list) and isinstance(source.value, list)):
        return merged
    places = [next((i for i, old in enumerate(source.value) if same(old, item)), None) for item in merged]
    return [
        item if index is None else source.written((index,), item) for index, item in zip(places, merged, strict=True)
    ]

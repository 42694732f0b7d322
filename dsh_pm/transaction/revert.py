"""Putting everything back after a change that failed, was interrupted, or was killed."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from dsh_pm.changes.plan import Plan, added_errors
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import WARNING, Finding, Place, Refusal
from dsh_pm.diagnostics.history_codes import REVERT_FAILED
from dsh_pm.formats import json_edit, yaml_edit
from dsh_pm.formats.merge import Conflict, merge
from dsh_pm.formats.values import MISSING, TextError, Value, mapping
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_render import inline
from dsh_pm.pnpm import run, state
from dsh_pm.pnpm.failure import Failure
from dsh_pm.profile import files, fingerprints, patch, presets, receipts
from dsh_pm.profile.files import JsonFile, YamlFile
from dsh_pm.profile.fingerprints import UserFiles
from dsh_pm.profile.history import Side, Snapshot
from dsh_pm.profile.layout import ARCHIVES, Layout, kept_link_warning, protecting_link
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Manifest
from dsh_pm.profile.store import Damaged, is_same
from dsh_pm.system import filesystem
from dsh_pm.transaction import journal, lock, node_modules, writes

_WRITTEN: tuple[Side, ...] = ("during", "pinned", "after")
_DAMAGED = ".dshpm-damaged"
"""The folder in node_modules where damaged packages wait until pnpm has installed them again."""

KEPT_ASIDE = general.INTERRUPTED.variant(
    "{name} was edited during the change and is now restored; the edited version is kept as {copy}",
    "Copy over any edit that you want, then delete that file.",
    WARNING,
)
OLDER_KEPT_ASIDE = KEPT_ASIDE.variant(
    "{name} was written during the change and stays; the earlier version is kept as {copy}",
    "Delete that copy when you no longer need it.",
)
REINSTALL_FAILED = general.INTERRUPTED.variant(
    "pnpm could not restore node_modules: {cause}", "Run 'dshpm doctor'.", WARNING
)
SWITCHED_OFF = general.INTERRUPTED.variant(
    "the failed change damaged {plugin}, which could not be installed again, so it is switched off",
    "Run 'dshpm add {plugin} --force' and 'dshpm enable {plugin}'.",
    WARNING,
)
HAND_COPY_SWITCHED_OFF = SWITCHED_OFF.variant(SWITCHED_OFF.message, "Copy it in again, and switch it on.")
DAMAGE_REMAINS = REVERT_FAILED.variant(
    "the failed change left damage that could not be repaired: {cause}",
    "Quit DSH, then run 'dshpm doctor --fix', or 'dshpm add NAME --force' for a damaged package.",
)


def revert(snapshot: Snapshot, keep_edits: bool = True) -> list[Finding]:
    """Put back all that the change wrote. This can be run again if it is itself cut short.

    Edits that others made meanwhile stay, or else are kept aside.
    """
    layout = snapshot.layout
    targets, notes = _reverted_contents(snapshot, keep_edits)
    old_specs = snapshot.specs("before")
    specs = Manifest.of(targets[layout.manifest]).specs if layout.manifest in targets else old_specs
    if specs != old_specs:
        # These two now belong to whoever added or removed a package.
        targets.pop(layout.lock, None)
        targets.pop(layout.workspace, None)

    # What the change had already switched on goes off before its files go.
    for path in (layout.manifest, layout.patch, layout.home_patch):
        with suppress(Damaged):  # This step only guards against a second kill.
            during = snapshot.read("during", path)
            after = snapshot.read("after", path)
            if None not in (during, after) and files.read(path) == after and targets.get(path, after) != after:
                _write(snapshot, path, during)
    pnpm = snapshot.record["pnpm"]
    if pnpm:
        added_by_others = specs.keys() - old_specs.keys()
        node_modules.put_back(layout.node_modules, snapshot.backup, pnpm["present"], pnpm["arriving"], added_by_others)
        _delete_pnpms_probes(layout.folder)
        for name in pnpm["archives"]:
            writes.put(layout, layout.folder / ARCHIVES / name, None)
    for path, data in writes.in_safe_order(layout, targets):
        _write(snapshot, path, data)
    notes += _move_files_back(snapshot)
    if pnpm and specs != old_specs:
        notes += reinstall(layout)
    journal.discard(snapshot)
    return notes


def _move_files_back(snapshot: Snapshot) -> list[Finding]:
    """Reverse the change's moves of whole files. A file that someone else has written since stays."""
    layout = snapshot.layout
    for name, item in snapshot.record.get("brought_back", {}).items():
        writes.take_out(snapshot.store, item, layout.home / name)
    notes = []
    for name, item in snapshot.record.get("moved_aside", {}).items():
        path = layout.home / name
        if not writes.put_in(snapshot.store, item, path) and not is_same(snapshot.store.save(path), item):
            # The entry is about to go, and with it the only copy.
            copy = _name_beside(path)
            writes.put_in(snapshot.store, item, copy)
            notes.append(OLDER_KEPT_ASIDE(name=path.name, copy=copy.name, at=Place(copy)))
    return notes


def _delete_pnpms_probes(folder: Path) -> None:
    """Delete the empty files that pnpm tries hard links with. One stays if pnpm is stopped just then."""
    for path in folder.glob("_tmp_*"):
        with suppress(OSError):
            if re.fullmatch(r"_tmp_\d+_[0-9a-f]+", path.name) and not path.stat().st_size:
                filesystem.delete_file(path)


def _write(snapshot: Snapshot, path: Path, data: bytes | None) -> None:
    if files.read(path) != data or (data is None and writes.partial_of(path).exists()):
        writes.put(snapshot.layout, path, data, journal.spare_copy(snapshot, data), old_mode(snapshot, path, data))
    filesystem.delete_file(writes.partial_of(path))


def old_mode(snapshot: Snapshot, path: Path, data: bytes | None) -> int | None:
    """Return the mode that goes back into a file with this content, or None if the file keeps its own."""
    if data is None or not snapshot.item("before", path):
        return None
    if not path.exists():
        return snapshot.mode("before", path) or filesystem.PRIVATE
    # Where a later edit stays, it may hold a secret, so the file is not opened to others again.
    if data != snapshot.read("before", path):
        return None
    return snapshot.mode("before", path)


def reinstall(layout: Layout, damaged: Collection[str] = ()) -> list[Finding]:
    """Let pnpm put back what was not set aside, with no scripts, and with its own two files left as they are."""
    folder = layout.node_modules
    modules = state.read(folder)
    pnpms_files = {path: files.read(path) for path in (layout.lock, layout.workspace)}
    aside = {name: folder / _DAMAGED / name for name in damaged if modules and modules.owns(name)}
    holders = fingerprints.user_files(layout, aside)
    for name in aside:
        with suppress(OSError):
            filesystem.move(folder / name, aside[name])
    # A revert that was killed may have left some in .ignored. NAME_1 there is a second copy of NAME.
    present = [*state.names(folder), *(re.sub(r"_[0-9]+$", "", name) for name in state.names(folder / state.IGNORED))]
    try:
        with lock.announcing_pnpm(layout) as announce:
            run.install(layout.folder, on_start=announce)
    except Failure as failure:
        return [REINSTALL_FAILED(cause=failure.summary)]
    except Refusal as no_pnpm:
        return [REINSTALL_FAILED(cause=no_pnpm)]
    finally:
        ignored = [(name, state.last_moved(folder, name)) for name in present]
        for name, place in [*ignored, *aside.items()]:
            if place and os.path.lexists(place) and not os.path.lexists(folder / name):
                filesystem.move(place, folder / name)
        for name, own in holders.items():
            _save_users_files(aside[name], folder / name, own)
        filesystem.delete(folder / _DAMAGED)
        if damaged:
            for path, data in pnpms_files.items():
                writes.put(layout, path, data)
    return []


def _save_users_files(old: Path, new: Path, own: UserFiles) -> None:
    """Carry the user's files over. An edited file may be the damage itself, so it gets another name."""
    if not old.exists():
        return
    paths = [*own.added, *own.edited, *own.unknown]
    node_modules.carry_over(old, new, paths)
    for path in paths:
        if filesystem.unlimited(new / path).is_file() and not node_modules.is_same_file(old / path, new / path):
            filesystem.rename(old / path, new / f"{path}.dshpm-kept")


def salvage(plan: Plan) -> list[Finding]:
    """After a revert, repair what pnpm or an install script broke beyond the change itself.

    While there are new errors: reinstall packages, restore files byte for byte, and at last switch plugins off.
    """
    layout = plan.before.layout
    errors = _new_errors(plan)
    if not errors:
        return []
    notes = []
    damaged = _plugin_names(errors)
    if damaged:
        notes += reinstall(layout, damaged)
    for path in (layout.compatibility, layout.home_patch, layout.patch, layout.manifest):
        old = plan.before.disk.read(path)
        if files.read(path) != old and _new_errors(plan):
            notes += _keep_aside(layout, path, old)
            writes.put(layout, path, old)

    profile = Profile.open(layout, plan.before.host)
    damaged = _plugin_names(_new_errors(plan))
    edits = dict(writes.switched_off(profile, damaged).edits) if profile.exists else {}
    for path, data in writes.in_safe_order(layout, edits):
        writes.put(layout, path, data)
    switched_off = damaged if edits else []
    for name in switched_off:
        wording = SWITCHED_OFF if name in profile.manifest.specs else HAND_COPY_SWITCHED_OFF
        notes.append(wording(plugin=name))
    remaining = [error for error in _new_errors(plan) if error.plugin not in switched_off]
    if remaining:
        notes.append(DAMAGE_REMAINS(cause=remaining[0].message, at=remaining[0].at))
    return notes


def _new_errors(plan: Plan) -> list[Finding]:
    return added_errors(Profile.open(plan.before.layout, plan.before.host), plan.old_errors)


def _plugin_names(findings: list[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.plugin for finding in findings if finding.plugin))


def _reverted_contents(snapshot: Snapshot, keep_edits: bool) -> tuple[dict[Path, bytes | None], list[Finding]]:
    """Return what the revert is to write into each file. An edit that cannot stay is copied aside first."""
    layout = snapshot.layout
    targets: dict[Path, bytes | None] = {}
    notes: list[Finding] = []
    shared = shared_presets(snapshot, files.read)
    for path in snapshot.paths:
        old = snapshot.read("before", path)
        if layout.preset_of(path) in shared:
            continue
        if old is None and (link := protecting_link(layout, path)):
            notes.append(kept_link_warning(link))
            continue
        try:
            targets[path] = _reverted_content(snapshot, path, old, keep_edits)
        except (Conflict, TextError):
            targets[path] = files.read(path) if path == layout.preset_receipts else old
            notes += _keep_aside(layout, path, targets[path])
    for preset_id, receipt in shared.items():
        file = JsonFile.read(layout.preset_receipts, lambda path: targets.get(path, files.read(path)))
        receipt = receipts.with_use(receipt, layout.name, None)
        targets[layout.preset_receipts] = receipts.updated(file, ("presets", preset_id), receipt)
    return targets, list(dict.fromkeys(notes))


def shared_presets(snapshot: Snapshot, read: files.Reader) -> dict[str, receipts.PresetReceipt]:
    """Return the presets whose folder the change created and which other profiles now use, with their receipts."""
    layout = snapshot.layout
    known = receipts.presets(JsonFile.read(layout.preset_receipts, read))
    shared = {}
    for path in snapshot.paths:
        preset_id = path.parent.name
        is_created = path == layout.presets / preset_id / presets.ROWS_FILE and not snapshot.item("before", path)
        if is_created and presets.other_users(layout, preset_id, known.get(preset_id, {}), read):
            shared[preset_id] = known.get(preset_id, {})
    return shared


def _reverted_content(snapshot: Snapshot, path: Path, old: bytes | None, keep_edits: bool) -> bytes | None:
    layout = snapshot.layout
    now = files.read(path)
    ours = []
    for side in _WRITTEN:
        # Only the copies from before are sure to outlast a power cut. Without one of these, the file counts as edited.
        try:
            data = snapshot.read(side, path)
        except Damaged:
            if now != old:
                raise Conflict(()) from None
            return old
        if data is not None:
            ours.append(data)
    known = [*ours, old]
    if now is None or now in known or path == layout.lock:
        return old
    if path == layout.workspace and any(_users_settings(now) == _users_settings(data) for data in known):
        return old
    if not keep_edits or (_loads(layout, path, old) and not _loads(layout, path, now)):
        raise Conflict(())
    if not ours:
        return now
    lines = set(now.splitlines())
    nearest = min(ours, key=lambda data: len(set(data.splitlines()) ^ lines))
    if old is None and path.parent == layout.folder:
        # Files of a new profile that someone else has taken up stay, as the template had them.
        old = ours[0]
    return revert_edit(path, old, nearest, now)


def revert_edit(path: Path, old: bytes | None, new: bytes | None, now: bytes | None) -> bytes | None:
    """Return `now` without the edit that led from `old` to `new`. Raise Conflict where a later edit overlaps it."""
    if now in (new, old):
        return old
    if old == new:
        return now
    if now is None or new is None or path.suffix not in (".json", ".yml", ".yaml"):
        raise Conflict(())
    if path.suffix == ".json":
        new_fields = json_edit.load(new or b"{}")
        current_fields = json_edit.load(now or b"{}")
        old_fields = json_edit.load(old or b"{}")
        if old is None and "version" in new_fields:
            old_fields = {"version": new_fields["version"]}
        return json_edit.rewrite(now, mapping(merge(new_fields, current_fields, old_fields)))
    old_document = Document.from_bytes(old or b"")
    document = Document.from_bytes(now)
    new_value = Document.from_bytes(new).value
    old_value = old_document.value
    if old_value is MISSING and isinstance(new_value, (list, dict)):
        old_value = type(new_value)()
    merged = merge(new_value, document.value, old_value)
    if old is None and ".agent-presets" in path.parts:
        raise Conflict(())
    return yaml_edit.put(document, (), _as_written(old_document, merged)).to_bytes()


def _as_written(old: Document, merged: Value) -> Value:
    """Give the items that come back their old spelling and comments."""
    if not isinstance(merged, list) or not isinstance(old.value, list):
        return merged
    old_indexes: dict[str, int] = {}
    for index, item in enumerate(old.value):
        old_indexes.setdefault(inline(item), index)
    items: list[Value] = []
    for item in merged:
        old_index = old_indexes.get(inline(item))
        if old_index is None:
            items.append(item)
        else:
            items.append(old.written((old_index,), item))
    return items


def _loads(layout: Layout, path: Path, data: bytes | None) -> bool:
    if data is None:
        return True
    if path in (layout.patch, layout.home_patch):
        return patch.loads(YamlFile.of(data))
    if path == layout.workspace:
        return not YamlFile.of(data).error
    return path != layout.manifest or not JsonFile.of(data).error


def _users_settings(workspace: bytes | None) -> dict[str, object]:
    """Return the workspace settings without the young versions and undecided builds, which pnpm records there."""
    fields = mapping(YamlFile.of(workspace).value)
    decided = {key: value for key, value in mapping(fields.get("allowBuilds")).items() if isinstance(value, bool)}
    return {**fields, "minimumReleaseAgeExclude": None, "allowBuilds": decided}


def _keep_aside(layout: Layout, path: Path, replacement: bytes | None) -> list[Finding]:
    """Copy a file that is about to be replaced to a name beside it."""
    now = files.read(path)
    if now is None or now == replacement:
        return []
    copy = _name_beside(path, now)
    writes.put(layout, copy, now, mode=filesystem.PRIVATE)  # A patch file may hold secrets.
    return [KEPT_ASIDE(name=path.name, copy=copy.name, at=Place(copy))]


def _name_beside(path: Path, data: bytes | None = None) -> Path:
    """Return a name for a copy of the file. An earlier copy is never overwritten, unless it holds the same data."""
    copy = path.with_name(f"{path.name}.dshpm-kept")
    number = 1
    while os.path.lexists(copy) and (data is None or files.read(copy) != data):
        number += 1
        copy = path.with_name(f"{path.name}.dshpm-kept-{number}")
    return copy

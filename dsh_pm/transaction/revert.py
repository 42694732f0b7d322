"""Putting everything back after a change that failed, was interrupted, or was killed."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import suppress
from itertools import count
from pathlib import Path

from dsh_pm.changes import user_files
from dsh_pm.changes.plan import Plan, added_errors
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import WARNING, Finding, Place
from dsh_pm.diagnostics.history_codes import REVERT_FAILED
from dsh_pm.formats import merge
from dsh_pm.formats.values import TextError, mapping
from dsh_pm.pnpm import run, state
from dsh_pm.pnpm.failure import Failure
from dsh_pm.profile import files, history, patch, presets, receipts
from dsh_pm.profile import layout as profile_layout
from dsh_pm.profile.files import JsonFile, YamlFile
from dsh_pm.profile.fingerprints import UserFiles
from dsh_pm.profile.history import Side, Snapshot
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Manifest
from dsh_pm.profile.store import PRIVATE, Damaged
from dsh_pm.system import filesystem
from dsh_pm.transaction import journal, lock, node_modules, undo, writes

_WRITTEN: tuple[Side, ...] = ("during", "pinned", "after")

KEPT_ASIDE = general.INTERRUPTED.variant(
    "{name} was edited during the change and is now restored; the edited version is kept as {copy}",
    "Copy over any edit that you want, then delete that file.",
    WARNING,
)
REINSTALL_FAILED = general.INTERRUPTED.variant(
    "pnpm could not restore node_modules: {cause}", "Run 'dshpm doctor'.", WARNING
)
SWITCHED_OFF = general.INTERRUPTED.variant(
    "the failed change damaged {plugin}, which could not be installed again, so it is switched off",
    "Run 'dshpm add {plugin} --force' and 'dshpm enable {plugin}'.",
    WARNING,
)
DAMAGE_REMAINS = REVERT_FAILED.variant(
    "the failed change left damage that could not be repaired: {cause}",
    "Quit DSH, then run 'dshpm doctor --fix', or 'dshpm add NAME --force' for a damaged package.",
)


def revert(snapshot: Snapshot, layout: Layout, keep_edits: bool = True) -> list[Finding]:
    """Edits that others made meanwhile stay, or else are kept aside. It can be run again if it is itself cut short."""
    targets, notes = reverted_contents(snapshot, layout, keep_edits)
    before = snapshot.copy("before", layout.relative(layout.manifest))
    was, will_be = (Manifest.of(data).specs for data in (before, targets.get(layout.manifest, before)))
    if was != will_be:
        # These two now belong to whoever added or removed a package.
        targets = {path: data for path, data in targets.items() if path not in (layout.lock, layout.workspace)}

    # What the change had already switched on goes off before its files go.
    for path in (layout.manifest, layout.patch, layout.home_patch):
        with suppress(Damaged):  # This step only guards against a second kill.
            during = snapshot.copy("during", layout.relative(path))
            after = snapshot.copy("after", layout.relative(path))
            if during is not None and after is not None and files.read(path) == after != targets.get(path, after):
                _write(snapshot, layout, path, during)
    if pnpm := snapshot.record["pnpm"]:
        backup = snapshot.folder / history.BACKUP
        node_modules.put_back(
            layout.node_modules, backup, pnpm["present"], pnpm["arriving"], will_be.keys() - was.keys()
        )
        _delete_pnpms_probes(layout.folder)
        for name in pnpm["archives"]:
            writes.put(layout, layout.folder / ARCHIVES / name, None)
    for path, data in writes.in_safe_order(layout, targets):
        _write(snapshot, layout, path, data)
    journal.revert_moved_files(snapshot, layout)
    if pnpm and was != will_be:
        notes += reinstall(layout)
    journal.discard(snapshot.folder, layout)
    return notes


def _delete_pnpms_probes(folder: Path) -> None:
    """pnpm tries hard links out with an empty file, which stays if pnpm is stopped just then."""
    for path in folder.glob("_tmp_*"):
        with suppress(OSError):
            if re.fullmatch(r"_tmp_\d+_[0-9a-f]+", path.name) and not path.stat().st_size:
                path.unlink()


def _write(snapshot: Snapshot, layout: Layout, path: Path, data: bytes | None) -> None:
    name = layout.relative(path)
    mode = None
    # A file that holds anything but its old content may hold a secret, so it keeps its mode.
    if data == snapshot.copy("before", name):
        mode = snapshot.mode("before", name)
    if files.read(path) != data or (data is None and writes.partial_of(path).exists()):
        writes.put(layout, path, data, journal.spare_copy(snapshot, data), mode)
    with suppress(NotADirectoryError):
        writes.partial_of(path).unlink(missing_ok=True)


def reinstall(layout: Layout, damaged: Collection[str] = ()) -> list[Finding]:
    """Let pnpm put back what was not set aside, with no scripts, and with its own two files left as they are."""
    folder = layout.node_modules
    made, kept = state.read(folder), {path: files.read(path) for path in (layout.lock, layout.workspace)}
    aside = {name: folder / ".dshpm-damaged" / name for name in damaged if made and made.owns(name)}
    holders = user_files.find(layout, aside)
    for name, place in aside.items():
        with suppress(OSError):
            os.renames(folder / name, place)
    try:
        with lock.announcing_pnpm(layout) as announce:
            run.install(layout.folder, on_start=announce)
    except Failure as failure:
        return [REINSTALL_FAILED(cause=failure.summary)]
    finally:
        ignored = [(name, folder / ".ignored" / name) for name in state.names(folder / ".ignored")]
        for name, place in [*ignored, *aside.items()]:
            if os.path.lexists(place) and not os.path.lexists(folder / name):
                os.renames(place, folder / name)
        for name, own in holders.items():
            _save_users_files(aside[name], folder / name, own)
        filesystem.delete(folder / ".dshpm-damaged")
        for path, data in kept.items() if damaged else ():
            writes.put(layout, path, data)
    return []


def _save_users_files(old: Path, new: Path, own: UserFiles) -> None:
    """An edited file may be the damage itself, so it is kept beside the new one, under another name."""
    if not old.exists():
        return
    paths = [*own.added, *own.edited, *own.unknown]
    node_modules.carry_over(old, new, paths)
    for path in paths:
        if (new / path).is_file() and not node_modules.has_same_files(old, new, [path]):
            filesystem.rename(old / path, new / f"{path}.dshpm-kept")


def salvage(plan: Plan) -> list[Finding]:
    """After a revert, repair what pnpm or an install script broke beyond the change itself.

    While there are new errors: reinstall packages, restore files byte for byte, and at last switch plugins off.
    """
    layout, notes = plan.before.layout, []
    if not (damage := _new_errors(plan)):
        return []
    if damaged := _plugins(damage):
        notes += reinstall(layout, damaged)
    for path in (layout.compatibility, layout.home_patch, layout.patch, layout.manifest):
        old = plan.before.disk.read(path)
        if files.read(path) != old and _new_errors(plan):
            notes += keep_aside(layout, path, old)
            writes.put(layout, path, old)
    off = _switch_off(plan, _plugins(_new_errors(plan)))
    notes += [SWITCHED_OFF(plugin=name) for name in off]
    left = [finding for finding in _new_errors(plan) if finding.plugin not in off]
    return notes + [DAMAGE_REMAINS(cause=finding.message, at=finding.at) for finding in left[:1]]


def _switch_off(plan: Plan, names: list[str]) -> list[str]:
    profile = Profile.open(plan.before.layout, plan.before.host)
    if not (names and profile.exists and (edits := writes.switched_off(profile, names).edits)):
        return []
    for path, data in writes.in_safe_order(profile.layout, dict(edits)):
        writes.put(profile.layout, path, data)
    return names


def _new_errors(plan: Plan) -> list[Finding]:
    return added_errors(Profile.open(plan.before.layout, plan.before.host), plan.old_errors)


def _plugins(findings: list[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.plugin for finding in findings if finding.plugin))


def reverted_contents(
    snapshot: Snapshot, layout: Layout, keep_edits: bool
) -> tuple[dict[Path, bytes | None], list[Finding]]:
    """An edit that cannot stay is copied aside first."""
    found: dict[Path, bytes | None] = {}
    notes: list[Finding] = []
    shared = _shared_presets(snapshot, layout)
    for name in snapshot.paths:
        path, old = layout.home / name, snapshot.copy("before", name)
        if any(layout.presets / preset_id in path.parents for preset_id in shared):
            continue
        if old is None and (link := profile_layout.protecting(layout, path)):
            notes.append(profile_layout.kept(link))
            continue
        try:
            found[path] = _target(snapshot, layout, path, keep_edits)
        except (merge.Conflict, TextError):
            found[path] = files.read(path) if path == layout.preset_receipts else old
            notes += keep_aside(layout, path, found[path])
    for preset_id, receipt in shared.items():
        file = JsonFile.read(layout.preset_receipts, lambda path: found.get(path, files.read(path)))
        found[layout.preset_receipts] = receipts.updated(file, ("presets", preset_id), receipt)
    return found, list(dict.fromkeys(notes))


def _shared_presets(snapshot: Snapshot, layout: Layout) -> dict[str, receipts.PresetReceipt]:
    """The presets that the change created and other profiles now use, with the receipts that they keep."""
    shared, known = {}, receipts.presets(JsonFile.read(layout.preset_receipts))
    for preset_id in undo.created_presets(snapshot, layout):
        receipt = known.get(preset_id, {})
        if presets.other_users(layout, preset_id, receipt, files.read):
            users = {name: use for name, use in receipt.get("profiles", {}).items() if name != layout.name}
            shared[preset_id] = receipt | {"profiles": users}
    return shared


def _target(snapshot: Snapshot, layout: Layout, path: Path, keep_edits: bool) -> bytes | None:
    name, now = layout.relative(path), files.read(path)
    old = snapshot.copy("before", name)
    ours = []
    for side in _WRITTEN:
        # Only the copies from before are sure to outlast a power cut. Without one of these, the file counts as edited.
        try:
            data = snapshot.copy(side, name)
        except Damaged:
            if now != old:
                raise merge.Conflict(()) from None
            return old
        if data is not None:
            ours.append(data)
    if now is None or now in (old, *ours) or path == layout.lock or _is_pnpms_edit(path, now, [*ours, old], layout):
        return old
    if not keep_edits or (_loads(layout, path, old) and not _loads(layout, path, now)):
        raise merge.Conflict(())
    if not ours:
        return now
    nearest = min(ours, key=lambda data: len(set(data.splitlines()) ^ set(now.splitlines())))
    # Files of a new profile that someone else has taken up stay, as the template had them.
    return undo.reverted(path, ours[0] if old is None and path.parent == layout.folder else old, nearest, now)


def _loads(layout: Layout, path: Path, data: bytes | None) -> bool:
    if data is None:
        return True
    if path in (layout.patch, layout.home_patch):
        return patch.loads(YamlFile.of(data))
    if path == layout.workspace:
        return not YamlFile.of(data).error
    return path != layout.manifest or not JsonFile.of(data).error


def _is_pnpms_edit(path: Path, now: bytes, known: list[bytes | None], layout: Layout) -> bool:
    """pnpm records young versions and undecided builds in the workspace file."""

    def settings(data: bytes | None) -> dict[str, object]:
        fields = mapping(YamlFile.of(data).value)
        decided = {key: value for key, value in mapping(fields.get("allowBuilds")).items() if isinstance(value, bool)}
        return {**fields, "minimumReleaseAgeExclude": None, "allowBuilds": decided}

    return path == layout.workspace and any(settings(now) == settings(data) for data in known)


def keep_aside(layout: Layout, path: Path, replacement: bytes | None) -> list[Finding]:
    """Copy a file that is about to be replaced to a name beside it. An earlier copy is never overwritten."""
    if (now := files.read(path)) is None or now == replacement:
        return []
    names = (f"{path.name}.dshpm-kept" + (f"-{number}" if number > 1 else "") for number in count(1))
    copy = next(copy for copy in map(path.with_name, names) if not os.path.lexists(copy) or files.read(copy) == now)
    writes.put(layout, copy, now, mode=PRIVATE)  # A patch file may hold secrets.
    return [KEPT_ASIDE(name=path.name, copy=copy.name, at=Place(copy))]

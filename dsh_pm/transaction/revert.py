"""Putting everything back after a change that failed, was interrupted, or was killed."""

from __future__ import annotations

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from dsh_pm.diagnostics import history as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.planning import plan as plans
from dsh_pm.planning import user_files
from dsh_pm.planning.plan import Plan
from dsh_pm.pnpm import failure as failures
from dsh_pm.pnpm import run, state
from dsh_pm.profile import files, history
from dsh_pm.profile.fingerprints import UserFiles
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.profile.manifest import Manifest
from dsh_pm.profile.model import Profile
from dsh_pm.profile.store import Damaged
from dsh_pm.system import filesystem
from dsh_pm.transaction import interim, journal, lock, node_modules, revert_files, writes


def revert(snapshot: Snapshot, layout: Layout, keep_edits: bool = True) -> list[Finding]:
    """Edits that others made meanwhile stay, or else are kept aside. It can be run again if it is itself cut short."""
    targets, notes = revert_files.targets(snapshot, layout, keep_edits)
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
    except failures.Failure as failure:
        return [codes.REINSTALL_FAILED(cause=failure.summary)]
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
            notes += revert_files.keep_aside(layout, path, old)
            writes.put(layout, path, old)
    off = _switch_off(plan, _plugins(_new_errors(plan)))
    notes += [codes.SWITCHED_OFF(plugin=name) for name in off]
    left = [finding for finding in _new_errors(plan) if finding.plugin not in off]
    return notes + [codes.DAMAGE_REMAINS(cause=finding.message, at=finding.at) for finding in left[:1]]


def _switch_off(plan: Plan, names: list[str]) -> list[str]:
    profile = Profile.open(plan.before.layout, plan.before.host)
    if not (names and profile.exists and (edits := interim.switched_off(profile, names).edits)):
        return []
    for path, data in writes.in_safe_order(profile.layout, dict(edits)):
        writes.put(profile.layout, path, data)
    return names


def _new_errors(plan: Plan) -> list[Finding]:
    return plans.added_errors(Profile.open(plan.before.layout, plan.before.host), plan.old_errors)


def _plugins(findings: list[Finding]) -> list[str]:
    return list(dict.fromkeys(finding.plugin for finding in findings if finding.plugin))

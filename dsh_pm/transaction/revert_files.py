"""What each file is to hold after a revert, given that others may have edited it or come to use it."""

from __future__ import annotations

import os
from itertools import count
from pathlib import Path

from dsh_pm.diagnostics import history as codes
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.formats import merge
from dsh_pm.formats.values import TextError, mapping
from dsh_pm.presets import model as presets
from dsh_pm.profile import files, links, patch, receipts
from dsh_pm.profile.files import JsonFile, YamlFile
from dsh_pm.profile.history import Side, Snapshot
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.store import PRIVATE, Damaged
from dsh_pm.rollback import undo
from dsh_pm.transaction import writes

_WRITTEN: tuple[Side, ...] = ("during", "pinned", "after")


def targets(snapshot: Snapshot, layout: Layout, keep_edits: bool) -> tuple[dict[Path, bytes | None], list[Finding]]:
    """An edit that cannot stay is copied aside first."""
    found: dict[Path, bytes | None] = {}
    notes: list[Finding] = []
    shared = _shared_presets(snapshot, layout)
    for name in snapshot.paths:
        path, old = layout.home / name, snapshot.copy("before", name)
        if any(layout.presets / preset_id in path.parents for preset_id in shared):
            continue
        if old is None and (link := links.protecting(layout, path)):
            notes.append(links.kept(link))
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
    return [codes.KEPT_ASIDE(name=path.name, copy=copy.name, at=Place(copy))]

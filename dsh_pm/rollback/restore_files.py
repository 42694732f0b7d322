"""restore: the profile's files as they were, and as much of the shared ones as harms no other profile."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from dsh_pm.diagnostics import restore as codes
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats.values import MISSING
from dsh_pm.planning import plan
from dsh_pm.presets import model as presets
from dsh_pm.presets import remove as preset_remove
from dsh_pm.profile import receipts, states
from dsh_pm.profile.files import JsonFile
from dsh_pm.profile.model import Profile

Contents = Mapping[Path, bytes | None]


def restore(profile: Profile, old: Contents, is_whole: bool) -> Profile:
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
            return profile.noting(
                codes.HOME_PATCH_LEFT(profile=other.layout.name, cause=added[0].message, at=Place(path))
            )
    names = ", ".join(other.layout.name for other in others)
    return profile.write(path, data).noting(
        *([codes.SHARED_HOME_PATCH(profiles=names, at=Place(path))] if others else [])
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
            return preset_remove.release(profile, preset_id)
        return profile if then or receipt or not now else profile.noting(codes.PRESET_OF_ALL(id=preset_id))
    if users and (rows := profile.yaml(folder / presets.ROWS_FILE)).data is not None and not rows.error:
        # Only what is missing comes back.
        if any(now.get(path, data) != data for path, data in then.items()):
            profile = profile.noting(codes.PRESET_LEFT(id=preset_id, profiles=", ".join(users), at=Place(folder)))
        then, old_receipt = (
            then | now,
            receipt | {"profiles": old_receipt.get("profiles", {})} if receipt else old_receipt,
        )
    if users and then != now:
        profile = profile.noting(codes.SHARED_PRESET(id=preset_id, profiles=", ".join(users), at=Place(folder)))
    for path in then | now:
        if path in then or is_whole or path in old:
            profile = profile.write(path, then.get(path))
    uses = {name: use for name, use in receipt.get("profiles", {}).items() if name != layout.name}
    uses |= {name: use for name, use in old_receipt.get("profiles", {}).items() if name == layout.name}
    merged = old_receipt | {"profiles": uses} if old_receipt else {}
    if merged == receipt or (not old_receipt and (users or not is_whole)):
        return profile
    return profile.with_receipt(layout.preset_receipts, ("presets", preset_id), merged or MISSING)

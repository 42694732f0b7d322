"""Removing a profile."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from dsh_pm.diagnostics import profiles as codes
from dsh_pm.formats.values import MISSING
from dsh_pm.host.model import PresetForm
from dsh_pm.planning import folder_plan
from dsh_pm.planning.actions import Action
from dsh_pm.planning.folder_plan import FolderPlan
from dsh_pm.presets import remove as preset_remove
from dsh_pm.profile import fingerprints, modules, moves, receipts
from dsh_pm.profile.files import files_under
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins
from dsh_pm.system import desktop, filesystem


def remove(profile: Profile) -> FolderPlan:
    """No rule judges it, so that a broken profile can be removed."""
    layout, move = profile.layout, moves.leaving(profile.layout)
    if layout.name == desktop.PROFILE:
        raise codes.DESKTOP_PROFILE.refusal()
    _require_unused(profile)
    after = _without_presets(profile)
    for path in (layout.receipts, *files_under(fingerprints.folder(layout))):
        after = after.write(path, None)
    after = after.noting(codes.PROFILE_KEPT(folder=move.aside(layout)))
    actions = [Action("remove-profile", layout.name, str(layout.folder))]
    actions += [Action("uninstall", each.name, each.spec or "", each.version) for each in plugins(profile).values()]
    return folder_plan.make(profile, after, move, actions)


def _require_unused(profile: Profile) -> None:
    layout = profile.layout
    if filesystem.is_link(layout.folder):
        return  # Only the link goes, and its files stay where they are.
    for other in layout.others():
        for what, path in _loaded_paths(Profile(other, profile.host)):
            if path.resolve().is_relative_to(layout.folder.resolve()):
                raise codes.PROFILE_IN_USE.refusal(other=other.name, what=what, name=layout.name, folder=layout.folder)


def _loaded_paths(profile: Profile) -> Iterator[tuple[str, Path]]:
    layout = profile.layout
    yield from ((path.name, path) for path in (layout.manifest, layout.patch))
    yield from ((name, each.package.root) for name, each in plugins(profile).items() if each.package)
    for row in profile.tree.rows:
        if row.origin.layer.is_users and row.is_on is not False and modules.is_path(row.module):
            yield row.module, modules.to_path(row.module, profile.file_of(row.origin.layer).parent)


def _without_presets(profile: Profile) -> Profile:
    layout = profile.layout
    # Such a host gives each preset folder to every profile, whichever installed it.
    is_shared = profile.host.preset_form is PresetForm.FOLDER and bool(layout.others())
    for preset_id in receipts.preset_uses(profile.json(layout.preset_receipts), layout.name):
        if is_shared:
            use = ("presets", preset_id, "profiles", layout.name)
            profile = profile.with_receipt(layout.preset_receipts, use, MISSING)
        else:
            profile = preset_remove.release(profile, preset_id)
    return profile

"""Taking presets out without losing anyone's edits."""

from __future__ import annotations

from functools import partial

from dsh_pm.changes import config, preset_rows
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.config_codes import PRESET_DEFAULT, PRESET_ID, PRESET_KEPT
from dsh_pm.diagnostics.finding import ERROR, suggest
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import MISSING, lookup
from dsh_pm.host.model import PresetForm
from dsh_pm.profile import presets
from dsh_pm.profile.layout import SETTINGS, kept_link_warning, protecting_link
from dsh_pm.profile.model import Profile
from dsh_pm.profile.presets import Preset
from dsh_pm.system import filesystem

BUILT_IN = PRESET_ID.variant("'{id}' is a preset of {host} itself", "Only presets that were added can be removed.")
FROM_BUNDLE = PRESET_ID.variant(
    "the preset '{id}' is a row of {bundle}", "Run 'dshpm remove {bundle}', or 'dshpm disable {row}'."
)
STILL_USED = PRESET_KEPT.variant("the folder of preset '{id}' stays, since profile {profile} uses it")
STILL_USED_BY_SEVERAL = PRESET_KEPT.variant("the folder of preset '{id}' stays, since these profiles use it: {profile}")
EDITS_KEPT = PRESET_KEPT.variant("your edits of preset '{id}' are kept in {folder}")
IS_DEFAULT = PRESET_DEFAULT.variant("'{id}' is the default preset", "Choose another default in DSH first.", ERROR)
NO_SUCH_PRESET = general.UNCHANGED.variant("there is no preset '{id}'", "{suggestion}")
FOLDER_IS_LINK = general.CANNOT_EDIT.variant("{folder} is a link to files of yours", "Delete the link by hand.")


def remove(profile: Profile, preset_id: str) -> Profile:
    known = presets.presets(profile)
    preset = known.get(preset_id)
    if preset is None and preset_id in profile.host.preset_ids:
        raise BUILT_IN.refusal(id=preset_id, host=profile.host)
    if preset is None:
        return profile.noting(NO_SUCH_PRESET(id=preset_id, suggestion=suggest(preset_id, known)))
    if preset.row and not preset.row.origin.layer.is_users:
        raise FROM_BUNDLE.refusal(id=preset_id, bundle=preset.row.origin.layer.name, row=preset.row.label)
    if preset.row:
        if not presets.is_row_generated(profile, preset):
            text = profile.read(profile.file_of(preset.row.origin.layer)) or b""
            profile = _set_aside(profile, preset, {"cordis.patch.yml": text})
        profile = preset_rows.drop(profile, preset.row)
    profile = release(profile, preset_id)
    is_gone = profile.host.preset_form is PresetForm.ROW or preset_id not in presets.presets(profile)
    if is_gone and preset_id not in profile.host.preset_ids:
        profile = _reset_default(profile, preset_id)
    return profile


def remove_on_request(profile: Profile, preset_id: str) -> Profile:
    """Remove a preset that the user named. If its folder is a link, tell them that it cannot go."""
    preset = presets.presets(profile).get(preset_id)
    if preset and preset.file and filesystem.is_link(preset.folder) and not other_users(profile, preset):
        raise FOLDER_IS_LINK.refusal(folder=preset.folder)
    return remove(profile, preset_id)


def remove_with_package(profile: Profile, name: str) -> Profile:
    for preset in presets.presets(profile).values():
        if lookup(preset.users, (profile.layout.name, "package")) == name:
            profile = remove(profile, preset.id)
    return profile


def release(profile: Profile, preset_id: str) -> Profile:
    """Give up this profile's use of a folder, and take the folder out unless another profile uses it."""
    layout = profile.layout
    folder = layout.presets / preset_id
    preset = presets.presets(profile).get(preset_id)
    others = other_users(profile, preset) if preset else []
    if others:
        still_used = STILL_USED if len(others) == 1 else STILL_USED_BY_SEVERAL
        profile = profile.noting(still_used(id=preset_id, profile=", ".join(others)))
        return profile.with_receipt(layout.preset_receipts, ("presets", preset_id, "profiles", layout.name), MISSING)
    link = protecting_link(layout, folder)
    if link:
        profile = profile.noting(kept_link_warning(link))
    elif preset:
        contents = profile.files_under(preset.folder)
        if any(presets.digest(data) != preset.packaged.get(name) for name, data in contents.items()):
            profile = _set_aside(profile, preset, contents)
        for name in contents:
            profile = profile.write(folder / name, None)
    return profile.with_receipt(layout.preset_receipts, ("presets", preset_id), MISSING)


def other_users(profile: Profile, preset: Preset) -> list[str]:
    return presets.other_users(profile.layout, preset.id, preset.receipt, profile.read)


def _set_aside(profile: Profile, preset: Preset, contents: dict[str, bytes]) -> Profile:
    """Keep a copy of edited files, since snapshots are pruned in time."""
    # The copy lies outside .agent-presets, or it would be a preset.
    parent = profile.layout.records / "removed-presets"
    number = 1
    while (parent / f"{preset.id}-{number}").exists():
        number += 1
    folder = parent / f"{preset.id}-{number}"
    for name, data in contents.items():
        profile = profile.write(folder / name, data)
    return profile.noting(EDITS_KEPT(id=preset.id, folder=folder))


def _reset_default(profile: Profile, preset_id: str) -> Profile:
    if presets.default_id(profile) != preset_id:
        return profile
    settings = profile.layout.home / SETTINGS
    if lookup(profile.yaml(settings).value, presets.DEFAULT_SETTING) == preset_id:
        profile = profile.edit(settings, partial(yaml_edit.delete, path=presets.DEFAULT_SETTING))
    for key in ("selectedDefault", "default"):
        row = presets.registry(profile)
        if not row or row.config.get(key) != preset_id:
            continue
        if key == "default" and not profile.host.command:
            profile = config.set_key(profile, row.label, (key,), "standard")
        else:
            profile = config.set_key(profile, row.label, (key,), MISSING)
    default = presets.default_id(profile)
    if default == preset_id:
        raise IS_DEFAULT.refusal(id=preset_id)
    return profile.noting(PRESET_DEFAULT(id=preset_id, default=default or "standard"))

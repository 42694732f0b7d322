"""Taking presets out without losing anyone's edits."""

from __future__ import annotations

from functools import partial
from itertools import count

from dsh_pm.changes import config, preset_rows
from dsh_pm.diagnostics import config_codes, general
from dsh_pm.diagnostics.config_codes import PRESET_DEFAULT, PRESET_ID, PRESET_KEPT
from dsh_pm.diagnostics.finding import ERROR, suggest
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import MISSING, lookup
from dsh_pm.host.model import PresetForm
from dsh_pm.profile import layout as profile_layout
from dsh_pm.profile import presets
from dsh_pm.profile.layout import SETTINGS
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
    return _reset_default(profile, preset_id) if is_gone and preset_id not in profile.host.preset_ids else profile


def remove_on_request(profile: Profile, preset_id: str) -> Profile:
    """As `remove`, but a user who names a linked folder is told that it cannot go."""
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
    layout, preset = profile.layout, presets.presets(profile).get(preset_id)
    if preset and (others := other_users(profile, preset)):
        kept = STILL_USED if len(others) == 1 else STILL_USED_BY_SEVERAL
        note = kept(id=preset_id, profile=", ".join(others))
        receipt = ("presets", preset_id, "profiles", layout.name)
        return profile.with_receipt(layout.preset_receipts, receipt, MISSING).noting(note)
    if link := profile_layout.protecting(layout, layout.presets / preset_id):
        return profile.with_receipt(layout.preset_receipts, ("presets", preset_id), MISSING).noting(
            profile_layout.kept(link)
        )
    contents = profile.files_under(preset.folder) if preset else {}
    if preset and any(presets.digest(data) != preset.packaged.get(name) for name, data in contents.items()):
        profile = _set_aside(profile, preset, contents)
    for name in contents:
        profile = profile.write(layout.presets / preset_id / name, None)
    return profile.with_receipt(layout.preset_receipts, ("presets", preset_id), MISSING)


def other_users(profile: Profile, preset: Preset) -> list[str]:
    return presets.other_users(profile.layout, preset.id, preset.receipt, profile.read)


def _set_aside(profile: Profile, preset: Preset, contents: dict[str, bytes]) -> Profile:
    """Snapshots are pruned in time, and this copy is not. It lies outside .agent-presets, or it would be a preset."""
    places = (profile.layout.records / "removed-presets" / f"{preset.id}-{number}" for number in count(1))
    folder = next(place for place in places if not place.exists())
    for name, data in contents.items():
        profile = profile.write(folder / name, data)
    return profile.noting(EDITS_KEPT(id=preset.id, folder=folder))


def _reset_default(profile: Profile, preset_id: str) -> Profile:
    if presets.default_id(profile) != preset_id:
        return profile
    settings = profile.layout.home / SETTINGS
    if lookup(profile.yaml(settings).value, presets.DEFAULT_SETTING) == preset_id:
        profile = profile.edit(settings, partial(yaml_edit.delete, path=presets.DEFAULT_SETTING))
    for name in ("selectedDefault", "default"):
        if (row := presets.registry(profile)) and row.config.get(name) == preset_id:
            profile = config.set_key(
                profile, row.label, (name,), MISSING if name != "default" or profile.host.command else "standard"
            )
    if (default := presets.default_id(profile)) == preset_id:
        raise IS_DEFAULT.refusal(id=preset_id)
    return profile.noting(config_codes.PRESET_DEFAULT(id=preset_id, default=default or "standard"))

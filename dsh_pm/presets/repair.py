"""doctor --fix: bringing a preset into the form that this DSH reads."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from dsh_pm.diagnostics import packages as codes
from dsh_pm.diagnostics import presets as preset_codes
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats import yaml_edit, yaml_render
from dsh_pm.formats.values import same
from dsh_pm.host.model import PresetForm
from dsh_pm.presets import add as preset_add
from dsh_pm.presets import forms as preset_forms
from dsh_pm.presets import model as presets
from dsh_pm.presets import rows as preset_rows
from dsh_pm.presets.model import Preset
from dsh_pm.profile.model import Profile
from dsh_pm.rules.presets import folder_faults, is_meant_for


def repair(profile: Profile, preset_id: str) -> Profile:
    preset = presets.presets(profile)[preset_id]
    if profile.host.preset_form is PresetForm.FOLDER:
        if preset.row and preset.row.origin.layer.is_users:
            profile = _to_folder(profile, preset)
        preset = presets.presets(profile)[preset_id]
        return preset_add.with_persona(profile, preset, preset.folder / presets.ROWS_FILE)
    if any(folder_faults(profile, preset)):
        return profile
    if not preset.row:
        return (
            preset_rows.ensure(profile, preset_id)
            if presets.registry(profile) and is_meant_for(profile, preset)
            else profile
        )
    if preset.file and presets.is_row_generated(profile, preset):
        return preset_rows.ensure(profile, preset_id, refresh=True)
    for row, other in preset_forms.missing_persona_keys(preset.inner_rows(), profile.host.persona_key):
        if row.origin.layer.is_users:
            path, text = (*row.origin.path, "config", profile.host.persona_key), row.config[other]
            profile = profile.edit(profile.file_of(row.origin.layer), partial(yaml_edit.put, path=path, value=text))
    return profile


def rename_default(profile: Profile) -> Profile:
    """Give the default preset the name that this DSH has for it."""
    default = presets.default(profile)
    if not (default and default.file and default.is_users):
        return profile
    offered = presets.offered_ids(profile)
    other = presets.OTHER_NAMES.get(default.id)
    if default.id in offered or other not in offered:
        return profile
    file = Path(default.file.path)
    note = preset_codes.DEFAULT_MAPPED(host=profile.host, subject=default.id, other=other, at=Place(file))
    return profile.edit(file, partial(yaml_edit.put, path=default.path, value=other)).noting(note)


def _to_folder(profile: Profile, preset: Preset) -> Profile:
    assert preset.row is not None
    if preset.id in profile.host.preset_ids or not presets.is_valid_id(preset.id):
        return profile.noting(codes.PRESET_ID_NOT_ACCEPTED(preset=preset.id, host=profile.host))
    if not preset.file:
        rows, about = preset_forms.to_folder(profile, preset)
        holder = preset.row.setters("config")[-1]
        document = holder.layer.file.document if holder.layer.file else None
        spelt = document.written((*holder.path, "config", "plugins"), rows) if document else rows
        profile = profile.edit(preset.folder / presets.ROWS_FILE, partial(yaml_edit.put, path=(), value=spelt))
        profile = profile.edit(preset.folder / presets.ROWS_FILE, partial(yaml_edit.put, path=(), value=rows))
        if about:
            profile = profile.write(preset.folder / presets.ABOUT_FILE, yaml_render.dump(about).encode())
    elif not presets.is_row_generated(profile, preset) and not same(
        preset.row.config.get("plugins"), preset_forms.to_row(profile, preset).config["plugins"]
    ):
        return profile.noting(codes.PRESET_FORMS_DIFFER(preset=preset.id))
    return preset_rows.drop(profile, preset.row)

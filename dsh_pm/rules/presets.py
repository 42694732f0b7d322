"""Presets that this host will not load, or will die on. The host itself says nothing of most of these."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.findings import Caution, Finding, Place
from dsh_pm.host.model import PresetForm
from dsh_pm.profile import modules, preset_forms
from dsh_pm.profile import presets as model
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner
from dsh_pm.profile.presets import Preset
from dsh_pm.rules import imports
from dsh_pm.rules.files import FIX
from dsh_pm.text.values import lookup, mapping, same


def preset_rows(profile: Profile) -> Iterator[Finding]:
    seen: dict[str | None, Row] = {}
    for row in profile.tree.rows:
        if row.module != model.MODULE or row.is_on is False:
            continue
        preset_id = model.id_of(row)
        first = seen.setdefault(preset_id, row)
        if row.origin.layer.tier is Tier.IN_BOX:
            continue
        at, plugin, kind = row.origin.place(), owner(profile, row), Finding if row.is_on else Caution
        if profile.host.preset_form is PresetForm.FOLDER:
            hint = FIX if row.origin.layer.is_users else "Use a release of the plugin that is made for this DSH."
            message = f"{profile.host} reads presets from folders, and does not start with the row for '{preset_id}'"
            yield kind("preset-form", message, hint, at, None, plugin, preset_id)
        elif not preset_id or not isinstance(lookup(row.fields, ("config", "plugins")), list):
            message = f"the preset row '{row.label}' needs config.id and a list config.plugins"
            yield kind("preset-broken", message, "Correct it by hand.", at, None, plugin, preset_id or row.label)
        elif first is not row and first.id != row.id:
            message = f"the preset id '{preset_id}' is taken by {first.origin.layer}"
            yield kind("preset-id", message, "Give it another id.", at, first.origin.place(), plugin, preset_id)
        elif not model.registry(profile) and not profile.unknown_bundles and not profile.manifest_file.error:
            message = f"profile {profile.layout.name} offers no presets, so the row for '{preset_id}' waits for ever"
            yield Caution("preset-broken", message, "Use a profile such as web.", at, None, plugin, preset_id)


def presets(profile: Profile) -> Iterator[Finding]:
    for preset in model.presets(profile).values():
        if profile.host.preset_form is PresetForm.FOLDER:
            yield from _as_folder(profile, preset)
        elif preset.row and preset.row.is_on is not False:
            yield from _inner_rows(profile, preset, preset.inner_rows(), in_folder=False)
            yield from _staleness(profile, preset)
        elif not preset.row and model.registry(profile) and is_meant_for(profile, preset):
            message = f"{profile.host} no longer reads preset folders, so '{preset.id}' does not appear"
            yield Caution("preset-form", message, FIX, Place(preset.folder / model.ROWS_FILE, 1), subject=preset.id)
            yield from folder_faults(profile, preset)


def is_meant_for(profile: Profile, preset: Preset) -> bool:
    """A folder serves all profiles, unless dshpm installed it as the rows of certain ones."""
    return profile.layout.name in preset.users or not any(mapping(use).get("row") for use in preset.users.values())


def folder_faults(profile: Profile, preset: Preset) -> Iterator[Finding]:
    if not (file := preset.file):
        return
    if preset.id in profile.host.preset_ids:
        message = f"the preset id '{preset.id}' is taken by {profile.host}"
        yield Caution("preset-id", message, "Rename its folder.", file.place(), subject=preset.id)
    nameless = (index for index, row in enumerate(file.items) if not isinstance(mapping(row).get("name"), str))
    if (index := next(nameless, None)) is not None or not isinstance(file.value, list):
        cause = file.error or "it must hold a list of rows, each with a name"
        message = f"preset '{preset.id}' will not load, since {model.ROWS_FILE} is broken: {cause}"
        at = file.place(() if index is None else (index,))
        yield Caution("preset-broken", message, "Correct that line by hand.", at, subject=preset.id)


def _as_folder(profile: Profile, preset: Preset) -> Iterator[Finding]:
    if preset.file and (not model.is_valid_id(preset.id) or preset.folder.is_symlink()):
        message = f"{profile.host} skips the preset folder '{preset.id}'"
        hint = "It must be a real folder, named with a-z, 0-9 and '-'."
        yield Caution("preset-id", message, hint, preset.file.place(), subject=preset.id)
    yield from folder_faults(profile, preset)
    yield from _inner_rows(profile, preset, preset.folder_rows(), in_folder=True)


def _inner_rows(profile: Profile, preset: Preset, rows: list[Row], in_folder: bool) -> Iterator[Finding]:
    wanted, base = profile.host.persona_key, preset.folder if in_folder else profile.layout.folder
    mend = FIX if in_folder or (preset.row and preset.row.origin.layer.is_users) else "Tell the plugin's author."
    for row, other in preset_forms.missing_persona_keys(rows, wanted):
        message = f"the persona of preset '{preset.id}' has '{other}' where {profile.host} wants '{wanted}'"
        yield Caution("preset-persona", message, mend, row.origin.place("config", other), subject=preset.id)
    has_adapter = any(row.module == f"./{preset_forms.ADAPTER}" for row in rows)
    for row in rows:
        if row.is_on is False or not isinstance(row.module, str):
            continue
        for cause, hint, at in imports.faults(profile, row, base):
            message = f"row '{row.label}' of preset '{preset.id}' will not load: {cause}"
            yield Caution("preset-broken", message, hint, at or row.origin.place(), subject=preset.id)
        is_local = modules.is_path(row.module) and not (in_folder or has_adapter)
        if is_local and preset_forms.lacks_execute(profile.json(modules.to_path(row.module, base)).data):
            message = f"row '{row.label}' of preset '{preset.id}' has no execute(), so every bash call will throw"
            hint = "Install the preset with 'dshpm preset add', which adapts it."
            yield Caution("preset-broken", message, hint, row.origin.place(), subject=preset.id)


def _staleness(profile: Profile, preset: Preset) -> Iterator[Finding]:
    if not (preset.row and preset.file and preset.row.origin.layer.tier is Tier.PROFILE):
        return
    if broken := list(folder_faults(profile, preset)):
        yield from broken
    elif not same(preset.row.origin.fields.get("config"), preset_forms.to_row(profile, preset).config):
        hint = (
            FIX
            if model.is_row_generated(profile, preset)
            else (f"Carry the row's own edits into {preset.folder}, delete it, and run 'dshpm doctor --fix'.")
        )
        message = f"the row of preset '{preset.id}' no longer matches its folder, and DSH uses the row"
        yield Caution("preset-stale", message, hint, preset.row.origin.place(), preset.file.place(), subject=preset.id)


RULES = (preset_rows, presets)

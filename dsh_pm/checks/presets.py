"""Presets that this host will not load, or will die on. The host itself says nothing of most of these."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from dsh_pm.checks import loading
from dsh_pm.checks.code.row_code import Code
from dsh_pm.checks.config import home_files
from dsh_pm.diagnostics import config_codes
from dsh_pm.diagnostics.config_codes import PRESET_BROKEN, PRESET_DEFAULT, PRESET_FORM, PRESET_ID
from dsh_pm.diagnostics.finding import ERROR, WARNING, Finding, Place, error_if
from dsh_pm.formats.values import lookup, mapping, same
from dsh_pm.host.model import PresetForm
from dsh_pm.language import _
from dsh_pm.profile import modules
from dsh_pm.profile import presets as profile_presets
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner
from dsh_pm.profile.presets import Preset
from dsh_pm.system import filesystem

ID_TAKEN = PRESET_ID.variant("the preset id '{preset}' is already used by {owner}", "Give it another id.")
ID_TAKEN_BY_HOST = PRESET_ID.variant(
    "the preset id '{preset}' is already used by {host}", "Rename its folder.", WARNING
)
FOLDER_SKIPPED = PRESET_ID.variant(
    "{host} skips the preset folder '{preset}'", "It must be a real folder, named with a-z, 0-9 and '-'.", WARNING
)
ROW_OF_PLUGIN = PRESET_FORM.variant(PRESET_FORM.message, "Use a release of the plugin that is made for this DSH.")
ROW_INCOMPLETE = PRESET_BROKEN.variant(
    "the preset row '{row}' needs config.id and a list config.plugins", "Fix it by hand.", ERROR
)
ROW_NEVER_LOADS = PRESET_BROKEN.variant(
    "profile {profile} offers no presets, so the row for '{preset}' never loads", "Use a profile such as web."
)
INNER_ROW_FAILS = PRESET_BROKEN.variant("row '{row}' of preset '{preset}' will not load: {cause}", "{advice}")
NO_EXECUTE = PRESET_BROKEN.variant(
    "row '{row}' of preset '{preset}' has no execute(), so every bash call will throw",
    "Install the preset with 'dshpm preset add', which adapts it.",
)
PERSONA_OF_PLUGIN = config_codes.PRESET_PERSONA.variant(
    config_codes.PRESET_PERSONA.message, "Tell the plugin's author."
)
STALE_AND_EDITED = config_codes.PRESET_STALE.variant(
    config_codes.PRESET_STALE.message,
    "Copy your edits of the row into {folder}, delete the row, and run 'dshpm doctor --fix'.",
)
DEFAULT_UNKNOWN = PRESET_DEFAULT.variant(
    "the default preset is '{preset}', which {host} does not find, so no conversation opens",
    "Change that line to one of these: {names}.",
    ERROR,
)
DEFAULT_UNKNOWN_IN_ROW = PRESET_DEFAULT.variant(
    DEFAULT_UNKNOWN.message, "Choose another one ({names}), for example: dshpm config set {row} {key} {other}", ERROR
)
DEFAULT_RENAMED = PRESET_DEFAULT.variant(
    "the default preset is '{preset}', which {host} calls '{other}', so no conversation opens", PRESET_FORM.hint, ERROR
)


def preset_rows(profile: Profile) -> Iterator[Finding]:
    first_by_id: dict[str | None, Row] = {}
    for row in profile.tree.rows:
        if row.module != profile_presets.MODULE or row.is_on is False:
            continue
        preset_id = profile_presets.id_of(row)
        first = first_by_id.setdefault(preset_id, row)
        if row.origin.layer.tier is Tier.IN_BOX:
            continue
        at = row.origin.place()
        plugin = owner(profile, row)
        severity = error_if(row.is_on)
        if profile.host.preset_form is PresetForm.FOLDER:
            code = PRESET_FORM if row.origin.layer.is_users else ROW_OF_PLUGIN
            yield code(host=profile.host, at=at, plugin=plugin, preset=preset_id, severity=severity)
        elif not preset_id or not isinstance(lookup(row.fields, ("config", "plugins")), list):
            yield ROW_INCOMPLETE(
                row=row.label, at=at, plugin=plugin, subject=preset_id or row.label, preset=preset_id, severity=severity
            )
        elif first is not row and first.id != row.id:
            see = first.origin.place()
            yield ID_TAKEN(owner=first.origin.layer, at=at, see=see, plugin=plugin, preset=preset_id, severity=severity)
        elif not profile_presets.registry(profile) and not profile.unknown_bundles and not profile.manifest_file.error:
            yield ROW_NEVER_LOADS(profile=profile.layout.name, at=at, plugin=plugin, preset=preset_id)


def presets(profile: Profile, code: Code) -> Iterator[Finding]:
    for preset in profile_presets.presets(profile).values():
        if profile.host.preset_form is PresetForm.FOLDER:
            if preset.file and (not profile_presets.is_valid_id(preset.id) or filesystem.is_link(preset.folder)):
                yield FOLDER_SKIPPED(host=profile.host, at=preset.file.place(), preset=preset.id)
            yield from folder_faults(profile, preset)
            yield from _check_inner_rows(profile, code, preset, preset.folder_rows())
        elif preset.row and preset.row.is_on is not False:
            yield from _check_inner_rows(profile, code, preset, preset.inner_rows())
            yield from _check_row_matches_folder(profile, preset)
        elif not preset.row and profile_presets.registry(profile) and is_meant_for(profile, preset):
            if not profile.has_readable_patches:
                continue  # Its row may be in the file that cannot be read.
            at = Place(preset.folder / profile_presets.ROWS_FILE, 1)
            yield config_codes.FOLDER_NOT_READ(host=profile.host, at=at, preset=preset.id)
            yield from folder_faults(profile, preset)


def is_meant_for(profile: Profile, preset: Preset) -> bool:
    """A folder serves all profiles, unless dshpm installed it as the rows of certain ones."""
    return profile.layout.name in preset.users or not any(use.get("row") for use in preset.users.values())


def folder_faults(profile: Profile, preset: Preset) -> Iterator[Finding]:
    file = preset.file
    if not file:
        return
    if preset.id in profile.host.preset_ids:
        yield ID_TAKEN_BY_HOST(host=profile.host, at=file.place(), preset=preset.id)
    at = _find_malformed(file)
    if at:
        cause = file.error or _("it must hold a list of rows, each with a name")
        yield PRESET_BROKEN(name=profile_presets.ROWS_FILE, cause=cause, at=at, preset=preset.id)


def _find_malformed(file: YamlFile) -> Place | None:
    """Return the first place where the file is not a list of rows with names."""
    for index, row in enumerate(file.items):
        if not isinstance(mapping(row).get("name"), str):
            return file.place((index,))
    if not isinstance(file.value, list):
        return file.place()
    return None


def _check_inner_rows(profile: Profile, code: Code, preset: Preset, rows: list[Row]) -> Iterator[Finding]:
    wanted = profile.host.persona_key
    in_folder = profile.host.preset_form is PresetForm.FOLDER
    is_users = in_folder or (preset.row and preset.row.origin.layer.is_users)
    wording = config_codes.PRESET_PERSONA if is_users else PERSONA_OF_PLUGIN
    for row, other in profile_presets.missing_persona_keys(rows, wanted):
        at = row.origin.place("config", other)
        yield wording(found=other, wanted=wanted, host=profile.host, at=at, preset=preset.id)
    for row, fault in loading.inside_preset(profile, code, preset.id):
        at = fault.at or row.origin.place()
        yield INNER_ROW_FAILS(row=row.label, cause=fault.message, advice=fault.hint, at=at, preset=preset.id)
    if in_folder or any(row.module == f"./{profile_presets.ADAPTER}" for row in rows):
        return
    for row in rows:
        is_file = row.is_on is not False and modules.is_path(row.module)
        if is_file and profile_presets.lacks_execute(profile, row, profile.layout.folder):
            yield NO_EXECUTE(row=row.label, at=row.origin.place(), preset=preset.id)


def _check_row_matches_folder(profile: Profile, preset: Preset) -> Iterator[Finding]:
    if not (preset.row and preset.file and preset.row.origin.layer.tier is Tier.PROFILE):
        return
    broken = list(folder_faults(profile, preset))
    if broken:
        yield from broken
    elif not same(preset.row.origin.fields.get("config"), profile_presets.to_row(profile, preset).config):
        wording = config_codes.PRESET_STALE if profile_presets.is_row_generated(profile, preset) else STALE_AND_EDITED
        yield wording(folder=preset.folder, at=preset.row.origin.place(), see=preset.file.place(), preset=preset.id)


def default_preset(profile: Profile, code: Code) -> Iterator[Finding]:
    """DSH starts with a default that no preset has, and then fails to open any conversation."""
    registry = profile_presets.registry(profile)
    default = profile_presets.default(profile)
    if not (registry and registry.is_on and default and default.file and profile.has_readable_patches):
        return
    offered = profile_presets.offered_ids(profile)
    if default.id in offered:
        return
    if registry.config.get("roots") and registry.setters("config")[-1].layer.tier is not Tier.IN_BOX:
        return  # The preset may be in one of those further folders.
    if default.layer is None and Path(default.file.path) not in home_files.settings_files(profile):
        return  # This profile reads its settings from another file.
    tier = default.layer.tier if default.layer else None
    other = profile_presets.OTHER_NAMES.get(default.id)
    if other in offered and default.is_users:
        diagnostic = DEFAULT_RENAMED
    else:
        other = "standard" if "standard" in offered else min(offered, default="ID")
        diagnostic = DEFAULT_UNKNOWN if tier in (None, Tier.HOME) else DEFAULT_UNKNOWN_IN_ROW
    # A plugin can add a preset while DSH starts, and an unknown DSH can have others of its own.
    is_host_known = (profile.host.is_recorded or profile.host.command) and not profile.unknown_bundles
    is_certain = is_host_known and tier is not Tier.BUNDLE and not _may_register_presets(profile, code)
    yield diagnostic(
        host=profile.host,
        names=", ".join(sorted(offered)),
        other=other,
        row=registry.label,
        key=default.path[-1],
        at=default.file.place(default.path),
        preset=default.id,
        severity=error_if(is_certain),
    )


def _may_register_presets(profile: Profile, code: Code) -> bool:
    if profile.host.preset_form is PresetForm.FOLDER:
        return False
    return any(plugin.entry and "agentPresets" in plugin.awaited for plugin in code.running.values())


RULES = (preset_rows, presets, default_preset)

"""Removing a plugin or a preset with all that belongs to it, however broken the profile is, and losing no edits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from dsh_pm.changes import activate, config, preset_rows
from dsh_pm.diagnostics import general, plugin_codes
from dsh_pm.diagnostics.config_codes import PRESET_DEFAULT, PRESET_ID, PRESET_KEPT
from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic, Place, Refusal, suggest
from dsh_pm.diagnostics.source_codes import AUTO_INSTALL_PEERS
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import MISSING, KeyPath, js_string, lookup, mapping, truthy
from dsh_pm.host.model import PresetForm
from dsh_pm.host.table import SCOPE
from dsh_pm.pnpm import state
from dsh_pm.pnpm.settings import package_of
from dsh_pm.profile import modules, patch, presets, receipts, workspace
from dsh_pm.profile.compose import Layer, Tier, inserted_by
from dsh_pm.profile.layout import SETTINGS, kept_link_warning, protecting_link
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import Plugin, find_plugin, near_miss, plugins, used_elsewhere
from dsh_pm.profile.presets import Preset
from dsh_pm.system import filesystem

HAND_COPIED = Diagnostic(
    "hand-copied",
    INFO,
    message="{folder} was not installed by pnpm, so it stays",
    hint="Delete it by hand if you do not need it.",
    explanation="A folder in `node_modules` was copied there by hand, so dshpm does not delete it.",
)
IN_BOX_ROW = general.IN_BOX.variant("{name} is a part of DSH itself", "'dshpm disable {name}' switches it off.")
IN_BOX_BUNDLE = general.IN_BOX.variant("{name} is a part of DSH itself", "The profile cannot start without it.")
PEER_REMOVED = Diagnostic(
    "dependent",
    WARNING,
    message="{plugin} depends on {name} as a peer, and may not work without it",
    hint="Remove {plugin} too, or run 'dshpm undo'.",
    explanation="Another plugin depends on the removed one. If it stops working, remove it too, or run `dshpm undo`.",
)
COPY_KEPT = PEER_REMOVED.variant("{dependent} depends on {name}, so pnpm keeps a copy for it", severity=INFO)
ROWS_KEPT = general.PATCH_SYNTAX.variant(
    "{layer} cannot be read, so any rows and overrides in it stay: {cause}", "Correct it by hand.", WARNING
)
FIXED_TO_EDIT = Diagnostic(
    "mended",
    INFO,
    message="{layer} did not load, and is fixed so that it can be edited",
    hint="",
    explanation="A patch file did not load, and dshpm fixed it. A change that has to edit the file does that first.",
)
SETTINGS_KEPT = AUTO_INSTALL_PEERS.variant(
    "pnpm-workspace.yaml cannot be edited, so any settings for {plugin} stay in it", "Delete them by hand."
)
SETTING_REMOVED = Diagnostic(
    "setting-removed",
    INFO,
    message="{setting} is removed from pnpm-workspace.yaml together with {plugin}",
    hint="",
    explanation="A pnpm setting applied only to the removed plugin, so it is removed too. Patch files stay on disk.",
)
BUILT_IN_PRESET = PRESET_ID.variant(
    "'{id}' is a preset of {host} itself", "Only presets that were added can be removed."
)
PRESET_FROM_BUNDLE = PRESET_ID.variant(
    "the preset '{id}' is a row of {bundle}", "Run 'dshpm remove {bundle}', or 'dshpm disable {row}'."
)
STILL_USED = PRESET_KEPT.variant("the folder of preset '{id}' stays, since profile {profile} uses it")
EDITS_KEPT = PRESET_KEPT.variant("your edits of preset '{id}' are kept in {folder}")
IS_DEFAULT = PRESET_DEFAULT.variant("'{id}' is the default preset", "Choose another default in DSH first.", ERROR)
NO_SUCH_PRESET = general.UNCHANGED.variant("there is no preset '{id}'", "{suggestion}")
FOLDER_IS_LINK = general.CANNOT_EDIT.variant("{folder} is a link to files of yours", "Delete the link by hand.")


def remove(profile: Profile, names: Sequence[str], keep_config: bool = False) -> Profile:
    profile.require_readable()
    profile = _repair_patch_files(profile, names)
    named = {name: find_plugin(profile, name) for name in names}
    going = {plugin.name: plugin for plugin in named.values() if plugin}
    for plugin in going.values():
        profile = _remove_plugin(profile, plugin, keep_config)
    for name in names:
        if not named[name]:
            profile = _remove_row(profile, name)
    notes = []
    for name in going:
        for plugin in plugins(profile).values():
            if plugin.package and name in plugin.package.dependencies:
                notes.append(COPY_KEPT(dependent=plugin.name, name=name))
            elif plugin.package and name in plugin.package.names("peerDependencies"):
                notes.append(PEER_REMOVED(plugin=plugin.name, name=name))
    return profile.noting(*notes)


def _repair_patch_files(profile: Profile, names: Sequence[str]) -> Profile:
    """Fix a patch file that does not load, but only if it has to be edited."""
    words = set(names)
    for name in names:
        plugin = find_plugin(profile, name)
        if plugin:
            words.update([plugin.name, *plugin.row_ids])
    for layer in profile.user_layers:
        if not (layer.file and layer.file.error):
            continue
        repaired = patch.repaired(layer.file.data) if layer.file.data else None
        if not repaired:
            profile = profile.noting(ROWS_KEPT(layer=layer, cause=layer.file.error, at=layer.file.place()))
        elif any(word in repaired.text for word in words):
            profile = profile.write(profile.file_of(layer), repaired.to_bytes())
            profile = profile.noting(FIXED_TO_EDIT(layer=layer))
    return profile


def _remove_plugin(profile: Profile, plugin: Plugin, keep_config: bool) -> Profile:
    start = profile
    name = plugin.name
    layout = profile.layout
    own_rows = set(plugins(profile).get(name, plugin).rows)
    # The overrides of an id that another row has too must stay.
    ids = set()
    for row_id in plugin.row_ids:
        if own_rows.issuperset(profile.tree.rows_by_id.get(row_id, ())):
            ids.add(row_id)
    for layer in profile.user_layers:
        if layer.tier is Tier.PROFILE or not used_elsewhere(profile, name):
            profile = remove_rows(profile, layer, name, ids, keep_config)
    profile = _remove_package(profile, plugin)
    # The bundle's rows are gone now. One of them may have stood for a preset that dshpm installed too.
    for preset in presets.presets(profile).values():
        if lookup(preset.users, (layout.name, "package")) != name:
            continue
        if preset.row and not preset.row.origin.layer.is_users:
            profile = leave_to_bundle(profile, preset.id)
        else:
            profile = remove_preset(profile, preset.id)
    try:
        return _remove_settings(start, profile, name)
    except Refusal:
        # The file does not load, or has a YAML alias in the way. That must not keep the plugin installed.
        return profile.noting(SETTINGS_KEPT(plugin=name, at=Place(layout.workspace)))


def _remove_package(profile: Profile, plugin: Plugin) -> Profile:
    name = plugin.name
    layout = profile.layout
    exemptions = {key: value for key, value in profile.exemptions.fields.items() if package_of(key) != name}
    if exemptions:
        profile = profile.with_json(layout.compatibility, exemptions)
    elif profile.exemptions.fields:
        profile = profile.write(layout.compatibility, None)
    profile = profile.with_manifest(profile.manifest.unlist(name).drop(name))
    profile = profile.with_origin(name, None)
    order = receipts.order(profile.receipts)
    if order:
        profile = activate.remember_order(profile, [other for other in order if other != name])
    pnpm_has_run = layout.lock.exists() or (layout.node_modules / state.STATE_FILES[0]).exists()
    if plugin.spec is not None and pnpm_has_run:
        profile = profile.with_installs({name: None})
    elif plugin.package and (layout.node_modules / name).exists():
        is_needed = any(other.package and name in other.package.dependencies for other in plugins(profile).values())
        if not is_needed:
            profile = profile.noting(HAND_COPIED(folder=plugin.package.root))
    return profile


def _remove_row(profile: Profile, name: str) -> Profile:
    """Remove a row of the user's that belongs to no plugin, such as an MCP server."""
    row = profile.tree.row(name)
    if row and row.origin.layer.is_users:
        for layer in profile.user_layers:
            if layer.tier is Tier.PROFILE or row.origin.layer.tier is Tier.HOME:
                profile = remove_rows(profile, layer, None, {name}, False)
        return profile
    if row or name in profile.in_box:
        raise (IN_BOX_ROW if row else IN_BOX_BUNDLE).refusal(name=name)
    if name in profile.manifest.bundles:
        return profile.with_manifest(profile.manifest.unlist(name))
    return profile.noting(plugin_codes.NOT_INSTALLED(name=name, suggestion=near_miss(profile, name).strip()))


def remove_rows(profile: Profile, layer: Layer, package: str | None, ids: set[str], keep_config: bool) -> Profile:
    """Remove a package's rows, or else the rows with these ids, and the overrides of the ids."""
    file = profile.file_of(layer)
    deleted, kept = _paths_to_remove(layer, package, ids, keep_config)
    if deleted:
        profile = profile.edit(file, partial(patch.take_out_all, paths=deleted))
        # The rows that stay have moved.
        own_layer, home_layer = profile.user_layers
        layer = home_layer if layer.tier is Tier.HOME else own_layer
        _deleted, kept = _paths_to_remove(layer, package, ids, keep_config)
    if kept:
        profile = profile.edit(file, partial(patch.inserts_to_overrides, paths=kept))
    return profile


def _paths_to_remove(
    layer: Layer, package: str | None, ids: set[str], keep_config: bool
) -> tuple[list[KeyPath], list[KeyPath]]:
    """Return the paths of what is deleted, and of the rows that become overrides."""
    deleted: list[KeyPath] = []
    kept: list[KeyPath] = []
    for row in inserted_by(layer):
        is_meant = (row.package_name == package) if package else (row.id in ids)
        if is_meant and keep_config and "config" in row.fields and row.id is not None:
            kept.append(row.origin.path)
        elif is_meant:
            deleted.append(row.origin.path)
    for index, item in enumerate(layer.items):
        fields = mapping(item)
        is_named = package is not None and modules.package_name(fields.get("name")) == package
        if not keep_config and not truthy(fields.get("insert")) and (is_named or js_string(fields.get("id")) in ids):
            deleted.append((index,))
    return deleted, kept


def _unused_entries(before: Profile, profile: Profile, name: str) -> list[KeyPath]:
    """Return the plugin's own entries, and those that dshpm wrote for the packages that go with it."""
    settings = workspace.settings(profile)
    own = list(settings.entries_for(name))
    if not (own or settings.table("allowBuilds") or settings.table("overrides")):
        return []
    # A plugin that was copied in by hand needs its dependencies too.
    staying = _names_brought_by(profile, [*profile.manifest.specs, *profile.manifest.bundles])
    if name in staying:
        return []
    going = _names_brought_by(before, [name]) - staying
    for key in settings.table("allowBuilds"):
        if package_of(key) in going:
            own.append(("allowBuilds", key))
    for key, value in settings.table("overrides").items():
        parent, _arrow, dependency = key.partition(">")
        if value == "-" and dependency.startswith(SCOPE) and parent in going:
            own.append(("overrides", key))
    return own


def _names_brought_by(profile: Profile, names: list[str]) -> set[str]:
    packages = profile.packages.brought_by(map(profile.packages.get, names))
    return {package.name for package in packages}


def _remove_settings(before: Profile, profile: Profile, name: str) -> Profile:
    """Remove the pnpm settings that only the plugin used. `profile` is `before` without the plugin."""
    profile.require_readable(profile.yaml(profile.layout.workspace))
    spec = before.manifest.specs.get(name)
    for key, value in workspace.settings(profile).table("overrides").items():
        if value == f"${name}" and spec:
            put = partial(yaml_edit.put, path=("overrides", key), value=spec)
            profile = profile.edit(profile.layout.workspace, put)
    already_unused = set(workspace.unused_patches(before))
    paths: list[KeyPath] = []
    for key in workspace.unused_patches(profile):
        if key not in already_unused or package_of(key) == name:
            paths.append(("patchedDependencies", key))
    paths += _unused_entries(before, profile, name)
    for path in dict.fromkeys(paths):
        note = SETTING_REMOVED(setting=".".join(map(str, path)), plugin=name)
        profile = workspace.delete(profile, path).noting(note)
    if profile.installs:
        # Otherwise this pnpm run would install the peers of the plugins that stay.
        profile = workspace.restore_peer_setting(profile)
    return profile


def remove_preset(profile: Profile, preset_id: str) -> Profile:
    known = presets.presets(profile)
    preset = known.get(preset_id)
    if preset is None and preset_id in profile.host.preset_ids:
        raise BUILT_IN_PRESET.refusal(id=preset_id, host=profile.host)
    if preset is None:
        return profile.noting(NO_SUCH_PRESET(id=preset_id, suggestion=suggest(preset_id, known)))
    if preset.row and not preset.row.origin.layer.is_users:
        raise PRESET_FROM_BUNDLE.refusal(id=preset_id, bundle=preset.row.origin.layer.name, row=preset.row.label)
    if preset.row:
        if not presets.is_row_generated(profile, preset):
            text = profile.read(profile.file_of(preset.row.origin.layer)) or b""
            profile = _set_aside(profile, preset, {"cordis.patch.yml": text})
        profile = preset_rows.drop(profile, preset.row)
    profile = release_preset(profile, preset_id)
    is_gone = profile.host.preset_form is PresetForm.ROW or preset_id not in presets.presets(profile)
    if is_gone and preset_id not in profile.host.preset_ids:
        profile = _reset_default_preset(profile, preset_id)
    return profile


def remove_named_preset(profile: Profile, preset_id: str) -> Profile:
    """Remove a preset that the user named. If its folder is a link, tell them that it cannot go."""
    preset = presets.presets(profile).get(preset_id)
    if preset and preset.file and filesystem.is_link(preset.folder) and not other_users(profile, preset):
        raise FOLDER_IS_LINK.refusal(folder=preset.folder)
    return remove_preset(profile, preset_id)


def leave_to_bundle(profile: Profile, preset_id: str) -> Profile:
    """Take out the row and the folder that dshpm wrote for a preset, for which a bundle now has a row of its own."""
    ours = [row for row in profile.tree.rows if row.origin.layer.is_users and presets.id_of(row) == preset_id]
    preset = presets.presets(profile).get(preset_id)
    if not (ours and preset and profile.layout.name in preset.users):
        return profile
    return release_preset(preset_rows.drop(profile, ours[0]), preset_id)


def release_preset(profile: Profile, preset_id: str) -> Profile:
    """Give up this profile's use of a folder, and take the folder out unless another profile uses it."""
    layout = profile.layout
    folder = layout.presets / preset_id
    preset = presets.presets(profile).get(preset_id)
    others = other_users(profile, preset) if preset else []
    if others:
        profile = profile.noting(*[STILL_USED(id=preset_id, profile=other) for other in others])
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


def _reset_default_preset(profile: Profile, preset_id: str) -> Profile:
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

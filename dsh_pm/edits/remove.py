"""remove: take out a package and all that belongs to it, however broken the profile."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics import packages as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.edits import activate
from dsh_pm.edits.remove_rows import remove_rows
from dsh_pm.edits.remove_settings import remove_settings
from dsh_pm.formats.yaml_repair import repaired_list
from dsh_pm.pnpm import state
from dsh_pm.pnpm.settings import package_of
from dsh_pm.presets import remove as preset_remove
from dsh_pm.profile import receipts
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import Plugin, find_plugin, near_miss, plugins, used_elsewhere
from dsh_pm.profile.servers import find_server


def remove(profile: Profile, names: Sequence[str], keep_config: bool = False) -> Profile:
    profile.require_readable()
    start = _readable(profile, names)
    going = {plugin.name: plugin for name in names if (plugin := find_plugin(start, name))}
    profile = start
    for plugin in going.values():
        profile = _remove_plugin(profile, plugin, keep_config)
    for name in names:
        if not find_plugin(start, name):
            profile = _remove_row(profile, name)
    return profile.noting(*(note for plugin in going.values() for note in _dependents(profile, plugin)))


def _readable(profile: Profile, names: Sequence[str]) -> Profile:
    """A patch file that does not load is fixed only if it has to be edited."""
    found = filter(None, (find_plugin(profile, name) for name in names))
    words = {*names, *(word for plugin in found for word in (plugin.name, *plugin.row_ids))}
    for layer in profile.user_layers:
        if not (layer.file and layer.file.error):
            continue
        repaired = repaired_list(layer.file.data or b"\0")
        if repaired and any(word in repaired.text for word in words):
            note = codes.FIXED_TO_EDIT(layer=layer)
            profile = profile.write(profile.file_of(layer), repaired.to_bytes()).noting(note)
        elif not repaired:
            profile = profile.noting(codes.ROWS_KEPT(layer=layer, cause=layer.file.error, at=layer.file.place()))
    return profile


def _remove_plugin(profile: Profile, plugin: Plugin, keep_config: bool) -> Profile:
    name, layout, start = plugin.name, profile.layout, profile
    profile = preset_remove.remove_with_package(profile, name)
    own = set(plugins(profile).get(name, plugin).rows)
    ids = {row_id for row_id in plugin.row_ids if all(row in own for row in profile.tree.rows_by_id.get(row_id, ()))}
    for layer in profile.user_layers:
        if layer.tier is Tier.PROFILE or not used_elsewhere(profile, name):
            profile = remove_rows(profile, layer, name, ids, keep_config)
    exempted = {key: value for key, value in profile.exemptions.fields.items() if package_of(key) != name}
    if exempted != profile.exemptions.fields:
        profile = (
            profile.with_json(layout.compatibility, exempted) if exempted else profile.write(layout.compatibility, None)
        )
    profile = profile.with_manifest(profile.manifest.unlist(name).drop(name))
    profile = profile.with_origin(name, None)
    if order := receipts.order(profile.receipts):
        profile = activate.remember_order(profile, [other for other in order if other != name])
    is_pnpms = layout.lock.exists() or (layout.node_modules / state.STATE_FILES[0]).exists()
    if plugin.spec is not None and is_pnpms:
        profile = profile.with_installs({name: None})
    elif plugin.package and (layout.node_modules / name).exists() and not _is_needed(profile, name):
        profile = profile.noting(general.HAND_COPIED(folder=plugin.package.root))
    return remove_settings(start, profile, name)


def _is_needed(profile: Profile, name: str) -> bool:
    return any(plugin.package and name in plugin.package.dependencies for plugin in plugins(profile).values())


def _remove_row(profile: Profile, name: str) -> Profile:
    """A row of the user's that belongs to no plugin, such as an MCP server."""
    row = profile.tree.row(name)
    if row and row.origin.layer.is_users:
        for layer in profile.user_layers:
            if layer.tier is Tier.PROFILE or row.origin.layer.tier is Tier.HOME:
                profile = remove_rows(profile, layer, None, {name}, False)
        return profile
    if row or name in profile.in_box:
        raise (codes.IN_BOX_ROW if row else codes.IN_BOX_BUNDLE).refusal(name=name)
    if name in profile.manifest.bundles:
        return profile.with_manifest(profile.manifest.unlist(name))
    if find_server(profile, name):
        return profile.noting(codes.IS_A_SERVER(name=name))
    return profile.noting(codes.NOT_INSTALLED(name=name, suggestion=near_miss(profile, name).strip()))


def _dependents(profile: Profile, gone: Plugin) -> Iterator[Finding]:
    for plugin in plugins(profile).values():
        if not plugin.package:
            continue
        if gone.name in plugin.package.dependencies:
            yield codes.COPY_KEPT(dependent=plugin.name, name=gone.name)
        elif gone.name in plugin.package.names("peerDependencies"):
            yield codes.PEER_REMOVED(plugin=plugin.name, name=gone.name)

"""Adding and removing servers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from dsh_pm.config import rows as configured
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import config as config_codes
from dsh_pm.diagnostics import mcp as codes
from dsh_pm.diagnostics.finding import suggest
from dsh_pm.edits import config, toggle
from dsh_pm.edits.remove_rows import remove_rows
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import Fields, Value, assigned, same
from dsh_pm.mcp.server import CONNECTION_KEYS, Server, unused_id
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import find_plugin
from dsh_pm.profile.servers import CLIENT, find_server, server_name, server_rows, servers_by_name


def add(profile: Profile, servers: Sequence[Server], force: bool = False) -> Profile:
    """The patch file is edited for all servers at once, since each edit parses it again."""
    existing = servers_by_name(profile)
    profile = _with_changed(profile, [server for server in servers if server.name in existing], force)
    profile = _with_new(profile, [server for server in servers if server.name not in existing])
    loaded = set(profile.tree.rows)
    rows = servers_by_name(profile)
    for server in servers:
        if server.name not in existing:
            continue
        row = rows[server.name]
        if force and server.enabled is not None and row in loaded:
            if row.is_on is not server.enabled:
                profile = toggle.switch_row(profile, find_server(profile, server.name) or row, on=server.enabled)
        elif (row.is_on is False or row not in loaded) and server.enabled is not False:
            profile = profile.noting(codes.STAYS_OFF(name=row.id or server.name))
    return profile


def _with_new(profile: Profile, servers: list[Server]) -> Profile:
    if not servers:
        return profile
    items = list(profile.user_layers[0].items)
    taken = set(profile.tree.rows_by_id)
    notes = []
    for server in servers:
        new_id = unused_id(server.name, taken)
        taken.add(new_id)
        items.append({"insert": [server.row(new_id)]})
        if find_plugin(profile, server.name) or profile.tree.row(server.name):
            notes.append(codes.NAME_IS_SHARED(name=server.name, row=new_id))
    return profile.noting(*notes).edit(profile.layout.patch, partial(yaml_edit.put, path=(), value=items))


def _with_changed(profile: Profile, servers: list[Server], force: bool) -> Profile:
    rows = servers_by_name(profile)
    own_layer = profile.user_layers[0]
    items: Value = own_layer.items
    set_elsewhere = {}
    for server in servers:
        row = rows[server.name]
        old = row.config
        new = server.config
        for key, value in old.items():
            if key not in CONNECTION_KEYS:
                new.setdefault(key, value)
        different = [key for key in new | old if not same(old.get(key) or None, new.get(key) or None)]
        if not different:
            continue
        setter = (row.setters("config") or row.origins)[-1]
        if not force:
            at = setter.place()
            raise codes.EXISTS.refusal(
                name=server.name, keys=", ".join(different), at=server.at or at, see=server.at and at
            )
        if setter.layer is own_layer:
            items = assigned(items, (*setter.path, "config"), new)
        else:
            set_elsewhere[server.name] = new
    if items is not own_layer.items:
        profile = profile.edit(profile.layout.patch, partial(yaml_edit.put, path=(), value=items))
    for name, new in set_elsewhere.items():
        profile = _with_config(profile, find_server(profile, name) or rows[name], new)
    return profile


def _with_config(profile: Profile, row: Row, new: Fields) -> Profile:
    if row.id is None and row.origin.layer.is_users:
        put = partial(yaml_edit.put, path=(*row.origin.path, "config"), value=new)
        return profile.edit(profile.file_of(row.origin.layer), put)
    edited = config.set_key(profile, row.id or server_name(row), (), new)
    # The note about `!!js` is for expressions that a user wrote.
    return replace(edited, notes=tuple(note for note in edited.notes if note != config_codes.EXPRESSION(key="")))


def remove(profile: Profile, name: str) -> Profile:
    """Take out the user's rows for a server, with their overrides."""
    start = profile
    while row := next((each for each in _named(profile, name) if each.origin.layer.is_users), None):
        layer = row.origin.layer
        profile = profile.edit(profile.file_of(layer), partial(patch.take_out, path=row.origin.path))
        for each in profile.user_layers:
            is_orphan = row.id and not profile.tree.row(row.id)
            if is_orphan and (each.tier is Tier.PROFILE or layer.tier is Tier.HOME):
                profile = remove_rows(profile, each, None, {row.id or ""}, keep_config=False)
    if profile is not start:
        return profile
    if rows := _named(profile, name):
        raise codes.FROM_BUNDLE.refusal(name=name, row=rows[0].id or name, plugin=rows[0].origin.layer.name)
    for inside in preset_servers(profile):
        if inside.preset and server_name(inside.row) == name:
            raise codes.FROM_PRESET.refusal(name=name, preset=inside.preset.id)
    near = suggest(name, map(server_name, server_rows(profile)))
    return profile.noting(codes.NOT_THERE(name=name, suggestion=near))


def preset_servers(profile: Profile) -> list[configured.ConfiguredRow]:
    return [each for each in configured.all_rows(profile) if each.preset and each.row.module == CLIENT]


def _named(profile: Profile, name: str) -> list[Row]:
    rows = server_rows(profile)
    return [row for row in rows if server_name(row) == name] or [row for row in rows if row.id == name]

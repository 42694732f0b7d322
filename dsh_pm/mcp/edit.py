"""Adding and removing servers."""

from __future__ import annotations

from functools import partial

from dsh_pm.config import rows as configured
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import config as config_codes
from dsh_pm.diagnostics import mcp as codes
from dsh_pm.diagnostics.finding import suggest
from dsh_pm.edits import config, toggle
from dsh_pm.edits.remove_rows import remove_rows
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import Fields, same
from dsh_pm.mcp.server import CONNECTION_KEYS, Server, row_id
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import find_plugin
from dsh_pm.profile.servers import CLIENT, find_server, server_name, server_rows


def add(profile: Profile, server: Server, force: bool = False) -> Profile:
    row = find_server(profile, server.name)
    if row is None:
        new_id = row_id(profile, server.name)
        if find_plugin(profile, server.name) or profile.tree.row(server.name):
            profile = profile.noting(codes.NAME_IS_SHARED(name=server.name, row=new_id))
        return profile.edit(profile.layout.patch, partial(patch.append, item={"insert": [server.row(new_id)]}))
    old = row.config
    new = server.config | {key: value for key, value in old.items() if key not in (*server.config, *CONNECTION_KEYS)}
    if different := [key for key in new | old if not same(old.get(key) or None, new.get(key) or None)]:
        if not force:
            at = (row.setters("config") or row.origins)[-1].place()
            raise codes.EXISTS.refusal(
                name=server.name, keys=", ".join(different), at=server.at or at, see=server.at and at
            )
        profile = _with_config(profile, row, new)
    row = find_server(profile, server.name) or row
    is_off = row.is_on is False or row not in profile.tree.rows
    if force and server.enabled is not None and row in profile.tree.rows:
        return toggle.switch_row(profile, row, on=server.enabled)
    return (
        profile.noting(codes.STAYS_OFF(name=row.id or server.name))
        if is_off and server.enabled is not False
        else profile
    )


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

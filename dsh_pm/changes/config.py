"""One key of a row's config. The host never merges, so an override restates all the other keys."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dsh_pm.changes import activate, preset_rows
from dsh_pm.checks.config import known_secrets, report, rows
from dsh_pm.checks.config import schema as config_schema
from dsh_pm.checks.config.schema import Schema
from dsh_pm.diagnostics import config_codes, general
from dsh_pm.diagnostics.finding import ERROR, Diagnostic, Finding, Refusal
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import MISSING, Fields, Js, KeyPath, TextError, Value, assigned, leaves, lookup, same
from dsh_pm.formats.yaml_render import plain
from dsh_pm.formats.yaml_repair import format_key
from dsh_pm.host.model import PresetForm
from dsh_pm.profile import patch, presets
from dsh_pm.profile.compose import Origin, Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import find_plugin, find_server, plugins, unknown_name

NO_SCHEMA = general.UNKNOWN.variant(
    "the plugin of row '{row}' has no config schema, so it accepts any key", "Its README may list its keys."
)
IN_BOX_CONFIG_UNKNOWN = general.UNKNOWN.variant(
    "the config of the in-box row '{row}' is unknown without an installed DSH", "Give one with --dsh PATH."
)
NO_ROW = Diagnostic(
    "no-row",
    ERROR,
    message="DSH loads no row of {plugin}",
    hint="'dshpm doctor' says why.",
    explanation="The plugin has no row in this profile, so it has no config. `dshpm doctor` says why.",
)
AMBIGUOUS_NAME = Diagnostic(
    "ambiguous-name",
    ERROR,
    message="'{name}' has several rows",
    hint="Name one: {rows}",
    explanation="The name stands for several rows. Give a row id, or PRESET/ROW for a row inside a preset.",
)
NO_SUCH_KEY = Diagnostic(
    "no-such-key",
    ERROR,
    message="row '{row}' does not set {key}",
    hint="It sets: {keys}. 'dshpm config keys {row}' shows the defaults.",
    explanation="The row's config does not hold that key. `dshpm config keys ROW` lists every key with its default.",
)
NO_KEYS = NO_SUCH_KEY.variant(
    "row '{row}' does not set {key}", "It has no config. 'dshpm config keys {row}' shows the defaults."
)
KEY_DOES_NOT_FIT = general.BAD_KEY.variant("cannot set {key}: {cause}", "'dshpm config get' shows the config.")
IS_GROUP = general.CANNOT_EDIT.variant("'{row}' is a group, and its config is its rows", "Name one of those rows.")
GENERATED_ROW = general.CANNOT_EDIT.variant("dshpm adds the row '{row}' itself", "It has no config.")
NO_ID = general.CANNOT_EDIT.variant(
    "the row of {module} has no id, so an override cannot reach it", "Tell the plugin's author."
)
NOT_SET = general.UNCHANGED.variant("{key} is not set by you, so there is nothing to unset")


@dataclass(frozen=True)
class Target:
    view: Profile
    """The profile in which the row exists: a bundle that is off is listed in it."""
    row: Row
    preset: presets.Preset | None = None
    """The preset that the row is inside."""
    is_dormant: bool = False
    """Its bundle is off."""

    @property
    def configured(self) -> rows.ConfiguredRow:
        return rows.ConfiguredRow(self.row, self.preset)

    @property
    def is_running(self) -> bool:
        return not self.is_dormant and self.configured.is_on is True

    @property
    def is_judged(self) -> bool:
        """The rules look at its config."""
        return not self.is_dormant and self.configured.is_on is not False


def find(profile: Profile, name: str) -> Target:
    """By row id, by package name, as a row inside a preset (ROW or PRESET/ROW), or by an MCP server's name."""
    plugin = find_plugin(profile, name)
    if plugin and plugin.dormant_rows and not plugin.is_listed and not profile.tree.row(name):
        return replace(find(activate.list_bundles(profile, [plugin.name]), name), is_dormant=True)
    if row := profile.tree.row(name):
        return Target(profile, row)
    if plugin:
        own = [row for row in plugin.rows if not row.is_group]
        main = [row for row in own if row.module == plugin.name]
        choices = {row.label: Target(profile, row) for row in (main if len(main) == 1 else own)}
        if not choices:
            raise NO_ROW.refusal(plugin=plugin.name)
    else:
        choices = _inside_presets(profile, name)
    if len(choices) > 1:
        raise AMBIGUOUS_NAME.refusal(name=name, rows=", ".join(choices))
    if not choices and (server := find_server(profile, name)):
        return find(profile, server.id) if server.id else Target(profile, server)
    if not choices:
        raise unknown_name(profile, name)
    return next(iter(choices.values()))


def _inside_presets(profile: Profile, name: str) -> dict[str, Target]:
    found = {}
    for preset in presets.presets(profile, in_box=True).values():
        is_row = preset.row and profile.host.preset_form is PresetForm.ROW
        for row in preset.inner_rows() if is_row else preset.folder_rows():
            if name in (row.id, f"{preset.id}/{row.id}"):
                found[f"{preset.id}/{row.id}"] = Target(profile, row, preset)
    own = {label: target for label, target in found.items() if target.row.origin.layer.tier is not Tier.IN_BOX}
    return own or found


def _require_known(profile: Profile, row: Row) -> None:
    if not rows.is_config_known(profile, row):
        raise IN_BOX_CONFIG_UNKNOWN.refusal(row=row.label)


def get(profile: Profile, name: str, key: KeyPath) -> Value:
    row = find(profile.require_rows(), name).row
    _require_known(profile, row)
    config = row.fields.get("config", {})
    if (value := lookup(config, key)) is MISSING:
        known = ", ".join(config) if isinstance(config, dict) else ""
        raise (NO_SUCH_KEY if known else NO_KEYS).refusal(row=row.label, key=format_key(key), keys=known)
    return value


def set_key(profile: Profile, name: str, key: KeyPath, value: Value) -> Profile:
    """With MISSING, the key goes back to the bundle's own value, or goes."""
    edited = _edit(profile, find(profile.require_rows(), name), key, value)
    if edited.edits == profile.edits:
        return edited
    if any(isinstance(leaf, Js) for _, leaf in leaves(plain(value))):
        edited = edited.noting(config_codes.EXPRESSION(key=format_key(key)))
    return _checked(edited, find(edited, name), key)


def _checked(profile: Profile, target: Target, key: KeyPath) -> Profile:
    """The rules stop no change for a row that is off or inside a preset, so the key that was set is checked here."""
    each = target.configured
    if target.is_running and not each.preset:
        return profile
    rows.import_schemas(profile, [each] if target.is_running else [])
    schema = rows.schema_of(target.view, each)
    if not isinstance(schema, Schema):
        is_told = target.is_judged or schema.reason is rows.Reason.NOT_FOUND
        return profile if is_told else profile.noting(report.unchecked(profile, each, schema))
    if rejections := list(report.rejections(target.view, each, schema, under=key)):
        raise Refusal(*rejections)
    return profile if target.is_judged else profile.noting(*report.unknown_keys(target.view, each, schema))


def _edit(profile: Profile, target: Target, key: KeyPath, value: Value) -> Profile:
    row, preset, view = target.row, target.preset, target.view
    if row.is_group:
        raise IS_GROUP.refusal(row=row.label)
    if preset and preset.file and (not preset.row or presets.is_row_generated(profile, preset)):
        inner = next((each for each in preset.folder_rows() if each.id == row.id), None)
        if inner is None:
            raise GENERATED_ROW.refusal(row=row.label)
        edited = _write(profile, Path(preset.file.path), inner.origin, key, value, MISSING)
        return preset_rows.ensure(edited, preset.id, refresh=True) if preset.row and edited is not profile else edited
    if preset and preset.row:
        holder = preset.row.setters("config")[-1]
        row, key = preset.row, (*row.origin.path[len(holder.path) + 1 :], "config", *key)
    edited = _set_in_row(view, row, key, value)
    for path in (profile.layout.patch, profile.layout.home_patch):
        profile = profile.write(path, edited.read(path))
    return profile.noting(*edited.notes[len(view.notes) :])


def _set_in_row(profile: Profile, row: Row, key: KeyPath, value: Value) -> Profile:
    tier = Tier.HOME if row.origin.layer.tier is Tier.HOME else Tier.PROFILE
    file = profile.layout.home_patch if tier is Tier.HOME else profile.layout.patch
    setters = [setter for setter in row.setters("config") if tier is Tier.HOME or setter.layer.tier is not Tier.HOME]
    if masks := row.setters("config")[len(setters) :]:
        profile = profile.noting(general.MASKED(row=row.label, at=masks[-1].place("config")))
    if setters and setters[-1].layer.tier is tier:
        return _write(profile, file, setters[-1], key, value, setters[-2].fields["config"] if setters[1:] else MISSING)
    base = setters[-1].fields["config"] if setters else MISSING
    if value is MISSING:
        return profile.noting(NOT_SET(key=format_key(key)))
    if setters and not profile.host.command and setters[-1].layer.tier is Tier.IN_BOX:
        _require_known(profile, Row(setters[-1]))
    if same(lookup(base, key), plain(value)):
        return profile
    own = [origin for origin in row.origins if origin.layer.tier is tier]
    if row.id is None and not own:
        raise NO_ID.refusal(module=row.module)
    document = setters[-1].layer.file.document if setters and setters[-1].layer.file else None
    restated = {} if base is MISSING else document.written((*setters[-1].path, "config"), base) if document else base
    path: KeyPath = own[-1].path if own else (len(profile.yaml(file).items),)
    if own:
        profile = profile.edit(file, partial(yaml_edit.put, path=(*path, "config"), value=restated))
    else:
        profile = profile.edit(file, partial(patch.append, item={"id": row.fields["id"], "config": restated}))
    return _write(profile, file, row.origin._replace(path=path, fields={"config": plain(restated)}), key, value, base)


def _write(profile: Profile, file: Path, holder: Origin, key: KeyPath, value: Value, beneath: Value) -> Profile:
    """Edit the config that `holder` spells out. `beneath` is what it replaces."""
    config, path = holder.fields.get("config", MISSING), (*holder.path, "config")
    if value is not MISSING:
        try:
            assigned(config, key, value)
        except TextError as error:
            raise KEY_DOES_NOT_FIT.refusal(key=format_key(key), cause=error) from None
        return profile.edit(file, partial(yaml_edit.put, path=(*path, *key), value=value))
    default = MISSING if isinstance(key[-1], int) else lookup(beneath, key)
    if lookup(config, key) is MISSING and default is MISSING:
        return profile
    # Mappings that only the key held up go with it.
    while default is MISSING and key[1:] and isinstance(key[-2], str) and lookup(beneath, key[:-1]) is MISSING:
        if not isinstance(parent := lookup(config, key[:-1]), dict) or len(parent) > 1:
            break
        key = key[:-1]
    try:
        rest = assigned(config, key, default)
    except TextError:
        return profile
    if same(rest, beneath) or (rest == {} and beneath in (MISSING, None)):
        is_override = len(holder.path) == 1 and holder.layer.is_users
        drop = (
            partial(patch.unset, path=holder.path, key="config")
            if is_override
            else partial(yaml_edit.delete, path=path)
        )
        return profile.edit(file, drop)
    return profile.edit(file, partial(yaml_edit.put, path=path, value=rest))


class Listing(NamedTuple):
    keys: list[config_schema.Key]
    config: Value
    """The row's whole config, masked unless it was to be revealed. MISSING if it has none, or it is unknown."""
    notes: list[Finding]
    has_schema: bool = False


def listings(targets: Sequence[Target], reveal: bool = False, retry: bool = False) -> list[Listing]:
    """The keys of rows of one profile. Their plugins are imported together, those that are on and not yet known."""
    if running := [target for target in targets if target.is_running]:
        rows.import_schemas(running[0].view, [target.configured for target in running], retry)
    known_secrets.learn_config(*{target.view for target in targets})
    return [_listing(target, reveal) for target in targets]


def _listing(target: Target, reveal: bool) -> Listing:
    each, profile, notes = target.configured, target.view, []
    if target.row.is_group:
        return Listing([], MISSING, [])
    found = rows.schema_of(profile, each, with_texts=True)
    schema = found if isinstance(found, Schema) else None
    if isinstance(found, rows.NoSchema):
        notes.append(report.unchecked(profile, each, found))
    elif found.type == "any":
        notes.append(NO_SCHEMA(row=each.label))
    value = each.config if reveal else config_schema.masked(schema, each.config)
    if not rows.is_config_known(profile, target.row):
        notes.append(IN_BOX_CONFIG_UNKNOWN(row=each.label))
        value = MISSING
    return Listing(config_schema.keys(schema, value), value, notes, schema is not None and schema.type != "any")


def of_name(profile: Profile, name: str, reveal: bool = False) -> Listing:
    target = find(profile.require_rows(), name)
    if target.row.is_group:
        raise IS_GROUP.refusal(row=target.row.label)
    return listings([target], reveal, retry=True)[0]


def masked(profile: Profile, name: str, value: Value) -> Value:
    """A row's whole config without its secrets, by the schema too if that is known already."""
    target = find(profile, name)
    known_secrets.learn_config(target.view)
    schema = rows.schema_of(target.view, target.configured)
    return config_schema.masked(schema if isinstance(schema, Schema) else None, value)


def row_names(profile: Profile) -> list[str]:
    return [*plugins(profile), *(each.label for each in rows.all_rows(profile) if each.row.id)]


def known_names(profile: Profile, name: str) -> list[str]:
    """The dotted keys that the tables, the cache and the config itself name. Nothing is started."""
    target = find(profile, name)
    schema, value = rows.schema_of(target.view, target.configured), target.configured.config
    paths = [key.path for key in config_schema.keys(schema if isinstance(schema, Schema) else None, value)]
    paths += [path for path, _ in leaves(value)]
    return [format_key(path) for path in paths if path and config_schema.ANY_KEY not in path]


def as_fields(key: config_schema.Key) -> Fields:
    """A key as JSON shows it."""
    return {
        "key": format_key(key.path),
        "type": key.type,
        "default": None if key.default is MISSING else key.default,
        "value": None if key.value is MISSING else key.value,
        "description": key.description or None,
        "required": key.is_required,
        "limits": key.limits or None,
    }

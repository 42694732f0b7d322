"""Reading, listing and editing a row's config. The host never merges, so an override restates all the other keys."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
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
from dsh_pm.formats import yaml_edit, yaml_render
from dsh_pm.formats.values import MISSING, Fields, Js, KeyPath, TextError, Value, assigned, leaves, lookup, same
from dsh_pm.formats.yaml_render import Written, plain
from dsh_pm.formats.yaml_repair import format_key
from dsh_pm.host.model import PresetForm
from dsh_pm.profile import patch, presets
from dsh_pm.profile.compose import Origin, Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import find_plugin, find_server, unknown_name

Setting = tuple[KeyPath, Value]

_PLACEHOLDER = re.compile(r"(?i)(?:^|[= ])<\w[\w -]*>$|(?<![a-z])your[-_ ][\w -]*(?:key|token|secret|here)|^/path/to/")
_VARIABLE = re.compile(r"\$\{env:(\w+)\}")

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
NOT_A_VARIABLE = config_codes.PLACEHOLDER.variant(
    "{key} is set to a text, and DSH does not fill in a variable there",
    "To read the variable when DSH starts, give the value '!!js process.env.{name}'.",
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
        """Whether the rules look at its config."""
        return not self.is_dormant and self.configured.is_on is not False


def find(profile: Profile, name: str) -> Target:
    """Find a row by its id, by package name, inside a preset (ROW or PRESET/ROW), or by an MCP server's name."""
    row = profile.tree.row(name)
    if row:
        return Target(profile, row)
    plugin = find_plugin(profile, name)
    if plugin and plugin.dormant_rows and not plugin.is_listed:
        view = activate.list_bundles(profile, [plugin.name])
        return replace(find(view, name), is_dormant=True)
    if plugin:
        own_rows = [row for row in plugin.rows if not row.is_group]
        if not own_rows:
            raise NO_ROW.refusal(plugin=plugin.name)
        main_rows = [row for row in own_rows if row.module == plugin.name]
        if len(main_rows) == 1:
            return Target(profile, main_rows[0])
        choices = {row.label: Target(profile, row) for row in own_rows}
    else:
        choices = _find_inside_presets(profile, name)
    if len(choices) > 1:
        raise AMBIGUOUS_NAME.refusal(name=name, rows=", ".join(choices))
    if choices:
        return next(iter(choices.values()))
    server = find_server(profile, name)
    if not server:
        raise unknown_name(profile, name)
    if server.id:
        return find(profile, server.id)
    return Target(profile, server)


def _find_inside_presets(profile: Profile, name: str) -> dict[str, Target]:
    """Return the matching rows by PRESET/ROW. Those of DSH's own presets count only if there is no other."""
    in_box = {}
    added = {}
    for preset in presets.presets(profile, in_box=True).values():
        is_row = preset.row and profile.host.preset_form is PresetForm.ROW
        inner_rows = preset.inner_rows() if is_row else preset.folder_rows()
        for row in inner_rows:
            label = f"{preset.id}/{row.id}"
            if name not in (row.id, label):
                continue
            if row.origin.layer.tier is Tier.IN_BOX:
                in_box[label] = Target(profile, row, preset)
            else:
                added[label] = Target(profile, row, preset)
    return added or in_box


def find_editable(profile: Profile, name: str) -> Target:
    """Find a row that has a config of its own."""
    target = find(profile.require_rows(), name)
    if target.row.is_group:
        raise IS_GROUP.refusal(row=target.row.label)
    return target


def is_placeholder(value: Value) -> bool:
    """Tell whether a value is a README's text for "your own value goes here"."""
    return isinstance(value, str) and _PLACEHOLDER.search(value) is not None


def require_known(profile: Profile, row: Row) -> None:
    if not rows.is_config_known(profile, row):
        raise IN_BOX_CONFIG_UNKNOWN.refusal(row=row.label)


def masked(target: Target) -> Value:
    """Return the row's config without its secrets. The schema marks those too, if it is known already."""
    known_secrets.learn_config(target.view)
    return config_schema.masked(known_schema(target.view, target.configured), target.row.fields.get("config", {}))


def _starting_point(profile: Profile, target: Target) -> Origin | None:
    """Return the item whose config an edit starts from."""
    setters, _masks = activate.split_setters(_folder_row(profile, target) or target.row, "config")
    return setters[-1] if setters else None


def get_lines(profile: Profile, name: str) -> list[str]:
    """Return the config that an edit starts from as YAML, with its comments."""
    target = find_editable(profile, name)
    require_known(profile, target.row)
    setter = _starting_point(profile, target)
    if setter is None or setter.fields["config"] is None:
        return []
    if setter.layer.file and setter.layer.file.document:
        return yaml_edit.get_lines(setter.layer.file.document, (*setter.path, "config"))
    return yaml_render.block(setter.fields["config"])


def set_key(profile: Profile, name: str, key: KeyPath, value: Value) -> Profile:
    """Set one key, or with an empty key the whole config.

    With MISSING, the key goes back to the bundle's own value, or goes. Written lines go in with their comments.
    """
    if value is MISSING:
        return _checked(profile, set_unchecked(profile, name, key, value), name, [(key, value)])
    return set_keys(profile, name, [(key, value)])


def set_keys(profile: Profile, name: str, settings: Sequence[Setting]) -> Profile:
    """Set keys in one edit, since every edit parses the file again."""
    setter = _starting_point(profile, find_editable(profile, name))
    config = setter.fields["config"] if setter else MISSING
    for key, value in settings:
        try:
            config = assigned(config, key, value)
        except TextError as error:
            raise KEY_DOES_NOT_FIT.refusal(key=format_key(key), cause=error) from None
    return _checked(profile, set_unchecked(profile, name, (), config), name, settings)


def _checked(before: Profile, profile: Profile, name: str, settings: Sequence[Setting]) -> Profile:
    """Return the edited profile with the notes about the new values, or refuse them."""
    if profile.edits == before.edits:
        return profile
    target = find(before, name)
    profile = profile.noting(*_notes_on_values(settings, target.configured.config))
    if target.is_running and not target.preset:
        return profile
    # The edit may have given an MCP server another name.
    target = find(profile, target.configured.label if target.row.id else name)
    return _check_keys(profile, target, [key for key, _value in settings])


def _notes_on_values(settings: Sequence[Setting], old_config: Value) -> Iterator[Finding]:
    expressions = []
    for key, value in settings:
        for path, leaf in leaves(plain(value), key):
            if leaf == lookup(old_config, path):
                continue
            if isinstance(leaf, Js):
                expressions.append(format_key(path))
            elif isinstance(leaf, str) and (variable := _VARIABLE.search(leaf)):
                yield NOT_A_VARIABLE(key=format_key(path), name=variable[1])
    if expressions:
        yield config_codes.EXPRESSION(key=", ".join(expressions))


def _check_keys(profile: Profile, target: Target, keys: Sequence[KeyPath]) -> Profile:
    """Check keys of a row that is off or inside a preset, since the rules stop no change for such a row."""
    configured = target.configured
    import_schemas([target])
    schema = rows.schema_of(target.view, configured)
    if not isinstance(schema, Schema):
        if target.is_judged or schema.reason is rows.NO_MODULE:
            return profile
        return profile.noting(report.unchecked(profile, configured, schema))
    for key in keys:
        rejections = list(report.rejections(target.view, configured, schema, under=key))
        if rejections:
            raise Refusal(*rejections)
    if target.is_judged:
        return profile
    return profile.noting(*report.unknown_keys(target.view, configured, schema))


def import_schemas(targets: Sequence[Target], retry: bool = False) -> None:
    """Import, in one run, the plugins of those rows of one profile that are on and whose schemas are not known."""
    running = [target for target in targets if target.is_running]
    if running:
        rows.import_schemas(running[0].view, [target.configured for target in running], retry)


def _folder_row(profile: Profile, target: Target) -> Row | None:
    """Return the row in a preset's folder, if that is where the target is written."""
    preset = target.preset
    if not (preset and preset.file) or (preset.row and not presets.is_row_generated(profile, preset)):
        return None
    for row in preset.folder_rows():
        if row.id == target.row.id:
            return row
    raise GENERATED_ROW.refusal(row=target.row.label)


def set_unchecked(profile: Profile, name: str, key: KeyPath, value: Value) -> Profile:
    target = find_editable(profile, name)
    row = target.row
    preset = target.preset
    folder_row = _folder_row(profile, target)
    if preset and preset.file and folder_row:
        edited = _write(profile, Path(preset.file.path), folder_row.origin, key, value, MISSING)
        if preset.row and edited is not profile:
            edited = preset_rows.ensure(edited, preset.id, refresh=True)
        return edited
    if preset and preset.row:  # The row is a part of the config of the preset's row.
        holder = preset.row.setters("config")[-1]
        key = (*row.origin.path[len(holder.path) + 1 :], "config", *key)
        row = preset.row
    edited = _set_in_row(target.view, row, key, value)
    if not target.is_dormant:
        return edited
    # The bundle stays off, so only the patch files are taken from the view.
    for path in (profile.layout.patch, profile.layout.home_patch):
        profile = profile.write(path, edited.read(path))
    return replace(profile, notes=edited.notes)


def _set_in_row(profile: Profile, row: Row, key: KeyPath, value: Value) -> Profile:
    layer = activate.layer_to_edit(profile, row)
    file = profile.file_of(layer)
    setters, masks = activate.split_setters(row, "config")
    if masks:
        profile = profile.noting(general.MASKED(row=row.label, at=masks[-1].place("config")))
    if setters and setters[-1].layer.tier is layer.tier:
        beneath = setters[-2].fields["config"] if len(setters) > 1 else MISSING
        return _write(profile, file, setters[-1], key, value, beneath)
    if value is MISSING:
        return profile.noting(NOT_SET(key=format_key(key)))

    base: Value = MISSING
    restated: Value = {}
    if setters:
        setter = setters[-1]
        require_known(profile, Row(setter))
        base = restated = setter.fields["config"]
        if setter.layer.file and setter.layer.file.document:
            restated = setter.layer.file.document.written((*setter.path, "config"), base)
    may_have_comments = isinstance(value, Written) and value.is_block
    if same(lookup(base, key), plain(value)) and not may_have_comments:
        return profile

    own_origins = [origin for origin in row.origins if origin.layer.tier is layer.tier]
    if own_origins:
        path = own_origins[-1].path
        profile = profile.edit(file, partial(yaml_edit.put, path=(*path, "config"), value=restated))
    elif row.id is None:
        raise NO_ID.refusal(module=row.module)
    else:
        path = (len(profile.yaml(file).items),)
        profile = profile.edit(file, partial(patch.append, item={"id": row.fields["id"], "config": restated}))
    holder = Origin(row.origin.layer, path, {"config": plain(restated)})
    return _write(profile, file, holder, key, value, base)


def _write(profile: Profile, file: Path, holder: Origin, key: KeyPath, value: Value, beneath: Value) -> Profile:
    """Edit the config that `holder` spells out. `beneath` is what it replaces."""
    if value is MISSING:
        return _unset(profile, file, holder, key, beneath)
    path = (*holder.path, "config", *key)
    if isinstance(value, Written) and value.is_block:
        return profile.edit(file, partial(yaml_edit.put_lines, path=path, value=value))
    return profile.edit(file, partial(yaml_edit.put, path=path, value=value))


def _unset(profile: Profile, file: Path, holder: Origin, key: KeyPath, beneath: Value) -> Profile:
    config = holder.fields.get("config", MISSING)
    default = MISSING if isinstance(key[-1], int) else lookup(beneath, key)
    if default is MISSING:
        if lookup(config, key) is MISSING:
            return profile
        # Mappings that only the key held up go with it.
        while len(key) > 1 and isinstance(key[-2], str) and lookup(beneath, key[:-1]) is MISSING:
            parent = lookup(config, key[:-1])
            if not isinstance(parent, dict) or len(parent) > 1:
                break
            key = key[:-1]
    try:
        rest = assigned(config, key, default)
    except TextError:
        return profile
    path = (*holder.path, "config")
    adds_nothing = same(rest, beneath) or (rest == {} and beneath in (MISSING, None))
    if not adds_nothing:
        return profile.edit(file, partial(yaml_edit.put, path=path, value=rest))
    is_override = len(holder.path) == 1 and holder.layer.is_users
    if is_override:
        return profile.edit(file, partial(patch.unset, path=holder.path, key="config"))
    return profile.edit(file, partial(yaml_edit.delete, path=path))


class Listing(NamedTuple):
    target: Target
    keys: list[config_schema.Key]
    config: Value
    """The row's whole config, masked unless it was to be revealed. MISSING if it has none, or it is unknown."""
    notes: list[Finding]
    has_schema: bool = False


def listings(targets: Sequence[Target], reveal: bool = False, retry: bool = False) -> list[Listing]:
    """Return the keys of rows of one profile."""
    import_schemas(targets, retry)
    known_secrets.learn_config(*{target.view for target in targets})
    return [_list_keys(target, reveal) for target in targets]


def _list_keys(target: Target, reveal: bool) -> Listing:
    if target.row.is_group:
        return Listing(target, [], MISSING, [])
    profile = target.view
    configured = target.configured
    notes = []
    schema = None
    answer = rows.schema_of(profile, configured, with_texts=True)
    if isinstance(answer, rows.NoSchema):
        notes.append(report.unchecked(profile, configured, answer))
    else:
        schema = answer
        if schema.type == "any":
            notes.append(NO_SCHEMA(row=configured.label))
    value = configured.config
    if not reveal:
        value = config_schema.masked(schema, value)
    if not rows.is_config_known(profile, target.row):
        notes.append(IN_BOX_CONFIG_UNKNOWN(row=configured.label))
        value = MISSING
    has_schema = schema is not None and schema.type != "any"
    return Listing(target, config_schema.keys(schema, value), value, notes, has_schema)


def known_schema(profile: Profile, configured: rows.ConfiguredRow) -> Schema | None:
    schema = rows.schema_of(profile, configured)
    return schema if isinstance(schema, Schema) else None


def known_names(profile: Profile, name: str) -> list[str]:
    """Return the dotted keys that the tables, the cache and the config itself name. Nothing is started."""
    target = find(profile, name)
    value = target.configured.config
    schema = known_schema(target.view, target.configured)
    paths = [key.path for key in config_schema.keys(schema, value)]
    paths += [path for path, _leaf in leaves(value)]
    return [format_key(path) for path in paths if path and config_schema.ANY_KEY not in path]


def as_fields(key: config_schema.Key) -> Fields:
    """Return a key as JSON shows it."""
    return {
        "key": format_key(key.path),
        "type": key.type,
        "default": None if key.default is MISSING else key.default,
        "value": None if key.value is MISSING else key.value,
        "description": key.description or None,
        "required": key.is_required,
        "limits": key.limits or None,
    }

"""One key of a row's config. The host never merges, so an override restates all the other keys."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from dsh_pm.config import report, rows
from dsh_pm.config.schema import Schema
from dsh_pm.dataclasses import dataclass, replace
from dsh_pm.diagnostics import config as codes
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.edits import activate
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.arguments import format_key
from dsh_pm.formats.values import MISSING, Js, KeyPath, TextError, Value, assigned, leaves, lookup, same
from dsh_pm.formats.yaml_render import plain
from dsh_pm.host.model import PresetForm
from dsh_pm.presets import model as presets
from dsh_pm.presets import rows as preset_rows
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Origin, Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import find_plugin, unknown_name
from dsh_pm.profile.servers import find_server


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
            raise codes.NO_ROW.refusal(plugin=plugin.name)
    else:
        choices = _inside_presets(profile, name)
    if len(choices) > 1:
        raise codes.AMBIGUOUS_NAME.refusal(name=name, rows=", ".join(choices))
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
        raise codes.IN_BOX_CONFIG_UNKNOWN.refusal(row=row.label)


def get(profile: Profile, name: str, key: KeyPath) -> Value:
    row = find(profile.require_rows(), name).row
    _require_known(profile, row)
    config = row.fields.get("config", {})
    if (value := lookup(config, key)) is MISSING:
        known = ", ".join(config) if isinstance(config, dict) else ""
        raise (codes.NO_SUCH_KEY if known else codes.NO_KEYS).refusal(row=row.label, key=format_key(key), keys=known)
    return value


def set_key(profile: Profile, name: str, key: KeyPath, value: Value) -> Profile:
    """With MISSING, the key goes back to the bundle's own value, or goes."""
    edited = _edit(profile, find(profile.require_rows(), name), key, value)
    if edited.edits == profile.edits:
        return edited
    if any(isinstance(leaf, Js) for _, leaf in leaves(plain(value))):
        edited = edited.noting(codes.EXPRESSION(key=format_key(key)))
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
        raise codes.IS_GROUP.refusal(row=row.label)
    if preset and preset.file and (not preset.row or presets.is_row_generated(profile, preset)):
        inner = next((each for each in preset.folder_rows() if each.id == row.id), None)
        if inner is None:
            raise codes.GENERATED_ROW.refusal(row=row.label)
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
        return profile.noting(codes.NOT_SET(key=format_key(key)))
    if setters and not profile.host.command and setters[-1].layer.tier is Tier.IN_BOX:
        _require_known(profile, Row(setters[-1]))
    if same(lookup(base, key), plain(value)):
        return profile
    own = [origin for origin in row.origins if origin.layer.tier is tier]
    if row.id is None and not own:
        raise codes.NO_ID.refusal(module=row.module)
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
            raise codes.KEY_DOES_NOT_FIT.refusal(key=format_key(key), cause=error) from None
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

"""One key of a row's config. The host never merges, so an override restates all the other keys."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dsh_pm.changes import preset_rows, wiring
from dsh_pm.findings import Caution, Note, refuse
from dsh_pm.host.model import PresetForm
from dsh_pm.profile import patch, presets
from dsh_pm.profile.compose import Origin, Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import find_plugin, unknown_name
from dsh_pm.text import yaml_edit
from dsh_pm.text.arguments import format_key
from dsh_pm.text.values import MISSING, KeyPath, TextError, Value, assigned, lookup, same
from dsh_pm.text.yaml_render import plain


@dataclass(frozen=True)
class Target:
    view: Profile
    """The profile in which the row exists: a bundle that is off is listed in it."""
    row: Row
    preset: presets.Preset | None = None
    """The preset that the row is inside."""


def find(profile: Profile, name: str) -> Target:
    """By row id, by package name, or as a row inside a preset: ROW or PRESET/ROW."""
    plugin = find_plugin(profile, name)
    if plugin and plugin.dormant_rows and not plugin.is_listed and not profile.tree.row(name):
        return find(wiring.list_bundles(profile, [plugin.name]), name)
    if row := profile.tree.row(name):
        return Target(profile, row)
    if plugin:
        rows = [row for row in plugin.rows if not row.is_group]
        main = [row for row in rows if row.module == plugin.name]
        choices = {row.label: Target(profile, row) for row in (main if len(main) == 1 else rows)}
        if not choices:
            raise refuse("no-row", f"DSH loads no row of {plugin.name}", "'dshpm doctor' says why.", plugin=plugin.name)
    else:
        choices = _inside_presets(profile, name)
    if len(choices) > 1:
        raise refuse("ambiguous-name", f"'{name}' has several rows", f"Name one: {', '.join(choices)}")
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


def is_known(profile: Profile, row: Row) -> bool:
    """The built-in table holds no config."""
    setters = row.setters("config")
    return bool(profile.host.command) or not setters or setters[-1].layer.tier is not Tier.IN_BOX


def _require_known(profile: Profile, row: Row) -> None:
    if not is_known(profile, row):
        message = f"the config of the in-box row '{row.label}' is unknown without an installed DSH"
        raise refuse("unknown", message, "Name one with --dsh PATH.")


def get(profile: Profile, name: str, key: KeyPath) -> Value:
    row = find(profile.require_rows(), name).row
    _require_known(profile, row)
    config = row.fields.get("config", {})
    if (value := lookup(config, key)) is MISSING:
        known = ", ".join(config) if isinstance(config, dict) else ""
        hint = f"It sets: {known}." if known else "It has no config, so the plugin's own defaults hold."
        raise refuse("no-such-key", f"row '{row.label}' does not set {format_key(key)}", hint)
    return value


def set_key(profile: Profile, name: str, key: KeyPath, value: Value) -> Profile:
    """With MISSING, the key goes back to the bundle's own value, or goes."""
    target = find(profile.require_rows(), name)
    row, preset, view = target.row, target.preset, target.view
    if row.is_group:
        raise refuse("cannot-edit", f"'{row.label}' is a group, whose config is its rows", "Name one of those rows.")
    if preset and preset.file and (not preset.row or presets.is_row_generated(profile, preset)):
        inner = next((each for each in preset.folder_rows() if each.id == row.id), None)
        if inner is None:
            raise refuse("cannot-edit", f"dshpm adds the row '{row.label}' itself", "It has no config.")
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
        message = f"the home patch file comes later and replaces the config of row '{row.label}', which masks this edit"
        profile = profile.noting(
            Caution("masked", message, "Edit it there; it serves all profiles.", masks[-1].place("config"))
        )
    if setters and setters[-1].layer.tier is tier:
        return _write(profile, file, setters[-1], key, value, setters[-2].fields["config"] if setters[1:] else MISSING)
    base = setters[-1].fields["config"] if setters else MISSING
    if value is MISSING:
        note = Note("unchanged", f"{format_key(key)} is not set by you, so there is nothing to unset")
        return profile.noting(note)
    if setters and not profile.host.command and setters[-1].layer.tier is Tier.IN_BOX:
        _require_known(profile, Row(setters[-1]))
    if same(lookup(base, key), plain(value)):
        return profile
    own = [origin for origin in row.origins if origin.layer.tier is tier]
    if row.id is None and not own:
        raise refuse("cannot-edit", f"the row of {row.module} has no id, so no override reaches it", "Tell its author.")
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
            raise refuse(
                "bad-key", f"cannot set {format_key(key)}: {error}", "'dshpm config get' shows the config."
            ) from None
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

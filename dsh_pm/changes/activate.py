"""Switching plugins and rows on and off. DSH loads a bundle by the list, and a plain plugin by one row."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial, reduce

from dsh_pm.diagnostics import general, plugin_codes
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import MISSING, Js, Value, mapping, truthy
from dsh_pm.profile import modules, patch, receipts
from dsh_pm.profile.compose import Origin, Row, Tier, inserted_by
from dsh_pm.profile.model import Profile, bundle_layers
from dsh_pm.profile.package import OFF, ON, Package
from dsh_pm.profile.plugins import (
    Plugin,
    find_plugin,
    find_server,
    is_hand_copied_bundle,
    plugins,
    unknown_name,
    used_elsewhere,
)
from dsh_pm.sources import trees

NOT_A_PLUGIN = general.NOT_A_PLUGIN.variant(
    "{package} is not a DSH plugin: it declares no dsh.bundle, and exports no apply() or plugin class",
    "Check the name; 'dshpm search WORDS' finds plugins.",
)
IN_BOX = general.IN_BOX.variant("{name} is part of DSH itself", "Switch its rows one by one.")
KEPT_OFF = general.MASKED.variant("the home patch file comes later, and keeps row '{row}' off", general.MASKED.hint)
KEPT_ON = general.MASKED.variant("the home patch file comes later, and keeps row '{row}' on", general.MASKED.hint)
GROUP_IS_OFF = general.MASKED.variant(
    "row '{row}' is in the group '{group}', which is off", "Run 'dshpm enable {group}'."
)
CONDITION_DECIDES = general.UNKNOWN.variant("a !!js condition decides whether row '{row}' runs")
ROW_WITHOUT_ID = general.CANNOT_EDIT.variant("the row of {module} has no id", "Switch its bundle instead.")


# How DSH comes to load a package: a bundle by the list, a plain plugin by one row. Never both.


def list_bundles(profile: Profile, names: Collection[str]) -> Profile:
    """Put bundles on the list, each back in its old place if it had one."""
    manifest, order = profile.manifest, receipts.order(profile.receipts)
    bundles = list(manifest.bundles)
    for name in names:
        if manifest.section(name) == OFF:
            manifest = manifest.depend(name, manifest.specs[name], ON)
        if name not in bundles:
            earlier = order[: order.index(name)] if name in order else bundles
            bundles.insert(max((index + 1 for index, other in enumerate(bundles) if other in earlier), default=0), name)
    profile = profile.with_manifest(manifest.with_bundles(bundles))
    return remember_order(profile, order) if order else profile


def unlist_bundle(profile: Profile, name: str) -> Profile:
    """Switch a bundle off. Disabling only its rows would leave its overrides of other rows in force."""
    manifest, order = profile.manifest, load_order(profile)
    if name in manifest.specs:
        # Older hosts list every bundle in `dependencies` again at each `dsh plugin` command.
        manifest = manifest.depend(name, manifest.specs[name], OFF)
    if (unlisted := profile.with_manifest(manifest.unlist(name))) is profile:
        return profile
    return remember_order(unlisted, order)


def load_order(profile: Profile) -> list[str]:
    """The bundles that are on, with those that dshpm switched off in their places."""
    order, remembered = list(dict.fromkeys(profile.manifest.bundles)), receipts.order(profile.receipts)
    for index, name in enumerate(remembered):
        if name not in order:
            order.insert(order.index(remembered[index - 1]) + 1 if index else 0, name)
    return order


def remember_order(profile: Profile, order: list[str]) -> Profile:
    """The record is kept only while a bundle is off."""
    manifest = profile.manifest
    named = {*manifest.specs, *profile.host.known.bundles, *manifest.bundles}
    kept = [name for name in order if name in named or is_hand_copied_bundle(profile, name)]
    is_needed = any(name not in manifest.bundles for name in kept)
    return profile.with_receipt(profile.layout.receipts, ("order",), kept if is_needed else MISSING)


def ensure_loaded(profile: Profile, names: Collection[str]) -> Profile:
    """Make the host load installed packages. What it already loads stays as it is."""
    packages = {name: profile.packages.get(name) if name in profile.manifest.specs else None for name in names}
    for package in filter(None, packages.values()):
        profile = adopt_rows(profile, package) if package.is_bundle else ensure_row(profile, package)
    return list_bundles(profile, [name for name, package in packages.items() if not package or package.is_bundle])


def adopt_rows(profile: Profile, bundle: Package) -> Profile:
    """Turn the user's own inserts of a bundle's rows into overrides."""
    if not any(layer.items for layer in profile.user_layers):
        return profile
    own = [row for layer in bundle_layers(bundle) for row in inserted_by(layer) if row.id]
    is_new = not any(layer.name == bundle.name for layer in profile.tree.layers if layer.tier is Tier.BUNDLE)
    is_new = is_new or (
        bundle.name in profile.installs and not ((old := profile.packages.installed(bundle.name)) and old.is_bundle)
    )
    for theirs in own:
        mine = [row for row in profile.tree.rows if row.origin.layer.is_users and _is_same(row, theirs, bundle)]
        is_sole = (
            len(mine) == 1 == sum(row.module == theirs.module for row in own) and theirs.package_name == bundle.name
        )
        for row in reversed([row for row in mine if row.id == theirs.id or (is_new and is_sole)]):
            if row.origin.layer.tier is Tier.PROFILE or not used_elsewhere(profile, bundle.name):
                profile = to_override(profile, row, theirs.fields["id"], theirs.module)
    return profile


def _is_same(mine: Row, theirs: Row, bundle: Package) -> bool:
    return mine.module == theirs.module or (mine.id == theirs.id and mine.package_name == bundle.name)


def to_override(profile: Profile, row: Row, row_id: Value, module: Value) -> Profile:
    """The row's own overrides follow it to its new id."""
    for origin in reversed(row.origins):
        file, wanted = profile.file_of(origin.layer), {"id": row_id, "name": module}
        for key in wanted.keys() & origin.fields.keys():
            profile = profile.edit(file, partial(yaml_edit.put, path=(*origin.path, key), value=wanted[key]))
    convert = partial(patch.insert_to_override, path=row.origin.path, row_id=row_id)
    return profile.edit(profile.file_of(row.origin.layer), convert)


def ensure_row(profile: Profile, package: Package) -> Profile:
    name = package.name
    profile = profile.with_manifest(profile.manifest.unlist(name))
    if any(row.package_name == name for row in profile.tree.rows):
        return profile
    declared, start = modules.entry(package)
    # An entry that is named but absent is reported by the rules, as unbuilt.
    is_unbuilt = not start and declared is not None and bool({"main", "exports"} & package.fields.keys())
    if not (is_unbuilt or (start and modules.looks_like_plugin(package))):
        if trees.preset_folders(package.root):
            return profile
        raise NOT_A_PLUGIN.refusal(package=package, plugin=name)
    items = profile.user_layers[0].items
    # What `remove --keep-config` left must come after the insert, or the host would skip it.
    kept = next((index for index, item in enumerate(items) if mapping(item).get("name") == name), len(items))
    row_id = mapping(items[kept]).get("id") if kept < len(items) else None
    item = {"insert": [{"id": row_id or free_id(profile, name), "name": name}]}
    return profile.edit(profile.layout.patch, partial(yaml_edit.insert, path=(), index=kept, value=item))


def free_id(profile: Profile, name: str) -> str:
    long = name.lstrip("@").replace("/", "-")
    choices = [name.rpartition("/")[2], long, *(f"{long}-{number}" for number in range(2, 100))]
    return next(choice for choice in choices if not profile.tree.row(choice))


def disable(profile: Profile, name: str) -> Profile:
    """Switch a plugin or a row off, and keep it installed."""
    profile.require_readable()
    target = _target(profile, name)
    if isinstance(target, Row):
        return switch_row(profile, target, on=False)
    if target.is_bundle:
        profile = unlist_bundle(profile, target.name)
    return _switch_rows(profile, target.name, on=False)


def disable_all(profile: Profile) -> Profile:
    """Every plugin, and each row of the user's that loads a file of their own."""
    profile.require_readable()
    profile = reduce(disable, [name for name, plugin in plugins(profile).items() if is_running(plugin)], profile)
    for index in range(len(profile.tree.rows)):
        row = profile.tree.rows[index]
        if row.origin.layer.is_users and row.is_on is not False and modules.is_path(str(row.module)):
            profile = switch_row(profile, row, on=False)
    return profile


def enable(profile: Profile, name: str) -> Profile:
    target = _target(profile.require_rows(), name)
    if isinstance(target, Row):
        return switch_row(profile, target, on=True)
    if not (target.package or target.is_in_box):
        raise plugin_codes.PACKAGE_MISSING.refusal(plugin=target.name)
    if target.package and target.is_bundle:
        profile = list_bundles(adopt_rows(profile, target.package), [target.name])
    elif target.spec or target.is_in_box:
        profile = ensure_loaded(profile, [target.name])
    was_off = target.is_bundle and not target.is_listed
    if was_off and name == target.name and is_running(plugins(profile)[target.name]):
        return profile  # Rows that were switched off one by one stay so.
    if name != target.name and (row := profile.tree.row(name)):
        return switch_row(profile, row, on=True)
    return _switch_rows(profile, target.name, on=True)


def is_running(plugin: Plugin) -> bool:
    rows = [row for row in plugin.rows if not row.is_group]
    return any(row.is_on is not False for row in rows) if rows else plugin.is_listed


def _target(profile: Profile, name: str) -> Plugin | Row:
    """A row id stands for its plugin if the plugin has no other row, or is off."""
    plugin, row = find_plugin(profile, name), profile.tree.row(name)
    if plugin and (plugin.name == name or not row or (plugin.is_bundle and len(plugin.rows) == 1)):
        return plugin
    if row:
        return row
    if name in profile.host.in_box([*profile.manifest.bundles, name]):
        if name not in profile.manifest.bundles:
            return Plugin(name, None, None, False, True, (), ())
        raise IN_BOX.refusal(name=name)
    if is_hand_copied_bundle(profile, name):
        return Plugin(name, None, profile.packages.get(name), False, False, (), ())
    if server := find_server(profile, name):
        return _target(profile, server.id) if server.id and server not in profile.tree.rows else server
    raise unknown_name(profile, name)


def _switch_rows(profile: Profile, name: str, on: bool) -> Profile:
    """Enabling leaves alone what the bundle itself ships switched off, unless that is all of it."""
    plugin = plugins(profile).get(name)
    for index in range(len(plugin.rows) if plugin else 0):
        row = plugins(profile)[name].rows[index]
        is_shipped_off = not any(setter.layer.is_users for setter in row.setters("disabled"))
        if not (on and is_shipped_off and is_running(plugins(profile)[name])):
            profile = switch_row(profile, row, on)
    return profile


def switch_row(profile: Profile, row: Row, on: bool) -> Profile:
    tier = Tier.HOME if row.origin.layer.tier is Tier.HOME else Tier.PROFILE
    file = profile.layout.home_patch if tier is Tier.HOME else profile.layout.patch
    setters = [setter for setter in row.setters("disabled") if tier is Tier.HOME or setter.layer.tier is not Tier.HOME]
    profile = _note_masks(profile, row, on, row.setters("disabled")[len(setters) :])
    # Taking the user's own switch away uncovers what was there before it, such as a !!js condition.
    while setters and setters[-1].layer.tier is tier and _is_off(setters[-1]) == on and not _is_js(setters[-1]):
        profile = profile.edit(file, partial(patch.unset, path=setters.pop().path, key="disabled"))
    if setters and _is_js(setters[-1]):
        if on:
            return profile.noting(CONDITION_DECIDES(row=row.label))
    elif bool(setters and _is_off(setters[-1])) != on:
        return profile
    if row.origin.layer.tier is tier and not setters:
        return profile.edit(file, partial(yaml_edit.put, path=(*row.origin.path, "disabled"), value=not on))
    if row.id is None:
        raise ROW_WITHOUT_ID.refusal(module=row.module, at=row.origin.place())
    return profile.edit(file, partial(patch.append, item={"id": row.fields["id"], "disabled": not on}))


def _note_masks(profile: Profile, row: Row, on: bool, later: list[Origin]) -> Profile:
    if later and _is_off(later[-1]) == on:
        diagnostic = KEPT_OFF if on else KEPT_ON
        profile = profile.noting(diagnostic(row=row.label, at=later[-1].place("disabled")))
    if on and row.parent and row.parent.is_on is False:
        profile = profile.noting(GROUP_IS_OFF(row=row.label, group=row.parent.label))
    return profile


def _is_js(setter: Origin) -> bool:
    return isinstance(setter.fields["disabled"], Js)


def _is_off(setter: Origin) -> bool:
    return truthy(setter.fields["disabled"])

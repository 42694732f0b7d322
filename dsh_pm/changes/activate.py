"""Switching plugins and rows on and off. DSH loads a bundle by the list, and a plain plugin by one row, never both."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from functools import partial

from dsh_pm.diagnostics import general, plugin_codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import MISSING, Js, KeyPath, Value, assigned, mapping, sequence, truthy
from dsh_pm.formats.yaml_document import Document
from dsh_pm.profile import modules, patch, receipts
from dsh_pm.profile.compose import Layer, Origin, Row, Tier, inserted_by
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


def list_bundles(profile: Profile, names: Collection[str]) -> Profile:
    """Put bundles on the list, and back in their old places if they had one."""
    manifest = profile.manifest
    order = receipts.order(profile.receipts)
    bundles = list(manifest.bundles)
    for name in names:
        if manifest.section(name) == OFF:
            manifest = manifest.depend(name, manifest.specs[name], ON)
        if name in bundles:
            continue
        position = len(bundles)
        if name in order:
            earlier = order[: order.index(name)]
            while position > 0 and bundles[position - 1] not in earlier:
                position -= 1
        bundles.insert(position, name)
    profile = profile.with_manifest(manifest.with_bundles(bundles))
    if order:
        profile = remember_order(profile, order)
    return profile


def unlist_bundle(profile: Profile, *names: str) -> Profile:
    """Switch bundles off. Disabling only their rows would leave their overrides of other rows in force."""
    manifest = profile.manifest
    for name in names:
        if name in profile.manifest.specs:
            # Older hosts list every bundle in `dependencies` again at each `dsh plugin` command.
            manifest = manifest.depend(name, profile.manifest.specs[name], OFF)
        manifest = manifest.unlist(name)
    unlisted = profile.with_manifest(manifest)
    if unlisted is profile:
        return profile
    return remember_order(unlisted, load_order(profile))


def load_order(profile: Profile) -> list[str]:
    """Return the bundles that are on, with those that dshpm switched off in their places."""
    order = list(dict.fromkeys(profile.manifest.bundles))
    position = 0
    for name in receipts.order(profile.receipts):
        if name not in order:
            order.insert(position, name)
        position = order.index(name) + 1
    return order


def remember_order(profile: Profile, order: list[str]) -> Profile:
    """Record the order of the bundles. The record is kept only while a bundle is off."""
    manifest = profile.manifest
    named = {*manifest.specs, *profile.host.known.bundles, *manifest.bundles}
    kept = [name for name in order if name in named or is_hand_copied_bundle(profile, name)]
    if set(kept) <= set(manifest.bundles):
        return profile.with_receipt(profile.layout.receipts, ("order",), MISSING)
    return profile.with_receipt(profile.layout.receipts, ("order",), kept)


def ensure_loaded(profile: Profile, names: Collection[str]) -> Profile:
    """Make the host load installed packages. What it already loads stays as it is."""
    start = profile
    bundles = []
    for name in dict.fromkeys(names):
        package = start.packages.get(name) if name in start.manifest.specs else None
        if not package:
            bundles.append(name)
        elif package.is_bundle:
            bundles.append(name)
            profile = adopt_rows(profile, package)
        else:
            profile = ensure_row(profile, package)
    return list_bundles(profile, bundles)


def adopt_rows(profile: Profile, bundle: Package) -> Profile:
    """Turn the user's own inserts of a bundle's rows into overrides."""
    if not any(layer.items for layer in profile.user_layers):
        return profile
    bundle_rows = []
    for layer in bundle_layers(bundle):
        bundle_rows += [row for row in inserted_by(layer) if row.id]
    bundle_modules = [row.module for row in bundle_rows]
    is_new = _is_new_bundle(profile, bundle.name)
    for bundle_row in bundle_rows:
        user_rows = [row for row in profile.tree.rows if _is_users_copy(row, bundle_row, bundle)]
        is_one_to_one = len(user_rows) == 1 and bundle_modules.count(bundle_row.module) == 1
        takes_other_id = is_new and is_one_to_one and bundle_row.package_name == bundle.name
        for row in reversed(user_rows):
            if row.id != bundle_row.id and not takes_other_id:
                continue
            if row.origin.layer.tier is Tier.PROFILE or not used_elsewhere(profile, bundle.name):
                profile = _to_override(profile, row, bundle_row.fields["id"], bundle_row.module)
    return profile


def _is_new_bundle(profile: Profile, name: str) -> bool:
    """Return whether the package starts to be loaded as a bundle with this change."""
    old = profile.packages.installed(name)
    if name in profile.installs and not (old and old.is_bundle):
        return True
    return not any(layer.name == name and layer.tier is Tier.BUNDLE for layer in profile.tree.layers)


def _is_users_copy(row: Row, bundle_row: Row, bundle: Package) -> bool:
    if not row.origin.layer.is_users:
        return False
    return row.module == bundle_row.module or (row.id == bundle_row.id and row.package_name == bundle.name)


def _to_override(profile: Profile, row: Row, row_id: Value, module: Value) -> Profile:
    """Turn an inserted row into an override of `row_id`. The row's own overrides follow it to that id."""
    for origin in reversed(row.origins):
        file = profile.file_of(origin.layer)
        for key, value in (("id", row_id), ("name", module)):
            if key in origin.fields:
                profile = profile.edit(file, partial(yaml_edit.put, path=(*origin.path, key), value=value))
    convert = partial(patch.insert_to_override, path=row.origin.path, row_id=row_id)
    return profile.edit(profile.file_of(row.origin.layer), convert)


def ensure_row(profile: Profile, package: Package) -> Profile:
    """Give a plain plugin the row that loads it."""
    name = package.name
    profile = profile.with_manifest(profile.manifest.unlist(name))
    if any(row.package_name == name for row in profile.tree.rows):
        return profile
    declared, start = modules.entry(package)
    # An entry that is named but absent is reported by the rules, as unbuilt.
    is_unbuilt = not start and declared is not None and ("main" in package.fields or "exports" in package.fields)
    if not (is_unbuilt or (start and modules.looks_like_plugin(package))):
        from dsh_pm.sources import trees

        if trees.preset_folders(package.root):
            return profile
        raise NOT_A_PLUGIN.refusal(package=package, plugin=name)
    items = profile.user_layers[0].items
    position = len(items)
    row_id = None
    # What `remove --keep-config` left must come after the insert, or the host would skip it.
    for index, item in enumerate(items):
        if mapping(item).get("name") == name:
            position = index
            row_id = mapping(item).get("id")
            break
    insert = {"insert": [{"id": row_id or free_id(profile, name), "name": name}]}
    return profile.edit(profile.layout.patch, partial(yaml_edit.insert, path=(), index=position, value=insert))


def free_id(profile: Profile, name: str) -> str:
    """Return an id that no row has: the name without its scope, or else with it, or else with a number too."""
    short = name.rpartition("/")[2]
    if not profile.tree.row(short):
        return short
    long = name.lstrip("@").replace("/", "-")
    row_id = long
    number = 1
    while profile.tree.row(row_id):
        number += 1
        row_id = f"{long}-{number}"
    return row_id


def disable(profile: Profile, name: str) -> Profile:
    """Switch a plugin or a row off, and keep it installed."""
    profile.require_readable()
    target = _find_target(profile, name)
    if isinstance(target, Row):
        return switch_row(profile, target, on=False)
    if target.is_bundle:
        profile = unlist_bundle(profile, target.name)
    return _switch_plugin_rows(profile, target.name, on=False)


def disable_all(profile: Profile) -> Profile:
    """Switch off every plugin, and every row of the user's that loads a file of their own."""
    profile.require_readable()
    for name, plugin in plugins(profile).items():
        if is_running(plugin):
            profile = disable(profile, name)
    # A switch makes a new tree, so the rows are taken by position.
    for index in range(len(profile.tree.rows)):
        row = profile.tree.rows[index]
        if row.origin.layer.is_users and row.is_on is not False and modules.is_path(str(row.module)):
            profile = switch_row(profile, row, on=False)
    return profile


def enable(profile: Profile, name: str) -> Profile:
    target = _find_target(profile.require_rows(), name)
    if isinstance(target, Row):
        return switch_row(profile, target, on=True)
    if not (target.package or target.is_in_box):
        raise plugin_codes.PACKAGE_MISSING.refusal(plugin=target.name)
    if target.package and target.is_bundle:
        profile = list_bundles(adopt_rows(profile, target.package), [target.name])
    elif target.spec or target.is_in_box:
        profile = ensure_loaded(profile, [target.name])
    plugin = plugins(profile).get(target.name)
    if not plugin:
        return profile  # A bundle of DSH's templates is no plugin, and only has to be listed.
    was_off = target.is_bundle and not target.is_listed
    if was_off and name == target.name and is_running(plugin):
        return profile  # Rows that were switched off one by one stay so.
    row = profile.tree.row(name)
    if row and name != target.name:
        return switch_row(profile, row, on=True)
    return _switch_plugin_rows(profile, target.name, on=True)


def is_running(plugin: Plugin) -> bool:
    rows = [row for row in plugin.rows if not row.is_group]
    if not rows:
        return plugin.is_listed
    return any(row.is_on is not False for row in rows)


def _find_target(profile: Profile, name: str) -> Plugin | Row:
    """Return what a name stands for. A row id stands for its plugin if the plugin has no other row, or is off."""
    plugin = find_plugin(profile, name)
    row = profile.tree.row(name)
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
    server = find_server(profile, name)
    if not server:
        raise unknown_name(profile, name)
    if server.id and server not in profile.tree.rows:
        return _find_target(profile, server.id)
    return server


def _switch_plugin_rows(profile: Profile, name: str, on: bool) -> Profile:
    """Switch the rows of a plugin. Enabling leaves alone what the bundle ships switched off, unless that is all of it."""
    if name not in plugins(profile):
        return profile
    for index in range(len(plugins(profile)[name].rows)):
        plugin = plugins(profile)[name]
        row = plugin.rows[index]
        is_switched_by_user = any(setter.layer.is_users for setter in row.setters("disabled"))
        if not on or is_switched_by_user or not is_running(plugin):
            profile = switch_row(profile, row, on)
    return profile


def switch_row(profile: Profile, row: Row, on: bool) -> Profile:
    return switch_rows(profile, [(row, on)])


def switch_rows(profile: Profile, switches: Iterable[tuple[Row, bool]]) -> Profile:
    """Switch rows on (True) or off. A file is edited for all its rows at once, since every edit parses it again."""
    edits: dict[Layer, _SwitchEdits] = {}
    notes = []
    for row, on in switches:
        layer = layer_to_edit(profile, row)
        edit = edits.setdefault(layer, _SwitchEdits())
        setters, masks = split_setters(row, "disabled")
        notes += _report_masks(row, on, masks)
        # Taking the user's own switch away uncovers what was there before it, such as a !!js condition.
        while setters and setters[-1].layer.tier is layer.tier and _leaves_on(setters) == (not on):
            edit.unset.append(setters.pop())
        if _leaves_on(setters) == on:
            continue
        if on and _leaves_on(setters) is None:
            notes.append(CONDITION_DECIDES(row=row.label))
        elif row.origin.layer.tier is layer.tier and not setters:
            edit.disabled[row.origin.path] = not on
        elif row.id is None:
            raise ROW_WITHOUT_ID.refusal(module=row.module, at=row.origin.place())
        else:
            edit.overrides.append({"id": row.fields["id"], "disabled": not on})
    for layer, edit in edits.items():
        if edit.unset or edit.disabled or edit.overrides:
            profile = profile.edit(profile.file_of(layer), edit.apply)
    return profile.noting(*notes)


def _leaves_on(setters: list[Origin]) -> bool | None:
    """Return whether these setters of `disabled` leave their row on, or None if a !!js condition decides."""
    if not setters:
        return True
    disabled = setters[-1].fields["disabled"]
    return None if isinstance(disabled, Js) else not truthy(disabled)


def layer_to_edit(profile: Profile, row: Row) -> Layer:
    """Return the profile's layer, unless the home patch file inserts the row: an earlier layer cannot reach it."""
    if row.origin.layer.tier is Tier.HOME:
        return row.origin.layer
    return profile.user_layers[0]


def split_setters(row: Row, key: str) -> tuple[list[Origin], list[Origin]]:
    """Return the setters of a key up to the layer to edit, and the later ones, which mask an edit."""
    setters = []
    masks = []
    for setter in row.setters(key):
        if setter.layer.tier is Tier.HOME and row.origin.layer.tier is not Tier.HOME:
            masks.append(setter)
        else:
            setters.append(setter)
    return setters, masks


@dataclass
class _SwitchEdits:
    """What switching rows changes in one patch file."""

    unset: list[Origin] = field(default_factory=list)
    """The rows and overrides that lose their `disabled`."""
    disabled: dict[KeyPath, bool] = field(default_factory=dict)
    """The new `disabled` of rows, by their paths."""
    overrides: list[Value] = field(default_factory=list)

    def apply(self, document: Document) -> Document:
        # Deletions come last, since they move the items below them.
        if self.disabled or self.overrides:
            items = list(sequence(document.value))
            for path, is_off in self.disabled.items():
                items = assigned(items, (*path, "disabled"), is_off)
            document = yaml_edit.put(document, (), [*items, *self.overrides])
        deleted: list[KeyPath] = []
        for origin in sorted(self.unset, key=lambda origin: origin.path[0], reverse=True):
            if origin.path in self.disabled:
                continue
            if len(origin.path) > 1 or origin.fields.keys() - {"id", "name", "disabled"}:
                deleted.append((*origin.path, "disabled"))
            elif _has_comments(document, int(origin.path[0])):
                # `delete_all` would take the comments along.
                document = yaml_edit.delete(yaml_edit.delete_all(document, deleted), origin.path, keep_comments=True)
                deleted = []
            else:
                deleted.append(origin.path)
        return yaml_edit.delete_all(document, deleted)


def _has_comments(document: Document, index: int) -> bool:
    items = document.root
    if not items or not items.children:
        return False
    return bool(document.comments(document.opening(items, index), document.line_end(items.children[index].end)))


def _report_masks(row: Row, on: bool, masks: list[Origin]) -> list[Finding]:
    notes = []
    if masks and truthy(masks[-1].fields["disabled"]) == on:
        diagnostic = KEPT_OFF if on else KEPT_ON
        notes.append(diagnostic(row=row.label, at=masks[-1].place("disabled")))
    if on and row.parent and row.parent.is_on is False:
        notes.append(GROUP_IS_OFF(row=row.label, group=row.parent.label))
    return notes

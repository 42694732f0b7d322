"""How DSH comes to load a package: a bundle by the list, a plain plugin by one row. Never both."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from dsh_pm.diagnostics import plugins as codes
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import MISSING, Value, mapping
from dsh_pm.profile import modules, patch, receipts
from dsh_pm.profile.compose import Row, Tier, inserted_by
from dsh_pm.profile.manifest import OFF, ON
from dsh_pm.profile.model import Profile, bundle_layers
from dsh_pm.profile.package import Package
from dsh_pm.profile.plugins import is_hand_copied_bundle, used_elsewhere
from dsh_pm.sources import trees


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
        raise codes.NOT_A_PLUGIN.refusal(package=package, plugin=name)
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

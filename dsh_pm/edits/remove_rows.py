"""Removing rows and their overrides from a patch file."""

from __future__ import annotations

from functools import partial

from dsh_pm.formats.values import KeyPath, js_string, mapping, truthy
from dsh_pm.profile import modules, patch
from dsh_pm.profile.compose import Layer, inserted_by
from dsh_pm.profile.model import Profile


def remove_rows(profile: Profile, layer: Layer, package: str | None, ids: set[str], keep_config: bool) -> Profile:
    """Remove a package's rows, or else the rows with these ids, and the overrides of the ids."""
    file = profile.file_of(layer)
    deleted, kept = _paths(layer, package, ids, keep_config)
    if deleted:
        profile = profile.edit(file, partial(patch.take_out_all, paths=deleted))
        # The rows that stay have moved.
        layer = next(edited for edited in profile.user_layers if edited.tier is layer.tier)
        _deleted, kept = _paths(layer, package, ids, keep_config)
    if kept:
        profile = profile.edit(file, partial(patch.inserts_to_overrides, paths=kept))
    return profile


def _paths(layer: Layer, package: str | None, ids: set[str], keep_config: bool) -> tuple[list[KeyPath], list[KeyPath]]:
    """Return the paths of what is deleted, and of the rows that become overrides."""
    deleted: list[KeyPath] = []
    kept: list[KeyPath] = []
    for row in inserted_by(layer):
        is_meant = row.package_name == package if package else row.id in ids
        if is_meant and keep_config and "config" in row.fields and row.id is not None:
            kept.append(row.origin.path)
        elif is_meant:
            deleted.append(row.origin.path)
    for index, item in enumerate(layer.items):
        fields = mapping(item)
        is_named = package is not None and modules.package_name(fields.get("name")) == package
        if not keep_config and not truthy(fields.get("insert")) and (is_named or js_string(fields.get("id")) in ids):
            deleted.append((index,))
    return deleted, kept

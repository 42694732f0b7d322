"""Removing rows and their overrides from a patch file."""

from __future__ import annotations

from functools import partial

from dsh_pm.formats.values import KeyPath, Value, js_string, mapping, truthy
from dsh_pm.profile import modules, patch
from dsh_pm.profile.compose import Layer, inserted_by
from dsh_pm.profile.model import Profile


def remove_rows(profile: Profile, layer: Layer, package: str | None, ids: set[str], keep_config: bool) -> Profile:
    """Remove a package's rows, or else the rows with these ids, and the overrides of the ids."""
    file = profile.file_of(layer)
    deleted = [path for path, kept_id in _edits(layer, package, ids, keep_config).items() if kept_id is None]
    if deleted:
        profile = profile.edit(file, partial(patch.take_out_all, paths=deleted))
        layer = next(each for each in profile.user_layers if each.tier is layer.tier)
    for path, row_id in sorted(_edits(layer, package, ids, keep_config).items(), reverse=True):
        profile = profile.edit(file, partial(patch.insert_to_override, path=path, row_id=row_id))
    return profile


def _edits(layer: Layer, package: str | None, ids: set[str], keep_config: bool) -> dict[KeyPath, Value]:
    """What goes, each with None, or with its id if it is a row that becomes an override."""
    edits: dict[KeyPath, Value] = {}
    for row in inserted_by(layer):
        if row.package_name == package if package else row.id in ids:
            is_kept = keep_config and "config" in row.fields and row.id is not None
            edits[row.origin.path] = row.fields["id"] if is_kept else None
    for index, item in enumerate(layer.items):
        fields = mapping(item)
        is_named = package is not None and modules.package_name(fields.get("name")) == package
        if not keep_config and not truthy(fields.get("insert")) and (is_named or js_string(fields.get("id")) in ids):
            edits[index,] = None
    return edits

"""Removing rows and their overrides from a patch file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from functools import partial

from dsh_pm.profile import modules, patch
from dsh_pm.profile.compose import Layer, inserted_by
from dsh_pm.profile.model import Profile
from dsh_pm.text.values import KeyPath, TextError, Value, js_string, lookup, mapping, same, truthy
from dsh_pm.text.yaml_document import Document


def remove_rows(profile: Profile, layer: Layer, package: str | None, ids: set[str], keep_config: bool) -> Profile:
    """Remove a package's rows, or else the rows with these ids, and the overrides of the ids."""
    file = profile.file_of(layer)
    while edits := _edits(layer, package, ids, keep_config):
        deleted = {path for path, kept_id in edits.items() if kept_id is None}
        shorter = profile.edit(file, partial(_delete_lines, paths=deleted))
        if shorter is profile:
            break
        profile, layer = shorter, next(each for each in shorter.user_layers if each.tier is layer.tier)
    for path in sorted(edits, reverse=True):
        if edits[path] is None:
            profile = profile.edit(file, partial(patch.take_out, path=path))
        else:
            profile = profile.edit(file, partial(patch.insert_to_override, path=path, row_id=edits[path]))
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


def _delete_lines(document: Document, paths: Collection[KeyPath]) -> Document:
    """Delete at once the items that are whole lines, since each single edit parses the file again.

    The file's first item stays, and one item of each list: the single edit knows what to leave in their place.
    """
    whole = {path[:1] if len(path) == 3 and len(lookup(document.value, path[:2])) == 1 else path for path in paths}
    counts = Counter(path[:-1] for path in whole)
    spans = {
        path: span
        for path in whole
        if (path[-1] or (len(path) > 1 and counts[path[:-1]] < len(lookup(document.value, path[:-1]))))
        and (span := _lines_of(document, path))
    }
    if len(spans) < 2:
        return document
    pieces, position = [], 0
    for start, end in sorted(spans.values()):
        pieces.append(document.text[position:start])
        position = max(position, end)
    with suppress(TextError):
        edited = Document(document.bom + "".join(pieces) + document.text[position:])
        if same(edited.value, _without(document.value, (), spans)):
            return edited
    return document


def _lines_of(document: Document, path: KeyPath) -> tuple[int, int] | None:
    parent, index = document.node(path[:-1]), int(path[-1])
    if parent is None or parent.style != "block":
        return None
    dash = document.opening(parent, index)
    start, end = document.line_start(dash), document.text.find("\n", parent.children[index].end)
    return None if end < 0 or document.text[start:dash].strip() else (start, end + 1)


def _without(value: Value, path: KeyPath, gone: Collection[KeyPath]) -> Value:
    if isinstance(value, list):
        return [_without(item, (*path, i), gone) for i, item in enumerate(value) if (*path, i) not in gone]
    if isinstance(value, dict):
        return {
            key: _without(inner, (*path, key), gone)
            if key in ("insert", "config") and isinstance(inner, list)
            else inner
            for key, inner in value.items()
        }
    return value

"""Bringing the profile's patch file into line with the `patch` of a set-up file."""

from __future__ import annotations

from functools import partial

from dsh_pm.changes import preset_rows
from dsh_pm.profile import patch
from dsh_pm.profile.compose import inserted_by
from dsh_pm.profile.model import Profile
from dsh_pm.text import yaml_edit
from dsh_pm.text.values import Value, js_string, mapping, same, truthy
from dsh_pm.text.yaml_document import Document
from dsh_pm.text.yaml_render import inline


def apply_items(profile: Profile, items: list[Value]) -> Profile:
    """A named row is made equal; an override sets the keys that it names. All else stays."""
    final: dict[str, dict[str, Value]] = {}
    for item in items:
        if "id" in item and not truthy(item.get("insert")):
            final.setdefault(js_string(item["id"]), {}).update(item)
    for item in items:
        if "preset" in item and "id" not in item:
            profile = preset_rows.ensure(profile, str(item["preset"]))
        elif truthy(item.get("insert")):
            profile = _insert(profile, item, [row for other in items for row in other.get("insert") or ()])
        elif "id" in item:
            profile = _override(profile, {key: final[js_string(item["id"])][key] for key in item})
    return profile


def _insert(profile: Profile, item: dict[str, Value], all_wanted: list[Value]) -> Profile:
    """A row with no id is known by its module, if it is the only such row."""
    present = inserted_by(profile.user_layers[0])
    by_id, new = {row.id: row for row in present if row.id}, []
    for wanted in item["insert"]:
        nameless = [row for row in present if not row.id and row.module == wanted.get("name")]
        is_only = len(nameless) == 1 == sum(other.get("name") == wanted.get("name") for other in all_wanted)
        if row := by_id.get(js_string(wanted["id"])) if "id" in wanted else nameless[0] if is_only else None:
            profile = profile.edit(profile.layout.patch, partial(yaml_edit.put, path=row.origin.path, value=wanted))
        elif not any(same(row.origin.fields, wanted) for row in present):
            new.append(wanted)
    return profile.edit(profile.layout.patch, partial(patch.append, item={**item, "insert": new})) if new else profile


def _override(profile: Profile, item: dict[str, Value]) -> Profile:
    items = profile.user_layers[0].items
    own = [i for i, old in enumerate(items) if same(mapping(old).get("id"), item["id"]) and "insert" not in old]
    if not own:
        return profile.edit(profile.layout.patch, partial(patch.append, item=item))
    for key, value in item.items():
        index = next((i for i in reversed(own) if key in items[i]), own[-1])
        profile = profile.edit(profile.layout.patch, partial(yaml_edit.put, path=(index, key), value=value))
    return profile


def replace_items(document: Document, wanted: list[Value]) -> Document:
    """Make the list equal to `wanted`, keeping the text of the items that stay."""
    if _merged(document.value) == _merged(wanted):
        return document
    names = {_name(item) for item in wanted}
    for index, item in reversed(list(enumerate(document.value if isinstance(document.value, list) else ()))):
        if _name(item) not in names:
            document = yaml_edit.delete(document, (index,))
    return yaml_edit.put(document, (), wanted)


def _name(item: Value) -> str:
    rows = mapping(item).get("insert")
    return inline(
        [mapping(item).get("id"), [mapping(row).get("id") for row in rows] if isinstance(rows, list) else None]
    )


def _merged(items: Value) -> tuple[list[str], dict[str, dict[str, str]]]:
    """Two overrides of one row say the same as one with the keys of both."""
    inserts, overrides = [], dict[str, dict[str, str]]()
    for item in items if isinstance(items, list) else [items]:
        if "id" in mapping(item) and "insert" not in item:
            overrides.setdefault(inline(item["id"]), {}).update({key: inline(value) for key, value in item.items()})
        else:
            inserts.append(inline(item))
    return inserts, overrides

"""The `patch` of a set-up file: what its items set, and bringing the profile's patch file into line with it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial

from dsh_pm.changes import preset_rows
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import Fields, Value, js_string, mapping, mappings, same, sequence, truthy
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_render import inline, plain
from dsh_pm.profile.compose import inserted_in
from dsh_pm.profile.model import Profile


def rows_set_by(items: Sequence[Value]) -> dict[str, Fields]:
    """Return what the items of a patch file set, by row."""
    rows: dict[str, Fields] = {}
    for row in inserted_in(items):
        label = row.label
        while label in rows:  # Rows with no id are known by their module, which several may share.
            label += "'"
        rows[label] = dict(row.fields)
        if row.is_group:
            rows[label].pop("config", None)
    for row_id, override in _overrides(items).items():
        override.pop("name", None)
        rows.setdefault(row_id, {}).update(override)
    return rows


def _overrides(items: Sequence[Value]) -> dict[str, Fields]:
    """Two overrides of one row say the same as one with the keys of both."""
    by_id: dict[str, Fields] = {}
    for item in map(mapping, items):
        if _is_override(item):
            by_id.setdefault(js_string(item["id"]), {}).update(item)
    return by_id


def _is_override(item: Value) -> bool:
    return isinstance(item, dict) and "id" in item and not truthy(item.get("insert"))


def apply_items(profile: Profile, items: list[Fields]) -> Profile:
    """A named row is made equal; an override sets the keys that it names. All else stays."""
    final = _overrides(items)
    modules: Counter[str] = Counter()
    for item in items:
        for row in mappings(item.get("insert")):
            modules[inline(row.get("name"))] += 1
    draft = _Draft(profile)
    for item in items:
        if "preset" in item and "id" not in item:
            draft = _Draft(preset_rows.ensure(draft.written(), str(item["preset"])))
        elif truthy(item.get("insert")):
            draft.insert(mapping(plain(item)), modules)
        elif "id" in item:
            draft.override({key: final[js_string(item["id"])][key] for key in item})
    return draft.written()


class _Draft:
    """A copy of the patch file's value. All items are applied to it, so that the text is edited only once."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile
        self.items = sequence(plain(profile.user_layers[0].items))
        self.rows: dict[str, Fields] = {}
        self.nameless: dict[str, list[Fields]] = {}
        """Rows with no id, by their module."""
        self.overrides: dict[str, list[Fields]] = {}
        self._index(self.items)

    def written(self) -> Profile:
        if same(self.items, self.profile.user_layers[0].items):
            return self.profile
        return self.profile.edit(self.profile.layout.patch, partial(yaml_edit.put, path=(), value=self.items))

    def insert(self, item: Fields, modules: Counter[str]) -> None:
        """A row with no id is known by its module, if it is the only such row."""
        new = []
        for wanted in mappings(item["insert"]):
            module = inline(wanted.get("name"))
            nameless = self.nameless.get(module, [])
            row = None
            if "id" in wanted:
                row = self.rows.get(js_string(wanted["id"]))
            elif len(nameless) == 1 and modules[module] == 1:
                row = nameless[0]
            if row is not None:
                self._replace(row, wanted)
            elif not any(same(other, wanted) for other in nameless):
                new.append(wanted)
        if new:
            self._append({**item, "insert": new})

    def override(self, item: Fields) -> None:
        own = self.overrides.get(inline(item["id"]))
        if not own:
            self._append(item)
            return
        for key, value in item.items():
            setters = [old for old in own if key in old] or own
            setters[-1][key] = value

    def _replace(self, row: Fields, wanted: Fields) -> None:
        for child in inserted_in([{"insert": [row]}])[1:]:
            self.rows.pop(child.id or "", None)
        row.clear()
        row.update(wanted)
        if truthy(row.get("group")):
            self._index([{"insert": row.get("config")}])

    def _append(self, item: Fields) -> None:
        self.items.append(item)
        self._index([item])

    def _index(self, items: list[Value]) -> None:
        for row in inserted_in(items):
            if row.id:
                self.rows[row.id] = row.origin.fields
            else:
                self.nameless.setdefault(inline(row.module), []).append(row.origin.fields)
        for item in items:
            if isinstance(item, dict) and "insert" not in item:
                self.overrides.setdefault(inline(item.get("id")), []).append(item)


def replace_items(document: Document, wanted: Sequence[Value]) -> Document:
    """Make the list equal to `wanted`, keeping the text of the items that stay."""
    items = sequence(document.value)
    if same(_meaning(items), _meaning(wanted)):
        return document
    names = {_name(item) for item in wanted}
    gone = [(index,) for index, item in enumerate(items) if _name(item) not in names]
    return yaml_edit.put(yaml_edit.delete_all(document, gone), (), wanted)


def _name(item: Value) -> str:
    """Name an item by the row that it overrides, or the rows that it inserts."""
    fields = mapping(item)
    rows = fields.get("insert")
    if not isinstance(rows, list):
        return inline([fields.get("id"), None])
    return inline([fields.get("id"), [mapping(row).get("id") for row in rows]])


def _meaning(items: Sequence[Value]) -> list[Value]:
    """Return the items in a form in which the number and the places of the overrides make no difference."""
    return [_overrides(items), *(item for item in items if not _is_override(item))]

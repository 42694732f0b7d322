"""Bringing the profile's patch file into line with the `patch` of a set-up file."""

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


def apply_items(profile: Profile, items: list[Fields]) -> Profile:
    """A named row is made equal; an override sets the keys that it names. All else stays."""
    final: dict[str, Fields] = {}
    modules: Counter[str] = Counter()
    for item in items:
        if "id" in item and not truthy(item.get("insert")):
            final.setdefault(js_string(item["id"]), {}).update(item)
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
    if _merged(document.value) == _merged(wanted):
        return document
    names = {_name(item) for item in wanted}
    items = sequence(document.value)
    gone = [(index,) for index, item in enumerate(items) if _name(item) not in names]
    return yaml_edit.put(yaml_edit.delete_all(document, gone), (), wanted)


def _name(item: Value) -> str:
    """Name an item by the row that it overrides, or the rows that it inserts."""
    fields = mapping(item)
    rows = fields.get("insert")
    if not isinstance(rows, list):
        return inline([fields.get("id"), None])
    return inline([fields.get("id"), [mapping(row).get("id") for row in rows]])


def _merged(items: Value) -> tuple[list[str], dict[str, dict[str, str]]]:
    """Two overrides of one row say the same as one with the keys of both."""
    if not isinstance(items, list):
        items = [items]
    inserts = []
    overrides: dict[str, dict[str, str]] = {}
    for item in items:
        if isinstance(item, dict) and "id" in item and "insert" not in item:
            override = overrides.setdefault(inline(item["id"]), {})
            for key, value in item.items():
                override[key] = inline(value)
        else:
            inserts.append(inline(item))
    return inserts, overrides

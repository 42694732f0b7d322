"""The shape of a patch file, and edits to it in DSH's terms."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator

from dsh_pm.formats import yaml_edit, yaml_repair
from dsh_pm.formats.values import MISSING, KeyPath, Value, lookup, mapping, sequence, truthy
from dsh_pm.formats.yaml_document import Document
from dsh_pm.language import _
from dsh_pm.profile.compose import inserted_in
from dsh_pm.profile.files import YamlFile

ROW_FIELDS = frozenset({"id", "name", "config", "disabled", "group", "inject", "isolate", "intercept"})


def malformed(value: Value) -> Iterator[tuple[KeyPath, str, str]]:
    """Yield each part that stops the host: where it is, what is wrong, and what to write instead."""
    if not isinstance(value, list):
        yield (), _("it does not hold a list"), _("Start each item with '- '.")
        return
    for index, item in enumerate(value):
        if not isinstance(item, dict):
            advice = _("Delete it, or write '- id: ...' or '- insert: ...'.")
            yield (index,), _("an item is empty or is not a mapping"), advice
            continue
        rows = item.get("insert")
        if isinstance(rows, list):
            yield from _malformed_rows(rows, (index, "insert"))
        elif truthy(rows):
            yield (index, "insert"), _("insert: does not hold a list"), _("Start each row under it with '- '.")


def _malformed_rows(rows: list[Value], path: KeyPath) -> Iterator[tuple[KeyPath, str, str]]:
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            yield (*path, index), _("a row is not a mapping"), _("Write it as '- id: ID' with 'name: PACKAGE' below.")
        elif truthy(row.get("group")) and isinstance(row.get("config"), list):
            yield from _malformed_rows(row["config"], (*path, index, "config"))


def stray_fields(value: Value) -> list[KeyPath]:
    """Return the paths of the fields that no row or override has, such as a config key with too little indent."""
    paths: list[KeyPath] = []
    for index, item in enumerate(sequence(value)):
        fields = mapping(item)
        if "id" in fields or "insert" in fields:
            paths += [(index, key) for key in fields if key not in ROW_FIELDS and key != "insert"]
    for row in inserted_in(sequence(value)):
        paths += [(*row.origin.path, key) for key in row.origin.fields if key not in ROW_FIELDS]
    return paths


def repaired(data: bytes) -> Document | None:
    """Return what a patch file was meant to hold, or None if that takes a person to tell."""
    return yaml_repair.repaired_list(data, lambda value: not stray_fields(value))


def is_blank(file: YamlFile) -> bool:
    return file.document is not None and file.value in (MISSING, None)


def loads(file: YamlFile) -> bool:
    return file.document is not None and not any(malformed(file.value))


def append(document: Document, item: Value) -> Document:
    return yaml_edit.insert(document, (), len(sequence(document.value)), item)


def take_out(document: Document, path: KeyPath, keep_comments: bool = False) -> Document:
    """Delete an override or a row, and with its last row the insert that held it."""
    if _emptied_inserts(document, [path]):
        path = path[:1]
    return yaml_edit.delete(document, path, keep_comments)


def take_out_all(document: Document, paths: Collection[KeyPath]) -> Document:
    """Delete many overrides and rows as `take_out` does, in linear time."""
    emptied = [(index,) for index in _emptied_inserts(document, paths)]
    return yaml_edit.delete_all(document, [*paths, *emptied])


def _emptied_inserts(document: Document, paths: Collection[KeyPath]) -> set[int]:
    """Return the positions of the inserts that hold no other rows than these."""
    # The path of a row directly under an insert is (position, "insert", index).
    counts = Counter(path[:2] for path in set(paths) if len(path) == 3)
    emptied = set()
    for insert, count in counts.items():
        if count == len(sequence(lookup(document.value, insert))):
            emptied.add(int(insert[0]))
    return emptied


def unset(document: Document, path: KeyPath, key: str) -> Document:
    """Delete one key of a row or an override, and the override if it then sets nothing."""
    if len(path) == 1 and mapping(lookup(document.value, path)).keys() <= {"id", "name", key}:
        # The comments in a config were restated along with it.
        return yaml_edit.delete(document, path, keep_comments=key != "config")
    return yaml_edit.delete(document, (*path, key))


def insert_to_override(document: Document, path: KeyPath, row_id: Value) -> Document:
    """Turn an inserted row into an override in the same place, with its text and comments."""
    if mapping(lookup(document.value, path)).keys() <= {"id", "name"}:
        return take_out(document, path, keep_comments=True)
    position = int(path[0])
    if not _emptied_inserts(document, [path]):
        position += 1
    return yaml_edit.put(inserts_to_overrides(document, [path]), (position, "id"), row_id)


def inserts_to_overrides(document: Document, paths: Collection[KeyPath]) -> Document:
    """Turn many inserted rows into overrides of their own ids, in linear time."""
    return yaml_edit.lift_all(document, paths, _emptied_inserts(document, paths))

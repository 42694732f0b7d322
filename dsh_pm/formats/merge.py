"""Three-way merge of values."""

from __future__ import annotations

from collections import Counter

from dsh_pm.formats.values import MISSING, Fields, KeyPath, Value, mapping, same, sequence
from dsh_pm.formats.yaml_render import inline
from dsh_pm.language import _


class Conflict(Exception):
    def __init__(self, path: KeyPath) -> None:
        super().__init__(" > ".join(map(str, path)) or _("the whole file"))


def merge(base: Value, ours: Value, theirs: Value, path: KeyPath = ()) -> Value:
    """`ours` with the changes that lead from `base` to `theirs`. MISSING stands for an absent value."""
    if same(base, theirs) or same(ours, theirs):
        return ours
    if same(base, ours):
        return theirs
    present = [value for value in (base, ours, theirs) if value is not MISSING]
    if all(isinstance(value, dict) for value in present) and "id" not in mapping(base).keys() - mapping(theirs).keys():
        merged = _merge_keyed(mapping(base), mapping(ours), mapping(theirs), path)
        return merged if merged or len(present) == 3 else MISSING
    if len(present) == 3 and all(isinstance(value, list) for value in present):
        return list(
            _merge_keyed(_keyed(sequence(base)), _keyed(sequence(ours)), _keyed(sequence(theirs)), path).values()
        )
    raise Conflict(path)


def _keyed(items: list[Value]) -> Fields:
    """Items of a list are known by their id, by the ids inside them, or else by their whole value."""
    seen: Counter[str] = Counter()
    keyed = {}
    for item in items:
        fields = mapping(item)
        inner = [mapping(row).get("id") for rows in fields.values() if isinstance(rows, list) for row in rows]
        name = inline(fields["id"] if "id" in fields else inner[:1] if any(inner) else item)
        seen[name] += 1
        keyed[name if seen[name] == 1 else f"{name} #{seen[name]}"] = item
    return keyed


def _merge_keyed(base: Fields, ours: Fields, theirs: Fields, path: KeyPath) -> Fields:
    order = list(ours)
    if [key for key in ours if key in base and key in theirs] == [key for key in base if key in ours and key in theirs]:
        reordered = iter([key for key in theirs if key in base and key in ours])
        order = [next(reordered) if key in base and key in theirs else key for key in ours]
    # A key that only they have goes after the one that it follows there.
    following: dict[str | None, list[str]] = {}
    anchor = None
    for key in theirs:
        if key in ours:
            anchor = key
        else:
            following.setdefault(anchor, []).append(key)
    order = [*following.get(None, ()), *(each for key in order for each in (key, *following.get(key, ())))]
    merged = {
        key: merge(base.get(key, MISSING), ours.get(key, MISSING), theirs.get(key, MISSING), (*path, key))
        for key in order
    }
    return {key: value for key, value in merged.items() if value is not MISSING}

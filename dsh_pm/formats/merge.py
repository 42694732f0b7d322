"""Comparing versions: the three-way merge of values, and the matching of two long lists."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

from dsh_pm.formats.values import MISSING, Fields, KeyPath, Missing, Value, mapping, same, sequence, without_missing
from dsh_pm.formats.yaml_render import inline
from dsh_pm.language import _

_MOST_PAIRS = 40_000
"""Between two anchors, difflib compares at most this many pairs. A larger gap counts as replaced."""


class Conflict(Exception):
    def __init__(self, path: KeyPath) -> None:
        super().__init__(" > ".join(map(str, path)) or _("the whole file"))


def merge(base: Value, ours: Value, theirs: Value, path: KeyPath = ()) -> Value:
    """Return `ours` with the changes that lead from `base` to `theirs`. MISSING stands for an absent value."""
    if same(base, theirs) or same(ours, theirs):
        return ours
    if same(base, ours):
        return theirs
    if isinstance(base, list) and isinstance(ours, list) and isinstance(theirs, list):
        merged = _merge_keyed(_keyed(base), _keyed(ours), _keyed(theirs), path)
        return list(merged.values())
    sides = (base, ours, theirs)
    they_removed_the_row = "id" in mapping(base) and "id" not in mapping(theirs)
    if they_removed_the_row or not all(isinstance(side, (dict, Missing)) for side in sides):
        raise Conflict(path)
    merged = _merge_keyed(mapping(base), mapping(ours), mapping(theirs), path)
    if not merged and MISSING in sides:
        return MISSING
    return merged


def _keyed(items: list[Value]) -> Fields:
    seen: Counter[str] = Counter()
    keyed = {}
    for item in items:
        name = inline(_identity(item))
        seen[name] += 1
        if seen[name] > 1:
            name = f"{name} #{seen[name]}"
        keyed[name] = item
    return keyed


def _identity(item: Value) -> Value:
    """An item of a list is known by its id, by the first id inside it, or else by its whole value."""
    fields = mapping(item)
    if "id" in fields:
        return fields["id"]
    inner_ids = []
    for rows in fields.values():
        for row in sequence(rows):
            inner_ids.append(mapping(row).get("id"))
    if any(inner_ids):
        return inner_ids[:1]
    return item


def _merge_keyed(base: Fields, ours: Fields, theirs: Fields, path: KeyPath) -> Fields:
    merged = {}
    for key in _merged_order(base, ours, theirs):
        merged[key] = merge(base.get(key, MISSING), ours.get(key, MISSING), theirs.get(key, MISSING), (*path, key))
    return without_missing(merged)


def _merged_order(base: Fields, ours: Fields, theirs: Fields) -> list[str]:
    common = base.keys() & ours.keys() & theirs.keys()

    def common_keys(fields: Fields) -> list[str]:
        return [key for key in fields if key in common]

    # Their order counts only if we did not change the order ourselves.
    moves = {}
    if common_keys(ours) == common_keys(base):
        moves = dict(zip(common_keys(ours), common_keys(theirs), strict=True))
    # A key that only they have goes after the one that it follows there.
    following: dict[str | None, list[str]] = {}
    anchor = None
    for key in theirs:
        if key in ours:
            anchor = key
        else:
            following.setdefault(anchor, []).append(key)
    order = following.get(None, [])
    for our_key in ours:
        key = moves.get(our_key, our_key)
        order += [key, *following.get(key, [])]
    return order


class Matcher(SequenceMatcher[str]):
    """A patience diff: items that occur once on each side are anchors, and difflib fills the gaps.

    On its own, difflib is quadratic when many lines change. For a patch file with one changed line in every row,
    it took 16, 59 and 228 ms for 250, 500 and 1,000 rows. This class took 1, 2 and 3 ms.
    """

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self.old = old
        self.new = new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for block in self._matches():
            if blocks and _touch(blocks[-1], block):
                last = blocks.pop()
                blocks.append(Match(last.a, last.b, last.size + block.size))
            elif block.size:
                blocks.append(block)
        return [*blocks, Match(len(self.old), len(self.new), 0)]

    def _matches(self) -> Iterator[Match]:
        old_start = new_start = 0
        for old_index, new_index in _anchors(self.old, self.new):
            yield from self._matches_in_gap(old_start, old_index, new_start, new_index)
            yield Match(old_index, new_index, 1)
            old_start = old_index + 1
            new_start = new_index + 1
        yield from self._matches_in_gap(old_start, len(self.old), new_start, len(self.new))

    def _matches_in_gap(self, old_start: int, old_end: int, new_start: int, new_end: int) -> Iterator[Match]:
        while old_start < old_end and new_start < new_end and self.old[old_start] == self.new[new_start]:
            yield Match(old_start, new_start, 1)
            old_start += 1
            new_start += 1
        tail = 0
        while old_start < old_end and new_start < new_end and self.old[old_end - 1] == self.new[new_end - 1]:
            old_end -= 1
            new_end -= 1
            tail += 1
        if 1 < (old_end - old_start) * (new_end - new_start) <= _MOST_PAIRS:
            matcher = SequenceMatcher(None, self.old[old_start:old_end], self.new[new_start:new_end], autojunk=False)
            for block in matcher.get_matching_blocks():
                yield Match(old_start + block.a, new_start + block.b, block.size)
        if tail:
            yield Match(old_end, new_end, tail)


def _touch(first: Match, second: Match) -> bool:
    return first.a + first.size == second.a and first.b + first.size == second.b


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """Return the old and new indexes of the longest run of unique items that both sides have in the same order."""
    old_counts = Counter(old)
    new_counts = Counter(new)
    new_indexes = {item: index for index, item in enumerate(new)}
    old_indexes = {}  # By the item's index in `new`.
    for index, item in enumerate(old):
        if old_counts[item] == 1 and new_counts[item] == 1:
            old_indexes[new_indexes[item]] = index
    # Patience sorting: run_ends[n] is the lowest index that ends a rising run of n + 1 items.
    run_ends: list[int] = []
    previous: dict[int, int] = {}
    for index in old_indexes:
        length = bisect_left(run_ends, index)
        if length:
            previous[index] = run_ends[length - 1]
        run_ends[length : length + 1] = [index]
    run = []
    last = run_ends[-1] if run_ends else None
    while last is not None:
        run.append((old_indexes[last], last))
        last = previous.get(last)
    return run[::-1]

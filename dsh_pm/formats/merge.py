"""Matching two long lists in about linear time, and the three-way merge of values."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import Match, SequenceMatcher

from dsh_pm.formats.values import MISSING, Fields, KeyPath, Value, mapping, same, sequence
from dsh_pm.formats.yaml_render import inline
from dsh_pm.language import _

_MOST_PAIRS = 40_000
"""Between two anchors, difflib compares at most this many pairs. A larger gap counts as replaced."""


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


# Comparing two long lists in about linear time. On its own, difflib is quadratic when many items change.


class Matcher(SequenceMatcher[str]):
    """A patience diff: items that occur once on each side are anchors, and difflib fills the gaps."""

    def __init__(self, old: Sequence[str], new: Sequence[str]) -> None:
        super().__init__()
        self.old, self.new = old, new

    def get_matching_blocks(self) -> list[Match]:
        blocks: list[Match] = []
        for a, b in self._pairs():
            if blocks and (last := blocks[-1]) and (last.a + last.size, last.b + last.size) == (a, b):
                blocks[-1] = Match(last.a, last.b, last.size + 1)
            else:
                blocks.append(Match(a, b, 1))
        return [*blocks, Match(len(self.old), len(self.new), 0)]

    def _pairs(self) -> Iterator[tuple[int, int]]:
        a = b = 0
        for anchor in _anchors(self.old, self.new):
            yield from self._in_gap(a, anchor[0], b, anchor[1])
            yield anchor
            a, b = anchor[0] + 1, anchor[1] + 1
        yield from self._in_gap(a, len(self.old), b, len(self.new))

    def _in_gap(self, a: int, a_end: int, b: int, b_end: int) -> Iterator[tuple[int, int]]:
        while a < a_end and b < b_end and self.old[a] == self.new[b]:
            yield a, b
            a, b = a + 1, b + 1
        tail = 0
        while a < a_end and b < b_end and self.old[a_end - 1] == self.new[b_end - 1]:
            a_end, b_end, tail = a_end - 1, b_end - 1, tail + 1
        if 1 < (a_end - a) * (b_end - b) <= _MOST_PAIRS:
            for block in SequenceMatcher(None, self.old[a:a_end], self.new[b:b_end], False).get_matching_blocks():
                yield from ((a + block.a + step, b + block.b + step) for step in range(block.size))
        yield from ((a_end + step, b_end + step) for step in range(tail))


def _anchors(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, int]]:
    """The longest run of unique items that both sides have in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {item: index for index, item in enumerate(new) if in_new[item] == 1 == in_old[item]}
    sources = {places[item]: index for index, item in enumerate(old) if item in places}
    ends: list[int] = []
    previous: dict[int, int] = {}
    for place in sources:
        length = bisect_left(ends, place)
        previous[place] = ends[length - 1] if length else -1
        ends[length : length + 1] = [place]
    run, place = [], ends[-1] if ends else -1
    while place >= 0:
        run.append((sources[place], place))
        place = previous[place]
    return run[::-1]

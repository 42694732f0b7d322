"""npm version ranges, as node's `semver` reads them."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

_ID = r"(?:0|[1-9][0-9]*|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_PART = r"(0|[1-9][0-9]{0,14}|[xX*])"
_PARTIAL = re.compile(rf"([v=]*){_PART}(?:\.{_PART}(?:\.{_PART}(?:-({_ID}(?:\.{_ID})*))?)?)?")
_SIGN = re.compile(r"(<=|>=|~>|[<>=~^]?)(.*)")
_BUILD = re.compile(r"\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*")
_COMPARE: dict[str, Callable[[Version, Version], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}


class Version(NamedTuple):
    """A version, which sorts as SemVer says."""

    core: tuple[int, ...]
    is_release: bool
    prerelease: tuple[tuple[bool, int, str], ...]


class _Partial(NamedTuple):
    """A version in a range, which may stop early, as 1.2 and 1.x do."""

    numbers: tuple[int, ...]
    prerelease: str | None
    is_strict: bool

    @property
    def is_full(self) -> bool:
        return len(self.numbers) == 3


_Bound = tuple[str, Version]
_FIRST_PRERELEASE = "0"
"""No version with the same numbers sorts before the one with this prerelease."""


def parse_version(text: str) -> Version | None:
    partial = _partial(_BUILD.sub("", text.strip()))
    if partial is None or not partial.is_full:
        return None
    return _version(partial.numbers, partial.prerelease)


def is_range(text: str) -> bool:
    return _parse(text, False) is not None


def satisfies(version: str, wanted: str, prereleases: bool = False) -> bool:
    """Say whether the version is in the range. With `prereleases`, as in DSH, a prerelease counts wherever it sorts."""
    parsed = parse_version(version)
    choices = _parse(wanted, prereleases)
    if parsed is None or choices is None:
        return False
    if not prereleases and [] in choices:
        return parsed.is_release
    for bounds in choices:
        is_inside = all(_COMPARE[sign](parsed, limit) for sign, limit in bounds)
        names_its_prerelease = any(not limit.is_release and limit.core == parsed.core for _sign, limit in bounds)
        if is_inside and (prereleases or parsed.is_release or names_its_prerelease):
            return True
    return False


def moved_to(old: str, version: str) -> str:
    """Return the same kind of range as `old`, for another version."""
    if parse_version(old):
        return version
    if old.startswith(("^", "~")) and parse_version(old[1:]):
        return old[0] + version
    if satisfies(version, old):
        return old
    return f"^{version}"


def _version(numbers: tuple[int, ...], prerelease: str | None = None) -> Version:
    core = (*numbers, 0, 0, 0)[:3]
    if not prerelease:
        return Version(core, True, ())
    identifiers = []
    for part in prerelease.split("."):
        # Numbers sort before words.
        if part.isdigit():
            identifiers.append((False, int(part), ""))
        else:
            identifiers.append((True, 0, part))
    return Version(core, False, tuple(identifiers))


def _partial(text: str) -> _Partial | None:
    if len(text) > 256:
        return None
    match = _PARTIAL.fullmatch(text)
    if not match:
        return None
    prefix, *parts, prerelease = match.groups()
    numbers = []
    for part in parts:
        if part is None or not part.isdigit():
            prerelease = None
            break
        numbers.append(int(part))
    return _Partial(tuple(numbers), prerelease, is_strict=prefix in ("", "v"))


def _next(numbers: tuple[int, ...]) -> tuple[int, ...]:
    return (*numbers[:-1], numbers[-1] + 1)


def _below(numbers: tuple[int, ...]) -> _Bound:
    return "<", _version(numbers, _FIRST_PRERELEASE)


@lru_cache(maxsize=512)
def _parse(text: str, prereleases: bool) -> list[list[_Bound]] | None:
    """Return the bounds of every choice between ||, or None if the text is no range."""
    lowest = _FIRST_PRERELEASE if prereleases else None
    choices = []
    for choice in _BUILD.sub("", text).split("||"):
        words = re.sub(r"(<=?|>=?|=|~>?|\^) ", r"\1", " ".join(choice.split())).split()
        bounds = _bounds(words, lowest)
        if bounds is None:
            return None
        # node's semver drops a bound that admits everything, but overlooks it when spelt with a v.
        anything = (">=", _version((), lowest))
        is_overlooked = ">=v0.0.0" in words or words[:2] == ["v0.0.0", "-"]
        choices.append([bound for bound in bounds if bound != anything or is_overlooked])
    return choices


def _bounds(words: list[str], lowest: str | None) -> list[_Bound] | None:
    """`lowest` is the prerelease at which a lower bound starts if it names none."""
    if len(words) == 3 and words[1] == "-":
        return _hyphen(words[0], words[2], lowest)
    bounds = []
    for word in words:
        word_bounds = _comparator(word, lowest)
        if word_bounds is None:
            return None
        bounds += word_bounds
    return bounds


def _hyphen(low: str, high: str, lowest: str | None) -> list[_Bound] | None:
    start = _partial(low)
    end = _partial(high)
    if not start or not end:
        return None
    bounds = [(">=", _version(start.numbers, start.prerelease or lowest))]
    if end.is_full and (end.prerelease or not lowest):
        bounds.append(("<=", _version(end.numbers, end.prerelease)))
    elif end.numbers:
        bounds.append(_below(_next(end.numbers)))
    return bounds


def _comparator(word: str, lowest: str | None) -> list[_Bound] | None:
    sign, rest = _SIGN.findall(word)[0]
    partial = _partial(rest)
    if partial is None:
        return None
    numbers = partial.numbers
    if not numbers:
        # No version is below or above *.
        return [_below(())] if sign in ("<", ">") else []
    floor = _version(numbers, partial.prerelease if partial.is_full else lowest)
    if sign == "^":
        return [(">=", floor), _below(_next(_through_first_nonzero(numbers)))]
    if sign in ("~", "~>"):
        return [(">=", floor), _below(_next(numbers[:2]))]
    if partial.is_full:
        return [(sign or "=", floor)] if partial.is_strict else None
    # 1.2 stands for the versions from 1.2.0 to below 1.3.0.
    meanings = {
        ">": [(">=", _version(_next(numbers), lowest))],
        ">=": [(">=", floor)],
        "<": [_below(numbers)],
        "<=": [_below(_next(numbers))],
    }
    return meanings.get(sign, [(">=", floor), _below(_next(numbers))])


def _through_first_nonzero(numbers: tuple[int, ...]) -> tuple[int, ...]:
    for index, number in enumerate(numbers):
        if number:
            return numbers[: index + 1]
    return numbers

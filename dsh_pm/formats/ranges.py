"""npm version ranges, as node's `semver` reads them."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

_ID = r"(?:0|[1-9][0-9]*|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_PART = r"(0|[1-9][0-9]{0,14}|[xX*])"
_PARTIAL = re.compile(rf"([v=]*){_PART}(?:\.{_PART}(?:\.{_PART}(?:-({_ID}(?:\.{_ID})*))?)?)?")
_BUILD = re.compile(r"\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*")
_COMPARE: dict[str, Callable[[Version, Version], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
}


class Version(NamedTuple):
    """Orders as SemVer does."""

    core: tuple[int, ...]
    is_release: bool
    prerelease: tuple[tuple[bool, int, str], ...]


@dataclass(frozen=True)
class _Partial:
    numbers: tuple[int, ...]
    prerelease: str | None
    is_strict: bool


_Bound = tuple[str, Version]


def parse_version(text: str) -> Version | None:
    partial = _partial(_BUILD.sub("", text.strip()))
    return _version(partial.numbers, partial.prerelease) if partial and len(partial.numbers) == 3 else None


def is_range(text: str) -> bool:
    return _parse(text, False) is not None


def satisfies(version: str, wanted: str, prereleases: bool = False) -> bool:
    """With `prereleases`, as DSH matches: a prerelease counts wherever it sorts."""
    parsed, choices = parse_version(version), _parse(wanted, prereleases)
    if parsed is None or choices is None:
        return False
    if not prereleases and [] in choices:
        return parsed.is_release
    return any(
        all(_COMPARE[sign](parsed, limit) for sign, limit in bounds)
        and (
            prereleases
            or parsed.is_release
            or any(not limit.is_release and limit.core == parsed.core for _, limit in bounds)
        )
        for bounds in choices
    )


def _version(numbers: tuple[int, ...], prerelease: str | None = None) -> Version:
    parts = prerelease.split(".") if prerelease else []
    ids = tuple((False, int(part), "") if part.isdigit() else (True, 0, part) for part in parts)
    return Version((*numbers, 0, 0, 0)[:3], not ids, ids)


def _partial(text: str) -> _Partial | None:
    if len(text) > 256 or not (found := _PARTIAL.fullmatch(text)):
        return None
    numbers: list[int] = []
    for part in found.group(2, 3, 4):
        if part is None or not part.isdigit():
            break
        numbers.append(int(part))
    return _Partial(tuple(numbers), found[5] if len(numbers) == 3 else None, found[1] in ("", "v"))


def _next(numbers: tuple[int, ...]) -> tuple[int, ...]:
    return (*numbers[:-1], numbers[-1] + 1)


@lru_cache(maxsize=512)
def _parse(text: str, prereleases: bool) -> list[list[_Bound]] | None:
    choices = []
    for choice in _BUILD.sub("", text).split("||"):
        words = re.sub(r"(<=?|>=?|=|~>?|\^) ", r"\1", " ".join(choice.split())).split()
        if len(words) == 3 and words[1] == "-":
            parts = [_hyphen(words[0], words[2], prereleases)]
        else:
            parts = [_comparator(word, prereleases) for word in words]
        if None in parts:
            return None
        # node's semver drops a bound that admits everything, but overlooks it when spelt with a v.
        anything = (">=", _version((), "0" if prereleases else None))
        is_overlooked = ">=v0.0.0" in words or words[:2] == ["v0.0.0", "-"]
        choices.append([bound for part in parts for bound in part or () if bound != anything or is_overlooked])
    return choices


def _hyphen(low: str, high: str, prereleases: bool) -> list[_Bound] | None:
    start, end = _partial(low), _partial(high)
    if not start or not end:
        return None
    bounds = [(">=", _version(start.numbers, start.prerelease or ("0" if prereleases else None)))]
    if len(end.numbers) == 3 and (end.prerelease or not prereleases):
        return [*bounds, ("<=", _version(end.numbers, end.prerelease))]
    return [*bounds, ("<", _version(_next(end.numbers), "0"))] if end.numbers else bounds


def _comparator(word: str, prereleases: bool) -> list[_Bound] | None:
    sign = next((sign for sign in ("<=", ">=", "~>", "<", ">", "=", "~", "^") if word.startswith(sign)), "")
    if not (partial := _partial(word[len(sign) :])):
        return None
    numbers, is_full = partial.numbers, len(partial.numbers) == 3
    if not numbers:
        return [("<", _version((), "0"))] if sign in ("<", ">") else []
    lowest = "0" if prereleases else None
    floor = _version(numbers, partial.prerelease if is_full else lowest)
    if sign == "^":
        fixed = next((index + 1 for index, number in enumerate(numbers) if number), len(numbers))
        return [(">=", floor), ("<", _version(_next(numbers[:fixed]), "0"))]
    if sign in ("~", "~>"):
        return [(">=", floor), ("<", _version(_next(numbers[:2]), "0"))]
    if is_full:
        return [(sign or "=", floor)] if partial.is_strict else None
    above = _next(numbers)
    return {
        ">": [(">=", _version(above, lowest))],
        ">=": [(">=", floor)],
        "<": [("<", _version(numbers, "0"))],
        "<=": [("<", _version(above, "0"))],
    }.get(sign, [(">=", floor), ("<", _version(above, "0"))])


def moved_to(old: str, version: str) -> str:
    """The same kind of range as `old`, for another version."""
    if parse_version(old):
        return version
    if old[:1] in ("^", "~") and parse_version(old[1:]):
        return old[0] + version
    return old if satisfies(version, old) else f"^{version}"

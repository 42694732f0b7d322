"""The DSH versions that have a table: those that ship with dshpm, and those measured on this machine."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache as memoised
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_pm.formats import ranges
from dsh_pm.host import abilities, surface, table
from dsh_pm.host.table import Table
from dsh_pm.system import cache

if TYPE_CHECKING:
    from dsh_pm.host.parts import Parts

SHIPPED = Path(__file__).with_name("known")
_KIND = "host-table"
_RETRY_AFTER_S = 3600
"""A part may have failed only because the machine was busy."""


def _is_before(version: str, other: str) -> bool:
    return ranges.satisfies(version, f"<{other}", prereleases=True)


def oldest_first(names: set[str]) -> list[str]:
    return sorted(names, key=lambda name: sum(_is_before(other, name) for other in names))


@memoised
def shipped_versions() -> list[str]:
    return oldest_first({name for name in os.listdir(SHIPPED) if ranges.parse_version(name)})


@memoised
def shipped(version: str) -> Table | None:
    def read(part: str) -> bytes | None:
        file = SHIPPED / version / f"{part}.json"
        return file.read_bytes() if file.exists() else None

    return Table(version, read) if (SHIPPED / version).is_dir() else None


def _cached(version: str, fingerprint: str) -> Table | None:
    with suppress(KeyError):
        kept = cache.load(_KIND, f"{table.FORMAT} {version} {fingerprint}")
        found = Table(version, kept["parts"].get)
        if not found.unknown or time.time() - kept["time"] < _RETRY_AFTER_S:
            return found
    return None


def _cached_builds() -> dict[str, str]:
    """For each version, the fingerprint of the build that was last measured in full."""
    with suppress(KeyError):
        return dict(cache.load(_KIND, f"{table.FORMAT} index"))
    return {}


def of_build(version: str, fingerprint: str) -> Table | None:
    """The table of exactly this build. The same version with other packages is another build."""
    if (found := shipped(version)) and found.summary["fingerprint"] == fingerprint:
        return found
    return _cached(version, fingerprint)


def remember(version: str, fingerprint: str, parts: Parts) -> Table:
    """Two processes may do this at once: each entry is replaced whole, and both measured the same."""
    texts = {name: json.dumps(part, separators=(",", ":")) for name, part in parts.items()}
    cache.save(_KIND, f"{table.FORMAT} {version} {fingerprint}", {"time": time.time(), "parts": texts})
    if not (measured := Table(version, texts.get)).unknown:
        cache.save(_KIND, f"{table.FORMAT} index", {**_cached_builds(), version: fingerprint})
    return measured


def of_version(version: str) -> Table | None:
    """The table for a version that is only named."""
    if found := shipped(version):
        return found
    return _cached(version, fingerprint) if (fingerprint := _cached_builds().get(version)) else None


def versions() -> list[str]:
    """Every version that can be judged without being installed, oldest first."""
    return oldest_first({*shipped_versions(), *filter(of_version, _cached_builds())})


def last_version_with(has: Callable[[surface.Surface], object]) -> str | None:
    """The newest known DSH that has a package, a name, a service or a page module."""
    tables = filter(None, map(of_version, reversed(versions())))
    return next((each.version for each in tables if has(surface.Surface(each))), None)


def neighbours(version: str | None) -> list[Table]:
    """The shipped tables just before and just after a version. The newest, if the version is unknown."""
    names = shipped_versions()
    count = len(names) if version is None else sum(not _is_before(version, name) for name in names)
    return [each for name in names[max(count - 1, 0) : count + 1] if (each := shipped(name))]


def nearest(version: str | None) -> Table:
    """The shipped table that stands in for a version: the neighbour that shares more of its abilities."""
    near = neighbours(version)
    if version is None or len(near) == 1:
        return near[0]
    own = vars(abilities.of(version, {})).items()
    return max(near, key=lambda each: len(own & vars(abilities.of(each.version, {})).items()))


def likely_abilities(version: str | None) -> dict[str, bool]:
    """What the neighbours of a version agree on."""
    first, *others = (each.summary["abilities"] for each in neighbours(version))
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}

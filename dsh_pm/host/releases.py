"""The DSH versions that have a table: those that ship with dshpm, and those measured on this machine."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache as memoised
from pathlib import Path

from dsh_pm import cache
from dsh_pm.host import abilities, surface, table
from dsh_pm.host.table import Parts, Table
from dsh_pm.text import ranges

SHIPPED = Path(__file__).with_name("known")
_RETRY_AFTER_S = 3600
"""A part may have failed only because the machine was busy."""


def _is_before(version: str, other: str) -> bool:
    return ranges.satisfies(version, f"<{other}", prereleases=True)


def _oldest_first(names: set[str]) -> list[str]:
    return sorted(names, key=lambda name: sum(_is_before(other, name) for other in names))


@memoised
def shipped_versions() -> list[str]:
    return _oldest_first({name for name in os.listdir(SHIPPED) if ranges.parse_version(name)})


@memoised
def shipped(version: str) -> Table | None:
    def read(part: str) -> bytes | None:
        file = SHIPPED / version / f"{part}.json"
        return file.read_bytes() if file.exists() else None

    return Table(version, read) if (SHIPPED / version).is_dir() else None


def _cached_files(version: str = "*") -> list[Path]:
    return sorted((cache.folder() / f"hosts-{table.FORMAT}").glob(f"{version}_*.json"))


def _cached_file(version: str, fingerprint: str) -> Path:
    return cache.folder() / f"hosts-{table.FORMAT}" / f"{version}_{fingerprint}.json"


def _open_cached(file: Path) -> Table | None:
    with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
        found = Table(file.name.partition("_")[0], json.loads(file.read_bytes()).get)
        if not found.unknown or time.time() - file.stat().st_mtime < _RETRY_AFTER_S:
            return found
    return None


def of_build(version: str, fingerprint: str) -> Table | None:
    """The table of exactly this build. The same version with other packages is another build."""
    if (found := shipped(version)) and found.summary["fingerprint"] == fingerprint:
        return found
    return _open_cached(_cached_file(version, fingerprint))


def remember(version: str, fingerprint: str, parts: Parts) -> Table:
    texts = {name: json.dumps(part, separators=(",", ":")) for name, part in parts.items()}
    cache.store(_cached_file(version, fingerprint), json.dumps(texts).encode())
    return Table(version, texts.get)


def of_version(version: str) -> Table | None:
    """The table for a version that is only named."""
    if found := shipped(version):
        return found
    return next((each for each in map(_open_cached, _cached_files(version)) if each and not each.unknown), None)


def versions() -> list[str]:
    """Every version that can be judged without being installed, oldest first."""
    cached = {file.name.partition("_")[0] for file in _cached_files()}
    return _oldest_first({*shipped_versions(), *filter(of_version, cached)})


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
    own = abilities.of(version, {})
    return max(near, key=lambda each: sum(a == b for a, b in zip(own, abilities.of(each.version, {}), strict=True)))


def likely_abilities(version: str | None) -> dict[str, bool]:
    """What the neighbours of a version agree on."""
    first, *others = (each.summary["abilities"] for each in neighbours(version))
    return {name: value for name, value in first.items() if all(other.get(name) == value for other in others)}

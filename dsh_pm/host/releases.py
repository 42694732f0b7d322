"""The DSH versions that have a table: those that ship with dshpm, and those measured on this machine."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache as memoised
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_pm.formats import ranges
from dsh_pm.host import abilities, table
from dsh_pm.host.table import SCOPE, Table
from dsh_pm.system import cache

if TYPE_CHECKING:
    from dsh_pm.host.table import Description, Parts, Section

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


def last_version_with(has: Callable[[Surface], object]) -> str | None:
    """The newest known DSH that has a package, a name, a service or a page module."""
    tables = filter(None, map(of_version, reversed(versions())))
    return next((each.version for each in tables if has(Surface(each))), None)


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


# What a DSH offers to plugins. None always means that dshpm cannot know.


def _names(names: Iterable[str] | None) -> frozenset[str] | None:
    return None if names is None else frozenset(names)


def _split(specifier: str) -> tuple[str, str]:
    words = specifier.split("/")
    count = 2 if specifier.startswith("@") else 1
    return "/".join(words[:count]), "/".join([".", *words[count:]])


def _fits(subpath: str, pattern: str) -> bool:
    start, star, end = pattern.partition("*")
    return bool(star) and subpath.startswith(start) and subpath.endswith(end)


class Surface:
    def __init__(self, table: Table, is_exact: bool = True) -> None:
        self._table = table
        self.is_exact = is_exact
        """False where the table of another version stands in. It then answers only which packages there are."""
        self._exact = table if is_exact else Table(table.version, lambda _part: None)

    def has_package(self, name: str) -> bool | None:
        """Whether a plugin can import the package from the host."""
        if name in self._table.packages:
            return True
        if self.is_exact:
            return False
        others = filter(None, map(shipped, shipped_versions()))
        return None if name.startswith(SCOPE) or any(name in other.packages for other in others) else False

    def resolves(self, specifier: str) -> bool | None:
        """Whether a plugin finds a file for `package` or `package/subpath`."""
        name, subpath = _split(specifier)
        if not (has_package := self.has_package(name)):
            return has_package
        subpaths = self._table.packages[name]
        if subpath in subpaths:
            return True
        # The files behind a pattern are not listed.
        return None if not self.is_exact or any(_fits(subpath, pattern) for pattern in subpaths) else False

    def export_names(self, specifier: str) -> frozenset[str] | None:
        """The names that an ES import sees. For CommonJS, those are `default` and the ones that Node detects."""
        names = self._exact.exports.get(specifier)
        return None if names is None else frozenset(names.split())

    def provided_by(self, module: str) -> frozenset[str] | None:
        """The services that a row of this in-box module provides."""
        return _names(self._exact.services.get(module, (None, None))[0])

    def awaited_by(self, module: str) -> frozenset[str] | None:
        """The services that a row of this in-box module waits for, besides those in the row's own `inject`."""
        return _names(self._exact.services.get(module, (None, None))[1])

    def conditions(self, module: str) -> Mapping[str, list[str]]:
        """The services that a module, with DSH's own config, provides only once it has certain others."""
        return dict(self._exact.conditions.get(module, {}))

    @property
    def launcher_services(self) -> frozenset[str] | None:
        """The services that are there without any row."""
        return self.provided_by("")

    def providers(self, service: str) -> tuple[str, ...] | None:
        """The in-box modules that provide a service, whether or not a row loads them."""
        if not (services := self._exact.services):
            return None
        return tuple(module for module, (provided, _) in services.items() if module and service in (provided or ()))

    @property
    def required_rows(self) -> frozenset[str] | None:
        """The ids of the rows whose failure ends even a host that only warns of other rows."""
        return _names(self._table.summary["required"]) if self.is_exact else None

    @cached_property
    def page_seeds(self) -> frozenset[str] | None:
        """The modules that the page itself gives to browser halves."""
        return _names(page["seeds"]) if (page := self._exact.page) else None

    @cached_property
    def page_packages(self) -> frozenset[str] | None:
        """The in-box packages with a browser half, which the page has while a row of theirs is on."""
        return _names(page["packages"]) if (page := self._exact.page) else None

    @property
    def schemas(self) -> Mapping[str, Description]:
        """For each in-box module that is a plugin, its config schema without descriptions."""
        return self._exact.schemas

    def schema(self, module: str) -> Description | None:
        return self.schemas.get(module)

    @property
    def settings(self) -> Mapping[str, Section] | None:
        """For each section of settings.yaml, the id of the `row` that reads it, and its `schema`."""
        return self._exact.settings

    @property
    def node_version(self) -> str | None:
        """The Node that ran the measured build. An npm install of the same DSH may run on another."""
        return self._table.summary["node"] if self.is_exact else None

    @cached_property
    def node_builtins(self) -> frozenset[str] | None:
        """As in `module.builtinModules`: one that needs the `node:` prefix has it."""
        return _names(self._exact.node.get("builtins"))

"""The DSH versions that have a table, shipped with dshpm or measured on this machine, and what each offers plugins."""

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
    from dsh_pm.host.table import Description, PageServices, Parts, Section

SHIPPED = Path(__file__).with_name("known")
_KIND = "host-table"
_RETRY_AFTER_S = 3600
"""A part may have failed only because the machine was busy."""


def oldest_first(names: set[str]) -> list[str]:
    return sorted(names, key=lambda name: ranges.parse_version(name) or ())


@memoised
def shipped_versions() -> list[str]:
    return oldest_first({name for name in os.listdir(SHIPPED) if ranges.parse_version(name)})


@memoised
def shipped(version: str) -> Table | None:
    def read(part: str) -> bytes | None:
        file = SHIPPED / version / f"{part}.json"
        return file.read_bytes() if file.exists() else None

    if not (SHIPPED / version).is_dir():
        return None
    return Table(version, read)


def _shipped_tables(names: Iterable[str]) -> list[Table]:
    return [recorded for name in names if (recorded := shipped(name))]


def _cached(version: str, fingerprint: str) -> Table | None:
    with suppress(KeyError):
        kept = cache.load(_KIND, f"{table.FORMAT} {version} {fingerprint}")
        measured = Table(version, kept["parts"].get)
        if not measured.unknown or time.time() - kept["time"] < _RETRY_AFTER_S:
            return measured
    return None


def _cached_builds() -> dict[str, str]:
    """Return, for each version, the fingerprint of the build that was last measured in full."""
    with suppress(KeyError):
        return dict(cache.load(_KIND, f"{table.FORMAT} index"))
    return {}


def of_build(version: str, fingerprint: str) -> Table | None:
    """Return the table of exactly this build. The same version with other packages is another build."""
    recorded = shipped(version)
    if recorded and recorded.summary["fingerprint"] == fingerprint:
        return recorded
    return _cached(version, fingerprint)


def remember(version: str, fingerprint: str, parts: Parts) -> Table:
    """Store a table. Two processes may do this at once: each entry is replaced whole, and both measured the same."""
    texts = {name: json.dumps(part, separators=(",", ":")) for name, part in parts.items()}
    cache.save(_KIND, f"{table.FORMAT} {version} {fingerprint}", {"time": time.time(), "parts": texts})
    measured = Table(version, texts.get)
    if not measured.unknown:
        cache.save(_KIND, f"{table.FORMAT} index", {**_cached_builds(), version: fingerprint})
    return measured


def of_version(version: str) -> Table | None:
    """Return the table for a version that is only named."""
    recorded = shipped(version)
    if recorded:
        return recorded
    fingerprint = _cached_builds().get(version)
    if not fingerprint:
        return None
    return _cached(version, fingerprint)


def versions() -> list[str]:
    """Return every version that can be judged without being installed, oldest first."""
    measured = [version for version in _cached_builds() if of_version(version)]
    return oldest_first({*shipped_versions(), *measured})


def last_version_with(has: Callable[[Surface], object]) -> str | None:
    """Return the newest known DSH that has a package, a name, a service or a page module."""
    for version in reversed(versions()):
        known = of_version(version)
        if known and has(Surface(known)):
            return version
    return None


def neighbours(version: str | None) -> list[Table]:
    """Return the shipped tables just before and just after a version, or the newest if the version is unknown."""
    earlier = []
    later = []
    for name in shipped_versions():
        if version is not None and ranges.satisfies(version, f"<{name}", prereleases=True):
            later.append(name)
        else:
            earlier.append(name)
    return _shipped_tables(earlier[-1:] + later[:1])


def nearest(version: str | None) -> Table:
    """Return the shipped table that stands in for a version: the neighbour that shares more of its abilities."""
    near = neighbours(version)
    if version is None or len(near) == 1:
        return near[0]
    own = vars(abilities.of(version, {}))

    def count_shared(neighbour: Table) -> int:
        theirs = vars(abilities.of(neighbour.version, {}))
        return len(own.items() & theirs.items())

    return max(near, key=count_shared)


def likely_abilities(version: str | None) -> dict[str, bool]:
    """Return the abilities that the neighbours of a version agree on. Past the last one, the dates know more."""
    near = neighbours(version)
    if len(near) == 1:
        return {}
    before = near[0].summary["abilities"]
    after = near[-1].summary["abilities"]
    return {name: value for name, value in before.items() if after.get(name) == value}


def _names(names: Iterable[str] | None) -> frozenset[str] | None:
    return None if names is None else frozenset(names)


def _split_specifier(specifier: str) -> tuple[str, str]:
    words = specifier.split("/")
    count = 2 if specifier.startswith("@") else 1
    return "/".join(words[:count]), "/".join([".", *words[count:]])


def _fits(subpath: str, pattern: str) -> bool:
    start, star, end = pattern.partition("*")
    return bool(star) and subpath.startswith(start) and subpath.endswith(end)


class Surface:
    """What a DSH offers to plugins. None always means that dshpm cannot know."""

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
        if name.startswith(SCOPE):
            return None
        for other in _shipped_tables(shipped_versions()):
            if name in other.packages:
                return None
        return False

    def resolves(self, specifier: str) -> bool | None:
        """Whether a plugin finds a file for `package` or `package/subpath`."""
        name, subpath = _split_specifier(specifier)
        has_package = self.has_package(name)
        if not has_package:
            return has_package
        subpaths = self._table.packages[name]
        if subpath in subpaths:
            return True
        # The files behind a pattern are not listed.
        if not self.is_exact or any(_fits(subpath, pattern) for pattern in subpaths):
            return None
        return False

    def export_names(self, specifier: str) -> frozenset[str] | None:
        """Return the names that an ES import sees. For CommonJS, those are `default` and the ones that Node detects."""
        names = self._exact.exports.get(specifier)
        return None if names is None else frozenset(names.split())

    def provided_by(self, module: str) -> frozenset[str] | None:
        """Return the services that a row of this in-box module provides."""
        provided, _awaited = self._exact.services.get(module, (None, None))
        return _names(provided)

    def awaited_by(self, module: str) -> frozenset[str] | None:
        """Return the services that a row of this in-box module waits for, besides those in its own `inject`."""
        _provided, awaited = self._exact.services.get(module, (None, None))
        return _names(awaited)

    def conditions(self, module: str) -> Mapping[str, list[str]]:
        """Return the services that a module, with DSH's own config, provides only once it has certain others."""
        return dict(self._exact.conditions.get(module, {}))

    @property
    def launcher_services(self) -> frozenset[str] | None:
        """The services that are there without any row."""
        return self.provided_by("")

    def providers(self, service: str) -> tuple[str, ...] | None:
        """Return the in-box modules that provide a service, whether or not a row loads them."""
        if not self._exact.services:
            return None
        modules = []
        for module, (provided, _awaited) in self._exact.services.items():
            if module and provided and service in provided:
                modules.append(module)
        return tuple(modules)

    @property
    def required_rows(self) -> frozenset[str] | None:
        """The ids of the rows whose failure ends even a host that only warns of other rows."""
        if not self.is_exact:
            return None
        return _names(self._table.summary["required"])

    @cached_property
    def page_seeds(self) -> frozenset[str] | None:
        """The modules that the page itself gives to browser halves."""
        if not self._exact.page:
            return None
        return _names(self._exact.page["seeds"])

    @cached_property
    def page_packages(self) -> frozenset[str] | None:
        """The in-box packages with a browser half, which the page has while a row of theirs is on."""
        if not self._exact.page:
            return None
        return _names(self._exact.page["packages"])

    @property
    def page_services(self) -> PageServices | None:
        return self._exact.page.get("services") if self._exact.page else None

    def page_providers(self, service: str) -> list[str] | None:
        """Return the in-box packages whose browser parts provide a service. The page itself has the empty name."""
        if self.page_services is None:
            return None
        return [name for name, services in self.page_services["provided"].items() if service in services]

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

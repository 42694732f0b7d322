"""What a DSH offers to plugins. None always means that dshpm cannot know."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from dsh_pm.host import releases
from dsh_pm.host.table import SCOPE, Table

if TYPE_CHECKING:
    from dsh_pm.host.parts import Description, Section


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
        others = filter(None, map(releases.shipped, releases.shipped_versions()))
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

"""What was measured in one DSH, and what that DSH offers to plugins."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NotRequired, TypedDict

from dsh_pm.formats.values import Fields, Value

SCOPE = "@deepseek-ai/"


class NodeFields(TypedDict, total=False):
    type: str
    required: bool
    loose: bool
    """A wrong value is replaced by the default."""
    secret: bool
    default: Value
    opaqueDefault: bool
    """It has a default that JSON cannot hold, or that depends on the machine."""
    min: float
    max: float
    step: float
    pattern: list[str]
    """The source and the flags."""
    value: Value
    name: str
    bits: dict[str, int]
    keys: dict[str, int]
    key: int
    inner: int
    list: list[int]


class Description(TypedDict):
    """A config schema, as describe_schema.mjs describes it."""

    nodes: list[NodeFields]
    texts: NotRequired[dict[str, dict[str, str]]]
    hasTexts: NotRequired[bool]
    """In a table, which leaves the texts out."""


class Summary(TypedDict, total=False):
    fingerprint: str
    unknown: dict[str, str]
    """What could not be measured, with the cause."""
    abilities: dict[str, bool]
    required: list[str] | None
    """The ids of the rows whose failure ends even a host that only warns of other rows."""
    broken: dict[str, str]
    node: str
    templates: dict[str, list[str]]


class Section(TypedDict):
    """A section of settings.yaml, and the row that reads it."""

    row: str | None
    schema: Description | None


class PageServices(TypedDict):
    """The services of each browser part, by its package. The page itself has the empty name."""

    provided: dict[str, list[str]]
    awaited: dict[str, list[str]]


class Page(TypedDict, total=False):
    seeds: list[str] | None
    packages: list[str]
    services: PageServices | None


class EnvRules(TypedDict):
    """The variables that stop DSH if a .env file sets them, in upper case."""

    names: list[str]
    prefixes: list[str]
    allowed_in_home: list[str]


@dataclass(eq=False, repr=False)
class Table:
    """A part that could not be measured is empty. An answer of None always means that dshpm cannot know."""

    version: str
    summary: Summary = field(default_factory=Summary)
    bundles: dict[str, list[Fields]] = field(default_factory=dict)
    """The patch items of each bundle that the host ships, without their config."""
    packages: dict[str, list[str]] = field(default_factory=dict)
    """For each package, the keys of its `exports`."""
    exports: dict[str, str] = field(default_factory=dict)
    schemas: dict[str, Description] = field(default_factory=dict)
    """For each in-box module that is a plugin, its config schema without descriptions."""
    page: Page = field(default_factory=Page)
    env: EnvRules | None = None
    node: dict[str, list[str]] = field(default_factory=dict)
    services: dict[str, tuple[list[str] | None, list[str] | None]] = field(default_factory=dict)
    """What each module provides, and what it waits for."""
    conditions: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    """The services that a module, with DSH's own config, provides only once it has certain others."""
    settings: dict[str, Section] = field(default_factory=dict)

    def parts(self) -> dict[str, Any]:
        """Return the parts that were measured, as JSON values."""
        return {name: part for name, part in vars(self).items() if part and name != "version"}

    @property
    def unknown(self) -> dict[str, str]:
        return self.summary.get("unknown", {})

    @property
    def templates(self) -> dict[str, list[str]]:
        return self.summary.get("templates", {})

    def has_package(self, name: str) -> bool | None:
        """Whether a plugin can import the package from the host."""
        return name in self.packages

    def resolves(self, specifier: str) -> bool | None:
        """Whether a plugin finds a file for `package` or `package/subpath`."""
        name, subpath = split_specifier(specifier)
        if name not in self.packages:
            return self.has_package(name)
        if subpath in self.packages[name]:
            return True
        for pattern in self.packages[name]:
            start, star, end = pattern.partition("*")
            if star and subpath.startswith(start) and subpath.endswith(end):
                return None  # The files behind a pattern are not listed.
        return False

    def export_names(self, specifier: str) -> frozenset[str] | None:
        """Return the names that an ES import sees. For CommonJS, those are `default` and the ones that Node detects."""
        if specifier not in self.exports:
            return None
        return frozenset(self.exports[specifier].split())

    def provided_by(self, module: str) -> frozenset[str] | None:
        """Return the services that a row of this in-box module provides."""
        provided, _awaited = self.services.get(module, (None, None))
        return _names(provided)

    def awaited_by(self, module: str) -> frozenset[str] | None:
        """Return the services that a row of this in-box module waits for, besides those in its own `inject`."""
        _provided, awaited = self.services.get(module, (None, None))
        return _names(awaited)

    @property
    def launcher_services(self) -> frozenset[str] | None:
        """The services that are there without any row."""
        return self.provided_by("")

    def providers(self, service: str) -> tuple[str, ...] | None:
        """Return the in-box modules that provide a service, whether or not a row loads them."""
        if not self.services:
            return None
        modules = []
        for module, (provided, _awaited) in self.services.items():
            if module and provided and service in provided:
                modules.append(module)
        return tuple(modules)

    @property
    def page_seeds(self) -> frozenset[str] | None:
        """The modules that the page itself gives to browser halves."""
        return _names(self.page.get("seeds"))

    @property
    def page_packages(self) -> frozenset[str] | None:
        """The in-box packages with a browser half, which the page has while a row of theirs is on."""
        return _names(self.page.get("packages"))

    @property
    def page_services(self) -> PageServices | None:
        return self.page.get("services")

    def page_providers(self, service: str) -> list[str] | None:
        """Return the in-box packages whose browser parts provide a service. The page itself has the empty name."""
        if self.page_services is None:
            return None
        return [name for name, services in self.page_services["provided"].items() if service in services]

    @property
    def node_version(self) -> str | None:
        """The Node that ran the measured build. An npm install of the same DSH may run on another."""
        return self.summary.get("node")

    @property
    def node_builtins(self) -> frozenset[str] | None:
        """As in `module.builtinModules`: one that needs the `node:` prefix has it."""
        return _names(self.node.get("builtins"))


def _names(names: Iterable[str] | None) -> frozenset[str] | None:
    return None if names is None else frozenset(names)


def split_specifier(specifier: str) -> tuple[str, str]:
    """Split `@a/b/c` into the package `@a/b` and the subpath `./c`."""
    words = specifier.split("/")
    count = 2 if specifier.startswith("@") else 1
    return "/".join(words[:count]), "/".join([".", *words[count:]])

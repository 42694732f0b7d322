"""What was measured in one DSH. It is stored in parts, and a part is parsed when it is first needed."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NotRequired, TypedDict

from dsh_pm.formats.values import Fields, Value

SCOPE = "@deepseek-ai/"
FORMAT = 1


class Table:
    def __init__(self, version: str, read: Callable[[str], str | bytes | None]) -> None:
        self.version = version
        self._read = read

    def part(self, name: str) -> Any:
        """Return a part, with the type that `Parts` gives it, or None if it could not be measured."""
        text = self._read(name)
        return None if text is None else json.loads(text)

    @cached_property
    def summary(self) -> Summary:
        summary: Summary = self.part("summary")
        return summary

    @property
    def unknown(self) -> dict[str, str]:
        return dict(self.summary["unknown"])

    @property
    def templates(self) -> dict[str, list[str]]:
        return self.summary["templates"] or {}

    @cached_property
    def bundles(self) -> dict[str, list[Fields]]:
        """The patch items of each bundle that the host ships, without their config."""
        return self.part("bundles") or {}

    @cached_property
    def packages(self) -> dict[str, list[str]]:
        """For each package, the keys of its `exports`."""
        return self.part("packages") or {}

    @cached_property
    def exports(self) -> dict[str, str]:
        return self.part("exports") or {}

    @cached_property
    def schemas(self) -> dict[str, Description]:
        return self.part("schemas") or {}

    @cached_property
    def page(self) -> Page | None:
        return self.part("page") or None

    @cached_property
    def env(self) -> EnvRules | None:
        return self.part("env") or None

    @cached_property
    def node(self) -> dict[str, list[str]]:
        return self.part("node") or {}

    @cached_property
    def services(self) -> dict[str, tuple[list[str] | None, list[str] | None]]:
        return self.part("services") or {}

    @cached_property
    def conditions(self) -> dict[str, dict[str, list[str]]]:
        return self.part("conditions") or {}

    @cached_property
    def settings(self) -> dict[str, Section] | None:
        return self.part("settings") or None


def render(part: Mapping[str, Value]) -> str:
    """Return compact JSON, with a line for each key so that two releases can be compared."""
    lines = []
    for key, value in part.items():
        compact = json.dumps(value, separators=(",", ":"))
        lines.append(f"{json.dumps(key)}:{compact}")
    return "{\n" + ",\n".join(lines) + "\n}\n"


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


class Summary(TypedDict):
    fingerprint: str
    unknown: dict[str, str]
    """What could not be measured, with the cause."""
    abilities: dict[str, bool]
    required: list[str] | None
    broken: dict[str, str]
    node: str | None
    templates: dict[str, list[str]] | None


class Section(TypedDict):
    """A section of settings.yaml, and the row that reads it."""

    row: str | None
    schema: Description | None


class PageServices(TypedDict):
    """The services of each browser part, by its package. The page itself has the empty name."""

    provided: dict[str, list[str]]
    awaited: dict[str, list[str]]


class Page(TypedDict):
    seeds: list[str] | None
    packages: list[str]
    services: PageServices | None


class EnvRules(TypedDict):
    """The variables that stop DSH if a .env file sets them, in upper case."""

    names: list[str]
    prefixes: list[str]
    allowed_in_home: list[str]


class Parts(TypedDict, total=False):
    """A table. Each part is a file of its own, and one that could not be measured is absent."""

    summary: Summary
    bundles: dict[str, list[Fields]]
    packages: dict[str, list[str]]
    exports: dict[str, str]
    schemas: dict[str, Description]
    page: Page
    env: EnvRules
    node: dict[str, list[str]]
    services: dict[str, tuple[list[str] | None, list[str] | None]]
    """What each module provides, and what it waits for."""
    conditions: dict[str, dict[str, list[str]]]
    settings: dict[str, Section]

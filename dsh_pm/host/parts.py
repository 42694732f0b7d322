"""The shapes of what is measured in a DSH."""

from __future__ import annotations

from typing import NotRequired, TypedDict

from dsh_pm.formats.values import Fields, Value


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


class Page(TypedDict):
    seeds: list[str] | None
    packages: list[str]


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

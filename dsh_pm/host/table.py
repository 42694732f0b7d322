"""What was measured in one DSH. It is stored in parts, and a part is parsed when it is first needed."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from dsh_pm.formats.values import Fields, Value

if TYPE_CHECKING:
    from dsh_pm.host.parts import Description, EnvRules, Page, Section, Summary

SCOPE = "@deepseek-ai/"
FORMAT = 1


class Table:
    def __init__(self, version: str, read: Callable[[str], str | bytes | None]) -> None:
        self.version = version
        self._read = read

    def part(self, name: str) -> Any:
        """Its type is in `Parts`. None if it could not be measured."""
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
    """Compact, with a line for each key so that two releases can be compared."""
    lines = (f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in part.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"

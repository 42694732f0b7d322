"""What was measured in one DSH. It is stored in parts, and a part is parsed when it is first needed."""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cached_property

from dsh_pm.formats.values import Value

SCOPE = "@deepseek-ai/"
FORMAT = 1

Parts = dict[str, dict[str, Value]]


class Table:
    def __init__(self, version: str, read: Callable[[str], str | bytes | None]) -> None:
        self.version = version
        self._read = read
        self._parts: dict[str, dict[str, Value] | None] = {}

    def part(self, name: str) -> dict[str, Value] | None:
        """None if it could not be measured."""
        if name not in self._parts:
            text = self._read(name)
            self._parts[name] = None if text is None else json.loads(text)
        return self._parts[name]

    @cached_property
    def summary(self) -> dict[str, Value]:
        return self.part("summary") or {}

    @property
    def unknown(self) -> dict[str, str]:
        """What could not be measured, with the cause."""
        return dict(self.summary["unknown"])

    @property
    def templates(self) -> dict[str, list[str]]:
        return self.summary["templates"] or {}

    @property
    def bundles(self) -> dict[str, list[Value]]:
        """The patch items of each bundle that the host ships, without their config."""
        return self.part("bundles") or {}

    @property
    def packages(self) -> dict[str, list[str]]:
        """For each package, the keys of its `exports`."""
        return self.part("packages") or {}


def render(part: dict[str, Value]) -> str:
    """Compact, with a line for each key so that two releases can be compared."""
    lines = (f"{json.dumps(key)}:{json.dumps(value, separators=(',', ':'))}" for key, value in part.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"

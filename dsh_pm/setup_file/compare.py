"""The differences between two outlines. Values are compared as they are, and masked only to be shown."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Literal, NotRequired, TypedDict

from dsh_pm.formats import secrets
from dsh_pm.formats.arguments import format_key
from dsh_pm.formats.values import MISSING, Fields, KeyPath, Value, leaves, lookup, map_leaves, mapping, same
from dsh_pm.rules.states import State
from dsh_pm.setup_file.outline import Item, Outline
from dsh_pm.setup_file.variables import Variables

Kind = Literal["plugin", "version", "source", "state", "order", "preset", "mcp", "row", "config"]
_OFF = (State.DISABLED, State.INACTIVE)


class Difference(TypedDict):
    kind: Kind
    name: str
    key: str | None
    a: NotRequired[Value]
    """Absent where that side does not have it, since null is a value."""
    b: NotRequired[Value]


class Comparison:
    def __init__(self, a: Outline, b: Outline, variables: Variables) -> None:
        self.a, self.b, self.variables = a, b, variables
        self.unset: list[str] = []
        """The variables for lack of which some value could not be compared."""
        self.differences = [*self._plugins(), *self._order(), *self._presets(), *self._servers(), *self._rows()]

    def _difference(self, kind: Kind, name: str, a: Value, b: Value, key: str | None = None) -> Difference:
        found = Difference(kind=kind, name=secrets.replace_in_text(str(self.variables.hidden(name))), key=key)
        if a is not MISSING:
            found["a"] = self._masked(a)
        if b is not MISSING:
            found["b"] = self._masked(b)
        return found

    def _masked(self, value: Value) -> Value:
        return secrets.mask(map_leaves(value, self.variables.hidden))

    def _differs(self, a: Value, b: Value) -> bool:
        if a is MISSING or b is MISSING:
            return a is not b
        if same(a, b) or same(_within(a, self.a), _within(b, self.b)):
            return False
        self.unset += (unset := self.variables.unset_in(a) + self.variables.unset_in(b))
        return not unset

    def _plugins(self) -> Iterator[Difference]:
        for name in self.a.plugins | self.b.plugins:
            a, b = self.a.plugins.get(name), self.b.plugins.get(name)
            if not (a and b):
                yield self._difference("plugin", name, _summary(a), _summary(b))
                continue
            if self._differs(a.version, b.version):
                yield self._difference("version", name, a.version, b.version)
            if self._differs(a.source, b.source):
                yield self._difference("source", name, a.source, b.source)
            # A file has one word for a plugin that is off and for one that no row loads.
            has_file = None in (self.a.folder, self.b.folder)
            if a.state != b.state and not (has_file and a.state in _OFF and b.state in _OFF):
                yield self._difference("state", name, str(a.state), str(b.state))

    def _order(self) -> Iterator[Difference]:
        """Of the bundles that are on, since the later one wins where two set the same row."""
        sides = (self.a, self.b)
        by_rows = {
            fields.get("name") for side in sides for fields in side.rows.values() if isinstance(fields.get("name"), str)
        }
        on = [[name for name, each in side.plugins.items() if each.state == State.ENABLED] for side in sides]
        common = set(on[0]) & set(on[1]) - by_rows
        a, b = (", ".join(name for name in names if name in common) for names in on)
        if a != b:
            yield self._difference("order", "bundles", a, b)

    def _presets(self) -> Iterator[Difference]:
        if (a := self.a.presets) is not None and (b := self.b.presets) is not None:
            for name in sorted(set(a) ^ set(b)):
                yield self._difference("preset", name, name in a or MISSING, name in b or MISSING)

    def _servers(self) -> Iterator[Difference]:
        for name in self.a.servers | self.b.servers:
            a, b = self.a.servers.get(name), self.b.servers.get(name)
            if a and b:
                for path, first, second in self._keys(a, b):
                    yield self._difference("mcp", name, first, second, format_key(path))
            else:
                yield self._difference("mcp", name, self._target(a), self._target(b))

    def _target(self, server: Fields | None) -> Value:
        if not server:
            return MISSING
        return mapping(self._masked(server)).get("url" if "url" in server else "command")

    def _rows(self) -> Iterator[Difference]:
        for label in self.a.rows | self.b.rows:
            for path, a, b in self._keys(self._comparable(self.a, label), self._comparable(self.b, label)):
                kind, key = _kind_and_key(path)
                yield self._difference(kind, label, a, b, key)

    def _keys(self, a: Fields, b: Fields) -> Iterator[tuple[KeyPath, Value, Value]]:
        """Each side is masked as a whole, since a secret is known by the key or the flag before it."""
        masked = [self._masked(fields) for fields in (a, b)]
        flat = [dict(leaves(fields)) if fields else {} for fields in (a, b)]
        for path in flat[0] | flat[1]:
            if self._differs(*(each.get(path, MISSING) for each in flat)):
                first, second = (lookup(masked[side], path) if path in flat[side] else MISSING for side in (0, 1))
                if secrets.MASK in (first, second):  # What stands in the place of a secret is likely one too.
                    first, second = (value if value is MISSING else secrets.MASK for value in (first, second))
                yield path, first, second

    def _comparable(self, side: Outline, label: str) -> Fields:
        """Without what means nothing, and without what the line of its plugin tells."""
        fields, owner = side.row(label), self.a.owners.get(label) or self.b.owners.get(label) or ""
        is_off = any(each.plugins[owner].state in _OFF for each in (self.a, self.b) if owner in each.plugins)
        idle = {
            "id": True,
            "name": (owner in self.a.plugins) != (owner in self.b.plugins),
            "disabled": is_off or fields.get("disabled") in (False, None),
            "config": fields.get("config") in ({}, None),
        }
        return {key: value for key, value in fields.items() if not idle.get(key)}


def _kind_and_key(path: KeyPath) -> tuple[Kind, str]:
    return ("config", format_key(path[1:])) if path[0] == "config" and path[1:] else ("row", format_key(path))


def _within(value: Value, side: Outline) -> Value:
    """Two paths are the same if each leads to the same place in its own profile."""
    if not (side.folder and isinstance(value, str)):
        return value
    return value.replace(side.folder, "\0").replace(side.folder.replace(os.sep, "/"), "\0")


def _summary(item: Item | None) -> Value:
    return f"{item.version or item.source or '-'} ({item.state})" if item else MISSING

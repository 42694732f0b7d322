"""Applying layers of patch items, as DSH does, while remembering who set what."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats.values import Fields, Js, KeyPath, Value, js_string, mapping, truthy
from dsh_pm.language import _
from dsh_pm.profile import modules
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.package import Package

_SANDBOX_ROWS = frozenset(
    {"sandbox", "sandbox-policy", "bash-sandbox", "pwsh-sandbox", "fs-sandbox", "approval", "permission"}
)


class Tier(StrEnum):
    IN_BOX = "in-box"
    BUNDLE = "bundle"
    PROFILE = "profile"
    HOME = "home"


@dataclass(frozen=True, eq=False, repr=False)
class Layer:
    """The items of one patch file."""

    name: str
    tier: Tier
    items: Sequence[Value]
    file: YamlFile | None = None
    package: Package | None = None

    @property
    def is_users(self) -> bool:
        return self.tier in (Tier.PROFILE, Tier.HOME)

    def __str__(self) -> str:
        if not self.is_users:
            return self.name
        return _("the profile patch file") if self.tier is Tier.PROFILE else _("the home patch file")


class Origin(NamedTuple):
    """A mapping in a layer: an inserted row or an override."""

    layer: Layer
    path: KeyPath
    fields: Fields

    def place(self, *keys: str | int) -> Place:
        return self.layer.file.place((*self.path, *keys)) if self.layer.file else Place(f"{self.layer.name} (in-box)")


class Row:
    """One row of the composed tree. `origins` holds its insert, then each override that reached it."""

    __slots__ = ("children", "fields", "id", "module", "origin", "origins", "parent")

    def __init__(self, origin: Origin, parent: Row | None = None) -> None:
        self.fields = dict(origin.fields)
        row_id = self.fields.get("id")
        self.id = (row_id or None) if isinstance(row_id, str) else js_string(row_id) if truthy(row_id) else None
        self.module = self.fields.get("name")
        self.origin, self.origins = origin, [origin]
        self.parent = parent
        self.children = self.read_children(origin) if "group" in self.fields else []

    def read_children(self, origin: Origin) -> list[Row]:
        return rows_in(origin, "config", self) if self.is_group else []

    @property
    def config(self) -> Fields:
        """Empty unless it is a mapping."""
        return mapping(self.fields.get("config"))

    @property
    def package_name(self) -> str | None:
        return modules.package_name(self.module)

    @property
    def label(self) -> str:
        return self.id or js_string(self.module)

    @property
    def is_group(self) -> bool:
        return "group" in self.fields and truthy(self.fields["group"])

    @property
    def is_on(self) -> bool | None:
        """None if a `!!js` condition decides."""
        switch, above = self.fields.get("disabled"), self.parent.is_on if self.parent else True
        if switch is None:
            return above
        if above is False or (truthy(switch) and not isinstance(switch, Js)):
            return False
        return None if isinstance(switch, Js) else above

    def setters(self, key: str) -> list[Origin]:
        """Those that gave the key, in order. The last one wins."""
        return [origin for origin in self.origins if key in origin.fields]

    def value(self) -> Fields:
        return {**self.fields, "config": [child.value() for child in self.children]} if self.children else self.fields


@dataclass(frozen=True)
class Skip:
    """An item that the host passes over."""

    origin: Origin
    reason: str
    target: Row | None = None


def rows_in(holder: Origin, key: str, parent: Row | None = None) -> list[Row]:
    items = holder.fields.get(key)
    return [
        Row(Origin(holder.layer, (*holder.path, key, index), item), parent)
        for index, item in enumerate(items if isinstance(items, list) else ())
        if isinstance(item, dict)
    ]


def flatten(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        yield row
        if row.children:
            yield from flatten(row.children)


def inserted_by(layer: Layer) -> list[Row]:
    """The rows that a layer spells out, whether or not they reach the tree."""
    items = [Origin(layer, (index,), item) for index, item in enumerate(layer.items) if isinstance(item, dict)]
    return list(flatten(row for item in items for row in rows_in(item, "insert")))


def inserted_in(items: Sequence[Value]) -> list[Row]:
    """The same for patch items that are in no file."""
    return inserted_by(Layer("", Tier.PROFILE, items))


class Composition:
    def __init__(self, layers: Iterable[Layer]) -> None:
        self.layers = list(layers)
        self.top: list[Row] = []
        self.skipped: list[Skip] = []
        self._targets: dict[tuple[bool, str], Row] = {}
        for layer in self.layers:
            for index, item in enumerate(layer.items):
                if isinstance(item, dict):
                    self._apply(Origin(layer, (index,), item))

    @cached_property
    def rows(self) -> list[Row]:
        return list(flatten(self.top))

    @cached_property
    def rows_by_id(self) -> dict[str, list[Row]]:
        """Copies of an id come in the order of their layers."""
        order = {id(layer): index for index, layer in enumerate(self.layers)}
        found: dict[str, list[Row]] = {}
        for row in self.rows:
            if row.id is not None:
                found.setdefault(row.id, []).append(row)
        for copies in found.values():
            if len(copies) > 1:
                copies.sort(key=lambda row: (order[id(row.origin.layer)], row.origin.path[0]))
        return found

    def row(self, row_id: str) -> Row | None:
        """The copy that an override at the end would reach."""
        return copies[-1] if (copies := self.rows_by_id.get(row_id)) else None

    def _apply(self, item: Origin) -> None:
        fields = item.fields
        has_id, inserts = truthy(fields.get("id")), truthy(fields.get("insert"))
        target = self._targets.get(_key(fields["id"])) if has_id else None
        if has_id and target is None:
            self.skipped.append(Skip(item, "no-target"))
        elif inserts and target and not target.is_group:
            self.skipped.append(Skip(item, "not-a-group", target))
        elif inserts:
            rows = rows_in(item, "insert", target)
            (target.children if target else self.top).extend(rows)
            self._targets.update((_key(row.fields["id"]), row) for row in flatten(rows) if row.id is not None)
        elif target is None:
            self.skipped.append(Skip(item, "no-id"))
        elif truthy(fields.get("name")) and fields["name"] != target.module:
            self.skipped.append(Skip(item, "other-name", target))
        else:
            target.fields.update((key, value) for key, value in fields.items() if key not in ("id", "name", "insert"))
            target.origins.append(item)
            if "config" in fields:
                # The host does not index these rows, so no later override reaches them.
                target.children = target.read_children(item)


def _key(row_id: Value) -> tuple[bool, str]:
    """An override tells 7 from "7", though the loader does not."""
    return (True, row_id) if isinstance(row_id, str) else (False, js_string(row_id))


@dataclass(frozen=True)
class ForeignOverride:
    row: Row
    item: Origin

    @property
    def plugin(self) -> str:
        return self.item.layer.name

    @property
    def keys(self) -> list[str]:
        return [key for key in self.item.fields if key not in ("id", "name", "insert")]

    @property
    def controls_sandbox(self) -> bool:
        """The row decides what the agent may do without asking."""
        return self.row.id in _SANDBOX_ROWS and self.row.origin.layer.tier is Tier.IN_BOX

    def describe(self) -> str:
        """It names keys and no values, which may be secret."""
        switch = self.item.fields.get("disabled")
        if self.keys != ["disabled"] or isinstance(switch, Js):
            text = _("{plugin} replaces {keys} in row '{row}' of {owner}")
        elif truthy(switch):
            text = _("{plugin} disables row '{row}' of {owner}")
        else:
            text = _("{plugin} enables row '{row}' of {owner}")
        text = text.format(plugin=self.plugin, keys=", ".join(self.keys), row=self.row.id, owner=self.row.origin.layer)
        return _("{change}, which controls the sandbox").format(change=text) if self.controls_sandbox else text


def find(tree: Composition) -> Iterator[ForeignOverride]:
    for row in tree.rows:
        for item in row.origins[1:]:
            is_foreign = item.layer.tier is Tier.BUNDLE and item.layer.name != row.origin.layer.name
            if is_foreign and (found := ForeignOverride(row, item)).keys:
                yield found

"""Applying layers of patch items, as DSH does, while remembering who set what."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Literal, NamedTuple

from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats.values import Fields, Js, KeyPath, Value, js_string, mapping, sequence, truthy
from dsh_pm.language import _
from dsh_pm.profile import modules
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.package import Package

_SANDBOX_ROWS = frozenset(
    {"sandbox", "sandbox-policy", "bash-sandbox", "pwsh-sandbox", "fs-sandbox", "approval", "permission"}
)
_NOT_OVERRIDDEN = ("id", "name", "insert")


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
        if self.tier is Tier.PROFILE:
            return _("the profile patch file")
        if self.tier is Tier.HOME:
            return _("the home patch file")
        return self.name


class Origin(NamedTuple):
    """A mapping in a layer: an inserted row or an override."""

    layer: Layer
    path: KeyPath
    fields: Fields

    def place(self, *keys: str | int) -> Place:
        if self.layer.file:
            return self.layer.file.place((*self.path, *keys))
        return Place(f"{self.layer.name} (in-box)")


class Row:
    """One row of the composed tree. `origins` holds its insert, then each override that reached it."""

    __slots__ = ("children", "fields", "id", "module", "origin", "origins", "parent")

    def __init__(self, origin: Origin, parent: Row | None = None) -> None:
        self.fields = dict(origin.fields)
        row_id = self.fields.get("id")
        self.id = js_string(row_id) if truthy(row_id) else None
        self.module = self.fields.get("name")
        self.origin = origin
        self.origins = [origin]
        self.parent = parent
        self.children = self.read_children(origin)

    def read_children(self, origin: Origin) -> list[Row]:
        if not self.is_group:
            return []
        return rows_in(origin, "config", self)

    @property
    def config(self) -> Fields:
        """The row's config, which is empty unless it is a mapping."""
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
        """Whether the row runs, or None if a `!!js` condition decides."""
        is_parent_on = self.parent.is_on if self.parent else True
        disabled = self.fields.get("disabled")
        if disabled is None or is_parent_on is False:
            return is_parent_on
        if isinstance(disabled, Js):
            return None
        if truthy(disabled):
            return False
        return is_parent_on

    def setters(self, key: str) -> list[Origin]:
        """Return the insert and the overrides that gave the key, in order. The last one wins."""
        return [origin for origin in self.origins if key in origin.fields]

    def value(self) -> Fields:
        if not self.children:
            return self.fields
        return {**self.fields, "config": [child.value() for child in self.children]}


class Skip(NamedTuple):
    """An item that the host passes over."""

    origin: Origin
    reason: Literal["no-target", "no-id", "not-a-group", "other-name"]
    target: Row | None = None


def rows_in(holder: Origin, key: str, parent: Row | None = None) -> list[Row]:
    rows = []
    for index, item in enumerate(sequence(holder.fields.get(key))):
        if isinstance(item, dict):
            origin = Origin(holder.layer, (*holder.path, key, index), item)
            rows.append(Row(origin, parent))
    return rows


def flatten(rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        yield row
        if row.children:
            yield from flatten(row.children)


def inserted_by(layer: Layer) -> list[Row]:
    """Return the rows that a layer spells out, whether or not they reach the tree."""
    rows = []
    for index, item in enumerate(layer.items):
        if isinstance(item, dict):
            rows += rows_in(Origin(layer, (index,), item), "insert")
    return list(flatten(rows))


def inserted_in(items: Sequence[Value]) -> list[Row]:
    """Return the rows that patch items spell out, for items that are in no file."""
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
        order = {layer: index for index, layer in enumerate(self.layers)}
        by_id: dict[str, list[Row]] = {}
        for row in self.rows:
            if row.id is not None:
                by_id.setdefault(row.id, []).append(row)
        for copies in by_id.values():
            if len(copies) > 1:
                copies.sort(key=lambda row: (order[row.origin.layer], row.origin.path[0]))
        return by_id

    def row(self, row_id: str) -> Row | None:
        """Return the copy that an override at the end would reach."""
        if row_id not in self.rows_by_id:
            return None
        return self.rows_by_id[row_id][-1]

    def _apply(self, item: Origin) -> None:
        target = None
        if truthy(item.fields.get("id")):
            target = self._targets.get(_target_key(item.fields["id"]))
            if target is None:
                self.skipped.append(Skip(item, "no-target"))
                return
        if truthy(item.fields.get("insert")):
            self._insert(item, target)
        elif target is None:
            self.skipped.append(Skip(item, "no-id"))
        else:
            self._override(item, target)

    def _insert(self, item: Origin, group: Row | None) -> None:
        if group and not group.is_group:
            self.skipped.append(Skip(item, "not-a-group", group))
            return
        rows = rows_in(item, "insert", group)
        siblings = group.children if group else self.top
        siblings.extend(rows)
        for row in flatten(rows):
            if row.id is not None:
                self._targets[_target_key(row.fields["id"])] = row

    def _override(self, item: Origin, target: Row) -> None:
        if truthy(item.fields.get("name")) and item.fields["name"] != target.module:
            self.skipped.append(Skip(item, "other-name", target))
            return
        for key, value in item.fields.items():
            if key not in _NOT_OVERRIDDEN:
                target.fields[key] = value
        target.origins.append(item)
        if "config" in item.fields:
            # The host does not index these rows, so no later override reaches them.
            target.children = target.read_children(item)


def _target_key(row_id: Value) -> tuple[bool, str]:
    """An override tells 7 from "7", though the loader does not."""
    return isinstance(row_id, str), js_string(row_id)


class ForeignOverride(NamedTuple):
    """A bundle's override of a row that another layer inserted."""

    row: Row
    item: Origin

    @property
    def plugin(self) -> str:
        return self.item.layer.name

    @property
    def keys(self) -> list[str]:
        return [key for key in self.item.fields if key not in _NOT_OVERRIDDEN]

    @property
    def controls_sandbox(self) -> bool:
        """The row decides what the agent may do without asking."""
        return self.row.id in _SANDBOX_ROWS and self.row.origin.layer.tier is Tier.IN_BOX

    def describe(self) -> str:
        """Say what the override does. The text names keys and no values, which may be secret."""
        switch = self.item.fields.get("disabled")
        if self.keys != ["disabled"] or isinstance(switch, Js):
            text = _("{plugin} replaces {keys} in row '{row}' of {owner}")
        elif truthy(switch):
            text = _("{plugin} disables row '{row}' of {owner}")
        else:
            text = _("{plugin} enables row '{row}' of {owner}")
        text = text.format(plugin=self.plugin, keys=", ".join(self.keys), row=self.row.id, owner=self.row.origin.layer)
        if self.controls_sandbox:
            return _("{change}, which controls the sandbox").format(change=text)
        return text


def foreign_overrides(tree: Composition) -> Iterator[ForeignOverride]:
    for row in tree.rows:
        for item in row.origins[1:]:
            if item.layer.tier is Tier.BUNDLE and item.layer.name != row.origin.layer.name:
                override = ForeignOverride(row, item)
                if override.keys:
                    yield override

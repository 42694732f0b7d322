"""A config schema, as host/describe_schema.mjs describes it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING

from dsh_pm.formats.values import MISSING, KeyPath, Value

if TYPE_CHECKING:
    from dsh_pm.host.parts import Description, NodeFields

_WRAPPERS = ("union", "intersect", "transform", "lazy")


class Schema:
    """One node of a description. Its children are made when asked for, since a schema may contain itself."""

    def __init__(self, description: Description, index: int = 0, fields: NodeFields | None = None) -> None:
        self._description, self.index = description, index
        self.fields = fields or description["nodes"][index]
        self.type = self.fields.get("type", "unknown")

    @property
    def default(self) -> Value:
        return self.fields.get("default", MISSING)

    @property
    def has_default(self) -> bool:
        return "default" in self.fields or "opaqueDefault" in self.fields

    @property
    def is_required(self) -> bool:
        return "required" in self.fields

    @property
    def texts(self) -> Mapping[str, str]:
        """Its description by language. The language of a plain description is empty."""
        texts = self._description.get("texts", {}).get(str(self.index))
        return texts if isinstance(texts, dict) else {}

    @cached_property
    def keys(self) -> dict[str, Schema]:
        return {key: Schema(self._description, index) for key, index in self.fields.get("keys", {}).items()}

    @cached_property
    def members(self) -> list[Schema]:
        return [Schema(self._description, index) for index in self.fields.get("list", ())]

    @cached_property
    def key(self) -> Schema | None:
        """What the keys of a dict must be."""
        return Schema(self._description, self.fields["key"]) if "key" in self.fields else None

    @cached_property
    def inner(self) -> Schema:
        inner = Schema(self._description, self.fields["inner"])
        if self.type != "lazy":
            return inner
        # A lazy node hands its limits and its default down.
        merged = self.fields.copy()
        merged.update(inner.fields)
        return Schema(self._description, inner.index, merged)


def forms(schemas: Iterable[Schema]) -> list[Schema]:
    """The plain nodes behind unions, intersections and transforms: each is one form that the value can have."""
    found, seen, stack = [], set(), list(schemas)[::-1]
    while stack:
        if (schema := stack.pop()).index in seen:
            continue
        seen.add(schema.index)
        if schema.type not in _WRAPPERS:
            found.append(schema)
        else:
            stack += [schema.inner] if "inner" in schema.fields else schema.members[::-1]
    return found


def children(schemas: Iterable[Schema], step: str | int) -> list[Schema]:
    """The nodes that can apply to one key or item of a value."""
    found = []
    for form in forms(schemas):
        if form.type == "object" and str(step) in form.keys:
            found.append(form.keys[str(step)])
        elif form.type == "dict" or (form.type == "array" and isinstance(step, int)):
            found.append(form.inner)
        elif form.type == "tuple" and isinstance(step, int):
            found += form.members[step : step + 1]
    return found


def is_secret(schema: Schema, path: KeyPath) -> bool:
    """Whether the schema marks the value at the path as a secret, or one that holds it."""
    here = [schema]
    for step in path:
        here = children(here, step)
        if any("secret" in node.fields for node in (*here, *forms(here))):
            return True
    return False

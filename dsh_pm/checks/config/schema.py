"""A config schema, as host/describe_schema.mjs describes it: its keys, and its types in words."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from dsh_pm.formats import secrets
from dsh_pm.formats.values import MISSING, KeyPath, Value, assigned, js_string, leaves, lookup, mapping
from dsh_pm.language import _

if TYPE_CHECKING:
    from dsh_pm.host.table import Description, NodeFields

_WRAPPERS = ("union", "intersect", "transform", "lazy")

_NO_LIMIT = 2**53 - 1

ANY_KEY = "*"
"""In a path, it stands for any key of a dict or any item of a list."""
_MAX_DEPTH = 8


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


def type_name(schemas: Iterable[Schema], depth: int = 0) -> str:
    """The type as TypeScript writes it, with no limits: `number`, `"a" | "b"`, `string[]`, `object`."""
    return " | ".join(dict.fromkeys(_type_name(form, depth) for form in forms(schemas))) or "any"


def _type_name(form: Schema, depth: int) -> str:
    if form.type == "const":
        return json.dumps(form.fields.get("value"), ensure_ascii=False)
    if form.type not in ("array", "dict", "tuple") or depth > 2:
        return form.fields.get("name") or {"never": "null"}.get(form.type, form.type)
    if form.type == "tuple":
        return f"[{', '.join(type_name([member], depth + 1) for member in form.members)}]"
    inner = type_name([form.inner], depth + 1)
    if form.type == "dict":
        return f"Record<string, {inner}>"
    return f"({inner})[]" if " | " in inner else f"{inner}[]"


def expectation(schemas: Iterable[Schema]) -> str:
    """What a value must be, as in "a whole number (from 0 to 65535)"."""
    *others, last = list(dict.fromkeys(map(_expectation, forms(schemas)))) or [_("no value")]
    return _("{others} or {last}").format(others=", ".join(others), last=last) if others else last


def _is_whole(form: Schema) -> bool:
    return form.fields.get("step") == 1 and form.fields.get("min", 0) % 1 == 0


def _expectation(form: Schema) -> str:
    is_whole = _is_whole(form)
    kinds = {
        "string": _("a string"),
        "number": _("a whole number") if is_whole else _("a number"),
        "boolean": _("true or false"),
        "array": _("a list"),
        "tuple": _("a list"),
        "object": _("a mapping"),
        "dict": _("a mapping"),
        "never": _("no value"),
        "function": _("a !!js function"),
        "bitset": _("a number or a list of names"),
    }
    kind, said = kinds.get(form.type) or _type_name(form, 0), describe_limits(form, with_step=not is_whole)
    return f"{kind} ({said})" if said else kind


def describe_limits(form: Schema, with_step: bool = True) -> str:
    """The range, the step and the pattern. Empty if it has none."""
    fields, said = form.fields, []
    if form.type in ("number", "string", "array") and (span := _span(form)):
        said.append(span if form.type == "number" else _("length {range}").format(range=span))
    if form.type == "number" and with_step and fields.get("step"):
        steps = _("in steps of {step}").format(step=js_string(fields["step"]))
        said.append(_("whole numbers") if _is_whole(form) else steps)
    if form.type == "string" and "pattern" in fields:
        said.append(_("matching {pattern}").format(pattern="/{}/{}".format(*fields["pattern"])))
    return ", ".join(said)


def _span(form: Schema) -> str:
    low, high = (
        js_string(bound) if bound is not None and abs(bound) < _NO_LIMIT else ""
        for bound in (form.fields.get("min"), form.fields.get("max"))
    )
    if low and high:
        return _("from {low} to {high}").format(low=low, high=high)
    if low:
        return _("at least {low}").format(low=low)
    return _("at most {high}").format(high=high) if high else ""


class Key(NamedTuple):
    path: KeyPath
    type: str
    limits: str
    is_required: bool
    default: Value
    """MISSING if it has none, as with `value`."""
    value: Value
    description: str


def keys(schema: Schema | None, config: Value) -> list[Key]:
    """The schema's keys, parents first, and then the others that the config sets. Secret defaults are masked."""
    found = list(_named(schema, config)) if schema else []
    named = {key.path for key in found}
    others = [key for key in mapping(config) if (key,) not in named]
    return found + [Key((key,), "unknown", "", False, MISSING, mapping(config)[key], "") for key in others]


def _named(schema: Schema, config: Value) -> Iterator[Key]:
    for path, nodes in _walk([schema], (), frozenset()):
        everything = [*nodes, *forms(nodes)]
        default = next((node.default for node in nodes if node.default is not MISSING), MISSING)
        limits = "; ".join(dict.fromkeys(filter(None, map(describe_limits, forms(nodes)))))
        is_required = all(node.is_required for node in nodes)
        text = next(filter(None, map(_text, everything)), "")
        shown = _masked_at(schema, path, default)
        yield Key(path, type_name(nodes), limits, is_required, shown, lookup(config, path), text)


def _text(node: Schema) -> str:
    texts = node.texts
    choices = [texts.get(""), *(text for code, text in texts.items() if code.startswith("en")), *texts.values()]
    return next((text for text in choices if text and isinstance(text, str)), "")


def _walk(nodes: list[Schema], path: KeyPath, above: frozenset[int]) -> Iterator[tuple[KeyPath, list[Schema]]]:
    here = [form for form in forms(nodes) if form.index not in above] if len(path) < _MAX_DEPTH else []
    above = above.union(form.index for form in here)
    for key in dict.fromkeys(key for form in here for key in form.keys):
        inside = [form.keys[key] for form in here if key in form.keys]
        yield (*path, key), inside
        yield from _walk(inside, (*path, key), above)
    if items := [form.inner for form in here if form.type in ("array", "dict")]:
        yield from _walk(items, (*path, ANY_KEY), above)


def names_at(schema: Schema, path: KeyPath) -> list[str]:
    """The keys that the mapping at the path can have."""
    nodes = [schema]
    for step in path:
        nodes = children(nodes, step)
    return list(dict.fromkeys(key for form in forms(nodes) for key in form.keys))


def unknown_keys(schema: Schema, config: Value) -> Iterator[KeyPath]:
    """The keys that no form of their mapping names. schemastery lets them pass, so they are most likely typos."""

    def walk(nodes: list[Schema], value: Value, path: KeyPath) -> Iterator[KeyPath]:
        here = forms(nodes)
        if any(form.type in ("any", "unknown", "is") for form in here):
            return
        names_keys = any(form.keys for form in here)
        steps = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
        for step in steps:
            if inside := children(here, step):
                yield from walk(inside, lookup(value, (step,)), (*path, step))
            elif names_keys and isinstance(step, str):
                yield (*path, step)

    return walk([schema], config, ())


def masked(schema: Schema | None, config: Value) -> Value:
    """A config without its secrets: those that their keys give away, and those that the schema marks."""
    for path, value in leaves(config) if schema else ():
        if schema and path and value not in (None, "", [], {}) and is_secret(schema, path):
            config = assigned(config, path, secrets.MASK)
    return secrets.mask(config)


def _masked_at(schema: Schema, path: KeyPath, value: Value) -> Value:
    return value if value is MISSING else lookup(masked(schema, assigned(MISSING, path, value)), path)

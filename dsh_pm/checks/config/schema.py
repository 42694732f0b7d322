"""A config schema, as host/describe_schema.mjs describes it: its keys, and its types in words."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from dsh_pm.formats import secrets
from dsh_pm.formats.values import MISSING, KeyPath, Value, assigned, js_string, leaves, lookup, mapping
from dsh_pm.host.table import Description, NodeFields
from dsh_pm.language import _

_WRAPPERS = ("union", "intersect", "transform", "lazy")

_NO_LIMIT = 2**53 - 1

ANY_KEY = "*"
"""In a path, it stands for any key of a dict or any item of a list."""
_MAX_DEPTH = 8


@dataclass(frozen=True, repr=False)
class Schema:
    """One node of a description. Its children are made when asked for, since a schema may contain itself."""

    _description: Description = field(hash=False)
    index: int = 0
    _inherited: NodeFields = field(default_factory=NodeFields, hash=False)

    @cached_property
    def fields(self) -> NodeFields:
        return self._inherited | self._description["nodes"][self.index]

    @property
    def type(self) -> str:
        return self.fields.get("type", "unknown")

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
        if "key" not in self.fields:
            return None
        return Schema(self._description, self.fields["key"])

    @cached_property
    def inner(self) -> Schema:
        # A lazy node hands its limits and its default down.
        inherited = self.fields if self.type == "lazy" else NodeFields()
        return Schema(self._description, self.fields["inner"], inherited)


def forms(schemas: Iterable[Schema]) -> list[Schema]:
    """Return the plain nodes behind unions, intersections and transforms: the forms that the value can have."""
    plain = []
    seen = set()
    stack = list(schemas)[::-1]
    while stack:
        schema = stack.pop()
        if schema.index in seen:
            continue
        seen.add(schema.index)
        if schema.type not in _WRAPPERS:
            plain.append(schema)
        elif "inner" in schema.fields:
            stack.append(schema.inner)
        else:
            stack += reversed(schema.members)
    return plain


def children(schemas: Iterable[Schema], step: str | int) -> list[Schema]:
    """Return the nodes that can apply to one key or item of a value."""
    nodes = []
    for form in forms(schemas):
        if form.type == "object" and str(step) in form.keys:
            nodes.append(form.keys[str(step)])
        elif form.type == "dict" or (form.type == "array" and isinstance(step, int)):
            nodes.append(form.inner)
        elif form.type == "tuple" and isinstance(step, int) and 0 <= step < len(form.members):
            nodes.append(form.members[step])
    return nodes


def is_secret(schema: Schema, path: KeyPath) -> bool:
    """Return whether the schema marks the value at the path as a secret, or one that holds it."""
    here = [schema]
    for step in path:
        here = children(here, step)
        if any("secret" in node.fields for node in (*here, *forms(here))):
            return True
    return False


def type_name(schemas: Iterable[Schema], depth: int = 0) -> str:
    """Return the type as TypeScript writes it, with no limits: `number`, `"a" | "b"`, `string[]`, `object`."""
    return " | ".join(dict.fromkeys(_type_name(form, depth) for form in forms(schemas))) or "any"


def _type_name(form: Schema, depth: int) -> str:
    if form.type == "const":
        return json.dumps(form.fields.get("value"), ensure_ascii=False)
    if form.type == "never":
        return "null"
    if form.type not in ("array", "dict", "tuple") or depth > 2:
        return form.fields.get("name") or form.type
    if form.type == "tuple":
        members = [type_name([member], depth + 1) for member in form.members]
        return f"[{', '.join(members)}]"
    inner = type_name([form.inner], depth + 1)
    if form.type == "dict":
        return f"Record<string, {inner}>"
    if " | " in inner:
        return f"({inner})[]"
    return f"{inner}[]"


def expectation(schemas: Iterable[Schema]) -> str:
    """Say what a value must be, as in "a whole number (from 0 to 65535)"."""
    choices = dict.fromkeys(map(_expectation, forms(schemas)))
    if not choices:
        return _("no value")
    *others, last = choices
    if not others:
        return last
    return _("{others} or {last}").format(others=", ".join(others), last=last)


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
    kind = kinds.get(form.type) or _type_name(form, 0)
    limits = _describe_limits(form, with_step=not is_whole)
    return f"{kind} ({limits})" if limits else kind


def _describe_limits(form: Schema, with_step: bool = True) -> str:
    """Name the range, the step and the pattern. The text is empty if it has none."""
    limits = []
    span = _describe_range(form)
    if span and form.type == "number":
        limits.append(span)
    elif span and form.type in ("string", "array"):
        limits.append(_("length {range}").format(range=span))
    if form.type == "number" and with_step and form.fields.get("step"):
        if _is_whole(form):
            limits.append(_("whole numbers"))
        else:
            limits.append(_("in steps of {step}").format(step=js_string(form.fields["step"])))
    if form.type == "string" and "pattern" in form.fields:
        source, flags = form.fields["pattern"]
        limits.append(_("matching {pattern}").format(pattern=f"/{source}/{flags}"))
    return ", ".join(limits)


def _describe_range(form: Schema) -> str:
    low = form.fields.get("min", -_NO_LIMIT)
    high = form.fields.get("max", _NO_LIMIT)
    has_low = abs(low) < _NO_LIMIT
    has_high = abs(high) < _NO_LIMIT
    if has_low and has_high:
        return _("from {low} to {high}").format(low=js_string(low), high=js_string(high))
    if has_low:
        return _("at least {low}").format(low=js_string(low))
    if has_high:
        return _("at most {high}").format(high=js_string(high))
    return ""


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
    """Return the schema's keys, parents first, and then the others that the config sets. Secret defaults are masked."""
    listed = []
    if schema:
        for path, nodes in _walk_keys([schema], (), frozenset()):
            listed.append(_describe_key(schema, path, nodes, config))
    named = {key.path for key in listed}
    for name, value in mapping(config).items():
        if (name,) not in named:
            listed.append(Key((name,), "unknown", "", False, MISSING, value, ""))
    return listed


def _describe_key(schema: Schema, path: KeyPath, nodes: list[Schema], config: Value) -> Key:
    limits = dict.fromkeys(map(_describe_limits, forms(nodes)))
    limits.pop("", None)
    return Key(
        path=path,
        type=type_name(nodes),
        limits="; ".join(limits),
        is_required=all(node.is_required for node in nodes),
        default=_masked_default(schema, path, nodes),
        value=lookup(config, path),
        description=_first_description([*nodes, *forms(nodes)]),
    )


def _masked_default(schema: Schema, path: KeyPath, nodes: list[Schema]) -> Value:
    for node in nodes:
        if node.default is not MISSING:
            # Whether a value is a secret depends on its place in the config.
            config = assigned(MISSING, path, node.default)
            return lookup(masked(schema, config), path)
    return MISSING


def _first_description(nodes: list[Schema]) -> str:
    """Prefer a node's plain description, then an English one, and then any."""
    for node in nodes:
        english = [text for language, text in node.texts.items() if language.startswith("en")]
        for text in (node.texts.get(""), *english, *node.texts.values()):
            if text and isinstance(text, str):
                return text
    return ""


def _walk_keys(nodes: list[Schema], path: KeyPath, above: frozenset[int]) -> Iterator[tuple[KeyPath, list[Schema]]]:
    """Yield each key's path with its nodes. `above` has the nodes on the way here, as a schema may contain itself."""
    if len(path) >= _MAX_DEPTH:
        return
    here = [form for form in forms(nodes) if form.index not in above]
    nodes_by_key: dict[str, list[Schema]] = {}
    items = []
    for form in here:
        above |= {form.index}
        for key, node in form.keys.items():
            nodes_by_key.setdefault(key, []).append(node)
        if form.type in ("array", "dict"):
            items.append(form.inner)
    for key, inside in nodes_by_key.items():
        yield (*path, key), inside
        yield from _walk_keys(inside, (*path, key), above)
    if items:
        yield from _walk_keys(items, (*path, ANY_KEY), above)


def names_at(schema: Schema, path: KeyPath) -> list[str]:
    """Return the keys that the mapping at the path can have."""
    nodes = [schema]
    for step in path:
        nodes = children(nodes, step)
    names: list[str] = []
    for form in forms(nodes):
        names += form.keys
    return list(dict.fromkeys(names))


def unknown_keys(nodes: list[Schema], value: Value, path: KeyPath = ()) -> Iterator[KeyPath]:
    """Yield the keys that no form of their mapping names. schemastery lets them pass, so they are most likely typos."""
    here = forms(nodes)
    if not here or any(form.type in ("any", "unknown", "is") for form in here):
        return
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from unknown_keys(children(here, index), item, (*path, index))
    has_named_keys = any(form.keys for form in here)
    for key, item in mapping(value).items():
        inside = children(here, key)
        if inside:
            yield from unknown_keys(inside, item, (*path, key))
        elif has_named_keys:
            yield (*path, key)


def masked(schema: Schema | None, config: Value) -> Value:
    """Return a config without its secrets: those that their keys give away, and those that the schema marks."""
    if schema:
        for path, value in leaves(config):
            if path and value not in (None, "", [], {}) and is_secret(schema, path):
                config = assigned(config, path, secrets.MASK)
    return secrets.mask(config)

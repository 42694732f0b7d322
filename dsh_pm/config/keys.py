"""The keys that a schema names, and those of a config that it does not."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dsh_pm.config import wording
from dsh_pm.config.schema import Schema, children, forms, is_secret
from dsh_pm.formats import secrets
from dsh_pm.formats.values import MISSING, KeyPath, Value, assigned, leaves, lookup, mapping

ANY_KEY = "*"
"""In a path, it stands for any key of a dict or any item of a list."""
_MAX_DEPTH = 8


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
        limits = "; ".join(dict.fromkeys(filter(None, map(wording.limits, forms(nodes)))))
        is_required = all(node.is_required for node in nodes)
        text = next(filter(None, map(_text, everything)), "")
        shown = _masked_at(schema, path, default)
        yield Key(path, wording.type_name(nodes), limits, is_required, shown, lookup(config, path), text)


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

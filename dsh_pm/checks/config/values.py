"""Judging a value as schemastery does. A fault is certain; what only JavaScript can decide passes."""

from __future__ import annotations

import math
from collections.abc import Iterable
from decimal import Decimal
from enum import Enum, auto
from itertools import chain
from typing import NamedTuple

from dsh_pm.checks.config.schema import Schema, forms
from dsh_pm.formats.values import MISSING, Fields, Js, KeyPath, Value, leaves, lookup, same

_UNDECIDED = Js("")
"""The result of a node that may accept its value or not, and may turn it into anything."""
# A schema that contains itself can fill in its own defaults for ever.
_MAX_DEPTH = 100
_MAX_EMPTY_STEPS = 20_000


class Problem(Enum):
    MISSING = auto()
    WRONG_VALUE = auto()
    WRONG_KEY = auto()


class Fault(NamedTuple):
    path: KeyPath
    problem: Problem
    expected: tuple[Schema, ...]
    """Any of these would do."""


class _Result(NamedTuple):
    value: Value
    faults: tuple[Fault, ...] = ()


class _At(NamedTuple):
    path: KeyPath
    depth: int = 0
    is_part: bool = False
    """Inside an intersection or a transform, where a dict passes over the keys that do not fit it."""

    def child(self, step: str | int) -> _At:
        return _At((*self.path, step), self.depth)


def faults(schema: Schema, value: Value) -> list[Fault]:
    """Return why the schema rejects the value, with one fault for each place. MISSING stands for no config at all."""
    result = _Checker().resolve(value, schema, _At(()))
    by_path = {fault.path: fault for fault in result.faults}
    return list(by_path.values())


def _wrong(schema: Schema, at: _At, problem: Problem = Problem.WRONG_VALUE) -> _Result:
    return _Result(MISSING, (Fault(at.path, problem, (schema,)),))


def _combine(value: Value, parts: list[_Result]) -> _Result:
    all_faults: list[Fault] = []
    for part in parts:
        all_faults += part.faults
        if part.value is _UNDECIDED:
            value = _UNDECIDED
    return _Result(value, tuple(all_faults))


class _Checker:
    def __init__(self) -> None:
        self.empty_steps = 0
        self.rewrites = 0
        """Transforms and bit sets write their result into the value, and the next member of a union sees that."""

    def resolve(self, value: Value, schema: Schema, at: _At) -> _Result:
        if _is_empty(value):
            self.empty_steps += 1
        if isinstance(value, Js) or at.depth > _MAX_DEPTH or self.empty_steps > _MAX_EMPTY_STEPS:
            return _Result(_UNDECIDED)
        if _is_empty(value) and schema.type != "lazy":
            if schema.is_required:
                return _wrong(schema, at, Problem.MISSING)
            value = _fallback(schema)
            if value is MISSING or value is _UNDECIDED:
                return _Result(value)
        if schema.type in ("transform", "bitset"):
            self.rewrites += 1
        result = self.resolve_by_type(value, schema, at._replace(depth=at.depth + 1))
        if result.faults and "loose" in schema.fields:
            return _Result(_default_of(schema))
        return result

    def resolve_by_type(self, value: Value, schema: Schema, at: _At) -> _Result:
        match schema.type:
            case "object" if isinstance(value, dict):
                return self.resolve_inside(value, schema.keys.items(), at)
            case "dict" if isinstance(value, dict):
                return self.resolve_dict(value, schema, at)
            case "array" if isinstance(value, list) and _is_within(len(value), schema, not schema.inner.has_default):
                return self.resolve_inside(value, enumerate([schema.inner] * len(value)), at)
            case "tuple" if isinstance(value, list):
                return self.resolve_inside(value, enumerate(schema.members), at)
            case "union":
                return self.resolve_union(value, schema, at)
            case "intersect":
                return self.resolve_intersection(value, schema, at)
            case "transform":
                inner = self.resolve(value, schema.inner, at._replace(is_part=True))
                return _Result(_UNDECIDED, inner.faults)
            case "lazy":
                return self.resolve(value, schema.inner, at)
        return _resolve_plain(value, schema, at)

    def resolve_inside(self, value: Value, schemas: Iterable[tuple[str | int, Schema]], at: _At) -> _Result:
        parts = []
        for step, inner in schemas:
            parts.append(self.resolve(lookup(value, (step,)), inner, at.child(step)))
        return _combine(value, parts)

    def resolve_dict(self, value: Fields, schema: Schema, at: _At) -> _Result:
        parts = []
        for key, item in value.items():
            if schema.key:
                resolved_key = self.resolve(key, schema.key, at.child(key))
                if resolved_key.faults:
                    if not at.is_part:
                        parts.append(_wrong(schema.key, at.child(key), Problem.WRONG_KEY))
                    continue
                if resolved_key.value != key:
                    parts.append(_Result(_UNDECIDED))
                    continue
            parts.append(self.resolve(item, schema.inner, at.child(key)))
        return _combine(value, parts)

    def resolve_union(self, value: Value, schema: Schema, at: _At) -> _Result:
        rewrites_before = self.rewrites
        rejections = []
        for member in schema.members:
            is_rewritten = self.may_have_rewritten(value, rewrites_before)
            result = self.resolve(value, member, at)
            if not result.faults:
                return _Result(_UNDECIDED) if is_rewritten else result
            rejections.append(result.faults)
        # A later member that rejected only something inside the value might accept what an earlier one made of it.
        if self.may_have_rewritten(value, rewrites_before) and _with_right_shape(rejections[1:], at.path):
            return _Result(_UNDECIDED)
        nearest = _nearest(rejections, at.path)
        return _Result(MISSING, nearest or _wrong(schema, at).faults)

    def resolve_intersection(self, value: Value, schema: Schema, at: _At) -> _Result:
        if not schema.members:
            return _Result(value)
        rewrites_before = self.rewrites
        parts = []
        for member in schema.members:
            if self.may_have_rewritten(value, rewrites_before):
                parts.append(_Result(_UNDECIDED))
            else:
                parts.append(self.resolve(value, member, at._replace(is_part=True)))
        given = [part.value for part in parts if not _is_empty(part.value) and part.value is not _UNDECIDED]
        if not given:
            # For a mapping, schemastery fails here with an error of its own, or not at all.
            return _combine(_UNDECIDED if isinstance(value, dict) else MISSING, parts)
        result = _combine(given[0], parts)
        if not result.faults and not all(_agree(given[0], other) for other in given):
            return _wrong(schema, at)
        return result

    def may_have_rewritten(self, value: Value, rewrites_before: int) -> bool:
        return self.rewrites != rewrites_before and isinstance(value, (dict, list))


def _agree(one: Value, other: Value) -> bool:
    return _js_type(one) is _js_type(other) and (_js_type(one) is dict or same(one, other))


def _default_of(schema: Schema) -> Value:
    return _UNDECIDED if "opaqueDefault" in schema.fields else schema.default


def _fallback(schema: Schema) -> Value:
    """Return what stands in for an empty value. An intersection with no default takes that of its first member."""
    for _ in range(_MAX_DEPTH):
        if schema.type != "intersect" or schema.has_default or not schema.members:
            break
        schema = schema.members[0]
    return _default_of(schema)


def _with_right_shape(rejections: list[tuple[Fault, ...]], path: KeyPath) -> list[tuple[Fault, ...]]:
    """Return the rejections that are only about something inside the value."""
    return [rejection for rejection in rejections if all(fault.path != path for fault in rejection)]


def _nearest(rejections: list[tuple[Fault, ...]], path: KeyPath) -> tuple[Fault, ...]:
    """Return the faults of the member that the value was most likely meant for, or none if it is like no member."""

    def is_wrong_tag(fault: Fault) -> bool:
        """A tag is a key with a constant value, which tells the members apart."""
        is_constant = all(form.type == "const" for form in forms(fault.expected))
        return is_constant and fault.problem is Problem.WRONG_VALUE and len(fault.path) == len(path) + 1

    def distance(rejection: tuple[Fault, ...]) -> tuple[bool, int]:
        has_wrong_tag = any(map(is_wrong_tag, rejection))
        missing_keys = sum(fault.problem is Problem.MISSING for fault in rejection)
        return has_wrong_tag, missing_keys

    candidates = _with_right_shape(rejections, path)
    best = min(candidates, key=distance, default=())
    if len(candidates) < 2:
        return best
    for tag in filter(is_wrong_tag, best):
        same_key = [fault for fault in chain(*candidates) if fault.path == tag.path]
        if len(same_key) == len(candidates):
            # No member has this value of the tag, so name the values of them all.
            expected: list[Schema] = []
            for fault in same_key:
                expected += fault.expected
            return (tag._replace(expected=tuple(expected)),)
    return best


def _resolve_plain(value: Value, schema: Schema, at: _At) -> _Result:
    is_accepted = _accepts(schema, value)
    if is_accepted is None:
        return _Result(_UNDECIDED)
    if is_accepted:
        return _Result(value)
    return _wrong(schema, at)


def _accepts(schema: Schema, value: Value) -> bool | None:
    """Return None if only JavaScript can tell."""
    match schema.type:
        case "any":
            return True
        case "never" | "function" | "object" | "dict" | "array" | "tuple":
            return False
        case "boolean":
            return isinstance(value, bool)
        case "string":
            return _accepts_string(schema, value)
        case "number":
            return _accepts_number(schema, value)
        case "const":
            return _accepts_constant(schema, value)
        case "bitset":
            return _accepts_bit_set(value)
        case "is":
            return _is_instance(value, schema.fields.get("name"))
    return None


def _accepts_string(schema: Schema, value: Value) -> bool | None:
    if not isinstance(value, str):
        return False
    length = len(value.encode("utf-16-le", "surrogatepass")) // 2
    if not _is_within(length, schema):
        return False
    if "pattern" not in schema.fields:
        return True

    import regress

    source, flags = schema.fields["pattern"]
    if length != len(value) and "u" not in flags and "v" not in flags:
        return None  # JavaScript would match each half of such a character.
    try:
        match = regress.Regex(source, flags).find(value)
    except (regress.RegressError, UnicodeError):
        return None
    return match is not None and ("y" not in flags or match.range().start == 0)


def _accepts_number(schema: Schema, value: Value) -> bool | None:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not _is_within(value, schema):
        return False
    step = abs(schema.fields.get("step", 0))
    if not step:
        return True
    if isinstance(value, float) and not math.isfinite(value):
        return False
    start = schema.fields.get("min", 0)
    numbers = (value, start, step)
    if not all(number == 0 or 1e-6 <= abs(number) < 1e9 for number in numbers):
        # Far from 1, only whole numbers come out the same here as in floating point.
        if all(number % 1 == 0 and abs(number) <= 2**52 for number in numbers):
            return (value - start) % step == 0
        return None
    if step % 1 == 0:
        return math.fmod(value - start, step) == 0
    return (Decimal(repr(value)) - Decimal(repr(start))) % Decimal(repr(step)) == 0


def _accepts_constant(schema: Schema, value: Value) -> bool | None:
    wanted = schema.fields.get("value")
    if isinstance(wanted, (dict, list)):
        for _path, leaf in leaves([value, wanted]):
            if _is_empty(leaf) or isinstance(leaf, Js):
                return None  # There, null equals a key that is left out.
    return same(value, wanted)


def _accepts_bit_set(value: Value) -> bool | None:
    if isinstance(value, list) and all(isinstance(item, (str, Js)) for item in value):
        return None
    return _js_type(value) is float


def _is_instance(value: Value, class_name: str | None) -> bool:
    if class_name == "Array":
        return isinstance(value, list)
    return class_name == "Object" and isinstance(value, (dict, list))


def _is_empty(value: Value) -> bool:
    return value is None or value is MISSING


def _js_type(value: Value) -> type:
    """JavaScript has one type for all numbers, and one for lists and mappings."""
    return {int: float, list: dict}.get(type(value), type(value))


def _is_within(number: float, schema: Schema, has_min: bool = True) -> bool:
    # NaN is neither too large nor too small, here as in JavaScript.
    is_too_large = number > schema.fields.get("max", math.inf)
    is_too_small = has_min and number < schema.fields.get("min", -math.inf)
    return not (is_too_large or is_too_small)

"""Judging a value as schemastery does. A fault is certain; what only JavaScript can decide passes."""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Decimal
from enum import Enum, auto
from typing import NamedTuple

from dsh_pm.checks.config.schema import Schema, forms
from dsh_pm.formats.values import MISSING, Js, KeyPath, Value, leaves, lookup, same

_UNDECIDED = Js("")
"""The result of a node that may accept its value or not, and may turn it into anything."""
# A schema that contains itself can fill in its own defaults for ever.
_MAX_DEPTH, _MAX_EMPTY_STEPS = 100, 20_000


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
    """Why the schema rejects the value, with one fault for each place. MISSING stands for no config at all."""
    found = _Checker().resolve(value, schema, _At(())).faults
    return list({fault.path: fault for fault in found}.values())


def _wrong(schema: Schema, at: _At, problem: Problem = Problem.WRONG_VALUE) -> _Result:
    return _Result(MISSING, (Fault(at.path, problem, (schema,)),))


def _verdict(is_right: bool | None, value: Value, schema: Schema, at: _At) -> _Result:
    return _Result(_UNDECIDED) if is_right is None else _Result(value) if is_right else _wrong(schema, at)


def _combined(value: Value, parts: list[_Result]) -> _Result:
    is_open = any(part.value is _UNDECIDED for part in parts)
    return _Result(_UNDECIDED if is_open else value, tuple(fault for part in parts for fault in part.faults))


class _Checker:
    def __init__(self) -> None:
        self.empty_steps = 0
        self.rewrites = 0
        """Transforms and bit sets write their result into the value, and the next member of a union sees that."""
        self.nested: dict[str, Callable[[Value, Schema, _At], _Result]] = {
            "object": self.of_object,
            "dict": self.of_dict,
            "array": self.of_array,
            "tuple": self.of_tuple,
            "union": self.of_union,
            "intersect": self.of_intersection,
            "transform": self.of_transform,
            "lazy": lambda value, schema, at: self.resolve(value, schema.inner, at),
        }

    def resolve(self, value: Value, schema: Schema, at: _At) -> _Result:
        self.empty_steps += is_empty(value)
        if isinstance(value, Js) or at.depth > _MAX_DEPTH or self.empty_steps > _MAX_EMPTY_STEPS:
            return _Result(_UNDECIDED)
        if is_empty(value) and schema.type != "lazy":
            if schema.is_required:
                return _wrong(schema, at, Problem.MISSING)
            if (value := _fallback(schema)) is MISSING or value is _UNDECIDED:
                return _Result(value)
        self.rewrites += schema.type in ("transform", "bitset")
        if resolve_nested := self.nested.get(schema.type):
            result = resolve_nested(value, schema, at._replace(depth=at.depth + 1))
        else:
            result = _verdict(accepts(schema, value), value, schema, at)
        if result.faults and "loose" in schema.fields:
            return _Result(_UNDECIDED if "opaqueDefault" in schema.fields else schema.default)
        return result

    def of_object(self, value: Value, schema: Schema, at: _At) -> _Result:
        if not isinstance(value, dict):
            return _wrong(schema, at)
        return _combined(value, [self.resolve(value.get(k), inner, at.child(k)) for k, inner in schema.keys.items()])

    def of_dict(self, value: Value, schema: Schema, at: _At) -> _Result:
        if not isinstance(value, dict):
            return _wrong(schema, at)
        parts = []
        for key, item in value.items():
            named = self.resolve(key, schema.key, at.child(key)) if schema.key else _Result(key)
            if named.faults and schema.key:
                parts += [] if at.is_part else [_wrong(schema.key, at.child(key), Problem.WRONG_KEY)]
            elif named.value != key:
                parts.append(_Result(_UNDECIDED))
            else:
                parts.append(self.resolve(item, schema.inner, at.child(key)))
        return _combined(value, parts)

    def of_array(self, value: Value, schema: Schema, at: _At) -> _Result:
        if not isinstance(value, list) or not is_within(len(value), schema, has_min=not schema.inner.has_default):
            return _wrong(schema, at)
        return _combined(value, [self.resolve(item, schema.inner, at.child(i)) for i, item in enumerate(value)])

    def of_tuple(self, value: Value, schema: Schema, at: _At) -> _Result:
        if not isinstance(value, list):
            return _wrong(schema, at)
        parts = [self.resolve(lookup(value, (i,)), member, at.child(i)) for i, member in enumerate(schema.members)]
        return _combined(value, parts)

    def of_union(self, value: Value, schema: Schema, at: _At) -> _Result:
        rewrites, rejections = self.rewrites, []
        for member in schema.members:
            is_rewritten = self.rewrites != rewrites and isinstance(value, (dict, list))
            result = self.resolve(value, member, at)
            if not result.faults:
                return _Result(_UNDECIDED) if is_rewritten else result
            rejections.append(result.faults)
        if self.rewrites != rewrites and self.may_be_rewritten(value, rejections, at):
            return _Result(_UNDECIDED)
        return _Result(MISSING, _nearest(rejections, at.path) or _wrong(schema, at).faults)

    @staticmethod
    def may_be_rewritten(value: Value, rejections: list[tuple[Fault, ...]], at: _At) -> bool:
        """Whether a later member was rejected only for something inside the value."""
        is_inside = (all(fault.path != at.path for fault in found) for found in rejections[1:])
        return isinstance(value, (dict, list)) and any(is_inside)

    def of_intersection(self, value: Value, schema: Schema, at: _At) -> _Result:
        rewrites, parts = self.rewrites, []
        for member in schema.members:
            is_rewritten = self.rewrites != rewrites and isinstance(value, (dict, list))
            parts.append(
                _Result(_UNDECIDED) if is_rewritten else self.resolve(value, member, at._replace(is_part=True))
            )
        given = [part.value for part in parts if not is_empty(part.value) and part.value is not _UNDECIDED]
        if not any(part.faults for part in parts) and not all(_agree(given[0], other) for other in given):
            return _wrong(schema, at)
        if not given and parts and isinstance(value, dict):
            parts.append(_Result(_UNDECIDED))  # schemastery fails here with an error of its own, or not at all.
        return _combined(given[0] if given else MISSING if parts else value, parts)

    def of_transform(self, value: Value, schema: Schema, at: _At) -> _Result:
        return _Result(_UNDECIDED, self.resolve(value, schema.inner, at._replace(is_part=True)).faults)


def _agree(one: Value, other: Value) -> bool:
    return js_type(one) is js_type(other) and (js_type(one) is dict or same(one, other))


def _fallback(schema: Schema) -> Value:
    for _ in range(_MAX_DEPTH):
        if schema.type == "intersect" and not schema.has_default and schema.members:
            schema = schema.members[0]
    return _UNDECIDED if "opaqueDefault" in schema.fields else schema.default


def _nearest(rejections: list[tuple[Fault, ...]], path: KeyPath) -> tuple[Fault, ...]:
    """The faults of the member that the value was most likely meant for. None if it has the shape of no member."""

    def is_tag(fault: Fault) -> bool:
        is_constant = all(form.type == "const" for form in forms(fault.expected))
        return is_constant and fault.problem is Problem.WRONG_VALUE and len(fault.path) == len(path) + 1

    shaped = [found for found in rejections if all(fault.path != path for fault in found)]
    if not shaped:
        return ()
    best = min(shaped, key=lambda found: (any(map(is_tag, found)), sum(f.problem is Problem.MISSING for f in found)))
    for tag in filter(is_tag, best):
        # No member has this value of the key that tells them apart, so name what each of them has.
        same_key = [fault for found in shaped for fault in found if fault.path == tag.path]
        if len(same_key) == len(shaped) > 1:
            return (tag._replace(expected=tuple(schema for fault in same_key for schema in fault.expected)),)
    return best


def is_empty(value: Value) -> bool:
    return value is None or value is MISSING


def js_type(value: Value) -> type:
    return {int: float, list: dict}.get(type(value), type(value))


def is_within(number: float, schema: Schema, has_min: bool = True) -> bool:
    fields = schema.fields
    return not (number > fields.get("max", math.inf) or (has_min and number < fields.get("min", -math.inf)))


def _is_string(value: Value, schema: Schema) -> bool | None:
    import regress

    if not isinstance(value, str):
        return False
    length = len(value.encode("utf-16-le", "surrogatepass")) // 2
    if not (fits := is_within(length, schema)) or "pattern" not in schema.fields:
        return fits
    source, flags = schema.fields["pattern"]
    if length != len(value) and not {"u", "v"} & set(flags):
        return None  # JavaScript would match each half of such a character.
    try:
        found = regress.Regex(source, flags).find(value)
    except (regress.RegressError, UnicodeError):
        return None
    return found is not None and ("y" not in flags or found.range().start == 0)


def _is_number(value: Value, schema: Schema) -> bool | None:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or not is_within(value, schema):
        return False
    if not (step := abs(schema.fields.get("step", 0))):
        return True
    start = schema.fields.get("min", 0)
    if value != value or abs(value) == math.inf:
        return False
    if not all(number == 0 or 1e-6 <= abs(number) < 1e9 for number in (value, start, step)):
        # Far from 1, only whole numbers come out the same here as in floating point.
        is_whole = all(number % 1 == 0 and abs(number) <= 2**52 for number in (value, start, step))
        return (value - start) % step == 0 if is_whole else None
    if step % 1 == 0:
        return math.fmod(value - start, step) == 0
    return (Decimal(repr(value)) - Decimal(repr(start))) % Decimal(repr(step)) == 0


def _is_constant(value: Value, schema: Schema) -> bool | None:
    wanted = schema.fields.get("value")
    if isinstance(wanted, (dict, list)) and any(is_empty(x) or isinstance(x, Js) for _, x in leaves([value, wanted])):
        return None  # There, null equals a key that is left out.
    return same(value, wanted)


def _is_bit_set(value: Value, _schema: Schema) -> bool | None:
    if isinstance(value, list):
        return None if all(isinstance(item, (str, Js)) for item in value) else False
    return js_type(value) is float


def _is_instance(value: Value, schema: Schema) -> bool:
    classes = ("Array", "Object") if isinstance(value, list) else ("Object",) if isinstance(value, dict) else ()
    return schema.fields.get("name") in classes


_CHECKS: dict[str, Callable[[Value, Schema], bool | None]] = {
    "any": lambda *_: True,
    "never": lambda *_: False,
    "function": lambda *_: False,
    "boolean": lambda value, _: isinstance(value, bool),
    "string": _is_string,
    "number": _is_number,
    "const": _is_constant,
    "bitset": _is_bit_set,
    "is": _is_instance,
}


def accepts(schema: Schema, value: Value) -> bool | None:
    """None if only JavaScript can tell."""
    return _CHECKS[schema.type](value, schema) if schema.type in _CHECKS else None

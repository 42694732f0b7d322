"""schemastery's checks for the types that hold no other schema."""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Decimal

import regress

from dsh_pm.config.schema import Schema
from dsh_pm.formats.values import MISSING, Js, Value, leaves, same


def is_empty(value: Value) -> bool:
    return value is None or value is MISSING


def js_type(value: Value) -> type:
    return {int: float, list: dict}.get(type(value), type(value))


def is_within(number: float, schema: Schema, has_min: bool = True) -> bool:
    fields = schema.fields
    return not (number > fields.get("max", math.inf) or (has_min and number < fields.get("min", -math.inf)))


def _is_string(value: Value, schema: Schema) -> bool | None:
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

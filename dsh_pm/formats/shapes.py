"""Checking parsed JSON against the type that describes it."""

from __future__ import annotations

from functools import cache
from types import UnionType
from typing import NotRequired, get_args, get_origin, get_type_hints, is_typeddict

from dsh_pm.formats.values import MISSING, Fields, KeyPath, Value


def checked(value: Value, shape: object) -> tuple[Value, list[KeyPath]]:
    """The value without the parts that do not fit the type, and their paths. MISSING if it does not fit at all."""
    faults: list[KeyPath] = []
    return _checked(value, shape, (), faults), faults


def _checked(value: Value, shape: object, path: KeyPath, faults: list[KeyPath]) -> Value:
    if isinstance(value, dict) and is_typeddict(shape):
        return _record(value, shape, path, faults)
    if isinstance(value, dict) and get_origin(shape) is dict:
        items = {key: _checked(item, get_args(shape)[1], (*path, key), faults) for key, item in value.items()}
        return {key: item for key, item in items.items() if item is not MISSING}
    if not _fits(value, shape):
        faults.append(path)
        return MISSING
    return value


def _fits(value: Value, shape: object) -> bool:
    if get_origin(shape) is UnionType:
        return any(not checked(value, choice)[1] for choice in get_args(shape))
    if get_origin(shape) is list:
        return isinstance(value, list) and not any(checked(item, get_args(shape)[0])[1] for item in value)
    return type(value) is shape


def _record(value: Fields, shape: object, path: KeyPath, faults: list[KeyPath]) -> Value:
    """Keys that the type does not know stay, since a later release may have added them."""
    result = dict(value)
    for key, field in _fields(shape).items():
        is_optional = get_origin(field) is NotRequired
        if key in value or not is_optional:
            result[key] = _checked(
                value.get(key, MISSING), get_args(field)[0] if is_optional else field, (*path, key), faults
            )
            if result[key] is MISSING and not is_optional:
                return MISSING
    return {key: item for key, item in result.items() if item is not MISSING}


@cache
def _fields(shape: object) -> dict[str, object]:
    return get_type_hints(shape, include_extras=True)

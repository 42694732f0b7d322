"""The values that YAML and JSON text stand for, and paths into them."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from types import UnionType
from typing import NotRequired, get_args, get_origin, get_type_hints, is_typeddict, overload

from dsh_pm.language import _

Value = object
"""None, bool, int, float, str, Js, or a list or str-keyed dict of values. People write these, so check before use."""

Fields = dict[str, Value]
"""A mapping, such as a row, a patch item or a package.json."""

KeyPath = tuple[str | int, ...]
Splice = tuple[int, int, str]
"""Where a part of a text starts and ends, and what takes its place."""

MAX_BYTES = 8 * 1024 * 1024
MAX_DEPTH = 100


@dataclass(frozen=True)
class Js:
    """A `!!js` expression. It is never evaluated."""

    source: str


class Missing:
    def __repr__(self) -> str:
        return "MISSING"


MISSING = Missing()


class TextError(ValueError):
    """Text that cannot be read, or cannot be edited without changing something else."""

    def __init__(self, cause: str, line: int | None = None, hint: str = "") -> None:
        super().__init__(cause)
        self.line = line
        self.hint = hint


class LimitError(TextError):
    """Text that is past one of dshpm's own limits. Other programs may well read it."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause, line, _("Make the file smaller or simpler."))


def too_large(limit: int = MAX_BYTES) -> LimitError:
    return LimitError(_("it is larger than dshpm's limit of {size} MiB").format(size=limit >> 20))


def too_deep(line: int | None = None) -> LimitError:
    return LimitError(_("it is nested deeper than dshpm's limit of {depth} levels").format(depth=MAX_DEPTH), line)


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """The splices must not overlap."""
    pieces, at = [], 0
    for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [text[at:start], new]
        at = end
    return "".join([*pieces, text[at:]])


def same(a: Value, b: Value) -> bool:
    """Equality as JavaScript has it: true is not 1. NaN equals itself, so that a file can."""
    if a is b:
        return True
    if isinstance(a, dict):
        return isinstance(b, dict) and a.keys() == b.keys() and all(same(v, b[k]) for k, v in a.items())
    if isinstance(a, list):
        return isinstance(b, list) and len(a) == len(b) and all(map(same, a, b))
    return isinstance(a, bool) == isinstance(b, bool) and bool(a == b or (a != a and b != b))


def truthy(value: Value) -> bool:
    return isinstance(value, (list, dict)) or (bool(value) and value == value)


def js_string(value: Value) -> str:
    """What JavaScript makes of a value that is used as a key."""
    if isinstance(value, str):
        return value
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list):
        return ",".join(map(js_string, value))
    if isinstance(value, (dict, Js)):
        return "[object Object]"
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def mapping(value: Value) -> Fields:
    """The value if it is a mapping, else an empty one: for fields that other people wrote."""
    return value if isinstance(value, dict) else {}


def sequence(value: Value) -> list[Value]:
    """The value if it is a list, else an empty one."""
    return value if isinstance(value, list) else []


def mappings(value: Value) -> list[Fields]:
    """The mappings in a list, such as the rows of an insert."""
    return [item for item in sequence(value) if isinstance(item, dict)]


def lookup(value: Value, path: KeyPath) -> Value:
    for step in path:
        if isinstance(value, dict):
            value = value.get(str(step), MISSING)
        elif isinstance(value, list) and isinstance(step, int) and step < len(value):
            value = value[step]
        else:
            return MISSING
    return value


@overload
def assigned(value: Fields, path: KeyPath, new: Value) -> Fields: ...
@overload
def assigned(value: list[Value], path: KeyPath, new: Value) -> list[Value]: ...
@overload
def assigned(value: Value, path: KeyPath, new: Value) -> Value: ...
def assigned(value: Value, path: KeyPath, new: Value) -> Value:
    """A copy with `new` at the path, or without the path if `new` is MISSING. Missing parents are made."""
    if not path:
        return new
    step, rest = path[0], path[1:]
    if value is MISSING or value is None:
        value = [] if isinstance(step, int) else {}
    child = assigned(lookup(value, (step,)), rest, new)
    if isinstance(value, dict):
        return {key: item for key, item in {**value, str(step): child}.items() if item is not MISSING}
    if not isinstance(value, list):
        raise TextError(_("there is no '{key}' inside a single value").format(key=step))
    if not isinstance(step, int) or step > len(value):
        cause = _("'{key}' is not a position in a list of {count}; use 0 to {count}, which appends")
        raise TextError(cause.format(key=step, count=len(value)))
    return [*value[:step], *([] if child is MISSING else [child]), *value[step + 1 :]]


def leaves(value: Value, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Value]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from leaves(item, (*path, key))
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from leaves(item, (*path, index))
    else:
        yield path, value


def map_leaves(value: Value, convert: Callable[[Value], Value]) -> Value:
    """A copy in which each single value has gone through `convert`."""
    if isinstance(value, dict):
        return {key: map_leaves(item, convert) for key, item in value.items()}
    return [map_leaves(item, convert) for item in value] if isinstance(value, list) else convert(value)


def to_json(value: Value) -> Value:
    """Spell what JSON lacks: an expression is {"!!js": source}, an infinite number its name."""
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [to_json(item) for item in value]
    if isinstance(value, float) and value - value != 0:
        return str(value)
    return {"!!js": value.source} if isinstance(value, Js) else value


def from_json(value: Value) -> Value:
    if isinstance(value, dict):
        return Js(value["!!js"]) if "!!js" in value else {key: from_json(item) for key, item in value.items()}
    return [from_json(item) for item in value] if isinstance(value, list) else value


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


def is_utf16(data: bytes) -> bool:
    return data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def to_utf8(data: bytes) -> bytes:
    """Return a user's file as UTF-8 with no byte order mark. Windows PowerShell's > writes UTF-16."""
    if is_utf16(data):
        return data.decode("utf-16", errors="replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def to_text(data: bytes) -> str:
    """Return the text of a user's file, for reading only."""
    return to_utf8(data).decode(errors="replace")

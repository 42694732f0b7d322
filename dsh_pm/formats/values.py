"""The values that YAML and JSON text stand for, paths into them, and the encodings in which users save that text."""

from __future__ import annotations

import codecs
import math
from collections.abc import Callable, Collection, Iterable, Iterator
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
    """Apply splices, which must not overlap. Insertions at the same place keep their order."""
    pieces = []
    done = 0
    for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
        pieces += [text[done:start], new]
        done = end
    pieces.append(text[done:])
    return "".join(pieces)


def same(a: Value, b: Value) -> bool:
    """Compare as JavaScript does, where true is not 1. NaN equals itself, so that a file that holds one can."""
    if a is b:
        return True
    if isinstance(a, dict):
        return isinstance(b, dict) and a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
    if isinstance(a, list):
        return isinstance(b, list) and len(a) == len(b) and all(map(same, a, b))
    if isinstance(a, bool) != isinstance(b, bool):
        return False
    return a == b or (_is_nan(a) and _is_nan(b))


def _is_nan(value: Value) -> bool:
    return isinstance(value, float) and math.isnan(value)


def truthy(value: Value) -> bool:
    """Say whether JavaScript takes the value as true."""
    if isinstance(value, (list, dict)):
        return True
    return bool(value) and not _is_nan(value)


def js_string(value: Value) -> str:
    """Return what JavaScript makes of a value that is used as a key."""
    if isinstance(value, str):
        return value
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):
        return ",".join(map(js_string, value))
    if isinstance(value, (dict, Js)):
        return "[object Object]"
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)


def mapping(value: Value) -> Fields:
    """Return the value if it is a mapping, or else an empty one. This is for fields that other people wrote."""
    return value if isinstance(value, dict) else {}


def sequence(value: Value) -> list[Value]:
    """Return the value if it is a list, or else an empty one."""
    return value if isinstance(value, list) else []


def mappings(value: Value) -> list[Fields]:
    """Return the mappings in a list, such as the rows of an insert."""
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
    """Return a copy with `new` at the path, or without the path if `new` is MISSING. Missing parents are made."""
    if not path:
        return new
    step = path[0]
    if value is MISSING or value is None:
        value = [] if isinstance(step, int) else {}
    child = assigned(lookup(value, (step,)), path[1:], new)
    if isinstance(value, dict):
        return without_missing({**value, str(step): child})
    if not isinstance(value, list):
        raise TextError(_("there is no '{key}' inside a single value").format(key=step))
    if not isinstance(step, int) or step > len(value):
        cause = _("'{key}' is not a position in a list of {count}; positions start at 0, and {count} appends")
        raise TextError(cause.format(key=step, count=len(value)))
    if child is MISSING:
        return value[:step] + value[step + 1 :]
    return [*value[:step], child, *value[step + 1 :]]


def without_missing(fields: Fields) -> Fields:
    return {key: value for key, value in fields.items() if value is not MISSING}


def leaves(value: Value, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Value]]:
    if isinstance(value, dict) and value:
        for key, item in value.items():
            yield from leaves(item, (*path, key))
    elif isinstance(value, list) and value:
        for index, item in enumerate(value):
            yield from leaves(item, (*path, index))
    else:
        yield path, value


def differing_paths(a: Value, b: Value, whole_lists: bool = False, path: KeyPath = ()) -> Iterator[KeyPath]:
    """Yield the paths at which two values differ. With `whole_lists`, a list that changes its length is one value."""
    if same(a, b):
        return
    steps: Collection[str | int] = ()
    if isinstance(a, (dict, Missing)) and isinstance(b, (dict, Missing)):
        steps = mapping(a) | mapping(b)
    elif isinstance(a, (list, Missing)) and isinstance(b, (list, Missing)):
        shorter, longer = sorted([len(sequence(a)), len(sequence(b))])
        if shorter == longer or not whole_lists:
            steps = range(longer)
    if not steps:
        yield path
    for step in steps:
        yield from differing_paths(lookup(a, (step,)), lookup(b, (step,)), whole_lists, (*path, step))


def map_leaves(value: Value, convert: Callable[[Value], Value]) -> Value:
    """Return a copy in which every single value has gone through `convert`."""
    if isinstance(value, dict):
        return {key: map_leaves(item, convert) for key, item in value.items()}
    if isinstance(value, list):
        return [map_leaves(item, convert) for item in value]
    return convert(value)


def to_json(value: Value) -> Value:
    """Spell what JSON lacks: an expression is {"!!js": source}, an infinite number its name."""
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [to_json(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, Js):
        return {"!!js": value.source}
    return value


def from_json(value: Value) -> Value:
    if isinstance(value, list):
        return [from_json(item) for item in value]
    if not isinstance(value, dict):
        return value
    if isinstance(value.get("!!js"), str):
        return Js(value["!!js"])
    return {key: from_json(item) for key, item in value.items()}


def checked(value: Value, shape: object) -> tuple[Value, list[KeyPath]]:
    """Return the value without the parts that do not fit the type, and their paths. It is MISSING if nothing fits."""
    faults: list[KeyPath] = []
    return _checked(value, shape, (), faults), faults


def _checked(value: Value, shape: object, path: KeyPath, faults: list[KeyPath]) -> Value:
    if isinstance(value, dict) and is_typeddict(shape):
        return _checked_record(value, shape, path, faults)
    if isinstance(value, dict) and get_origin(shape) is dict:
        _key_shape, item_shape = get_args(shape)
        fields = {}
        for key, item in value.items():
            fields[key] = _checked(item, item_shape, (*path, key), faults)
        return without_missing(fields)
    if get_origin(shape) is UnionType:
        fits = any(_fits(value, choice) for choice in get_args(shape))
    elif get_origin(shape) is list:
        fits = isinstance(value, list) and all(_fits(item, get_args(shape)[0]) for item in value)
    else:
        fits = type(value) is shape
    if not fits:
        faults.append(path)
        return MISSING
    return value


def _fits(value: Value, shape: object) -> bool:
    _fitting, faults = checked(value, shape)
    return not faults


def _checked_record(value: Fields, shape: object, path: KeyPath, faults: list[KeyPath]) -> Value:
    """Check the fields of a TypedDict. Keys that it does not know stay, since a later release may have added them."""
    record = dict(value)
    for key, field_shape in _fields(shape).items():
        if get_origin(field_shape) is not NotRequired:
            record[key] = _checked(value.get(key, MISSING), field_shape, (*path, key), faults)
            if record[key] is MISSING:
                return MISSING
        elif key in value:
            record[key] = _checked(value[key], get_args(field_shape)[0], (*path, key), faults)
    return without_missing(record)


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

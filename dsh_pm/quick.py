"""A `dataclass` that is quick to define.

The standard one compiles up to six methods for each class, which was a sixth of a quick command. These classes share
their methods. They are still dataclasses, so `field`, `replace` and `asdict` work, and type checkers see no difference.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import MISSING, Field, FrozenInstanceError
from typing import TYPE_CHECKING, NoReturn

__all__ = ["dataclass"]


def _dataclass(cls: type | None = None, /, *, frozen: bool = False, eq: bool = True, kw_only: bool = False) -> object:
    def decorate(cls: type) -> type:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Or one would be made from the signature.
        fields = dataclasses.fields(dataclasses.dataclass(init=False, repr=False, eq=False, kw_only=kw_only)(cls))
        methods: dict[str, object] = {"__init__": _initializer(cls, fields), "__repr__": _repr}
        methods |= {"__setattr__": _refuse, "__delattr__": _refuse} if frozen else {}
        methods |= _comparisons([each.name for each in fields if each.compare], frozen) if eq else {}
        for name in methods.keys() - vars(cls).keys():
            setattr(cls, name, methods[name])
        return cls

    return decorate(cls) if cls else decorate


def _initializer(cls: type, fields: tuple[Field[object], ...]) -> Callable[..., None]:
    names = {each.name for each in fields if each.init}
    positional = [each.name for each in fields if each.init and not each.kw_only]
    defaults = {each.name: each.default for each in fields if each.default is not MISSING}
    factories = [(each.name, each.default_factory) for each in fields if each.default_factory is not MISSING]
    finish = getattr(cls, "__post_init__", None)

    def initialize(self: object, /, *values: object, **named: object) -> None:
        given = dict(zip(positional, values, strict=False), **named)
        own = vars(self)
        own |= defaults
        for name, make in factories:
            if name not in given:
                own[name] = make()
        own |= given
        if len(given) < len(values) + len(named) or not given.keys() <= names <= own.keys():
            raise TypeError(f"{cls.__name__} takes {sorted(names)}, not {len(values)} values and {sorted(named)}")
        if finish:
            finish(self)

    return initialize


def _comparisons(names: list[str], is_hashable: bool) -> dict[str, object]:
    def key(self: object) -> tuple[object, ...]:
        return tuple(map(vars(self).__getitem__, names))

    def equals(self: object, other: object) -> object:
        return key(self) == key(other) if type(other) is type(self) else NotImplemented

    return {"__eq__": equals, "__hash__": (lambda self: hash(key(self))) if is_hashable else None}


def _repr(self: object) -> str:
    fields: dict[str, Field[object]] = vars(type(self))["__dataclass_fields__"]
    shown = (f"{name}={getattr(self, name)!r}" for name, each in fields.items() if each.repr)
    return f"{type(self).__qualname__}({', '.join(shown)})"


def _refuse(self: object, name: str, value: object = None) -> NoReturn:
    raise FrozenInstanceError(f"cannot change the field {name!r}")


if TYPE_CHECKING:
    from dataclasses import dataclass
else:
    dataclass = _dataclass

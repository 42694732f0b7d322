"""The part of Python's dataclasses that dshpm uses, without their cost at start-up.

Python's module loads `inspect`, and compiles the methods of each class. msgspec loads slowly too.
Here all classes share the same methods. A type checker sees Python's module, so the two can be swapped by an import.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

__all__ = ["dataclass", "field", "replace"]

_REQUIRED = object()


class _Field:
    def __init__(
        self, *, default: object = _REQUIRED, default_factory: Callable[[], object] | None = None, compare: bool = True
    ) -> None:
        self.default, self.default_factory, self.compare = default, default_factory, compare


class _Fields:
    """Those of one class, after those of its base."""

    def __init__(self, cls: type, kw_only: bool) -> None:
        base: _Fields | None = getattr(cls, "_dataclass", None)
        own = {name: vars(cls).get(name, _REQUIRED) for name in cls.__annotations__}
        self.by_name: dict[str, _Field] = {
            **(base.by_name if base else {}),
            **{name: each if isinstance(each, _Field) else _Field(default=each) for name, each in own.items()},
        }
        self.positional: tuple[str, ...] = (*(base.positional if base else ()), *(() if kw_only else own))
        self.defaults = {name: each.default for name, each in self.by_name.items() if each.default is not _REQUIRED}
        self.factories = {name: each.default_factory for name, each in self.by_name.items() if each.default_factory}
        self.compared = [name for name, each in self.by_name.items() if each.compare]


def _init(self: Any, /, *values: object, **named: object) -> None:
    fields: _Fields = self._dataclass
    given, state = dict(zip(fields.positional, values, strict=False), **named), vars(self)
    state.update(fields.defaults, **given)
    for name, make in fields.factories.items():
        if name not in given:
            state[name] = make()
    if len(given) != len(values) + len(named) or state.keys() != fields.by_name.keys():
        raise TypeError(f"{type(self).__name__} takes {', '.join(fields.by_name)}")
    if hasattr(self, "__post_init__"):
        self.__post_init__()


def _compared(self: Any) -> tuple[object, ...]:
    return tuple(map(vars(self).get, self._dataclass.compared))


def _equals(self: object, other: object) -> object:
    return _compared(self) == _compared(other) if type(self) is type(other) else NotImplemented


def _hash(self: object) -> int:
    return hash(_compared(self))


def _repr(self: Any) -> str:
    return f"{type(self).__name__}({', '.join(f'{name}={vars(self)[name]!r}' for name in self._dataclass.by_name)})"


def _refuse(self: object, name: str, *_value: object) -> None:
    raise AttributeError(f"{type(self).__name__} is frozen, so '{name}' cannot change")


def _dataclass(
    cls: type | None = None, /, *, frozen: bool = False, eq: bool = True, repr: bool = True, kw_only: bool = False
) -> object:
    def decorate(cls: type) -> type:
        fields = _Fields(cls, kw_only)
        parts = {
            "_dataclass": fields,
            "__init__": _init,
            "__match_args__": fields.positional,
            **({"__eq__": _equals, "__hash__": _hash if frozen else None} if eq else {}),
            **({"__setattr__": _refuse, "__delattr__": _refuse} if frozen else {}),
            **({"__repr__": _repr} if repr else {}),
        }
        for name in parts.keys() - vars(cls).keys():
            setattr(cls, name, parts[name])
        return cls

    return decorate(cls) if cls else decorate


def _replace(value: Any, /, **changes: object) -> object:
    return type(value)(**{name: vars(value)[name] for name in value._dataclass.by_name} | changes)


if TYPE_CHECKING:
    from dataclasses import dataclass, field, replace
else:
    dataclass, field, replace = _dataclass, _Field, _replace

"""What DSH makes of a row's module: its default export if it has one, and else the module itself, is the plugin."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dsh_pm.analysis.link import Binding, Format, Linker, Lookup, Module
from dsh_pm.analysis.resolve import File, Target
from dsh_pm.analysis.surface import NAMESPACE, Kind, Shape
from dsh_pm.dataclasses import dataclass
from dsh_pm.diagnostics import loading as codes
from dsh_pm.diagnostics.finding import Finding, Place

_MAX_HOPS = 10
_MAX_STARTS = 4
_NO_FUNCTION = (Kind.DATA, Kind.TEXT, Kind.NULL)


@dataclass(frozen=True)
class Entry:
    """What is certain about the plugin that a module exports."""

    fault: Finding | None = None
    awaited: tuple[tuple[str, Place], ...] = ()
    provided: tuple[tuple[str, Place], ...] = ()


class _Value(NamedTuple):
    module: Module
    shape: Shape

    def names(self, kind: Kind) -> tuple[tuple[str, Place], ...]:
        names = self.shape.names if self.shape.kind is kind else ()
        return tuple((name, self.module.place(self.shape.line)) for name in names)


def read_entry(linker: Linker, file: File) -> Entry:
    if linker.lookup(file, "default") is Lookup.MISSING:
        return _of_namespace(linker, file)
    value = _exported(linker, file, "default")
    if value is None:
        return Entry()
    module, shape = value
    if shape.kind is Kind.NULL and linker.module(file).format is Format.MODULE:
        return _of_namespace(linker, file)
    if shape.kind is Kind.IMPORTED:
        target = linker.target(module, shape.names[0])
        return _of_namespace(linker, target) if isinstance(target, File) else Entry()
    if shape.kind in _NO_FUNCTION:
        kind = codes.DEFAULT_NOT_A_PLUGIN if linker.module(file).format is Format.MODULE else codes.ENTRY_NOT_A_PLUGIN
        return Entry(kind(importer=file, at=module.place(shape.line)))
    inject = _behind(linker, module, shape.inject)
    config = _behind(linker, module, shape.config)
    return _of_plugin(linker, file, value, inject, config)


def _of_namespace(linker: Linker, file: File) -> Entry:
    apply = _exported(linker, file, "apply")
    if linker.lookup(file, "apply") is Lookup.MISSING or (apply and apply.shape.kind in _NO_FUNCTION):
        return Entry(codes.ENTRY_NOT_A_PLUGIN(importer=file, at=linker.module(file).place(1)))
    return _of_plugin(linker, file, apply, _exported(linker, file, "inject"), _exported(linker, file, "Config"))


def _of_plugin(linker: Linker, file: File, apply: _Value | None, inject: _Value | None, config: _Value | None) -> Entry:
    if inject and inject.shape.kind is Kind.TEXT:
        return Entry(codes.INJECT_NOT_A_LIST(importer=file, at=inject.module.place(inject.shape.line)))
    if config and config.shape.kind is Kind.DATA and "~standard" not in config.shape.names:
        return Entry(codes.CONFIG_NOT_A_SCHEMA(importer=file, at=config.module.place(config.shape.line)))
    awaited: list[tuple[str, Place]] = []
    if inject and inject.shape.kind is Kind.DATA:
        awaited += inject.names(Kind.DATA)
        for item in _imported(linker, inject):
            awaited += [*item.names(Kind.TEXT), *item.names(Kind.DATA)]
    return Entry(None, tuple(awaited), tuple(_provided(linker, apply)))


def _imported(linker: Linker, value: _Value) -> Iterator[_Value]:
    for specifier, name in value.shape.imported:
        exported = _exported(linker, linker.target(value.module, specifier), name)
        if exported:
            yield exported


def _provided(linker: Linker, plugin: _Value | None, hops: int = 0) -> Iterator[tuple[str, Place]]:
    if plugin and hops < _MAX_STARTS:
        yield from plugin.names(Kind.PLUGIN)
        for started in _imported(linker, plugin):
            yield from _provided(linker, started, hops + 1)


def _exported(linker: Linker, target: Target, name: str, hops: int = 0) -> _Value | None:
    binding = linker.lookup(target, name)
    if not isinstance(binding, Binding) or not isinstance(binding.module, Module):
        return None
    module = binding.module
    if module.format is Format.MODULE:
        return _behind(linker, module, module.surface.exports.get(binding.name), hops)
    if binding.name == "default":
        return _behind(linker, module, module.surface.commonjs_value, hops)
    return None


def _behind(linker: Linker, module: Module, shape: Shape | None, hops: int = 0) -> _Value | None:
    """Follow an imported value to its declaration. A whole module stays as it is."""
    if shape is None or hops > _MAX_HOPS:
        return None
    if shape.kind is not Kind.IMPORTED or shape.names[1] == NAMESPACE:
        return _Value(module, shape)
    target = linker.target(module, shape.names[0])
    if module.format is Format.COMMONJS and isinstance(target, File) and linker.module(target).format is Format.MODULE:
        # `require` gives the namespace of an ES module, not its default export.
        return None
    return _exported(linker, target, shape.names[1], hops + 1)

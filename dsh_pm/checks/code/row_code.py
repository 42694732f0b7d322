"""The code behind each row of a profile."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from dsh_pm.checks.code import resolve
from dsh_pm.checks.code.link import Binding, Format, Linker, Lookup, Module
from dsh_pm.checks.code.resolve import BuiltIn, File, HostModule, Opaque, Target
from dsh_pm.checks.code.surface import NAMESPACE, Kind, Shape
from dsh_pm.diagnostics import general, plugin_codes
from dsh_pm.diagnostics.finding import WARNING, Finding, Place
from dsh_pm.diagnostics.plugin_codes import ENTRY_NOT_A_PLUGIN, MODULE_MISSING
from dsh_pm.profile import modules
from dsh_pm.profile.compose import Row
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package

_MAX_FAULTS = 5

_MAX_HOPS = 10
_MAX_STARTS = 4
_NO_FUNCTION = (Kind.DATA, Kind.TEXT, Kind.NULL)

ROW_FILE_MISSING = MODULE_MISSING.variant("there is no file {module}", "This DSH looks for it from {folder}.")
ROW_PACKAGE_MISSING = MODULE_MISSING.variant(
    "{name} is not installed and does not come with {host}", "Run 'dshpm add {name}', or remove the row."
)
ROW_DEPENDENCY_MISSING = ROW_PACKAGE_MISSING.variant(ROW_PACKAGE_MISSING.message, "Run 'dshpm doctor --fix'.")
ROW_PACKAGE_OUT_OF_REACH = MODULE_MISSING.variant(
    "{name} is installed only for {bundle}, and {host} looks for it from the profile", "Run 'dshpm add {name}'."
)
ROW_IS_ADDRESS = MODULE_MISSING.variant(
    "{module} is neither the name of a package nor a path", "Install it with 'dshpm add', and use its package name."
)
ROW_BUILT_IN_UNKNOWN = MODULE_MISSING.variant(
    "{module} is neither cordis:group nor cordis:include", "Check the name, or run 'dshpm doctor --boot'.", WARNING
)
DEFAULT_NOT_A_PLUGIN = general.NOT_A_PLUGIN.variant(
    "the default export of {importer} is not a function and has no function 'apply', so it is not a plugin",
    ENTRY_NOT_A_PLUGIN.hint,
)
CONFIG_NOT_A_SCHEMA = general.NOT_A_PLUGIN.variant(
    "the 'Config' of {importer} is plain data, and DSH needs a schema there",
    "It must be made with @deepseek-ai/schemastery. Tell the plugin's author.",
)
INJECT_NOT_A_LIST = general.NOT_A_PLUGIN.variant(
    "the 'inject' of {importer} is not a list of services", "Write it as ['name'], or tell the plugin's author."
)


@dataclass(frozen=True)
class Entry:
    """What is certain about the plugin that a module exports."""

    fault: Finding | None = None
    awaited: tuple[tuple[str, Place], ...] = ()
    provided: tuple[tuple[str, Place], ...] = ()


@dataclass(frozen=True)
class RowCode:
    target: Target
    findings: tuple[Finding, ...] = ()
    """Why it will not load, and what could not be read. One with no place is about the row itself."""
    entry: Entry = Entry()

    @property
    def package(self) -> Package | None:
        return self.target.package if isinstance(self.target, File) else None

    @property
    def loads(self) -> bool:
        return not any(finding.is_error for finding in self.findings)


@dataclass(frozen=True)
class Provisions:
    """What a row may provide, wherever in its code and under whatever condition."""

    names: dict[str, Place]
    is_open: bool
    """It may provide others too."""


class Code:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.linker = Linker(profile)
        self._rows: dict[tuple[str, str, Path | None], RowCode] = {}

    def of(self, row: Row, base: Path | None = None) -> RowCode:
        """`base` is the folder that `./x` starts from, where that is not the one of the row's layer."""
        key = _key(row, base)
        if key not in self._rows:
            self.read_all([row], base)
        return self._rows[key]

    def by_row(self, rows: Iterable[Row], base: Path | None = None) -> dict[Row, RowCode]:
        return {row: self.of(row, base) for row in rows}

    def read_all(self, rows: Iterable[Row], base: Path | None = None) -> None:
        """Rows that are read together share one start of Node."""
        targets = {}
        for row in rows:
            key = _key(row, base)
            if key not in self._rows:
                targets[key] = self._target(row, base)
        graphs = [self.linker.graph(target) for target in targets.values() if isinstance(target, File)]
        self.linker.compile(*graphs)
        for key, target in targets.items():
            self._rows[key] = self._read(target)

    def provisions(self, code: RowCode, with_lazy: bool) -> Provisions:
        if not isinstance(code.target, File):
            return Provisions({}, isinstance(code.target, Opaque) and code.target.is_plugin_code)
        places: dict[str, Place] = {}
        is_open = False
        for module in self.linker.graph(code.target, with_lazy):
            for name, line in module.surface.services:
                if name is None:
                    is_open = True
                elif name and name not in places:
                    places[name] = module.place(line)
            for target in self.linker.targets(module):
                if isinstance(target, Opaque) and target.is_plugin_code:
                    is_open = True
        return Provisions(places, is_open)

    def save(self) -> None:
        self.linker.store.save()

    def _read(self, target: Target) -> RowCode:
        if isinstance(target, File):
            findings = _most_important(self.linker.findings(target))
            plugin = read_entry(self.linker, target)
            is_broken = any(finding.is_error for finding in findings)
            if plugin.fault and not is_broken:
                findings += (plugin.fault,)
            return RowCode(target, findings, plugin)
        if isinstance(target, HostModule):
            names = self._profile.host.surface.export_names(target.specifier)
            if names is not None and names.isdisjoint(("apply", "default")):
                return RowCode(target, (plugin_codes.ENTRY_NOT_A_PLUGIN(importer=target.specifier),))
        if isinstance(target, Finding):
            return RowCode(target, (target,))
        return RowCode(target)

    def _target(self, row: Row, base: Path | None) -> Target:
        profile = self._profile
        resolver = self.linker.resolver
        module = str(row.module)
        bundle = row.origin.layer.package
        if modules.is_path(module):
            return self._file(row, module, base or self._base(row))
        if module.startswith(("cordis:", "data:")) or not module:
            return _of_loader(module)
        other = resolver.without_package(module, module)
        if other:
            if isinstance(other, BuiltIn):
                return plugin_codes.ENTRY_NOT_A_PLUGIN(importer=module)
            return ROW_IS_ADDRESS(module=module)
        name, subpath = modules.split(module) or (module, ".")
        package = profile.packages.get(name)
        if package and package.file.error:
            return plugin_codes.MANIFEST_UNREADABLE(name=name, cause=package.file.error, at=package.file.place())
        target = resolver.from_profile(module, name, subpath)
        if target:
            return target
        if bundle and (own := profile.packages.dependency(bundle, name)):
            if profile.host.abilities.resolves_from_bundle:
                return resolver.in_package(own, subpath)
            return ROW_PACKAGE_OUT_OF_REACH(name=name, bundle=bundle.name, host=profile.host)
        can_be_fixed = name in profile.manifest.specs or profile.packages.moved_away(name)
        kind = ROW_DEPENDENCY_MISSING if can_be_fixed else ROW_PACKAGE_MISSING
        return resolve.with_last_host(kind(name=name, host=profile.host), lambda surface: surface.has_package(name))

    def _file(self, row: Row, module: str, base: Path) -> Target:
        layer = row.origin.layer
        path = modules.to_path(module, base)
        if self._profile.packages.is_pending(layer.name):
            return Opaque(is_plugin_code=True)
        holder = layer.package if layer.package and path.is_relative_to(layer.package.root) else None
        file = self.linker.resolver.file(str(path), holder)
        return file or replace(ROW_FILE_MISSING(module=module, folder=base), absent=path)

    def _base(self, row: Row) -> Path:
        layer = row.origin.layer
        if not (layer.file and self._profile.host.abilities.resolves_from_patch_file):
            return self._profile.layout.folder
        file = Path(layer.file.path)
        if layer.package and layer.package.is_staged:
            file = layer.package.root / file.relative_to(layer.name)
        return file.parent


def _of_loader(module: str) -> Target:
    """The loader's own modules. A later DSH, or a plugin, may add to them."""
    if module.startswith("cordis:") and module not in ("cordis:include", "cordis:group"):
        return ROW_BUILT_IN_UNKNOWN(module=module)
    return Opaque(is_plugin_code=module == "cordis:include")


def _key(row: Row, base: Path | None) -> tuple[str, str, Path | None]:
    return row.origin.layer.name, str(row.module), base


@lru_cache(maxsize=4)
def of_profile(profile: Profile) -> Code:
    return Code(profile)


def _most_important(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The first few errors, each cause once; or, without any, one doubt of each kind."""
    first: dict[str, Finding] = {}
    for finding in findings:
        first.setdefault(finding.message if finding.is_error else finding.code, finding)
    errors = [finding for finding in first.values() if finding.is_error]
    return tuple(errors[:_MAX_FAULTS] or first.values())


class _Value(NamedTuple):
    module: Module
    shape: Shape

    def names(self, kind: Kind) -> tuple[tuple[str, Place], ...]:
        if self.shape.kind is not kind:
            return ()
        return tuple((name, self.module.place(self.shape.line)) for name in self.shape.names)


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
        kind = DEFAULT_NOT_A_PLUGIN if linker.module(file).format is Format.MODULE else plugin_codes.ENTRY_NOT_A_PLUGIN
        return Entry(kind(importer=file, at=module.place(shape.line)))
    inject = _behind(linker, module, shape.inject)
    config = _behind(linker, module, shape.config)
    return _of_plugin(linker, file, value, inject, config)


def _of_namespace(linker: Linker, file: File) -> Entry:
    apply = _exported(linker, file, "apply")
    if linker.lookup(file, "apply") is Lookup.MISSING or (apply and apply.shape.kind in _NO_FUNCTION):
        return Entry(plugin_codes.ENTRY_NOT_A_PLUGIN(importer=file, at=linker.module(file).place(1)))
    return _of_plugin(linker, file, apply, _exported(linker, file, "inject"), _exported(linker, file, "Config"))


def _of_plugin(linker: Linker, file: File, apply: _Value | None, inject: _Value | None, config: _Value | None) -> Entry:
    if inject and inject.shape.kind is Kind.TEXT:
        return Entry(INJECT_NOT_A_LIST(importer=file, at=inject.module.place(inject.shape.line)))
    if config and config.shape.kind is Kind.DATA and "~standard" not in config.shape.names:
        return Entry(CONFIG_NOT_A_SCHEMA(importer=file, at=config.module.place(config.shape.line)))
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

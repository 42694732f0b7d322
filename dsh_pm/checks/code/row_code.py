"""Reading the code behind each row of a profile, and the plain facts that the rules get from it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from dsh_pm.checks.code import resolve
from dsh_pm.checks.code.link import Binding, Format, Linker, Lookup, Module
from dsh_pm.checks.code.resolve import File, HostModule, Opaque, Target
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
ROW_HAND_COPY_MISSING = ROW_PACKAGE_MISSING.variant(
    ROW_PACKAGE_MISSING.message, "It was copied in by hand, so copy it in again, or remove the row."
)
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
class RowCode:
    """What reading found in the module of one row."""

    findings: tuple[Finding, ...] = ()
    """Why it will not load, and what could not be read. One with no place is about the row itself."""
    entry: Module | None = None
    """None unless the module is a file that was read."""
    awaited: dict[str, Place | None] = field(default_factory=dict)
    provided: dict[str, Place | None] = field(default_factory=dict)
    """The services that it always provides."""
    may_provide: frozenset[str] = frozenset()
    """The services that it names anywhere in its code, under whatever condition."""
    may_provide_others: bool = False
    is_unread: bool = False
    """It is plugin code whose files are not there to be read yet."""

    @property
    def package(self) -> Package | None:
        return self.entry.file.package if self.entry else None

    @property
    def loads(self) -> bool:
        return not any(finding.is_error for finding in self.findings)


@dataclass(frozen=True)
class Code:
    """What reading found in a tree of rows. The rules judge these facts, and open no file of a plugin's code."""

    rows: list[Row]
    running: dict[Row, RowCode]
    """The rows that may be on, and are not DSH's own."""
    switched_off: list[tuple[str, frozenset[str]]] = field(default_factory=list)
    """Each row or plugin that is off, with the services that it may provide. They are read only if one is missing."""
    scripts: dict[Package, Module] = field(default_factory=dict)
    """The browser parts that are in the page, or could be."""
    script_faults: dict[Package, list[Finding]] = field(default_factory=dict)
    """The syntax errors of those that are in the page."""
    presets: dict[str, Code] = field(default_factory=dict)
    """By a preset's id, the tree with that preset's rows added."""
    forced: dict[str, list[Finding]] = field(default_factory=dict)
    """For each package that DSH skips for its version range, the faults that it would have if it ran."""


class Reader:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self.linker = Linker(profile)
        self._known: dict[tuple[Target, bool], RowCode] = {}

    def read(self, rows: Iterable[Row], base: Path | None, with_lazy: bool) -> dict[Row, RowCode]:
        """Read the rows together, so that they share one start of Node.

        `base` is the folder that `./x` starts from, where that is not the one of the row's layer. With `with_lazy`, the
        files that load only later are searched for services too.
        """
        targets = {row: self._target(row, base) for row in rows}
        new = [target for target in dict.fromkeys(targets.values()) if (target, with_lazy) not in self._known]
        self.linker.compile([self.linker.graph(target) for target in new if isinstance(target, File)])
        for target in new:
            self._known[target, with_lazy] = self.read_target(target, with_lazy)
        return {row: self._known[target, with_lazy] for row, target in targets.items()}

    def read_target(self, target: Target, with_lazy: bool = False) -> RowCode:
        if isinstance(target, File):
            return self._read_file(target, with_lazy)
        if isinstance(target, HostModule):
            return self._read_table(target.specifier)
        if isinstance(target, Finding):
            return RowCode((target,))
        is_unread = isinstance(target, Opaque) and target.is_plugin_code
        return RowCode(may_provide_others=is_unread, is_unread=is_unread)

    def _read_table(self, specifier: str) -> RowCode:
        surface = self._profile.host.surface
        names = surface.export_names(specifier)
        findings = []
        if names is not None and names.isdisjoint(("apply", "default")):
            findings.append(ENTRY_NOT_A_PLUGIN(importer=specifier))
        provided = surface.provided_by(specifier)
        return RowCode(
            tuple(findings),
            awaited=dict.fromkeys(sorted(surface.awaited_by(specifier) or ())),
            provided=dict.fromkeys(provided or ()),
            may_provide=provided or frozenset(),
            may_provide_others=provided is None,
        )

    def _read_file(self, file: File, with_lazy: bool) -> RowCode:
        linker = self.linker
        names: set[str | None] = set()
        for module in linker.graph(file, with_lazy):
            names.update(module.surface.services)
            if Opaque(is_plugin_code=True) in linker.targets(module):
                names.add(None)
        code = RowCode(
            _most_important(linker.findings(file)),
            linker.module(file),
            may_provide=frozenset(filter(None, names)),
            may_provide_others=None in names,
        )
        plugin = _read_plugin(linker, file)
        if not isinstance(plugin, Finding):
            return replace(code, awaited=plugin.awaited, provided=plugin.provided)
        if code.loads:
            return replace(code, findings=(*code.findings, plugin))
        return code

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
        if isinstance(other, HostModule):
            return ENTRY_NOT_A_PLUGIN(importer=module)
        if other:
            return ROW_IS_ADDRESS(module=module)
        name, subpath = modules.split(module) or (module, ".")
        package = profile.packages.get(name)
        if package and package.file.error:
            return plugin_codes.MANIFEST_UNREADABLE(name=name, cause=package.file.error, at=package.file.place())
        target = resolver.from_profile(module)
        if target:
            return target
        if bundle and (own := profile.packages.dependency(bundle, name)):
            if profile.host.abilities.resolves_from_bundle:
                return resolver.in_package(own, subpath)
            return ROW_PACKAGE_OUT_OF_REACH(name=name, bundle=bundle.name, host=profile.host)
        return self._missing_package(name)

    def _missing_package(self, name: str) -> Finding:
        from dsh_pm.profile import states

        profile = self._profile
        kind = ROW_PACKAGE_MISSING
        if name in profile.manifest.specs or profile.packages.moved_away(name):
            kind = ROW_DEPENDENCY_MISSING
        elif states.last_hand_copy(profile.layout, name):
            kind = ROW_HAND_COPY_MISSING  # The package of that name in a registry is a stranger's.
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

    @property
    def at(self) -> Place:
        return self.module.place(self.shape.line)

    def names(self, *kinds: Kind) -> dict[str, Place | None]:
        return dict.fromkeys(self.shape.names, self.at) if self.shape.kind in kinds else {}


def _read_plugin(linker: Linker, file: File) -> RowCode | Finding:
    """Return the services of the plugin that a module exports, or why that is no plugin."""
    if linker.lookup(file, "default") is Lookup.MISSING:
        return _of_namespace(linker, file)
    value = _exported(linker, file, "default")
    if value is None:
        return RowCode()
    module, shape = value
    is_module = linker.module(file).format is Format.MODULE
    if shape.kind is Kind.NULL and is_module:
        return _of_namespace(linker, file)
    if shape.kind is Kind.IMPORTED:
        target = linker.target(module, shape.names[0])
        return _of_namespace(linker, target) if isinstance(target, File) else RowCode()
    if shape.kind in _NO_FUNCTION:
        diagnostic = DEFAULT_NOT_A_PLUGIN if is_module else ENTRY_NOT_A_PLUGIN
        return diagnostic(importer=file, at=value.at)
    return _of_plugin(linker, file, value, _behind(linker, module, shape.inject), _behind(linker, module, shape.config))


def _of_namespace(linker: Linker, file: File) -> RowCode | Finding:
    apply = _exported(linker, file, "apply")
    if linker.lookup(file, "apply") is Lookup.MISSING or (apply and apply.shape.kind in _NO_FUNCTION):
        return ENTRY_NOT_A_PLUGIN(importer=file, at=linker.module(file).place(1))
    return _of_plugin(linker, file, apply, _exported(linker, file, "inject"), _exported(linker, file, "Config"))


def _of_plugin(
    linker: Linker, file: File, apply: _Value | None, inject: _Value | None, config: _Value | None
) -> RowCode | Finding:
    if inject and inject.shape.kind is Kind.TEXT:
        return INJECT_NOT_A_LIST(importer=file, at=inject.at)
    if config and config.shape.kind is Kind.DATA and "~standard" not in config.shape.names:
        return CONFIG_NOT_A_SCHEMA(importer=file, at=config.at)
    awaited = {}
    if inject and inject.shape.kind is Kind.DATA:
        for item in (inject, *_imported(linker, inject)):
            awaited.update(item.names(Kind.TEXT, Kind.DATA))
    return RowCode(awaited=awaited, provided=_provided(linker, apply))


def _imported(linker: Linker, value: _Value) -> Iterator[_Value]:
    for specifier, name in value.shape.imported:
        exported = _exported(linker, linker.target(value.module, specifier), name)
        if exported:
            yield exported


def _provided(linker: Linker, plugin: _Value | None, hops: int = 0) -> dict[str, Place | None]:
    if plugin is None or hops == _MAX_STARTS:
        return {}
    provided = plugin.names(Kind.PLUGIN)
    for started in _imported(linker, plugin):
        provided.update(_provided(linker, started, hops + 1))
    return provided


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

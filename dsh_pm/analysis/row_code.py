"""The code behind each row of a profile."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from dsh_pm.analysis import advice, entry
from dsh_pm.analysis.entry import Entry
from dsh_pm.analysis.link import Linker
from dsh_pm.analysis.resolve import BuiltIn, File, HostModule, Opaque, Target
from dsh_pm.dataclasses import dataclass, replace
from dsh_pm.diagnostics import loading as codes
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.profile import modules
from dsh_pm.profile.compose import Row
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package

_MAX_FAULTS = 5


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
        if (key := _key(row, base)) not in self._rows:
            self.read_all([row], base)
        return self._rows[key]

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
            plugin = entry.read_entry(self.linker, target)
            is_broken = any(finding.is_error for finding in findings)
            if plugin.fault and not is_broken:
                findings += (plugin.fault,)
            return RowCode(target, findings, plugin)
        if isinstance(target, HostModule):
            names = self._profile.host.surface.export_names(target.specifier)
            if names is not None and names.isdisjoint(("apply", "default")):
                return RowCode(target, (codes.ENTRY_NOT_A_PLUGIN(importer=target.specifier),))
        return RowCode(target, (target,) if isinstance(target, Finding) else ())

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
                return codes.ENTRY_NOT_A_PLUGIN(importer=module)
            return codes.ROW_IS_ADDRESS(module=module)
        name, subpath = modules.split(module) or (module, ".")
        package = profile.packages.get(name)
        if package and package.file.error:
            return codes.MANIFEST_UNREADABLE(name=name, cause=package.file.error, at=package.file.place())
        target = resolver.from_profile(module, name, subpath)
        if target:
            return target
        if bundle and (own := profile.packages.dependency(bundle, name)):
            if profile.host.abilities.resolves_from_bundle:
                return resolver.in_package(own, subpath)
            return codes.ROW_PACKAGE_OUT_OF_REACH(name=name, bundle=bundle.name, host=profile.host)
        can_be_fixed = name in profile.manifest.specs or profile.packages.moved_away(name)
        kind = codes.ROW_DEPENDENCY_MISSING if can_be_fixed else codes.ROW_PACKAGE_MISSING
        return advice.with_last_host(kind(name=name, host=profile.host), lambda surface: surface.has_package(name))

    def _file(self, row: Row, module: str, base: Path) -> Target:
        layer = row.origin.layer
        path = modules.to_path(module, base)
        if self._profile.packages.is_pending(layer.name):
            return Opaque(is_plugin_code=True)
        holder = layer.package if layer.package and path.is_relative_to(layer.package.root) else None
        file = self.linker.resolver.file(str(path), holder)
        return file or replace(codes.ROW_FILE_MISSING(module=module, folder=base), absent=path)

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
        return codes.ROW_BUILT_IN_UNKNOWN(module=module)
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

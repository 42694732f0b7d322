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
        new = {key: row for row in rows if (key := _key(row, base)) not in self._rows}
        targets = {key: self._target(row, base) for key, row in new.items()}
        self.linker.compile(*(self.linker.graph(each) for each in targets.values() if isinstance(each, File)))
        self._rows.update({key: self._read(target) for key, target in targets.items()})

    def provisions(self, code: RowCode, with_lazy: bool) -> Provisions:
        if not isinstance(code.target, File):
            return Provisions({}, isinstance(code.target, Opaque) and code.target.is_plugin_code)
        graph = self.linker.graph(code.target, with_lazy)
        found = [(name, module.place(line)) for module in graph for name, line in module.surface.services]
        is_open = any(name is None for name, _ in found)
        targets = (target for module in graph for target in self.linker.targets(module))
        is_open = is_open or any(isinstance(target, Opaque) and target.is_plugin_code for target in targets)
        return Provisions({name: place for name, place in reversed(found) if name}, is_open)

    def save(self) -> None:
        self.linker.store.save()

    def _read(self, target: Target) -> RowCode:
        if isinstance(target, File):
            findings, found = _fewer(self.linker.findings(target)), entry.read(self.linker, target)
            is_broken = any(finding.is_error for finding in findings)
            return RowCode(target, (*findings, found.fault) if found.fault and not is_broken else findings, found)
        if isinstance(target, HostModule):
            names = self._profile.host.surface.export_names(target.specifier)
            if names is not None and names.isdisjoint(("apply", "default")):
                return RowCode(target, (codes.ENTRY_NOT_A_PLUGIN(importer=target.specifier),))
        return RowCode(target, (target,) if isinstance(target, Finding) else ())

    def _target(self, row: Row, base: Path | None) -> Target:
        profile, resolver = self._profile, self.linker.resolver
        module, bundle = str(row.module), row.origin.layer.package
        if modules.is_path(module):
            return self._file(row, module, base or self._base(row))
        if module.startswith(("cordis:", "data:")) or not module:
            return _of_loader(module)
        if other := resolver.without_package(module, module):
            is_built_in = isinstance(other, BuiltIn)
            return codes.ENTRY_NOT_A_PLUGIN(importer=module) if is_built_in else codes.ROW_IS_ADDRESS(module=module)
        name, subpath = modules.split(module) or (module, ".")
        if (package := profile.packages.get(name)) and package.file.error:
            return codes.MANIFEST_UNREADABLE(name=name, cause=package.file.error, at=package.file.place())
        if found := resolver.from_profile(module, name, subpath):
            return found
        if bundle and (own := profile.packages.dependency(bundle, name)):
            if profile.host.abilities.resolves_from_bundle:
                return resolver.in_package(own, subpath)
            return codes.ROW_PACKAGE_OUT_OF_REACH(name=name, bundle=bundle.name, host=profile.host)
        can_be_fixed = name in profile.manifest.specs or profile.packages.moved_away(name)
        kind = codes.ROW_DEPENDENCY_MISSING if can_be_fixed else codes.ROW_PACKAGE_MISSING
        return advice.with_last_host(kind(name=name, host=profile.host), lambda surface: surface.has_package(name))

    def _file(self, row: Row, module: str, base: Path) -> Target:
        layer, path = row.origin.layer, modules.to_path(module, base)
        if self._profile.packages.is_pending(layer.name):
            return Opaque(is_plugin_code=True)
        holder = layer.package if layer.package and path.is_relative_to(layer.package.root) else None
        found = self.linker.resolver.file(str(path), holder)
        return found or replace(codes.ROW_FILE_MISSING(module=module, folder=base), absent=path)

    def _base(self, row: Row) -> Path:
        layer = row.origin.layer
        if not (layer.file and self._profile.host.abilities.resolves_from_patch_file):
            return self._profile.layout.folder
        file = Path(layer.file.path)
        is_staged = layer.package and layer.package.is_staged
        return (layer.package.root / file.relative_to(layer.name) if layer.package and is_staged else file).parent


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


def _fewer(findings: Iterable[Finding]) -> tuple[Finding, ...]:
    """The first few errors, each cause once; or, without any, one doubt of each kind."""
    first: dict[str, Finding] = {}
    for finding in findings:
        first.setdefault(finding.message if finding.is_error else finding.code, finding)
    return tuple([finding for finding in first.values() if finding.is_error][:_MAX_FAULTS] or first.values())

"""A package on disk, the profile's own package.json, and node_modules as it is once the planned installs are done."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats import ranges
from dsh_pm.formats.values import MISSING, Fields, KeyPath, TextError, assigned, lookup, mapping, sequence
from dsh_pm.language import _
from dsh_pm.pnpm import state
from dsh_pm.profile.files import JsonFile, YamlFile
from dsh_pm.profile.layout import Layout
from dsh_pm.system import filesystem

PATCH_FIELD = ("dsh", "bundle", "patch")
INSTALL_SCRIPTS = ("preinstall", "install", "postinstall")
BUNDLES = ("dsh", "profile", "bundles")
ON = "dependencies"
OFF = "devDependencies"
_SECTIONS = (OFF, "optionalDependencies", ON)
_NAME = re.compile(r"(?:@[A-Za-z0-9~][\w.~-]*/)?[A-Za-z0-9~][\w.~-]*", re.ASCII)
_MAX_NAME_LENGTH = 214


@dataclass(frozen=True, eq=False, repr=False)
class Package:
    """A folder with a package.json."""

    name: str
    root: Path
    is_staged: bool = False
    """In a scratch folder, so its files are named by the package and not by their path."""

    @classmethod
    def at(cls, root: Path, name: str, is_staged: bool = False) -> Package | None:
        if not os.path.isfile(filesystem.unlimited(os.path.join(root, "package.json"))):
            return None
        return cls(name, root, is_staged)

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name

    @cached_property
    def file(self) -> JsonFile:
        path = self.root / "package.json"
        return JsonFile.read(path, label=self.label(path))

    @property
    def fields(self) -> Fields:
        return self.file.fields

    @property
    def version(self) -> str | None:
        version = self.fields.get("version")
        return version if isinstance(version, str) else None

    @property
    def own_name(self) -> str:
        """The name by which pnpm's settings know it. An npm alias is installed under another one."""
        return str(self.fields.get("name", self.name))

    @property
    def is_bundle(self) -> bool:
        return lookup(self.fields, ("dsh", "bundle")) is not MISSING

    @cached_property
    def real_root(self) -> Path:
        return Path(os.path.realpath(self.root))

    @cached_property
    def dependencies(self) -> list[str]:
        return self.names("dependencies") + self.names("optionalDependencies")

    def names(self, section: str) -> list[str]:
        return [name for name in mapping(self.fields.get(section)) if is_package_name(name)]

    def scripts(self, *names: str) -> dict[str, str]:
        """Return the command of each of these scripts that the package has."""
        declared = mapping(self.fields.get("scripts"))
        return {name: str(declared[name]) for name in names if declared.get(name)}

    @cached_property
    def patches(self) -> list[YamlFile]:
        """A bundle's patch files. One that cannot be read carries its error."""
        declared = lookup(self.fields, PATCH_FIELD)
        if not isinstance(declared, list):
            declared = [declared]
        patches = []
        for relative in declared:
            if isinstance(relative, str) and (path := self.inside(relative)):
                patches.append(YamlFile.read(path, label=self.label(path)))
            else:
                line = self.file.place(PATCH_FIELD).line
                error = TextError(_("dsh.bundle.patch must name a file inside the package"), line)
                patches.append(YamlFile(self.file.path, error=error))
        return patches

    def inside(self, relative: str) -> Path | None:
        """Return the full path, unless it leaves the package."""
        has_drive = ":" in relative[:2]
        if has_drive or "\0" in relative:
            return None
        root = str(self.root)
        path = os.path.normpath(os.path.join(root, relative))
        if not (path + os.sep).startswith(root + os.sep):
            return None
        # Resolving a path is slow, and only a link on the way can lead out.
        step = path
        while step != root and not filesystem.is_link(step):
            step = os.path.dirname(step)
        if step != root and not Path(os.path.realpath(path)).is_relative_to(self.real_root):
            return None
        return Path(path)

    def label(self, path: Path) -> str | None:
        if not self.is_staged:
            return None
        return f"{self.name}/{os.path.relpath(path, self.root)}".replace("\\", "/")

    def place(self, path: Path, line: int | None = None) -> Place:
        return Place(self.label(path) or path, line)


def dsh_ranges(fields: Fields) -> Fields:
    """Return the ranges in a manifest that DSH's version must be in, by the host's own rule."""
    engines = mapping(fields.get("engines"))
    if "dsh" in engines:
        return {"engines.dsh": engines["dsh"]}
    peers = {}
    for name, wanted in mapping(fields.get("peerDependencies")).items():
        is_dsh = name == "@deepseek-ai/dsh" or name.startswith("@deepseek-ai/dsh-")
        if is_dsh and wanted not in ("workspace:^", "workspace:~", "workspace:*"):
            peers[name] = wanted
    return peers


def unmet_ranges(fields: Fields, host_version: str) -> Fields:
    """Return the ranges in a manifest that exclude this DSH."""
    unmet = {}
    for name, wanted in dsh_ranges(fields).items():
        if isinstance(wanted, str) and wanted.strip() and ranges.satisfies(host_version, wanted, prereleases=True):
            continue
        unmet[name] = wanted
    return unmet


def malformed_range(fields: Fields, reads_engines: bool) -> tuple[KeyPath, str] | None:
    """Return the field on which a host fails when it looks for the ranges, and what that field must be."""
    engines = fields.get("engines", {}) if reads_engines else {}
    if not isinstance(engines, dict):
        return ("engines",), _("an object")
    if "dsh" in engines:
        return None if isinstance(engines["dsh"], str) else (("engines", "dsh"), _("a string"))
    peers = fields.get("peerDependencies", {})
    if not isinstance(peers, dict):
        return ("peerDependencies",), _("an object")
    for name, wanted in peers.items():
        if not isinstance(wanted, str):
            return ("peerDependencies", name), _("a string")
    return None


def is_exact_version(text: object) -> bool:
    """DSH ignores a whole exemption if one version in it is a range, or has a `v` in front."""
    return isinstance(text, str) and text[:1].isdigit() and ranges.parse_version(text) is not None


def range_path(field: str) -> KeyPath:
    """Return where a key of `dsh_ranges` stands in the manifest."""
    if field == "engines.dsh":
        return "engines", "dsh"
    return "peerDependencies", field


def is_package_name(text: object) -> bool:
    """Such a name cannot be taken for an option, and cannot leave node_modules."""
    return isinstance(text, str) and len(text) <= _MAX_NAME_LENGTH and bool(_NAME.fullmatch(text))


@dataclass(frozen=True, repr=False)
class Manifest:
    """A profile's package.json."""

    fields: Fields

    @classmethod
    def of(cls, data: bytes | None) -> Manifest:
        """Read a manifest, which is empty if there is no file or it cannot be parsed."""
        return cls(JsonFile.of(data).fields)

    @cached_property
    def specs(self) -> dict[str, str]:
        """Every dependency, on or off."""
        declared: Fields = {}
        for section in _SECTIONS:
            declared.update(mapping(self.fields.get(section)))
        return {name: spec for name, spec in declared.items() if is_package_name(name) and isinstance(spec, str)}

    @cached_property
    def bundles(self) -> list[str]:
        return [name for name in sequence(lookup(self.fields, BUNDLES)) if isinstance(name, str)]

    @cached_property
    def malformed(self) -> tuple[KeyPath, str] | None:
        """The first field that has the wrong type, and what it must be."""
        for field in (*_SECTIONS, "dsh", "dsh.profile"):
            path = tuple(field.split("."))
            value = lookup(self.fields, path)
            if value not in (MISSING, None) and not isinstance(value, dict):
                return path, _("an object")
        listed = lookup(self.fields, BUNDLES)
        if listed not in (MISSING, None) and listed != self.bundles:
            return BUNDLES, _("a list of names")
        return None

    def section(self, name: str) -> str | None:
        for section in reversed(_SECTIONS):
            if name in mapping(self.fields.get(section)):
                return section
        return None

    def depend(self, name: str, spec: str, section: str | None = None) -> Manifest:
        section = section or self.section(name) or ON
        if self.section(name) == section:
            return Manifest(assigned(self.fields, (section, name), spec))
        fields = self.drop(name).fields
        entries = list(mapping(fields.get(section)).items())
        # The other entries keep their order, even if they are not sorted.
        position = 0
        for other, _spec in entries:
            if other > name:
                break
            position += 1
        entries.insert(position, (name, spec))
        return Manifest({**fields, section: dict(entries)})

    def drop(self, name: str) -> Manifest:
        fields = self.fields
        for section in _SECTIONS:
            entries = mapping(fields.get(section))
            if name not in entries:
                continue
            if section != ON and len(entries) == 1:
                fields = assigned(fields, (section,), MISSING)
            else:
                fields = assigned(fields, (section, name), MISSING)
        return Manifest(fields)

    def with_bundles(self, bundles: Sequence[str]) -> Manifest:
        if list(bundles) == self.bundles:
            return self
        return Manifest(assigned(self.fields, BUNDLES, list(bundles)))

    def unlist(self, *names: str) -> Manifest:
        return self.with_bundles([name for name in self.bundles if name not in names])


@dataclass(frozen=True, eq=False, repr=False)
class Install:
    """One package that pnpm is to put in place."""

    package: Package | None
    """As inspected in the cache. None if it can be judged only once it is installed."""
    version: str | None
    stage: Path | None = None
    """The node_modules folder in the cache that holds its dependencies."""
    is_pinned: bool = False
    """Left to itself, pnpm would take another version from the recorded range."""
    archive: Path | None = None
    """A tarball to copy into the profile first."""
    builds: tuple[str, ...] = ()
    """The packages, itself or its dependencies, whose scripts are to run."""
    hand_copy: Path | None = None
    """A folder to copy into place, for a package that pnpm cannot fetch."""


class Packages:
    """Looks packages up as Node would from the profile, as if the planned installs were done."""

    def __init__(
        self,
        layout: Layout,
        wanted: Iterable[str],
        installs: Mapping[str, Install | None],
        seen: dict[tuple[Path, str], Package | None],
        read_left_out: Callable[[], Container[str]] = tuple,
    ) -> None:
        """`read_left_out` returns what pnpm does not install although it is needed, as `name` or `parent>name`."""
        self._layout = layout
        self._wanted = set(wanted)
        self._installs = installs
        self._seen = seen
        self._read_left_out = read_left_out
        stages = [install.stage for install in installs.values() if install and install.stage]
        self.stages = list(dict.fromkeys(stages))

    @classmethod
    def of_stage(cls, layout: Layout, stage: Path) -> Packages:
        return cls(layout, (), {"": Install(None, None, stage)}, {})

    def get(self, name: str) -> Package | None:
        install = self._installs.get(name)
        if install:
            return install.package
        if self._installs and name not in self._wanted and self.installed(name) and name in self._orphans:
            return None
        return self._find(name)

    def is_pending(self, name: str) -> bool:
        """Tell whether the package's files are not there to be judged yet."""
        install = self._installs.get(name)
        return bool(install and (install.package is None or name in install.builds))

    def installed(self, name: str) -> Package | None:
        return self.at(self._layout.node_modules, name)

    def moved_away(self, name: str) -> Package | None:
        """Return a hand-copied package that pnpm has moved to `.ignored`, as `dsh plugin add` makes it do."""
        if not is_package_name(name) or name in self._wanted or self.get(name):
            return None
        moved = state.last_moved(self._layout.node_modules, name)
        return Package.at(moved, name) if moved else None

    def dependency(self, importer: Package, name: str) -> Package | None:
        """Return what `import name` finds from inside a package."""
        if not self.is_linked(importer):
            return self.at(importer.real_root / "node_modules", name, importer.is_staged) or self.get(name)
        return self._find_upwards(importer.real_root, name)

    def is_linked(self, package: Package) -> bool:
        """Tell whether a package lives outside the profile, so that it cannot import the profile's packages."""
        return not package.is_staged and not package.real_root.is_relative_to(self._real_folder)

    @cached_property
    def _real_folder(self) -> Path:
        return self._layout.node_modules.resolve().parent

    def brought_by(self, roots: Iterable[Package | None]) -> Iterator[Package]:
        """Yield the roots, and all that they depend on."""
        for chain in self.closure(roots):
            yield chain[-1]

    def closure(self, roots: Iterable[Package | None], with_left_out: bool = False) -> Iterator[list[Package]]:
        """Yield each package that the roots bring in, as the chain that leads to it."""
        chains = [[root] for root in roots if root]
        seen = {chain[0].root for chain in chains}
        for chain in chains:
            yield chain
            parent = chain[-1]
            for name in parent.dependencies:
                package = self._find_near(parent, name) or self._find(name)
                if not package or package.root in seen:
                    continue
                if with_left_out or f"{parent.own_name}>{name}" not in self._left_out:
                    seen.add(package.root)
                    chains.append([*chain, package])

    @cached_property
    def _left_out(self) -> Container[str]:
        return self._read_left_out()

    @cached_property
    def _orphans(self) -> set[str]:
        """What pnpm will delete along with the packages that go."""
        replaced = [self.installed(name) for name in self._installs]
        going = [chain[-1] for chain in self.closure(replaced, with_left_out=True)]
        staying = self.brought_by(self.get(name) for name in self._wanted)
        return {package.name for package in going} - {package.name for package in staying}

    def _find(self, name: str) -> Package | None:
        is_removed = name in self._installs and self._installs[name] is None
        if (is_removed and name in self._left_out) or not is_package_name(name):
            return None
        package = self.installed(name)
        if package:
            return package
        if name not in self._wanted:
            for stage in self.stages:
                package = self.at(stage, name, is_staged=True)
                if package:
                    return package
        # profiles/node_modules is left out: older hosts fill it with links to their own packages.
        return self._find_upwards(self._layout.home, name)

    def _find_near(self, parent: Package, name: str) -> Package | None:
        """Look in a package's own node_modules, and then in the stage that holds it."""
        own_stages = [stage for stage in self.stages if stage in parent.root.parents]
        for folder in (parent.root / "node_modules", *own_stages):
            package = self.at(folder, name, parent.is_staged)
            if package:
                return package
        return None

    def _find_upwards(self, start: Path, name: str) -> Package | None:
        for folder in (start, *start.parents):
            package = self.at(folder / "node_modules", name)
            if package:
                return package
        return None

    def at(self, node_modules: Path, name: str, is_staged: bool = False) -> Package | None:
        key = (node_modules, name)
        if key not in self._seen:
            self._seen[key] = Package.at(node_modules / name, name, is_staged)
        return self._seen[key]

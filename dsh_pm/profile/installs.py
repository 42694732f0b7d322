"""Packages that a change will bring in, and the view of node_modules that results."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dsh_pm.profile.layout import Layout
from dsh_pm.profile.package import Package, is_package_name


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
        return self.at(self._layout.node_modules / ".ignored", name)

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

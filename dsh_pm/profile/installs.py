"""Packages that a change will bring in, and the view of node_modules that results."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping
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
        barred: Container[str] = (),
    ) -> None:
        """`barred` packages go even if another one depends on them."""
        self._barred = barred
        self._layout, self._wanted, self._installs, self._seen = layout, set(wanted), installs, seen
        self.stages = list(dict.fromkeys(install.stage for install in installs.values() if install and install.stage))

    @classmethod
    def of_stage(cls, layout: Layout, stage: Path) -> Packages:
        return cls(layout, (), {"": Install(None, None, stage)}, {})

    def get(self, name: str) -> Package | None:
        if install := self._installs.get(name):
            return install.package
        is_orphan = self._installs and name not in self._wanted and self.installed(name) and name in self._orphans
        return None if is_orphan else self._find(name)

    def is_pending(self, name: str) -> bool:
        """Its files are not there to be judged yet."""
        install = self._installs.get(name)
        return bool(install and (install.package is None or name in install.builds))

    def installed(self, name: str) -> Package | None:
        return self.at(self._layout.node_modules, name)

    def moved_away(self, name: str) -> Package | None:
        """A hand-copied package that is missing because pnpm moved it to `.ignored`, as `dsh plugin add` makes it do."""
        if not is_package_name(name) or name in self._wanted or self.get(name):
            return None
        return self.at(self._layout.node_modules / ".ignored", name)

    def dependency(self, importer: Package, name: str) -> Package | None:
        """What `import name` finds from inside a package."""
        folders = [importer.real_root, *importer.real_root.parents]
        is_linked = self.is_linked(importer)
        for folder in folders if is_linked else folders[:1]:
            if found := self.at(folder / "node_modules", name, importer.is_staged):
                return found
        return None if is_linked else self.get(name)

    def is_linked(self, package: Package) -> bool:
        """It lives outside the profile, so its imports do not find the profile's packages."""
        return not package.is_staged and not package.real_root.is_relative_to(self._real_folder)

    @cached_property
    def _real_folder(self) -> Path:
        return self._layout.node_modules.resolve().parent

    def brought_by(self, roots: Iterable[Package | None]) -> Iterator[Package]:
        """The roots, and all that they depend on."""
        return (chain[-1] for chain in self.closure(roots))

    def closure(self, roots: Iterable[Package | None]) -> Iterator[list[Package]]:
        """Each package that the roots bring in, as the chain that leads to it."""
        chains = [[root] for root in roots if root]
        seen = {chain[0].root for chain in chains}
        for chain in chains:
            yield chain
            last = chain[-1]
            for name in last.dependencies:
                folders = [last.root / "node_modules", *(stage for stage in self.stages if stage in last.root.parents)]
                near = (self.at(folder, name, last.is_staged) for folder in folders)
                found = next(filter(None, near), None) or self._find(name)
                if found and found.root not in seen:
                    seen.add(found.root)
                    chains.append([*chain, found])

    @cached_property
    def _orphans(self) -> set[str]:
        """What pnpm will delete along with the packages that go."""
        going = {each.name for each in self.brought_by(map(self.installed, self._installs))}
        return going - {each.name for each in self.brought_by(map(self.get, self._wanted))}

    def _find(self, name: str) -> Package | None:
        if name in self._barred:
            return None
        if not is_package_name(name):
            return None
        if installed := self.installed(name):
            return installed
        staged = (self.at(stage, name, True) for stage in self.stages if name not in self._wanted)
        # profiles/node_modules is left out: older hosts fill it with links to their own packages.
        above = (self.at(folder / "node_modules", name) for folder in (self._layout.home, *self._layout.home.parents))
        return next(filter(None, staged), None) or next(filter(None, above), None)

    def at(self, node_modules: Path, name: str, is_staged: bool = False) -> Package | None:
        if (key := (node_modules, name)) not in self._seen:
            self._seen[key] = Package.at(node_modules / name, name, is_staged)
        return self._seen[key]

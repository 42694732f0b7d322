"""An author's folder as it would be published, and the way back from the packed files to the author's own."""

from __future__ import annotations

import os
from pathlib import Path

from dsh_pm.dataclasses import dataclass
from dsh_pm.diagnostics import lint as codes
from dsh_pm.diagnostics.finding import Place, Refusal
from dsh_pm.formats.values import MISSING, KeyPath, leaves, lookup, mapping
from dsh_pm.host.model import Host
from dsh_pm.language import _
from dsh_pm.pnpm import failure as failures
from dsh_pm.pnpm import run
from dsh_pm.profile import files
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.sources import trees
from dsh_pm.sources.resolver import Candidate, Resolver
from dsh_pm.sources.spec import Archive, Folder
from dsh_pm.system import progress

ON_PACK = ("prepack", "prepare", "postpack")
_MANIFEST = "package.json"


def find(folder: Path) -> Package:
    """The plugin in the folder, or the only one further down."""
    if not trees.require_path(folder).is_dir():
        raise codes.NOT_A_FOLDER.refusal(path=folder)
    try:
        package = trees.find_plugin(trees.Tree(Folder(folder), folder))[1]
    except Refusal as refusal:
        # To `lint`, a folder is a plain path, and no source.
        as_source = str(Folder(folder))
        as_path = folder.as_posix()
        raise Refusal(refusal.findings[0].rewritten(lambda text: text.replace(as_source, as_path))) from None
    if not package.version:
        raise codes.NO_VERSION.refusal(at=package.file.place())
    return package


def scripts(package: Package, names: tuple[str, ...]) -> dict[str, str]:
    declared = mapping(package.fields.get("scripts"))
    return {name: str(declared[name]) for name in names if declared.get(name)}


@dataclass(frozen=True)
class Packed:
    source: Package
    """The author's folder."""
    candidate: Candidate
    """Its tarball, installed with its dependencies as a user would get it."""
    has_run_scripts: bool

    def in_source(self, path: Path) -> Path | None:
        """The author's file for a path in the installed package."""
        root = self.candidate.package.real_root
        real = Path(os.path.realpath(path))
        if not real.is_relative_to(root) or "node_modules" in real.relative_to(root).parts:
            return None
        return self.source.root / real.relative_to(root)

    def place(self, at: Place | None) -> Place | None:
        """None for a place outside the package, or in a file that the author does not have."""
        label = f"{self.source.name}/"
        if not at or not str(at.file).startswith(label):
            return None
        name = str(at.file).removeprefix(label)
        if name == _MANIFEST:
            return self.field(*self._path_at(at.line))
        return Place(self.source.root / name, at.line) if (self.source.root / name).is_file() else None

    def field(self, *path: str | int) -> Place:
        """Packing lays package.json out anew, and puts the fields of `publishConfig` in place."""
        is_replaced = bool(path) and lookup(self.source.fields, ("publishConfig", path[0])) is not MISSING
        return self.source.file.place(("publishConfig", *path) if is_replaced else path)

    def _path_at(self, line: int | None) -> KeyPath:
        file = self.candidate.package.file
        for path, _value in leaves(file.fields):
            for length in range(len(path) + 1):
                if file.place(path[:length]).line == line:
                    return path[:length]
        return ()


def pack(source: Package, resolver: Resolver, with_scripts: bool) -> Packed:
    try:
        with progress.step(_("Packing {package}").format(package=source)):
            tarball = run.pack(source.root, resolver.scratch(), with_scripts)
    except failures.Failure as failure:
        cause = "\n".join(failure.script.lines) if failure.script else failure.summary
        raise codes.PACK_FAILED.refusal(package=source, cause=cause, at=source.file.place()) from None
    layout = Layout(resolver.scratch(), "web")
    # The author's own registry may be the only one that has the dependencies.
    profile = Profile.open(layout, Host()).write(layout.folder / ".npmrc", _npmrc(source.root))
    return Packed(source, resolver.resolve(profile, [Archive(tarball)], must_load=False)[0], with_scripts)


def _npmrc(folder: Path) -> bytes | None:
    """The package's own .npmrc, or that of its workspace."""
    own = files.read(folder / ".npmrc")
    if own:
        return own
    for parent in folder.parents:
        if (parent / "pnpm-workspace.yaml").is_file():
            return files.read(parent / ".npmrc")
    return own

"""A source's files on this machine, and finding the plugin or the presets among them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from dsh_pm import progress
from dsh_pm.findings import refuse, suggest
from dsh_pm.profile import modules
from dsh_pm.profile.manifest import is_package_name
from dsh_pm.profile.package import Package
from dsh_pm.profile.presets import ROWS_FILE
from dsh_pm.sources.spec import Archive, Folder, Git

_NOT_SHIPPED = {"node_modules", "test", "tests", "__tests__", "fixtures", "example", "examples", "templates", "docs"}
_MAX_LEVELS = 4


@dataclass(frozen=True, eq=False)
class Tree:
    source: Git | Folder | Archive
    root: Path
    id: str = ""
    """The commit, or the archive's hash."""


def archive_id(file: Path) -> str:
    import hashlib

    with open(file, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:12]


def require_path(path: Path) -> Path:
    if not os.path.exists(path):
        near = suggest(path.name, os.listdir(path.parent) if os.path.isdir(path.parent) else ())
        raise refuse("not-found", f"there is nothing at {path}", near + "Check the path.")
    return path


def fetch(source: Git | Folder | Archive, scratch: Callable[[], Path]) -> Tree:
    if isinstance(source, Folder):
        return Tree(source, require_path(source.path))
    if isinstance(source, Git):
        from dsh_pm.sources import git

        with progress.step(f"Fetching {source}"):
            found = git.locate(source, folder := scratch())
            source, commit = found.source, git.fetch(found.source, found.commit, folder)
        if not (folder / source.folder).is_dir():
            raise refuse(
                "not-found", f"{source.url} has no folder '{source.folder}' at {commit[:7]}", "Check the path."
            )
        return Tree(source, folder / source.folder, commit)
    from dsh_pm.sources import archive

    if isinstance(source.location, Path):
        file = require_path(source.location)
    else:
        from dsh_pm.sources.download import download

        with progress.step(f"Downloading {source}"), open(file := scratch() / "download", "wb") as sink:
            download(source.location, sink, archive.MAX_BYTES)
    return Tree(source, archive.unpack(file, str(source), scratch()), archive_id(file))


def _folders_with(root: Path, file: str) -> Iterator[Path]:
    for parent, folders, names in os.walk(root):
        is_deep = len(Path(parent).relative_to(root).parts) >= _MAX_LEVELS
        is_leaf = is_deep or (file == ROWS_FILE and file in names)
        folders[:] = sorted(f for f in folders if not is_leaf and f not in _NOT_SHIPPED and f != ".git")
        if file in names:
            yield Path(parent)


def preset_folders(root: Path) -> list[Path]:
    return list(_folders_with(root, ROWS_FILE))


def find_plugin(tree: Tree) -> tuple[Tree, Package]:
    """The package at the top if it is a plugin, or else the only plugin further down."""
    top = Package.at(tree.root, "")
    if top and (top.file.error or top.is_bundle or (modules.entry(top)[1] and modules.looks_like_plugin(top))):
        return tree, _named(tree, top)
    below = [Package("", folder) for folder in _folders_with(tree.root, "package.json") if folder != tree.root]
    found = [package for package in below if package.is_bundle] or list(filter(modules.looks_like_plugin, below))
    trees = [_narrowed(tree, package.root) for package in found]
    if len(found) > 1:
        is_archive = isinstance(tree.source, Archive)
        choices = [each.root.relative_to(tree.root).as_posix() if is_archive else str(each.source) for each in trees]
        hint = ("Unpack it and add one of these folders:" if is_archive else "Name one:") + "\n  ".join(["", *choices])
        raise refuse("several-plugins", f"{tree.source} holds {len(found)} plugins", hint)
    if found:
        return trees[0], _named(trees[0], found[0])
    if not top:
        hint = f"It holds presets: dshpm preset add {tree.source}" if preset_folders(tree.root) else "Check the source."
        raise refuse("not-a-plugin", f"{tree.source} holds no package.json", hint)
    return tree, _named(tree, top)


def _narrowed(tree: Tree, root: Path) -> Tree:
    source = tree.source
    if isinstance(source, Git):
        source = replace(source, folder=Path(source.folder, root.relative_to(tree.root)).as_posix())
    elif isinstance(source, Folder):
        source = replace(source, path=root)
    return Tree(source, root, tree.id)


def _named(tree: Tree, package: Package) -> Package:
    name = package.fields.get("name")
    if package.file.error or not is_package_name(name):
        cause = package.file.error or f"{name!r} is no valid package name"
        at = package.file.place(("name",))
        at = at if isinstance(tree.source, Folder) else at._replace(file=f"{tree.source}/package.json")
        raise refuse("not-a-plugin", f"the package.json of {tree.source} is unusable: {cause}", "Correct it there.", at)
    return Package(str(name), package.root)

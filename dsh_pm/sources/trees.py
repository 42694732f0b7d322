"""A source's files on this machine, and finding the plugin or the presets among them."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import ERROR, Diagnostic, Refusal, suggest
from dsh_pm.language import _
from dsh_pm.profile import modules
from dsh_pm.profile.package import Package, is_package_name
from dsh_pm.profile.presets import ROWS_FILE
from dsh_pm.sources import spec
from dsh_pm.sources.spec import Archive, Folder, Git
from dsh_pm.system import context, filesystem

_NOT_SHIPPED = {"node_modules", "test", "tests", "__tests__", "fixtures", "example", "examples", "templates", "docs"}
_MAX_LEVELS = 4

NO_SUCH_PATH = general.NOT_FOUND.variant("{path} does not exist", "{suggestion}Check the path.")
NO_SUCH_FOLDER = general.NOT_FOUND.variant("{address} has no folder '{folder}' at {commit}", "Check the path.")
SEVERAL_PLUGINS = Diagnostic(
    "several-plugins",
    ERROR,
    message="{source} contains {count} plugins",
    hint="Name one:{choices}",
    explanation="The source contains more than one plugin. Name one of those listed.",
)
SEVERAL_IN_ARCHIVE = SEVERAL_PLUGINS.variant(
    SEVERAL_PLUGINS.message, "Unpack it and add one of these folders:{choices}"
)
NO_MANIFEST = general.NOT_A_PLUGIN.variant("{source} has no package.json", "Check the source.")
ONLY_PRESETS = general.NOT_A_PLUGIN.variant(
    "{source} has no package.json", "It contains presets: dshpm preset add {source}"
)
BAD_MANIFEST = general.NOT_A_PLUGIN.variant("the package.json of {source} cannot be used: {cause}", "Fix it there.")


class Tree(NamedTuple):
    source: Git | Folder | Archive
    root: Path
    id: str = ""
    """The commit, or the archive's hash."""


def archive_id(file: Path) -> str:
    with open(file, "rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()[:12]


def require_path(path: Path) -> Path:
    if not os.path.exists(path):
        near = suggest(path.name, os.listdir(path.parent) if os.path.isdir(path.parent) else ())
        raise NO_SUCH_PATH.refusal(path=path, suggestion=near)
    return path


def fetch(source: Git | Folder | Archive, scratch: Callable[[], Path]) -> Tree:
    if isinstance(source, Folder):
        return Tree(source, require_path(source.path))
    if isinstance(source, Git):
        with context.step(_("Fetching {source}").format(source=spec.masked(str(source)))):
            return _from_git(source, scratch())

    from dsh_pm.sources import archive

    if isinstance(source.location, Path):
        label = str(source)
        file = require_path(source.location)
    else:
        from dsh_pm.sources import download

        label = spec.masked(source.location)
        file = scratch() / "download"
        with context.step(_("Downloading {source}").format(source=label)), open(file, "wb") as sink:
            download.download(source.location, sink, archive.MAX_BYTES)
    return Tree(source, archive.unpack(file, label, scratch()), archive_id(file))


def _from_git(source: Git, folder: Path) -> Tree:
    from dsh_pm.sources import git

    source, commit = git.fetch(git.locate(source, folder), folder)
    root = folder / source.folder
    # pnpm fetches a plugin again, with the submodules that it needs. Presets are copied from this folder.
    if (folder / ".gitmodules").is_file() and (
        preset_folders(root) or not _plugins_among(_folders_with(root, "package.json"))
    ):
        git.fetch_submodules(source, folder)
    if not root.is_dir():
        raise NO_SUCH_FOLDER.refusal(address=spec.masked(source.url), folder=source.folder, commit=commit[:7])
    return Tree(source, root, commit)


def _plugins_among(folders: Iterable[Path]) -> list[Package]:
    """Return the bundles or, if there is none, the plain plugins."""
    packages = [Package("", folder) for folder in folders]
    bundles = [package for package in packages if package.is_bundle]
    return bundles or list(filter(modules.looks_like_plugin, packages))


def _folders_with(root: Path, file: str) -> Iterator[Path]:
    for parent, folders, names in filesystem.walk(root):
        is_deep = len(parent.relative_to(root).parts) >= _MAX_LEVELS
        if is_deep or (file == ROWS_FILE and file in names):
            folders.clear()
        folders[:] = sorted(set(folders) - _NOT_SHIPPED - {".git"})
        if file in names:
            yield parent


def preset_folders(root: Path) -> list[Path]:
    return list(_folders_with(root, ROWS_FILE))


def find_plugin(tree: Tree) -> tuple[Tree, Package]:
    """Return the package at the top if it is a plugin, or else the only plugin further down."""
    top = Package.at(tree.root, "")
    if top and (top.file.error or top.is_bundle or (modules.entry(top)[1] and modules.looks_like_plugin(top))):
        return _named(tree)
    plugins = _plugins_among(folder for folder in _folders_with(tree.root, "package.json") if folder != tree.root)
    if len(plugins) > 1:
        raise _several(tree, plugins)
    if plugins:
        return _named(_narrowed(tree, plugins[0].root))
    if top:
        return _named(tree)
    if preset_folders(tree.root):
        raise ONLY_PRESETS.refusal(source=tree.source)
    raise NO_MANIFEST.refusal(source=tree.source)


def _several(tree: Tree, plugins: list[Package]) -> Refusal:
    diagnostic = SEVERAL_PLUGINS
    choices = [str(_narrowed(tree, package.root).source) for package in plugins]
    if isinstance(tree.source, Archive):
        diagnostic = SEVERAL_IN_ARCHIVE
        choices = [package.root.relative_to(tree.root).as_posix() for package in plugins]
    return diagnostic.refusal(source=tree.source, count=len(plugins), choices="\n  ".join(["", *choices]))


def _narrowed(tree: Tree, root: Path) -> Tree:
    source = tree.source
    if isinstance(source, Git):
        source = replace(source, folder=Path(source.folder, root.relative_to(tree.root)).as_posix())
    elif isinstance(source, Folder):
        source = replace(source, path=root)
    return Tree(source, root, tree.id)


def _named(tree: Tree) -> tuple[Tree, Package]:
    """Return the tree with its package, under the name that its package.json gives."""
    file = Package("", tree.root).file
    name = file.fields.get("name")
    if file.error:
        cause = str(file.error)
    elif name is None:
        cause = _("it has no name")
    elif not is_package_name(name):
        cause = _("{name!r} is not a valid package name").format(name=name)
    else:
        return tree, Package(str(name), tree.root)
    at = file.place(("name",))
    if not isinstance(tree.source, Folder):
        at = at._replace(file=f"{tree.source}/package.json")
    raise BAD_MANIFEST.refusal(source=tree.source, cause=cause, at=at)

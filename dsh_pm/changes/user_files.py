"""The user's files inside the packages that a change replaces or takes out, such as a plugin's database."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from dsh_pm.changes.actions import Action
from dsh_pm.language import _, plural
from dsh_pm.pnpm import state
from dsh_pm.profile import fingerprints
from dsh_pm.profile.fingerprints import UserFiles
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile

_MOST_FILES_OF_A_FOLDER = 10


def find(layout: Layout, names: Iterable[str]) -> dict[str, UserFiles]:
    """Return those of the entries of node_modules that hold files of the user's."""
    present = [name for name in dict.fromkeys(names) if (layout.node_modules / name).is_dir()]
    if not present:
        return {}
    index = state.Index(layout.node_modules)
    holders = {}
    for name in present:
        files = fingerprints.user_files(layout, index, name)
        if files:
            holders[name] = files
    return holders


def touched_packages(before: Profile, after: Profile) -> list[str]:
    """Return the packages that the change names, and the dependencies that pnpm will move or drop with them."""
    names = list(after.installs)
    for package in before.packages.brought_by(map(before.packages.installed, after.installs)):
        if after.packages.get(package.name) is None:
            names.append(package.name)
    old = state.read(before.layout.node_modules)
    for stage in after.packages.stages:
        new = state.read(stage)
        if not (old and new):
            continue
        for location, package_id in new.locations.items():
            name = location.removeprefix("node_modules/")
            # Where the profile names a version itself, pnpm nests the other one.
            if old.locations.get(location, package_id) != package_id and name not in after.manifest.specs:
                names.append(state.top_level(location))
    return names


def describe(before: Profile, after: Profile) -> Iterator[Action]:
    for name, files in find(before.layout, touched_packages(before, after)).items():
        folder = f"node_modules/{name}"
        if files.unknown:
            detail = _("dshpm cannot tell which files are yours, so undo can bring the whole folder back")
            yield Action("keep-file", folder, detail)
        yield from _file_actions(after, name, files.paths)


def _file_actions(after: Profile, name: str, paths: list[str]) -> Iterator[Action]:
    by_folder: dict[str, list[str]] = {}
    for path in paths:
        by_folder.setdefault(path.partition("/")[0], []).append(path)
    for folder, inside in by_folder.items():
        if len(inside) > _MOST_FILES_OF_A_FOLDER:
            count = plural("{count} file", "{count} files", len(inside)).format(count=len(inside))
            yield Action(
                "keep-file", f"node_modules/{name}/{folder}/", f"{count}: {_describe_fate(after, name, inside)}"
            )
            continue
        for path in inside:
            yield Action("keep-file", f"node_modules/{name}/{path}", _describe_fate(after, name, [path]))


def _describe_fate(after: Profile, name: str, paths: list[str]) -> str:
    """Say what becomes of files. They are kept for undo in every case."""
    install = after.installs.get(name)
    if install and install.package:
        taken = [path for path in paths if _is_place_taken(install.package.root, path)]
        if not taken:
            return _("carried over to the new version")
        if taken == paths:
            return _("replaced by the new version's; undo brings yours back")
    elif not install and _is_taken_out(after, name):
        return _("taken out with the package; undo brings it back")
    return _("kept, and carried over unless the new version has its own")


def _is_place_taken(root: Path, path: str) -> bool:
    """Say whether a package has this path, or has a file where the path needs a folder."""
    if (root / path).exists():
        return True
    return any((root / folder).is_file() for folder in Path(path).parents)


def _is_taken_out(after: Profile, name: str) -> bool:
    # An undo does not know beforehand which dependencies the earlier version has.
    is_known = all(install is None or install.package for install in after.installs.values())
    return name in after.installs or (is_known and after.packages.get(name) is None)

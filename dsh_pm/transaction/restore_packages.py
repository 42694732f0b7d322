"""restore: node_modules as it was. Packages that were touched since are compared with a fresh install in the cache."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from pathlib import Path

from dsh_pm.changes import plan
from dsh_pm.diagnostics import history_codes
from dsh_pm.diagnostics.finding import Refusal, first_few
from dsh_pm.diagnostics.history_codes import NOT_FETCHED, RESTORE
from dsh_pm.pnpm import state
from dsh_pm.profile import fingerprints
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Install, Package, is_package_name
from dsh_pm.profile.states import State
from dsh_pm.profile.store import Damaged
from dsh_pm.sources import fresh_install
from dsh_pm.system import filesystem
from dsh_pm.transaction.node_modules import differences, differs, is_same_file

_MOST_NAMED = 10
_ALL = frozenset([""])
"""As a set of touched paths: the package's own folder, and so all in it."""

FILES_TAKEN = RESTORE.variant(
    "these files of {plugin} are new or changed, and move into the history: {names}",
    "'dshpm undo' brings them back. The history keeps them until you delete them.",
)
NOT_COMPARED_ONE = NOT_FETCHED.variant("{plugin} is left as it is: pnpm cannot install a copy to compare it with")
NOT_COMPARED = NOT_FETCHED.variant(
    "the files in node_modules were not checked for damage: {cause}", "Run the restore again when pnpm works."
)
NOT_KEPT = NOT_FETCHED.variant(
    "{plugin} is left as it is: it was copied in by hand, and the history has no copy of it",
    "If it has changed, copy it in again.",
)
HAND_COPY_STAYS = NOT_FETCHED.variant("{plugin} is not taken out: it was copied in by hand, and the profile loads it")
LINK_TARGET_GONE = NOT_FETCHED.variant(
    "{plugin} is a link to {target}, which holds no package now", "Put that folder back. dshpm keeps no copy of it."
)

Copies = dict[str, Path | Damaged | None]
"""Hand-copied folders and links, each with its source if that was kept and is sound."""


def restore(
    before: Profile, profile: Profile, saved: State | None, copies: Copies, scratch: Path, may_build: bool
) -> tuple[Profile, Path | None]:
    """Plan the packages, once the files are restored. Also return the folder of pnpm's files, if they change.

    Without a saved state, only the lock file tells what node_modules held.
    """
    folder = profile.layout.node_modules
    present = state.names(folder)
    modules = state.read(folder)
    versions = saved["packages"] if saved else {}
    touched = {}
    for name in versions:
        if saved and name not in copies and (paths := _touched(folder / name, saved["time_ns"])):
            touched[name] = paths
    owned = set(filter(modules.owns, present)) - copies.keys() if modules else set()

    fresh = None
    lacks_records = profile.manifest.specs and not present and not modules
    if not saved or touched or lacks_records or owned - versions.keys():
        runs_scripts = may_build and any(not saved or name in touched for name in fresh_install.built(profile))
        try:
            fresh = fresh_install.install(profile, versions if saved else None, scratch, runs_scripts)
        except Refusal as refusal:
            if not saved or _ALL in touched.values():
                raise
            profile = profile.noting(NOT_COMPARED(cause=refusal.findings[0].message))

    going = [name for name in present if name not in versions]
    if fresh and not saved:
        touched = dict.fromkeys([*state.names(fresh), *profile.manifest.specs], _ALL)
        going = [name for name in present if name in owned and name not in touched]
    profile = keeping_hand_copies(before, profile, dict.fromkeys(going))
    for name, paths in touched.items():
        if fresh and name not in copies:
            profile = _with_fetched(profile, name, paths, fresh / name, versions.get(name), may_build)
    for name, source in copies.items():
        profile = _with_copy(profile, name, source)
    return name_lost_files(profile), fresh


def loaded_packages(profile: Profile) -> list[str]:
    """Return the packages that the list of bundles and the rows name, without those that come with DSH."""
    names = {*profile.manifest.bundles, *(row.package_name or "" for row in profile.tree.rows)}
    packages = sorted(filter(is_package_name, names - profile.in_box.keys()))
    return [name for name in packages if not profile.host.provides(name)]


def keeping_hand_copies(before: Profile, after: Profile, installs: Mapping[str, Install | None]) -> Profile:
    """Plan the installs, but take out no hand-copied plugin that the profile is still to load.

    `dsh plugin` makes pnpm move such plugins away, so the history has states that lack them and do not start.
    """
    modules = state.read(after.layout.node_modules)
    planned = {}
    for name, install in installs.items():
        is_pnpms = name in before.manifest.specs or (modules and modules.owns(name))
        if install or is_pnpms or not before.packages.installed(name) or name not in loaded_packages(after):
            planned[name] = install
    kept = [HAND_COPY_STAYS(plugin=name) for name in installs if name not in planned]
    return after.with_installs(planned).noting(*kept)


def name_lost_files(profile: Profile) -> Profile:
    """Note the files of the user's that go when the planned packages are copied into place."""
    for name, install in profile.installs.items():
        lost = _lost_files(profile.layout, name, install)
        if lost:
            profile = profile.noting(FILES_TAKEN(plugin=name, names=first_few(lost, _MOST_NAMED)))
    return profile


def _lost_files(layout: Layout, name: str, install: Install | None) -> list[str]:
    root = layout.node_modules / name
    if filesystem.is_link(root) or not root.is_dir():
        return []
    source = install.hand_copy if install else None
    modules = state.read(layout.node_modules)
    if modules and modules.owns(name):
        # What came with the package differs between versions, and is not the user's.
        files = fingerprints.user_files(layout, [name]).get(name)
        paths = files.paths if files else []
    else:
        paths = [path for path, status in filesystem.entries_under(root) if stat.S_ISREG(status.st_mode)]
    if source is None:
        return paths
    lost = [path for path in paths if not is_same_file(root / path, source / path)]
    # A file that the copy lacks is more likely the user's own than one that differs, so it is named first.
    return sorted(lost, key=lambda path: (source / path).exists())


def _with_fetched(
    profile: Profile, name: str, touched: frozenset[str], fresh: Path, version: str | None, may_build: bool
) -> Profile:
    """Plan to replace a package by its fresh copy, if it differs from that where it was touched."""
    root = profile.layout.node_modules / name
    if not os.path.lexists(fresh) or (version and Package(name, fresh).version != version):
        if touched != _ALL or (version is not None and Package(name, root).version == version):
            return profile.noting(NOT_COMPARED_ONE(plugin=name))
        return profile.noting(NOT_FETCHED(plugin=name, version=version or ""))
    # What a script wrote is not in a fresh copy that was not built.
    is_unbuilt = not may_build and name in fresh_install.built(profile)
    if is_unbuilt and any((root / path).is_dir() for path in touched):
        return profile.with_installs({name: plan.install(profile, name, fresh)})
    for path in differences(root, fresh):
        parent = path.rpartition("/")[0]
        if touched == _ALL or path in touched or parent in touched:
            return profile.with_installs({name: plan.install(profile, name, fresh)})
    return profile


def _with_copy(profile: Profile, name: str, source: Path | Damaged | None) -> Profile:
    if isinstance(source, Damaged):
        return profile.noting(history_codes.COPY_DAMAGED(name=name, cause=source))
    if source is None:
        return profile.noting(NOT_KEPT(plugin=name))
    install = plan.install(profile, name, source)
    if filesystem.is_link(source) and not install.package:
        return profile.noting(LINK_TARGET_GONE(plugin=name, target=os.readlink(source)))
    root = profile.layout.node_modules / name
    if not differs(root, source) and _has_same_modes(root, source):
        return profile
    return profile.with_installs({name: install})


def _has_same_modes(root: Path, source: Path) -> bool:
    if filesystem.is_link(source):
        return True
    root = filesystem.unlimited(root)
    return all((root / path).lstat().st_mode == status.st_mode for path, status in filesystem.entries_under(source))


def _touched(root: Path, since_ns: int) -> frozenset[str]:
    """Return the paths in a package that may have changed."""
    if filesystem.is_link(root) or not root.is_dir():
        return _ALL
    top = root.stat()
    if max(top.st_mtime_ns, top.st_ctime_ns) > since_ns:
        return _ALL

    def is_newer(status: os.stat_result) -> bool:
        # A file's ctime also moves when pnpm links it elsewhere, so it does not count for one that was edited earlier.
        is_as_installed = stat.S_ISDIR(status.st_mode) or status.st_mtime_ns <= top.st_mtime_ns
        return status.st_mtime_ns > since_ns or (is_as_installed and status.st_ctime_ns > since_ns)

    return frozenset(path for path, status in filesystem.entries_under(root) if is_newer(status))

"""restore: node_modules as it was. Packages that were touched since are compared with a fresh install in the cache."""

from __future__ import annotations

import os
import posixpath
import stat
from collections.abc import Mapping, Sequence
from pathlib import Path

from dsh_pm.changes import plan
from dsh_pm.diagnostics import history_codes
from dsh_pm.diagnostics.finding import Refusal, first_few
from dsh_pm.diagnostics.history_codes import NOT_FETCHED, RESTORE
from dsh_pm.pnpm import state
from dsh_pm.profile import fingerprints, states
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Install, Package, is_package_name
from dsh_pm.profile.states import State
from dsh_pm.profile.store import Damaged, Item, Store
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

_Copies = dict[str, Path | Damaged | None]
"""Hand-copied folders and links, each with its source if that was kept and is sound."""


def from_state(
    before: Profile, profile: Profile, store: Store, saved: State, scratch: Path, may_build: bool
) -> tuple[Profile, Path | None]:
    """Plan the packages, once the files are restored. Also return the fresh node_modules, if one was needed."""
    folder = profile.layout.node_modules
    present = state.names(folder)
    versions = saved["packages"]
    copies = _recorded_copies(profile, store, saved, scratch)
    going = [name for name in present if name not in versions]
    touched = {}
    for name in versions:
        if name not in copies and (paths := _touched(folder / name, saved["time_ns"])):
            touched[name] = paths

    # pnpm's records must come from a fresh install too, if they name a package that goes or are gone themselves.
    modules = state.read(folder)
    if modules:
        needs_records = any(modules.owns(name) for name in going if name not in copies)
    else:
        needs_records = bool(profile.manifest.specs) and not present
    fresh = None
    if touched or needs_records:
        runs_scripts = may_build and not fresh_install.built(profile).isdisjoint(touched)
        try:
            fresh = fresh_install.install(profile, versions, scratch, runs_scripts)
        except Refusal as refusal:
            if _ALL in touched.values():
                raise
            profile = profile.noting(NOT_COMPARED(cause=refusal.findings[0].message))

    profile = keeping_hand_copies(before, profile, dict.fromkeys(going))
    if fresh:
        for name, paths in touched.items():
            profile = _with_fetched(profile, name, paths, fresh / name, versions[name], may_build)
    return _with_copies(profile, copies), fresh


def from_lock_file(
    before: Profile, profile: Profile, later: Sequence[Snapshot], scratch: Path, may_build: bool
) -> tuple[Profile, Path]:
    """Do what `from_state` does for an entry that has no state. Every package is then compared."""
    folder = profile.layout.node_modules
    copies = _inferred_copies(profile, later, scratch)
    fresh = fresh_install.install(profile, None, scratch, may_build and bool(fresh_install.built(profile)))
    wanted = dict.fromkeys([*state.names(fresh), *profile.manifest.specs])
    modules = state.read(folder)
    going = []
    for name in state.names(folder):
        if modules and modules.owns(name) and name not in wanted and name not in copies:
            going.append(name)

    profile = keeping_hand_copies(before, profile, dict.fromkeys(going))
    for name in wanted:
        if name not in copies:
            profile = _with_fetched(profile, name, _ALL, fresh / name, None, may_build)
    return _with_copies(profile, copies), fresh


def _recorded_copies(profile: Profile, store: Store, saved: State, scratch: Path) -> _Copies:
    copies = {name: _extracted(store, item, scratch, name) for name, item in saved["copies"].items()}
    for name, target in saved["links"].items():
        link = scratch / "links" / name
        link.parent.mkdir(parents=True, exist_ok=True)
        filesystem.link_folder(target, link)
        copies[name] = link
    # A hand-copied plugin that pnpm had moved away at that time, and that is gone now too, comes from another entry.
    for name in _loaded_packages(profile):
        if name not in saved["packages"] and not profile.packages.installed(name):
            last = states.last_hand_copy(profile.layout, name)
            if last:
                copies[name] = _extracted(*last, scratch, name)
    return copies


def _inferred_copies(profile: Profile, later: Sequence[Snapshot], scratch: Path) -> _Copies:
    """Find hand-copied plugins without a state: in the change that replaced them, or where pnpm moved them."""
    folder = profile.layout.node_modules
    specs = profile.manifest.specs
    copies: _Copies = {}
    for name in _loaded_packages(profile):
        if name in specs and not states.is_folder_copy(specs[name]):
            continue
        first = next((entry for entry in later if name in entry.record["packages"]), None)
        if first and name in first.record["replaced"]:
            copies[name] = _extracted(first.store, first.record["replaced"][name], scratch, name)
        elif (folder / name).is_dir():
            copies[name] = folder / name
        elif moved := state.last_moved(folder, name):
            copies[name] = moved
    return copies


def _extracted(store: Store, item: Item | None, scratch: Path, name: str) -> Path | Damaged | None:
    if item is None:
        return None
    try:
        store.extract(item, scratch / "copies" / name)
    except Damaged as error:
        return error
    return scratch / "copies" / name


def _loaded_packages(profile: Profile) -> list[str]:
    """Return the packages that the list of bundles and the rows name, without those that come with DSH."""
    names = {*profile.manifest.bundles, *(row.package_name or "" for row in profile.tree.rows)}
    packages = sorted(filter(is_package_name, names - profile.in_box.keys()))
    return [name for name in packages if not profile.host.provides(name)]


def keeping_hand_copies(before: Profile, after: Profile, installs: Mapping[str, Install | None]) -> Profile:
    """Plan the installs, but take out no hand-copied plugin that the profile is still to load.

    `dsh plugin` makes pnpm move such plugins away, so the history has states that lack them and do not start.
    """
    modules = state.read(after.layout.node_modules)
    loaded = _loaded_packages(after)
    planned = {}
    for name, install in installs.items():
        is_pnpms = name in before.manifest.specs or (modules and modules.owns(name))
        if install is None and name in loaded and not is_pnpms and before.packages.installed(name):
            after = after.noting(HAND_COPY_STAYS(plugin=name))
        else:
            planned[name] = install
    return after.with_installs(planned)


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
    is_fetched = os.path.lexists(fresh) and (not version or Package(name, fresh).version == version)
    if not is_fetched:
        may_be_right = touched != _ALL or (version and Package(name, root).version == version)
        if may_be_right:
            return profile.noting(NOT_COMPARED_ONE(plugin=name))
        return profile.noting(NOT_FETCHED(plugin=name, version=version or ""))
    # What a script wrote is not in a fresh copy that was not built, so a touched folder may have lost such a file.
    is_unbuilt = not may_build and name in fresh_install.built(profile)
    may_lack_build = is_unbuilt and any((root / path).is_dir() for path in touched)
    if may_lack_build or _differs_where_touched(root, fresh, touched):
        return profile.with_installs({name: plan.install(profile, name, fresh)})
    return profile


def _differs_where_touched(root: Path, fresh: Path, touched: frozenset[str]) -> bool:
    for path in differences(root, fresh):
        # A file that was added or deleted touches its folder.
        if touched == _ALL or path in touched or posixpath.dirname(path) in touched:
            return True
    return False


def _with_copies(profile: Profile, copies: _Copies) -> Profile:
    """Plan to put back each copy that differs from what is installed, and name the files that the whole plan takes."""
    for name, source in copies.items():
        profile = _with_copy(profile, name, source)
    return name_lost_files(profile)


def _with_copy(profile: Profile, name: str, source: Path | Damaged | None) -> Profile:
    if isinstance(source, Damaged):
        return profile.noting(history_codes.COPY_DAMAGED(name=name, cause=source))
    if source is None:
        return profile.noting(NOT_KEPT(plugin=name))
    install = plan.install(profile, name, source)
    if filesystem.is_link(source) and not install.package:
        return profile.noting(LINK_TARGET_GONE(plugin=name, target=os.readlink(source)))
    root = profile.layout.node_modules / name
    if differs(root, source) or not _has_same_modes(root, source):
        return profile.with_installs({name: install})
    return profile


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

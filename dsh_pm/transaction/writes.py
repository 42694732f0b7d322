"""Atomic writes, in an order that leaves a profile that boots after each one."""

from __future__ import annotations

import errno
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from dsh_pm.changes.plan import Plan
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats import yaml_edit
from dsh_pm.language import _
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.files import Executable
from dsh_pm.profile.layout import Layout, protecting_link
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins
from dsh_pm.profile.presets import ROWS_FILE
from dsh_pm.profile.store import Item, Store, is_same
from dsh_pm.system import filesystem


def put(layout: Layout, path: Path, data: bytes | None, spare: Path | None = None, mode: int | None = None) -> None:
    """Write a file of the home, or for None delete it, unless a link of the user's protects it."""
    if layout.is_private(path):
        mode = filesystem.PRIVATE
    if data is not None or not protecting_link(layout, path):
        replace_file(path, data, layout.home, spare, mode=mode)


def replace_file(
    path: Path, data: bytes | None, home: Path, spare: Path | None = None, durable: bool = True, mode: int | None = None
) -> None:
    """Write by rename, through a symbolic link. None deletes. Without `mode`, an existing file keeps its own.

    `spare` is a file with the same content, which is linked into place if the disk is too full to write.
    """
    if data is None:
        filesystem.delete_file(path)
        filesystem.delete_file(partial_of(path))
        remove_empty_folders(path.parent, home)
        return
    if filesystem.is_link(path) or not path.parent.is_dir():
        path = Path(os.path.realpath(path))
        filesystem.unlimited(path.parent).mkdir(parents=True, exist_ok=True)
    partial = partial_of(path)
    if mode is None:
        mode = filesystem.mode_of(path)
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, _("The file is read-only"), str(path))
    try:
        try:
            filesystem.delete_file(partial)
            create(partial, data, 0o666 if mode is None else mode, durable)
        except OSError as error:
            if error.errno != errno.ENOSPC or spare is None:
                raise
            filesystem.delete_file(partial)
            os.link(spare, partial)
        filesystem.copy_access_list(path, partial)
        if mode is not None:
            filesystem.set_mode(partial, mode)
        filesystem.rename(partial, path)
    except BaseException:
        with suppress(OSError):
            filesystem.delete_file(partial)
        raise


def partial_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.dshpm-partial")


def create(path: Path, data: bytes, mode: int, durable: bool = True) -> None:
    if isinstance(data, Executable):
        mode |= (mode & 0o444) >> 2  # Whoever may read it may run it.
    try:
        with filesystem.open_to_write(path, mode) as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
    except OSError as error:
        error.filename = error.filename or str(path)
        raise


def take_out(store: Store, item: Item, path: Path) -> bool:
    """Delete a file or folder if it is the item. The rename comes first, so that a kill never leaves half a folder."""
    filesystem.delete(partial_of(path))
    if not os.path.lexists(path) or not is_same(store.save(path), item):
        return False
    filesystem.rename(path, partial_of(path))
    filesystem.delete(partial_of(path))
    return True


def put_in(store: Store, item: Item, path: Path) -> bool:
    """Write a file or folder from the history, if its place is free."""
    filesystem.delete(partial_of(path))
    if os.path.lexists(path):
        return False
    store.extract(item, partial_of(path))
    filesystem.rename(partial_of(path), path)
    return True


def remove_empty_folders(folder: Path, home: Path) -> None:
    with suppress(OSError):
        # On Windows, rmdir would take out a junction.
        while home in folder.parents and not filesystem.is_link(folder):
            folder.rmdir()
            folder = folder.parent


def in_safe_order(layout: Layout, contents: dict[Path, bytes | None]) -> Iterator[tuple[Path, bytes | None]]:
    """Yield the files that rows load, then the rows, then the list of bundles, and last whatever is deleted."""
    last_written = [layout.home_patch, layout.patch, layout.manifest]

    def rank(path: Path) -> tuple[int, int]:
        if contents[path] is None:
            # A file that names others goes before them.
            names_others = path == layout.manifest or path.name == ROWS_FILE
            return (2, not names_others)
        if path in last_written:
            return (1, last_written.index(path))
        return (0, path.name == ROWS_FILE)

    for path in sorted(contents, key=rank):
        yield path, contents[path]


def contents_during(plan: Plan, at_risk: Collection[str]) -> dict[Path, bytes | None]:
    """Return the files with everything off that goes, is yet to come, or rests on a package in `at_risk`."""
    before = plan.before
    after = plan.after
    layout = after.layout
    off = _with_dependents(before, at_risk)
    during = _with_rows_off(before, off)
    contents: dict[Path, bytes | None] = {}
    for path in (layout.home_patch, layout.patch, layout.workspace):
        data = during.read(path)
        if data is not None:
            contents[path] = data
    changes_rows = layout.patch in plan.files or layout.home_patch in plan.files
    if (after.installs or changes_rows) and after.has_readable_manifest:
        kept = [name for name in before.manifest.bundles if name in after.manifest.bundles and name not in off]
        base = after if after.installs else before
        with suppress(Refusal):
            manifest = base.with_manifest(base.manifest.with_bundles(kept)).read(layout.manifest)
            if manifest is not None:
                contents[layout.manifest] = manifest
    return contents


def switched_off(profile: Profile, names: Collection[str]) -> Profile:
    """Return the profile with these packages off, and whatever rests on them."""
    off = _with_dependents(profile, names)
    profile = _with_rows_off(profile, off)
    with suppress(Refusal):
        profile = profile.with_manifest(profile.manifest.unlist(*off))
    return profile


def _with_rows_off(before: Profile, off: Collection[str]) -> Profile:
    edited = before
    for row in before.tree.rows:
        if row.origin.layer.is_users and row.package_name in off and row.is_on is not False:
            holder = (row.setters("disabled") or row.origins)[-1]
            with suppress(Refusal):
                disable = partial(yaml_edit.put, path=(*holder.path, "disabled"), value=True)
                edited = edited.edit(before.file_of(holder.layer), disable)
    return edited


def _with_dependents(profile: Profile, names: Collection[str]) -> set[str]:
    """Return those packages, and the plugins that depend on them or load them."""
    if not names:
        return set()
    needs: dict[str, set[str | None]] = {}
    for name, plugin in plugins(profile).items():
        needs[name] = {package.name for package in profile.packages.brought_by([plugin.package])}
        for row in plugin.rows:
            if row.origin.layer.tier is Tier.BUNDLE:
                needs[name].add(row.package_name)
        if plugin.package:
            needs[name].update(plugin.package.names("peerDependencies"))
    affected = set(names)
    while True:
        dependents = {name for name, needed in needs.items() if needed & affected}
        if dependents <= affected:
            return affected
        affected |= dependents

"""Whether a running DSH takes up a change by itself. Where that is not certain, a restart is asked for.

A host reloads the user's patch files, and a newer one the list of bundles. It imports a module that is new to it,
but never one that it has imported before.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from dsh_pm.formats.values import MISSING, lookup
from dsh_pm.profile import foreign_overrides, history
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins


def needs_restart(before: Profile, after: Profile, files: Iterable[Path]) -> bool:
    idle = _idle_bundles(after) - set(before.manifest.bundles)
    installed = [name for name in after.installs if name not in idle]
    if idle and not installed and _running(before) == _running(after):
        return False
    return (
        not (before.exists and _watches_files(before) and _watches_files(after))
        or _needs_new_bundle_list(before, after, idle)
        or any(_replaces_code(before, after, name) for name in installed)
        or _any_was_removed(before, [name for name in installed if after.installs[name]])
        or any(_is_read_only_once(before, after, path) for path in files)
    )


def _running(profile: Profile) -> list[object]:
    return [row.fields for row in profile.tree.rows if row.is_on is not False]


def _idle_bundles(profile: Profile) -> set[str]:
    """Those that are listed and have no effect."""
    names = {name for name, plugin in plugins(profile).items() if plugin.is_off_by_default}
    return names and names - {found.plugin for found in foreign_overrides.find(profile.tree)}


def _watches_files(profile: Profile) -> bool:
    row = profile.tree.row("hmr")
    return profile.host.abilities.reloads_without_hmr_row or bool(row and row.is_on is not False)


def _needs_new_bundle_list(before: Profile, after: Profile, idle: set[str]) -> bool:
    if after.host.version and after.host.abilities.reloads_bundles:
        return False
    listed = [name for name in after.manifest.bundles if name not in idle]
    # Adding an idle bundle asked for no restart, so the host may not know it yet.
    woken = _idle_bundles(before) - _idle_bundles(after)
    return list(before.manifest.bundles) != listed or bool(woken)


def _replaces_code(before: Profile, after: Profile, name: str) -> bool:
    install = after.installs[name]
    package = install.package if install else before.packages.installed(name)
    if package and lookup(package.fields, ("dsh", "client")) is not MISSING:
        return True  # An open page keeps the browser code that it has loaded.
    return install is not None and (not package or bool(before.packages.installed(name)))


def _any_was_removed(profile: Profile, names: list[str]) -> bool:
    """Then a host that still runs may have the old code."""
    if not names:
        return False
    layout = profile.layout
    for text in history.earlier_contents(history.snapshots(layout), layout.relative(layout.manifest)):
        if any(f'"{name}"'.encode() in text for name in names):
            return True
    return False


def _is_read_only_once(before: Profile, after: Profile, path: Path) -> bool:
    layout = after.layout
    reloaded_or_unused = (layout.manifest, layout.patch, layout.home_patch, layout.workspace, layout.lock)
    if path in reloaded_or_unused or layout.records in path.parents:
        return False
    return path == layout.compatibility or None not in (before.read(path), after.read(path))

"""Removing the pnpm settings that belong to a removed plugin."""

from __future__ import annotations

from functools import partial

from dsh_pm.diagnostics import pnpm as codes
from dsh_pm.diagnostics.finding import Place, Refusal
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import KeyPath
from dsh_pm.pnpm.settings import package_of
from dsh_pm.profile import workspace
from dsh_pm.profile.model import Profile


def remove_settings(before: Profile, profile: Profile, name: str) -> Profile:
    """`profile` is `before` without the plugin. What another plugin still uses stays."""
    try:
        return _remove_settings(before, profile, name)
    except Refusal:
        # The file does not load, or has a YAML alias in the way. That must not keep the plugin installed.
        return profile.noting(codes.SETTINGS_KEPT(plugin=name, at=Place(profile.layout.workspace)))


def _unused_entries(before: Profile, profile: Profile, name: str) -> list[KeyPath]:
    """The plugin's own entries, and the answers on install scripts for the packages that go with it."""
    settings = workspace.settings(profile)
    own = list(settings.entries_for(name))
    if not own and not settings.table("allowBuilds"):
        return []
    # A plugin that was copied in by hand needs its dependencies too.
    users = [*profile.manifest.specs, *profile.manifest.bundles]
    staying = {package.name for package in profile.packages.brought_by(map(profile.packages.get, users))}
    if name in staying:
        return []
    going = {package.name for package in before.packages.brought_by([before.packages.get(name)])} - staying
    for key in settings.table("allowBuilds"):
        if package_of(key) in going and ("allowBuilds", key) not in own:
            own.append(("allowBuilds", key))
    return own


def _remove_settings(before: Profile, profile: Profile, name: str) -> Profile:
    profile.require_readable(profile.yaml(profile.layout.workspace))
    settings, spec = workspace.settings(profile), before.manifest.specs.get(name)
    for key, value in settings.table("overrides").items():
        if value == f"${name}" and spec:
            profile = profile.edit(
                profile.layout.workspace, partial(yaml_edit.put, path=("overrides", key), value=spec)
            )
    already_unused = [key for key in workspace.unused_patches(before) if package_of(key) != name]
    paths: list[KeyPath] = [
        ("patchedDependencies", key) for key in workspace.unused_patches(profile) if key not in already_unused
    ]
    paths += _unused_entries(before, profile, name)
    for path in paths:
        note = codes.SETTING_REMOVED(setting=".".join(map(str, path)), plugin=name)
        profile = workspace.delete(profile, path).noting(note)
    # Otherwise this pnpm run would install the peers of the plugins that stay.
    return workspace.restore_peer_setting(profile) if profile.installs else profile

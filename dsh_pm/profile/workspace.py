"""The profile's pnpm settings, and what they mean for its packages."""

from __future__ import annotations

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from dsh_pm.diagnostics.source_codes import AUTO_INSTALL_PEERS
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import KeyPath, lookup, mapping
from dsh_pm.pnpm.settings import Settings, selects
from dsh_pm.profile.layout import WORKSPACE, WORKSPACE_FIELDS
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package, Packages
from dsh_pm.system import context

HOST_PEER = AUTO_INSTALL_PEERS.variant(
    "{package} has DSH's own {peer} as a peer, and without 'autoInstallPeers: false' pnpm installs a second copy",
    "Set 'autoInstallPeers: false' in pnpm-workspace.yaml. If the line is missing, 'dshpm doctor --fix' adds it.",
)


def settings(profile: Profile) -> Settings:
    """Return the profile's settings. Without a file these are DSH's own, which the next install writes."""
    if not is_stock(profile):
        document = profile.yaml(profile.layout.workspace).document
        if document:
            return Settings(mapping(document.value))
    return Settings(WORKSPACE_FIELDS)


def is_stock(profile: Profile) -> bool:
    """Tell whether the file is absent or as DSH writes it. pnpm can then start before the YAML parser has loaded."""
    with suppress(OSError):
        return profile.read(profile.layout.workspace) in (None, WORKSPACE)
    return False


def installed(profile: Profile) -> list[Package]:
    """Return the profile's dependencies and all that they bring, once the planned installs are done."""
    dependencies = [profile.packages.get(name) for name in profile.manifest.specs]
    return list(profile.packages.brought_by(dependencies))


def missing_sources(profile: Profile) -> dict[str, Path]:
    """Return the archives and folders that are gone, of the `file:` dependencies that the change does not touch."""
    missing = {}
    for name, spec in profile.manifest.specs.items():
        if not spec.startswith("file:") or name in profile.installs:
            continue
        path = Path(os.path.normpath(profile.layout.folder / context.expand_user(spec.removeprefix("file:"))))
        if not os.path.exists(path) and not profile.edits.get(path):
            missing[name] = path
    return missing


def lacks_peer_setting(profile: Profile) -> bool:
    return "autoInstallPeers" not in settings(profile).fields


def restore_peer_setting(profile: Profile) -> Profile:
    if not lacks_peer_setting(profile):
        return profile
    return profile.edit(
        profile.layout.workspace, lambda document: yaml_edit.put(document, ("autoInstallPeers",), False)
    )


def required_peers(package: Package) -> list[str]:
    names = package.names("peerDependencies")
    return [name for name in names if lookup(package.fields, ("peerDependenciesMeta", name, "optional")) is not True]


def require_no_host_peers(profile: Profile, packages: Iterable[Package]) -> None:
    """Refuse a package with a peer of DSH's own. Call this for a profile in which pnpm installs peers."""
    for package in packages:
        for peer in required_peers(package):
            if profile.host.owns(peer):
                at = profile.yaml(profile.layout.workspace).place(("autoInstallPeers",))
                raise HOST_PEER.refusal(package=package, peer=peer, plugin=package.name, at=at)


def host_dependencies(profile: Profile, view: Packages, plugins: Iterable[Package]) -> list[str]:
    """Return `parent>name` for each of DSH's own packages that the plugins would bring, however deep."""
    if profile.keeps_host_copies:
        return []
    overrides = settings(profile).table("overrides")
    keys = set()
    for chain in view.closure(plugins):
        # pnpm installs nothing for a linked plugin, and what a copy needs goes with that copy.
        if view.is_linked(chain[0]) or any(profile.host.owns(package.name) for package in chain):
            continue
        parent = chain[-1]
        for name in parent.dependencies:
            key = f"{parent.own_name}>{name}"
            if profile.host.owns(name) and key not in overrides and overrides.get(name) != "-":
                keys.add(key)
    return sorted(keys)


def leave_out(profile: Profile, keys: Iterable[str]) -> Profile:
    """Add overrides that tell pnpm not to install these dependencies."""
    path = profile.layout.workspace
    for key in keys:
        profile = profile.edit(path, partial(yaml_edit.put, path=("overrides", key), value="-"))
    return profile


def unused_patches(profile: Profile) -> list[str]:
    """Return the keys of patchedDependencies that no package matches. pnpm fails on these."""
    unused = list(settings(profile).table("patchedDependencies"))
    if not unused:
        return []
    for package in installed(profile):
        unused = [key for key in unused if not selects(key, package.own_name, package.version)]
    return unused


def delete(profile: Profile, path: KeyPath) -> Profile:
    """Delete an entry, and each table that is then empty."""
    fields = settings(profile).fields
    while len(path) > 1:
        table = lookup(fields, path[:-1])
        if not isinstance(table, (dict, list)) or len(table) != 1:
            break
        path = path[:-1]
    return profile.edit(profile.layout.workspace, lambda document: yaml_edit.delete(document, path))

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
from dsh_pm.profile.package import Package
from dsh_pm.system import context

HOST_PEER = AUTO_INSTALL_PEERS.variant(
    "{package} has DSH's own {peer} as a peer, and without 'autoInstallPeers: false' pnpm installs a second copy",
    "Set 'autoInstallPeers: false' in pnpm-workspace.yaml. If the line is missing, 'dshpm doctor --fix' adds it.",
)


def settings(profile: Profile) -> Settings:
    """Without a file these are DSH's own, which the next install writes."""
    document = None if is_stock(profile) else profile.yaml(profile.layout.workspace).document
    return Settings(mapping(document.value) if document else WORKSPACE_FIELDS)


def is_stock(profile: Profile) -> bool:
    """The file is as DSH writes it, or absent. pnpm can then start before the YAML parser has loaded."""
    with suppress(OSError):
        return profile.read(profile.layout.workspace) in (None, WORKSPACE)
    return False


def installed(profile: Profile) -> list[Package]:
    """The profile's dependencies and all that they bring, once the planned installs are done."""
    packages = profile.packages
    return list(packages.brought_by(map(packages.get, profile.manifest.specs)))


def missing_sources(profile: Profile) -> dict[str, Path]:
    """The archives and folders that are gone, of the `file:` dependencies that the change does not touch."""
    paths = {
        name: Path(os.path.normpath(profile.layout.folder / context.expand_user(spec.removeprefix("file:"))))
        for name, spec in profile.manifest.specs.items()
        if spec.startswith("file:") and name not in profile.installs
    }
    return {name: path for name, path in paths.items() if not (os.path.exists(path) or profile.edits.get(path))}


def lacks_peer_setting(profile: Profile) -> bool:
    return "autoInstallPeers" not in settings(profile).fields


def restore_peer_setting(profile: Profile) -> Profile:
    if not lacks_peer_setting(profile):
        return profile
    return profile.edit(profile.layout.workspace, partial(yaml_edit.put, path=("autoInstallPeers",), value=False))


def required_peers(package: Package) -> list[str]:
    names = package.names("peerDependencies")
    return [name for name in names if lookup(package.fields, ("peerDependenciesMeta", name, "optional")) is not True]


def require_no_host_peers(profile: Profile, packages: Iterable[Package]) -> None:
    """For a profile in which pnpm installs peers."""
    for package in packages:
        if peer := next(filter(profile.host.owns, required_peers(package)), None):
            at = profile.yaml(profile.layout.workspace).place(("autoInstallPeers",))
            raise HOST_PEER.refusal(package=package, peer=peer, plugin=package.name, at=at)


def unused_patches(profile: Profile) -> list[str]:
    """The keys of patchedDependencies that no package matches. pnpm fails on these."""
    keys = settings(profile).table("patchedDependencies")
    packages = installed(profile) if keys else []
    return [key for key in keys if not any(selects(key, _real_name(each), each.version) for each in packages)]


def _real_name(package: Package) -> str:
    """An npm alias is installed under another name."""
    return str(package.fields.get("name", package.name))


def delete(profile: Profile, path: KeyPath) -> Profile:
    """Delete an entry, and each table that is then empty."""
    fields = settings(profile).fields
    while len(path) > 1 and isinstance(table := lookup(fields, path[:-1]), (dict, list)) and len(table) == 1:
        path = path[:-1]
    return profile.edit(profile.layout.workspace, partial(yaml_edit.delete, path=path))

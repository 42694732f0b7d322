"""What to add to a finding about something that is missing."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.formats.values import mapping
from dsh_pm.host import releases
from dsh_pm.language import _
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package

if TYPE_CHECKING:
    from dsh_pm.host.surface import Surface

_ON_INSTALL = ("preinstall", "install", "postinstall")
_ON_GIT_INSTALL = ("prepare", "prepublish", "prepack", "publish")


def with_last_host(finding: Finding, has_it: Callable[[Surface], object]) -> Finding:
    version = releases.last_version_with(has_it)
    if not version:
        return finding
    message = _("{cause}; the last DSH known to have it is {version}").format(cause=finding.message, version=version)
    return replace(finding, message=message)


def to_build(profile: Profile, package: Package | None) -> str:
    """How to get a file that a package lacks."""
    if package is None:
        return _("Create the file, or fix the import.")
    spec = profile.manifest.specs.get(package.name, "")
    if spec.startswith("link:"):
        return _("Build it first, in {folder}.").format(folder=package.real_root)
    scripts = mapping(package.fields.get("scripts"))
    is_git = spec.startswith(("git", "bitbucket:"))
    builds_on_install = any(map(scripts.get, _ON_INSTALL))
    builds_from_git = any(map(scripts.get, _ON_GIT_INSTALL))
    if builds_on_install or (is_git and builds_from_git):
        text = _("Its install script may make that file. Let the script run with --allow-build {name}.")
    elif ":" not in spec:
        text = _("It was published without that file. Try another version, or tell its author.")
    else:
        text = _(
            "It is not built, and no install script builds it. Use its npm release, or build it and add the folder."
        )
    return text.format(name=package.name)

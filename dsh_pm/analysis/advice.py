"""What to add to a finding about something that is missing."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.host import releases
from dsh_pm.language import _
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package

if TYPE_CHECKING:
    from dsh_pm.host.surface import Surface


def with_last_host(finding: Finding, has_it: Callable[[Surface], object]) -> Finding:
    if not (version := releases.last_version_with(has_it)):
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
    if ":" not in spec:
        return _(
            "It was published without that file, or needs its build script. Try another version, or --allow-build {name}."
        ).format(name=package.name)
    if spec.endswith(".tgz"):
        text = _("It was not built or not packed. Use its npm release, or its git source with --allow-build {name}.")
    else:
        text = _("It was not built or not packed. Use its npm release, or let it build with --allow-build {name}.")
    return text.format(name=package.name)

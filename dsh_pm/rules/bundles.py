"""Entries of dsh.profile.bundles that the host cannot use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from dsh_pm.diagnostics.finding import Caution, Finding, Note, Place
from dsh_pm.formats.values import lookup
from dsh_pm.profile import patch
from dsh_pm.profile.manifest import BUNDLES, OFF
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import PATCH_FIELD, Package
from dsh_pm.profile.plugins import plugins
from dsh_pm.rules.files import FIX


def _entry(profile: Profile, name: str) -> Place:
    last = max(index for index, listed in enumerate(profile.manifest.bundles) if listed == name)
    return profile.manifest_file.place((*BUNDLES, last))


def _outcome(profile: Profile) -> str:
    return f"so {profile.host} will {'not start' if profile.host.is_strict else 'skip it'}"


def listed_bundles(profile: Profile) -> Iterator[Finding]:
    for name in dict.fromkeys(profile.manifest.bundles):
        if name in profile.in_box:
            continue
        if package := profile.packages.get(name):
            yield from _contents(profile, package)
        elif name in profile.unknown_bundles:
            message = f"{name} is taken for a part of DSH, and its rows are unknown"
            yield Note("unknown", message, "Name the DSH that uses it with --dsh.", _entry(profile, name), subject=name)
        elif not profile.packages.is_pending(name):
            message = f"the bundle {name} is listed but not installed, {_outcome(profile)}"
            yield Finding("bundle-missing", message, FIX, _entry(profile, name), plugin=name)


def _contents(profile: Profile, package: Package) -> Iterator[Finding]:
    name, outcome = package.name, _outcome(profile)
    hint = "Use another release of it, such as the one on npm, or tell its author."
    if package.file.error or package.file.has_bom:
        cause = package.file.error or "it starts with a byte order mark"
        message = f"DSH cannot read the package.json of {name}, {outcome}: {cause}"
        yield Finding("bundle-invalid", message, hint, package.file.place(), plugin=name)
        return
    if not package.is_bundle:
        message = f"{name} is listed as a bundle but declares no dsh.bundle, {outcome}"
        yield Finding("not-a-bundle", message, FIX, _entry(profile, name), plugin=name)
        return
    if profile.host.is_strict and isinstance(lookup(package.fields, PATCH_FIELD), list):
        message = f"{package} lists several patch files, which needs a newer DSH, {outcome}"
        yield Finding("bundle-invalid", message, hint, package.file.place(PATCH_FIELD), plugin=name)
    for file in package.patches:
        if file.error or file.data is None:
            message = (
                f"the patch file of {package} cannot be read, {outcome}: {file.error or 'it is not in the package'}"
            )
            yield Finding("bundle-invalid", message, hint, file.place(), plugin=name)
            continue
        for path, cause, _ in patch.misshapen(file.value):
            message = f"in the patch file of {package}, {cause}, {outcome}"
            yield Finding("bundle-invalid", message, hint, file.place(path), plugin=name)


def repeated_bundles(profile: Profile) -> Iterator[Finding]:
    for name, count in Counter(profile.manifest.bundles).items():
        if count > 1:
            kind, outcome = (Finding, f", {_outcome(profile)}") if profile.host.is_strict else (Caution, "")
            yield kind(
                "bundle-repeated", f"{name} is listed {count} times{outcome}", FIX, _entry(profile, name), subject=name
            )


def unlisted_bundles(profile: Profile) -> Iterator[Finding]:
    """Only a note, since DSH's plugin page switches a bundle off in the same way that a killed install leaves it."""
    for name, plugin in plugins(profile).items():
        section = profile.manifest.section(name)
        if plugin.is_bundle and section not in (None, OFF) and not plugin.is_listed and not plugin.rows:
            at = profile.manifest_file.place((section or "", name))
            hint = f"'dshpm enable {name}' switches it on; 'dshpm disable {name}' keeps it off."
            yield Note("bundle-unlisted", f"{name} is installed but not listed, so it is off", hint, at, plugin=name)


RULES = (listed_bundles, repeated_bundles, unlisted_bundles)

"""Entries of dsh.profile.bundles that the host cannot use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import bundles as codes
from dsh_pm.diagnostics import files as file_codes
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.formats.values import LimitError, lookup
from dsh_pm.language import _
from dsh_pm.profile import patch
from dsh_pm.profile.files import JsonFile, YamlFile
from dsh_pm.profile.manifest import BUNDLES, OFF
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import PATCH_FIELD, Package
from dsh_pm.profile.plugins import plugins


def _entry(profile: Profile, name: str) -> Place:
    last = max(index for index, listed in enumerate(profile.manifest.bundles) if listed == name)
    return profile.manifest_file.place((*BUNDLES, last))


def _outcome(profile: Profile) -> str:
    dies = profile.host.abilities.dies_on_faulty_bundle
    return (_("so {host} will not start") if dies else _("so {host} will skip it")).format(host=profile.host)


def listed_bundles(profile: Profile) -> Iterator[Finding]:
    for name in dict.fromkeys(profile.manifest.bundles):
        if name in profile.in_box:
            continue
        if package := profile.packages.get(name):
            yield from _contents(profile, package)
        elif name in profile.unknown_bundles:
            yield codes.UNKNOWN_BUNDLE(at=_entry(profile, name), subject=name)
        elif not profile.packages.is_pending(name):
            yield codes.BUNDLE_MISSING(at=_entry(profile, name), plugin=name, outcome=_outcome(profile))


def _contents(profile: Profile, package: Package) -> Iterator[Finding]:
    name, outcome, manifest = package.name, _outcome(profile), package.file
    if isinstance(manifest.error, LimitError):
        yield _past_limit(package, manifest)
        return
    if manifest.error or manifest.has_bom:
        wording = codes.BUNDLE_INVALID if manifest.error else codes.MANIFEST_BOM
        yield wording(at=manifest.place(), plugin=name, outcome=outcome, cause=manifest.error)
        return
    if not package.is_bundle:
        yield codes.NOT_A_BUNDLE(at=_entry(profile, name), plugin=name, outcome=outcome)
        return
    if isinstance(lookup(package.fields, PATCH_FIELD), list) and not profile.host.abilities.reads_patch_lists:
        yield codes.PATCH_LIST(at=manifest.place(PATCH_FIELD), plugin=name, package=package, outcome=outcome)
    for file in package.patches:
        yield from _patch_file(package, file, outcome)


def _patch_file(package: Package, file: YamlFile, outcome: str) -> Iterator[Finding]:
    name = package.name
    if isinstance(file.error, LimitError):
        yield _past_limit(package, file)
    elif file.error:
        yield codes.PATCH_UNREADABLE(at=file.place(), plugin=name, package=package, outcome=outcome, cause=file.error)
    elif file.data is None:
        real = package.root / Path(file.path).relative_to(name) if package.is_staged else Path(file.path)
        yield replace(codes.PATCH_MISSING(at=file.place(), plugin=name, package=package, outcome=outcome), absent=real)
    else:
        for path, cause, _hint in patch.malformed(file.value):
            yield codes.PATCH_INVALID(at=file.place(path), plugin=name, package=package, outcome=outcome, cause=cause)


def _past_limit(package: Package, file: JsonFile | YamlFile) -> Finding:
    """The limit is dshpm's, so nothing is said of what DSH will do."""
    return file_codes.PAST_LIMIT(name=file.path, cause=file.error, at=file.place(), plugin=package.name)


def repeated_bundles(profile: Profile) -> Iterator[Finding]:
    for name, count in Counter(profile.manifest.bundles).items():
        if count > 1:
            dies = profile.host.abilities.dies_on_repeated_bundle
            wording = codes.BUNDLE_REPEATED if dies else codes.BUNDLE_REPEATED_HARMLESSLY
            yield wording(at=_entry(profile, name), subject=name, count=count, host=profile.host)


def unlisted_bundles(profile: Profile) -> Iterator[Finding]:
    """Only a note, since DSH's plugin page switches a bundle off in the same way that a killed install leaves it."""
    for name, plugin in plugins(profile).items():
        section = profile.manifest.section(name)
        if plugin.is_bundle and section not in (None, OFF) and not plugin.is_listed and not plugin.rows:
            yield codes.BUNDLE_UNLISTED(at=profile.manifest_file.place((section or "", name)), plugin=name)


RULES = (listed_bundles, repeated_bundles, unlisted_bundles)

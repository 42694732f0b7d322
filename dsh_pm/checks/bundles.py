"""Entries of dsh.profile.bundles that the host cannot use."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic, Finding, Place
from dsh_pm.diagnostics.plugin_codes import BUNDLE_INVALID, TRY_OTHER_RELEASE
from dsh_pm.formats.values import LimitError, lookup
from dsh_pm.host.model import PLATFORMS_FIELD, are_platforms
from dsh_pm.language import _
from dsh_pm.profile import patch
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import BUNDLES, OFF, PATCH_FIELD, Package
from dsh_pm.profile.plugins import plugins

BUNDLE_MISSING = Diagnostic(
    "bundle-missing",
    ERROR,
    message="the bundle {plugin} is listed but not installed, {outcome}",
    hint=general.FIX_THE_FILE,
    explanation="A bundle in `dsh.profile.bundles` is not installed. `dshpm doctor --fix` installs it, or removes the "
    "name if it is not a dependency.",
)
PATCH_LIST = BUNDLE_INVALID.variant(
    "{package} lists several patch files, which needs a newer DSH, {outcome}", TRY_OTHER_RELEASE
)
PATCH_UNREADABLE = BUNDLE_INVALID.variant(
    "the patch file of {package} cannot be read, {outcome}: {cause}", TRY_OTHER_RELEASE
)
PATCH_INVALID = BUNDLE_INVALID.variant("in the patch file of {package}, {cause}, {outcome}", TRY_OTHER_RELEASE)
NOT_A_BUNDLE = Diagnostic(
    "not-a-bundle",
    ERROR,
    message="{plugin} is listed as a bundle but does not declare dsh.bundle, {outcome}",
    hint=general.FIX_THE_FILE,
    explanation="A plain plugin is listed in `dsh.profile.bundles`. `dshpm doctor --fix` gives it a row instead.",
)
BUNDLE_REPEATED = Diagnostic(
    "bundle-repeated",
    ERROR,
    message="{subject} is listed {count} times, so {host} will not start",
    hint=general.FIX_THE_FILE,
    explanation="A bundle is listed more than once. An older DSH does not start; a newer one loads it once. "
    "`dshpm doctor --fix` removes the copies.",
)
BUNDLE_REPEATED_HARMLESSLY = BUNDLE_REPEATED.variant("{subject} is listed {count} times", general.FIX_THE_FILE, WARNING)
BUNDLE_UNLISTED = Diagnostic(
    "bundle-unlisted",
    INFO,
    message="{plugin} is installed but not listed, so it is off",
    hint="'dshpm enable {plugin}' switches it on; 'dshpm disable {plugin}' keeps it off.",
    explanation="A bundle is installed but not in `dsh.profile.bundles`. DSH's plugin page turns a bundle off in this "
    "way, and an install that was cut short leaves it so too. Run `dshpm enable` or `dshpm disable`.",
)
BUNDLE_RETIRED = Diagnostic(
    "bundle-retired",
    WARNING,
    message="{host} no longer has the bundle {subject}, and takes it out of the list when it starts",
    hint="DSH's upgrade guide says what replaces it. An override of one of its rows may need a change.",
    explanation="An earlier DSH shipped this bundle, and this one removes it from `dsh.profile.bundles`. DSH starts "
    "without it.",
)
OTHER_PLATFORM = Diagnostic(
    "other-platform",
    WARNING,
    message="{plugin} is only for {platforms}, so {host} skips it here",
    hint="Unless you use this profile on such a system too, run 'dshpm remove {plugin}'.",
    explanation="The bundle's `dsh.bundle.platforms` does not name this operating system. DSH starts without the "
    "bundle.",
)
BAD_PLATFORMS = BUNDLE_INVALID.variant(
    "dsh.bundle.platforms of {package} is not a list of Node's platform names, {outcome}", TRY_OTHER_RELEASE
)
UNKNOWN_BUNDLE = general.UNKNOWN.variant(
    "{subject} seems to be a part of DSH, and its rows are unknown", "Name the DSH that uses it with --dsh."
)


def _place_in_list(profile: Profile, name: str) -> Place:
    last_index = {listed: index for index, listed in enumerate(profile.manifest.bundles)}
    return profile.manifest_file.place((*BUNDLES, last_index[name]))


def listed_bundles(profile: Profile) -> Iterator[Finding]:
    host = profile.host
    if host.abilities.dies_on_faulty_bundle:
        outcome = _("so {host} will not start").format(host=host)
    else:
        outcome = _("so {host} will skip it").format(host=host)
    for name in dict.fromkeys(profile.manifest.bundles):
        if name in profile.in_box:
            continue
        package = profile.packages.get(name)
        if host.has_retired(name):
            yield BUNDLE_RETIRED(at=_place_in_list(profile, name), subject=name, host=host)
        elif package:
            yield from _check_bundle(profile, package, outcome)
        elif name in profile.unknown_bundles:
            yield UNKNOWN_BUNDLE(at=_place_in_list(profile, name), subject=name)
        elif not profile.packages.is_pending(name):
            yield BUNDLE_MISSING(at=_place_in_list(profile, name), plugin=name, outcome=outcome)


def _check_bundle(profile: Profile, package: Package, outcome: str) -> Iterator[Finding]:
    """A file past a limit is dshpm's problem, so nothing is said of what DSH will do with it."""
    about: dict[str, Any] = {"plugin": package.name, "package": package, "host": profile.host, "outcome": outcome}
    manifest = package.file
    platforms = lookup(package.fields, PLATFORMS_FIELD)
    if isinstance(manifest.error, LimitError):
        yield general.PAST_LIMIT(name=manifest.path, cause=manifest.error, at=manifest.place(), **about)
    elif manifest.error or manifest.has_bom:
        cause = manifest.error or _("it starts with a byte order mark")
        yield BUNDLE_INVALID(at=manifest.place(), cause=cause, **about)
    elif not package.is_bundle:
        yield NOT_A_BUNDLE(at=_place_in_list(profile, package.name), **about)
    elif not profile.host.skips_for_platform(package.fields):
        if isinstance(lookup(package.fields, PATCH_FIELD), list) and not profile.host.abilities.reads_patch_lists:
            yield PATCH_LIST(at=manifest.place(PATCH_FIELD), **about)
        for file in package.patches:
            yield from _check_patch_file(package, file, about)
    elif are_platforms(platforms):
        yield OTHER_PLATFORM(at=manifest.place(PLATFORMS_FIELD), platforms=", ".join(platforms), **about)
    else:
        yield BAD_PLATFORMS(at=manifest.place(PLATFORMS_FIELD), **about)


def _check_patch_file(package: Package, file: YamlFile, about: dict[str, Any]) -> Iterator[Finding]:
    if isinstance(file.error, LimitError):
        yield general.PAST_LIMIT(name=file.path, cause=file.error, at=file.place(), **about)
    elif file.error:
        yield PATCH_UNREADABLE(at=file.place(), cause=file.error, **about)
    elif file.data is None:
        absent = Path(file.path)
        if package.is_staged:
            absent = package.root / absent.relative_to(package.name)
        finding = PATCH_UNREADABLE(at=file.place(), cause=_("it is not in the package"), **about)
        yield replace(finding, absent=absent)
    else:
        for path, cause, _hint in patch.malformed(file.value):
            yield PATCH_INVALID(at=file.place(path), cause=cause, **about)


def repeated_bundles(profile: Profile) -> Iterator[Finding]:
    for name, count in Counter(profile.manifest.bundles).items():
        if count > 1:
            dies = profile.host.abilities.dies_on_repeated_bundle
            wording = BUNDLE_REPEATED if dies else BUNDLE_REPEATED_HARMLESSLY
            yield wording(at=_place_in_list(profile, name), subject=name, count=count, host=profile.host)


def unlisted_bundles(profile: Profile) -> Iterator[Finding]:
    """This is only a note, since DSH's plugin page switches a bundle off in the way that a killed install does."""
    for name, plugin in plugins(profile).items():
        section = profile.manifest.section(name)
        if plugin.is_bundle and section and section != OFF and not plugin.is_listed and not plugin.rows:
            yield BUNDLE_UNLISTED(at=profile.manifest_file.place((section, name)), plugin=name)


RULES = (listed_bundles, repeated_bundles, unlisted_bundles)

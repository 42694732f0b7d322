"""Rules for bundles that the host cannot use, and for packages that are absent, made for another DSH, or DSH's own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dsh_pm.checks.code.row_code import Code
from dsh_pm.diagnostics import general, plugin_codes, source_codes
from dsh_pm.diagnostics.finding import ERROR, INFO, WARNING, Diagnostic, Finding, Place, Severity
from dsh_pm.diagnostics.plugin_codes import BUNDLE_INVALID, HOST_COPY, INCOMPATIBLE, TRY_OTHER_RELEASE
from dsh_pm.diagnostics.source_codes import OTHER_DEPENDENCY
from dsh_pm.formats.values import LimitError, lookup
from dsh_pm.host.model import PLATFORMS_FIELD, are_platforms
from dsh_pm.host.table import SCOPE
from dsh_pm.language import _
from dsh_pm.pnpm import lock_file, state
from dsh_pm.profile import patch, workspace
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import BUNDLES, OFF, PATCH_FIELD, Package, range_path, unmet_ranges
from dsh_pm.profile.plugins import plugins
from dsh_pm.system import filesystem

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
_EXCLUDES = "{package} requires {field} '{wanted}', which excludes {host}; that DSH will not load it"
INCOMPATIBLE_BUT_COMPLETE = INCOMPATIBLE.variant(
    _EXCLUDES + ". Nothing that it uses is missing from this DSH, so it may still work",
    "To try it, run 'dshpm add' for {plugin} with --accept-risk. Or use a version that supports this DSH.",
)
INCOMPATIBLE_AND_UNREAD = INCOMPATIBLE.variant(
    _EXCLUDES + ". dshpm found no certain fault in its code, but {cause}", INCOMPATIBLE_BUT_COMPLETE.hint
)
INCOMPATIBLE_AND_BROKEN = INCOMPATIBLE.variant(
    _EXCLUDES + ". It would fail even if you forced it: {cause}",
    "Use a version that supports this DSH, or another DSH.",
)
INCOMPATIBLE_AND_UNBUILT = INCOMPATIBLE.variant(INCOMPATIBLE_AND_BROKEN.message, "{advice}")
SOURCE_MISSING = Diagnostic(
    "source-missing",
    WARNING,
    message="{plugin} was installed from {path}, which no longer exists, so it cannot be installed again",
    hint="Put it back, add the plugin from another source, or run 'dshpm remove {plugin}'.",
    explanation="The archive or folder of a `file:` dependency was moved or deleted. The installed copy still works. "
    "Put the source back, or add the plugin again from another one.",
)
INCOMPATIBLE_UNCHECKED = INCOMPATIBLE.variant(
    "{package} requires {field} '{wanted}', which excludes {host}; that DSH does not check, and loads it",
    "If it does not work, use a version that supports this DSH.",
    WARNING,
)
SUPPORT_UNKNOWN = general.UNKNOWN.variant(
    "no DSH was found, so it is unknown whether {package} supports yours", "Give --dsh PATH or --dsh-version V."
)
HOST_COPY_IN_PROFILE = HOST_COPY.variant(
    "the profile has a second copy of DSH's own {subject}, {effect}",
    "Run 'dshpm remove {subject}', or delete its folder if it is not a dependency.",
)
LINK_DEPENDENCY = Diagnostic(
    "link-dependency",
    WARNING,
    message="{plugin} is linked, so nothing installs its dependency {subject}, which is missing",
    hint="Run 'pnpm install' in {folder}, or add it as file: instead.",
    explanation="pnpm does not install the dependencies of a linked folder. Run `pnpm install` in that folder.",
)
FOLDER_MISSING = OTHER_DEPENDENCY.variant(
    "{plugin}, another dependency of this profile, cannot be installed: its folder {path} no longer exists",
    "Put the folder back, or run: dshpm remove {plugin}",
)
OLDER_PNPM = Diagnostic(
    "older-pnpm",
    WARNING,
    message="pnpm {major} installed this profile; this change reinstalls it from the store of pnpm 11 or later",
    hint="After that, 'dsh plugin' fails with pnpm {major}. Upgrade pnpm, or run 'pnpm install' in {folder}.",
    explanation="pnpm 10 and older use another store, and refuse a `node_modules` that a newer pnpm made. "
    "Upgrade pnpm, or run `pnpm install` in the profile to move it back.",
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
            for wording, at, cause, absent in _bundle_faults(profile, package):
                finding = wording(at=at, plugin=name, package=package, name=at.file, cause=cause, outcome=outcome)
                yield replace(finding, absent=absent)
        elif name in profile.unknown_bundles:
            yield UNKNOWN_BUNDLE(at=_place_in_list(profile, name), subject=name)
        elif not profile.packages.is_pending(name):
            yield BUNDLE_MISSING(at=_place_in_list(profile, name), plugin=name, outcome=outcome)


class _Fault(NamedTuple):
    wording: Diagnostic
    at: Place
    cause: object = ""
    absent: Path | None = None


def _bundle_faults(profile: Profile, package: Package) -> Iterator[_Fault]:
    """A file past a limit is dshpm's problem, so nothing is said of what DSH will do with it."""
    manifest = package.file
    rejected = profile.rejected_field(package)
    if isinstance(manifest.error, LimitError):
        yield _Fault(general.PAST_LIMIT, manifest.place(), manifest.error)
    elif manifest.error or manifest.has_bom:
        yield _Fault(BUNDLE_INVALID, manifest.place(), manifest.error or _("it starts with a byte order mark"))
    elif not package.is_bundle:
        yield _Fault(NOT_A_BUNDLE, _place_in_list(profile, package.name))
    elif profile.host.skips_for_platform(package.fields):
        if not are_platforms(lookup(package.fields, PLATFORMS_FIELD)):
            yield _Fault(BAD_PLATFORMS, manifest.place(PLATFORMS_FIELD))
    elif rejected:
        path, kind = rejected
        cause = _("{field} must be {kind}").format(field=".".join(map(str, path)), kind=kind)
        yield _Fault(BUNDLE_INVALID, manifest.place(path), cause)
    else:
        if isinstance(lookup(package.fields, PATCH_FIELD), list) and not profile.host.abilities.reads_patch_lists:
            yield _Fault(PATCH_LIST, manifest.place(PATCH_FIELD))
        for file in package.patches:
            yield from _patch_faults(package, file)


def _patch_faults(package: Package, file: YamlFile) -> Iterator[_Fault]:
    if isinstance(file.error, LimitError):
        yield _Fault(general.PAST_LIMIT, file.place(), file.error)
    elif file.error:
        yield _Fault(PATCH_UNREADABLE, file.place(), file.error)
    elif file.data is None:
        absent = Path(file.path)
        if package.is_staged:
            absent = package.root / absent.relative_to(package.name)
        yield _Fault(PATCH_UNREADABLE, file.place(), _("it is not in the package"), absent)
    else:
        for path, cause, _hint in patch.malformed(file.value):
            yield _Fault(PATCH_INVALID, file.place(path), cause)


def other_platforms(profile: Profile) -> Iterator[Finding]:
    for name, plugin in plugins(profile).items():
        package = plugin.package
        if plugin.is_listed and package and profile.host.skips_for_platform(package.fields):
            platforms = lookup(package.fields, PLATFORMS_FIELD)
            if are_platforms(platforms):
                at = package.file.place(PLATFORMS_FIELD)
                yield OTHER_PLATFORM(at=at, plugin=name, platforms=", ".join(platforms), host=profile.host)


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


def missing_packages(profile: Profile) -> Iterator[Finding]:
    for name, plugin in plugins(profile).items():
        section = profile.manifest.section(name)
        if section and not (plugin.package or plugin.is_listed or profile.packages.is_pending(name)):
            at = profile.manifest_file.place((section, name))
            yield plugin_codes.PACKAGE_MISSING(at=at, plugin=name)


def version_ranges(profile: Profile, code: Code) -> Iterator[Finding]:
    for package in _packages_in_use(profile):
        if profile.host.version is None and unmet_ranges(package.fields, ""):
            yield replace(SUPPORT_UNKNOWN(package=package, plugin=package.name), unchecked=package.name)
            continue
        unmet = profile.excludes_host(package)
        if not unmet:
            continue
        field, wanted = next(iter(unmet.items()))
        wording, fault = _judge_excluded(profile, package, code)
        finding = wording(
            at=package.file.place(range_path(field)),
            see=fault.at if fault else None,
            plugin=package.name,
            subject=package.version,
            package=package,
            field=field,
            wanted=wanted,
            host=profile.host,
            cause=fault and fault.message,
            advice=fault and fault.hint,
        )
        yield replace(finding, absent=fault.absent) if fault else finding


def _packages_in_use(profile: Profile) -> Iterator[Package]:
    names = list(profile.manifest.bundles)
    for row in profile.tree.rows:
        if row.origin.layer.tier is not Tier.IN_BOX and row.is_on and row.package_name:
            names.append(row.package_name)
    for name in dict.fromkeys(names):
        package = name and name not in profile.in_box and profile.packages.get(name)
        if package:
            yield package


def refused(profile: Profile) -> Iterator[Package]:
    """Yield the packages that DSH skips for their version range."""
    return filter(profile.is_refused_by_host, _packages_in_use(profile))


def _judge_excluded(profile: Profile, package: Package, code: Code) -> tuple[Diagnostic, Finding | None]:
    """A range is only its author's claim. The code shows whether forcing the plugin can work."""
    if not profile.is_refused_by_host(package):
        return INCOMPATIBLE_UNCHECKED, None
    if profile.packages.is_pending(package.name):
        return INCOMPATIBLE, None
    findings = code.forced[package.name]
    if not findings:
        return INCOMPATIBLE_BUT_COMPLETE, None
    errors = [finding for finding in findings if finding.is_error]
    if not errors:
        return INCOMPATIBLE_AND_UNREAD, findings[0]
    causes = "; ".join(dict.fromkeys(error.message for error in errors))
    fault = replace(errors[0], message=causes)
    # A file that was never built is missing on every DSH.
    if fault.absent:
        return INCOMPATIBLE_AND_UNBUILT, fault
    return INCOMPATIBLE_AND_BROKEN, fault


def host_copies(profile: Profile) -> Iterator[Finding]:
    """A copy of a package that holds a service breaks DSH. A copy of a plain library only may."""
    names = set()
    for folder in (profile.layout.node_modules, *profile.packages.stages):
        for name in state.names(folder / SCOPE):
            names.add(SCOPE + name)
    for name in sorted(filter(profile.host.owns, names)):
        copy = profile.packages.get(name)
        if copy and (name in profile.manifest.specs or not filesystem.is_link(copy.root)):
            yield replace(_describe_copy(profile, name, copy), host_package=name)


def _describe_copy(profile: Profile, name: str, copy: Package) -> Finding:
    is_loaded = any(row.package_name == name and row.origin.layer.tier is Tier.IN_BOX for row in profile.tree.rows)
    if is_loaded or name == f"{SCOPE}cordis":
        severity = Severity.ERROR
        effect = _("which stops the start or every tool call")
    else:
        severity = Severity.WARNING
        effect = _("which may not match the host")
    importers = _importers_of(profile, name)
    if not importers:
        at = copy.file.place()
        return HOST_COPY_IN_PROFILE(effect=effect, at=at, plugin=copy.name, subject=name, severity=severity)
    chain = " > ".join(map(str, importers))
    at = importers[-1].file.place(("dependencies", name))
    return HOST_COPY(chain=chain, effect=effect, at=at, plugin=importers[0].name, subject=name, severity=severity)


def _importers_of(profile: Profile, name: str) -> list[Package]:
    """Return the packages that lead from a dependency of the profile to this one, without itself."""
    direct = [profile.packages.get(dependency) for dependency in profile.manifest.specs]
    for *importers, package in profile.packages.closure(direct):
        if package.name == name:
            return importers
    return []


def linked_dependencies(profile: Profile) -> Iterator[Finding]:
    for name, plugin in plugins(profile).items():
        package = plugin.package
        if not (package and plugin.spec and plugin.spec.startswith("link:")):
            continue
        for needed in package.names("dependencies"):
            if not profile.packages.dependency(package, needed):
                at = package.file.place(("dependencies", needed))
                yield LINK_DEPENDENCY(folder=package.real_root, at=at, plugin=name, subject=needed)


def missing_sources(profile: Profile) -> Iterator[Finding]:
    for name, path in workspace.missing_sources(profile).items():
        if profile.packages.installed(name):
            at = profile.manifest_file.place((profile.manifest.section(name) or "", name))
            yield SOURCE_MISSING(path=path, at=at, plugin=name)


def missing_folders(profile: Profile) -> Iterator[Finding]:
    """pnpm copies each `file:` folder again whenever it has something new to resolve."""
    if not any(profile.installs.values()):
        return
    missing = workspace.missing_sources(profile)
    folders = {name: path for name, path in missing.items() if path.suffix not in (".tgz", ".gz", ".tar")}
    if not folders:
        return
    entries = lock_file.direct(profile.yaml(profile.layout.lock).value)
    locked = {name: spec for name, (spec, _version) in entries.items()}
    if locked != profile.manifest.specs:
        for name, path in folders.items():
            yield FOLDER_MISSING(path=path, plugin=name)


def peer_setting(profile: Profile) -> Iterator[Finding]:
    if workspace.lacks_peer_setting(profile):
        yield source_codes.AUTO_INSTALL_PEERS(at=Place(profile.layout.workspace))


def older_pnpm(profile: Profile) -> Iterator[Finding]:
    if not profile.installs:
        return
    major = state.installer_major(profile.layout.node_modules)
    if major and major < 11:
        yield OLDER_PNPM(major=major, folder=profile.layout.folder)


RULES = (
    listed_bundles,
    other_platforms,
    repeated_bundles,
    unlisted_bundles,
    missing_packages,
    version_ranges,
    host_copies,
    linked_dependencies,
    missing_sources,
    missing_folders,
    peer_setting,
    older_pnpm,
)

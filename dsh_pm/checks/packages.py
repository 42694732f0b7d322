"""Packages that are absent, made for another DSH, or a second copy of DSH's own."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from dsh_pm.checks import loading
from dsh_pm.diagnostics import general, plugin_codes, source_codes
from dsh_pm.diagnostics.finding import WARNING, Diagnostic, Finding, Place, Severity
from dsh_pm.diagnostics.plugin_codes import HOST_COPY, INCOMPATIBLE
from dsh_pm.diagnostics.source_codes import OTHER_DEPENDENCY
from dsh_pm.host.table import SCOPE
from dsh_pm.language import _
from dsh_pm.pnpm import lock_file, state
from dsh_pm.profile import workspace
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package, range_path, unmet_ranges
from dsh_pm.profile.plugins import plugins
from dsh_pm.system import filesystem

_EXCLUDES = "{package} requires {field} '{wanted}', which excludes {host}; that DSH will not load it"
INCOMPATIBLE_BUT_COMPLETE = plugin_codes.INCOMPATIBLE.variant(
    _EXCLUDES + ". Nothing that it uses is missing from this DSH, so it may still work",
    "To try it, run 'dshpm add' for {plugin} with --accept-risk --boot. Or use a version that supports this DSH.",
)
INCOMPATIBLE_AND_UNREAD = plugin_codes.INCOMPATIBLE.variant(
    _EXCLUDES + ". dshpm found no certain fault in its code, but {cause}", INCOMPATIBLE_BUT_COMPLETE.hint
)
INCOMPATIBLE_AND_BROKEN = plugin_codes.INCOMPATIBLE.variant(
    _EXCLUDES + ". It would fail even if you forced it: {cause}",
    "Use a version that supports this DSH, or another DSH.",
)
INCOMPATIBLE_AND_UNBUILT = plugin_codes.INCOMPATIBLE.variant(INCOMPATIBLE_AND_BROKEN.message, "{advice}")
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


def missing_packages(profile: Profile) -> Iterator[Finding]:
    for name, plugin in plugins(profile).items():
        section = profile.manifest.section(name)
        if section and not (plugin.package or plugin.is_listed or profile.packages.is_pending(name)):
            at = profile.manifest_file.place((section, name))
            yield plugin_codes.PACKAGE_MISSING(at=at, plugin=name)


def _in_use(profile: Profile) -> Iterator[Package]:
    loaded = [row.package_name for row in profile.tree.rows if row.origin.layer.tier != Tier.IN_BOX and row.is_on]
    for name in dict.fromkeys([*profile.manifest.bundles, *loaded]):
        if name and name not in profile.in_box and (package := profile.packages.get(name)):
            yield package


def version_ranges(profile: Profile) -> Iterator[Finding]:
    host = profile.host
    for package in _in_use(profile):
        if host.version is None and unmet_ranges(package.fields, ""):
            yield SUPPORT_UNKNOWN(package=package, plugin=package.name)
        elif unmet := profile.excludes_host(package):
            field, wanted = next(iter(unmet.items()))
            at = package.file.place(range_path(field))
            code, fault = _case(profile, package)
            yield code(
                cause=fault and fault.message,
                advice=fault and fault.hint,
                see=fault.at if fault else None,
                package=package,
                field=field,
                wanted=wanted,
                host=host,
                at=at,
                plugin=package.name,
                subject=package.version,
            )


def _case(profile: Profile, package: Package) -> tuple[Diagnostic, Finding | None]:
    """A range is only its author's claim. The code shows whether forcing the plugin can work."""
    if not profile.is_refused_by_host(package):
        return INCOMPATIBLE_UNCHECKED, None
    if profile.packages.is_pending(package.name):
        return plugin_codes.INCOMPATIBLE, None
    found = loading.load_faults(profile, package)
    if errors := [finding for finding in found if finding.is_error]:
        causes = "; ".join(dict.fromkeys(error.message for error in errors))
        fault = replace(errors[0], message=causes)
        # A file that was never built is missing on every DSH.
        if fault.absent:
            return INCOMPATIBLE_AND_UNBUILT, fault
        return INCOMPATIBLE_AND_BROKEN, fault
    return (INCOMPATIBLE_AND_UNREAD, found[0]) if found else (INCOMPATIBLE_BUT_COMPLETE, None)


def host_copies(profile: Profile) -> Iterator[Finding]:
    """A copy of a package that holds a service breaks DSH. A copy of a plain library only may."""
    packages, specs = profile.packages, profile.manifest.specs
    folders = [profile.layout.node_modules, *packages.stages]
    names = {f"{SCOPE}{name}" for folder in folders for name in state.names(folder / SCOPE)}
    for name in sorted(name for name in names if profile.host.owns(name)):
        copy = packages.get(name)
        if not copy or (filesystem.is_link(copy.root) and name not in specs):
            continue
        chains = packages.closure(map(packages.get, specs))
        chain = next((chain for chain in chains if chain[-1].name == name), [copy])
        is_loaded = any(row.package_name == name for row in profile.tree.rows if row.origin.layer.tier is Tier.IN_BOX)
        if is_loaded or name == f"{SCOPE}cordis":
            severity, effect = Severity.ERROR, _("which stops the start or every tool call")
        else:
            severity, effect = Severity.WARNING, _("which may not match the host")
        if len(chain) > 1:
            code, at = plugin_codes.HOST_COPY, chain[-2].file.place(("dependencies", name))
        else:
            code, at = HOST_COPY_IN_PROFILE, copy.file.place()
        importers = " > ".join(map(str, chain[:-1]))
        yield code(chain=importers, effect=effect, at=at, plugin=chain[0].name, subject=name, severity=severity)


def linked_dependencies(profile: Profile) -> Iterator[Finding]:
    for name, plugin in plugins(profile).items():
        if plugin.package and (plugin.spec or "").startswith("link:"):
            for needed in plugin.package.names("dependencies"):
                if not profile.packages.dependency(plugin.package, needed):
                    at = plugin.package.file.place(("dependencies", needed))
                    yield LINK_DEPENDENCY(folder=plugin.package.real_root, at=at, plugin=name, subject=needed)


def missing_sources(profile: Profile) -> Iterator[Finding]:
    for name, path in workspace.missing_sources(profile).items():
        if profile.packages.installed(name):
            at = profile.manifest_file.place((profile.manifest.section(name) or "", name))
            yield SOURCE_MISSING(path=path, at=at, plugin=name)


def missing_folders(profile: Profile) -> Iterator[Finding]:
    """pnpm copies each `file:` folder again whenever it has something new to resolve."""
    missing = workspace.missing_sources(profile) if any(profile.installs.values()) else {}
    folders = {name: path for name, path in missing.items() if path.suffix not in (".tgz", ".gz", ".tar")}
    if not folders:
        return
    locked = {name: pair[0] for name, pair in lock_file.direct(profile.yaml(profile.layout.lock).value).items()}
    if locked != profile.manifest.specs:
        for name, path in folders.items():
            yield FOLDER_MISSING(path=path, plugin=name)


def peer_setting(profile: Profile) -> Iterator[Finding]:
    if workspace.lacks_peer_setting(profile):
        yield source_codes.AUTO_INSTALL_PEERS(at=Place(profile.layout.workspace))


def older_pnpm(profile: Profile) -> Iterator[Finding]:
    major = state.installer_major(profile.layout.node_modules) if profile.installs else None
    if major and major < 11:
        yield OLDER_PNPM(major=major, folder=profile.layout.folder)


RULES = (
    missing_packages,
    version_ranges,
    host_copies,
    linked_dependencies,
    missing_sources,
    missing_folders,
    peer_setting,
    older_pnpm,
)

"""Adding plugins: making their sources dependencies of the profile unless they already are, and switching them on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dsh_pm.changes import activate, add_presets, builds, config, plan
from dsh_pm.changes.add_presets import IfPresent
from dsh_pm.changes.builds import Consent
from dsh_pm.checks import loading
from dsh_pm.diagnostics import general, plugin_codes
from dsh_pm.diagnostics.finding import ERROR, INFO, Diagnostic, Finding, Refusal
from dsh_pm.diagnostics.plugin_codes import HOST_COPY
from dsh_pm.diagnostics.source_codes import AUTO_INSTALL_PEERS
from dsh_pm.formats import ranges
from dsh_pm.formats.values import KeyPath, Value, sequence, to_utf8
from dsh_pm.host.table import SCOPE
from dsh_pm.pnpm import state
from dsh_pm.pnpm.settings import package_of
from dsh_pm.profile import workspace
from dsh_pm.profile.layout import ARCHIVES
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package, is_exact_version
from dsh_pm.profile.plugins import plugins
from dsh_pm.sources import spec, trees
from dsh_pm.sources.resolver import Candidate, Resolver
from dsh_pm.sources.spec import Archive, Folder, Git, Npm, Recorded, Source

HOST_PACKAGE = HOST_COPY.variant(
    "{plugin} is a part of {host}", "A row can use it without installing it. A second copy would hide DSH's own."
)
COPIES_LEFT_OUT = HOST_COPY.variant("{package} is installed without its copy of {names}, and uses DSH's own", "", INFO)
RENAMED = Diagnostic(
    "renamed",
    ERROR,
    message="{source} now calls its package {name}, so {plugin} stays as it is",
    hint="To switch: dshpm remove {plugin} --keep-config, then dshpm add {source}",
    explanation="The source now holds a package with another name. Remove the old plugin, and add the source again.",
)
UNUSED_PATCH = AUTO_INSTALL_PEERS.variant(
    "patchedDependencies has a patch for {key}, which does not apply to {package}",
    "Move the patch to the new version, or delete that line.",
)
CONFIG_NEEDS_ONE_PLUGIN = general.BAD_KEY.variant(
    "--config needs exactly one plugin", "Add the plugins, then run 'dshpm config set'."
)
ALREADY_INSTALLED = general.UNCHANGED.variant(
    "{package} is already installed ({spec})", "'dshpm update {plugin}' looks for a newer one; --force reinstalls it."
)
ALREADY_INSTALLED_FROM_DISK = ALREADY_INSTALLED.variant(ALREADY_INSTALLED.message, "--force reinstalls it.")


def recorded_source(profile: Profile, name: str) -> Source | None:
    text = profile.manifest.specs.get(name)
    if text is None:
        return None
    return spec.recorded(name, text, profile.layout.folder)


def origin_source(profile: Profile, name: str) -> Source | None:
    """Return the source as it was given, with its ref or tag, where that is known."""
    origin = profile.origin(name)
    if origin:
        return spec.parse(origin, profile.layout.folder, bare_folders=False)
    return recorded_source(profile, name)


def installed_as(profile: Profile, source: Source) -> str | None:
    """Return the name of the dependency that already answers to a source. This needs no network."""
    if isinstance(source, Npm):
        return source.name if _has_wanted_version(profile, source) else None
    copy_suffix = ""
    if isinstance(source, Archive) and isinstance(source.location, Path) and source.location.is_file():
        copy_suffix = f"-{trees.archive_id(source.location)}.tgz"
    for name, text in profile.manifest.specs.items():
        if ":" not in text:
            continue
        package = profile.packages.get(name)
        if not package:
            continue
        if _is_same_source(source, recorded_source(profile, name), package):
            return name
        # An archive on disk is known by its content, since another one may now be at its path.
        if copy_suffix:
            if text.startswith(f"file:{ARCHIVES}/") and text.endswith(copy_suffix):
                return name
        elif _is_same_source(source, origin_source(profile, name), package):
            return name
    return None


def _has_wanted_version(profile: Profile, source: Npm) -> bool:
    package = profile.packages.get(source.name)
    if not package or source.name not in profile.manifest.specs:
        return False
    is_npm = isinstance(recorded_source(profile, source.name), Npm)
    if source.wanted is None:
        return is_npm or not source.is_explicit
    if not ranges.is_range(source.wanted):
        return profile.origin(source.name) == str(source)
    return is_npm and ranges.satisfies(package.version or "", source.wanted)


def _is_same_source(source: Source, other: Source | None, package: Package) -> bool:
    if isinstance(source, Git) and isinstance(other, Git):
        if source.is_browser_path:
            return source.url == other.url and source.ref == f"{other.ref}/{other.folder}".rstrip("/")
        return source == other
    if isinstance(source, Folder) and source == other:
        return Package("", source.path).version == package.version and (source.path / "package.json").exists()
    return source == other


def is_in_box(profile: Profile, source: Source) -> bool:
    if not (isinstance(source, Npm) and source.name.startswith(SCOPE)):
        return False
    return source.name in profile.host.in_box([*profile.manifest.bundles, source.name])


def ensure(
    profile: Profile,
    sources: Sequence[Source | Recorded],
    resolver: Resolver,
    consent: Consent,
    force: bool = False,
    accepts_risk: bool = False,
) -> tuple[Profile, list[str]]:
    """Install what is not there yet, and return the package name of every source."""
    # The keys of these two are positions in `sources`.
    names: dict[int, str] = {}
    wanted: dict[int, Source | Recorded] = {}
    is_forced = force or any(isinstance(source, Recorded) for source in sources)
    for index, source in enumerate(sources):
        if isinstance(source, Npm) and is_in_box(profile, source):
            names[index] = source.name
            continue
        if isinstance(source, Npm) and profile.host.owns(source.name):
            raise HOST_PACKAGE.refusal(plugin=source.name, host=profile.host)
        name = None if isinstance(source, Recorded) else installed_as(profile, source)
        package = profile.packages.get(name) if name else None
        if not name or not package:
            wanted[index] = source
            continue
        names[index] = name
        if not accepts_risk and _needs_other_version(profile, source, package):
            wanted[index] = source
        elif force or builds.is_unsettled(profile, package, consent):
            is_forced = True
            wanted[index] = Recorded(name, profile.manifest.specs[name]) if isinstance(source, Npm) else source

    to_install = []
    for index, candidate in zip(wanted, resolver.resolve(profile, list(wanted.values())), strict=True):
        if names.setdefault(index, candidate.package.name) != candidate.package.name:
            raise Refusal(renamed(names[index], candidate))
        if is_forced or not _is_in_place(profile, candidate, consent):
            to_install.append(candidate)
    return put(profile, to_install, consent), [names[index] for index in sorted(names)]


def _needs_other_version(profile: Profile, source: Source | Recorded, package: Package) -> bool:
    """Return whether the installed version does not work on this DSH, and the source allows another one."""
    if not isinstance(source, Npm) or ranges.parse_version(source.wanted or ""):
        return False
    if not isinstance(recorded_source(profile, source.name), Npm):
        return False
    return profile.is_refused_by_host(package) or _does_not_load(profile, package)


def _does_not_load(profile: Profile, package: Package) -> bool:
    return any(finding.is_error for finding in loading.load_faults(profile, package))


def renamed(name: str, candidate: Candidate) -> Finding:
    return RENAMED(source=candidate.origin or candidate.spec, name=candidate.package.name, plugin=name)


def _is_in_place(profile: Profile, candidate: Candidate, consent: Consent) -> bool:
    package = profile.packages.get(candidate.package.name)
    is_recorded = profile.manifest.specs.get(candidate.package.name) == candidate.spec
    if not (is_recorded and package and package.version == candidate.package.version):
        return False
    return not builds.is_unsettled(profile, package, consent)


def put(profile: Profile, candidates: Sequence[Candidate], consent: Consent) -> Profile:
    """Record the candidates as dependencies, and plan their installs. None is switched on yet."""
    if not candidates:
        return profile
    manifest = profile.manifest
    for candidate in candidates:
        manifest = manifest.depend(candidate.package.name, candidate.spec)
    after = builds.decide(profile.with_manifest(manifest), candidates, consent)

    # These are the overrides with which the packages were staged. A second copy would hide DSH's own package.
    left_out = set()
    notes = []
    for candidate in candidates:
        package = candidate.package
        keys = workspace.host_dependencies(after, after.packages, [package])
        left_out.update(keys)
        names = sorted({key.partition(">")[2] for key in keys})
        if names:
            notes.append(COPIES_LEFT_OUT(package=package, names=", ".join(names), plugin=package.name))
    after = workspace.leave_out(after, sorted(left_out)).noting(*notes)
    _require_installable(profile, after)
    for candidate in candidates:
        after = after.with_origin(candidate.package.name, candidate.origin).noting(*candidate.notes)
    return after


def _require_installable(before: Profile, after: Profile) -> None:
    """Refuse what pnpm would get wrong in the profile, and the inspection of the new packages cannot show."""
    settings = workspace.settings(after)
    if settings.installs_peers:
        packages = [package for package in workspace.installed(after) if not after.packages.is_linked(package)]
        workspace.require_no_host_peers(after, packages)
    if settings.fields.get("allowUnusedPatches") is True:
        return
    for key in workspace.unused_patches(after):
        name = package_of(key)
        package = after.packages.get(name)
        if package and name in after.installs:
            at = before.yaml(before.layout.workspace).place(("patchedDependencies", key))
            raise UNUSED_PATCH.refusal(key=key, package=package, plugin=name, at=at)


def accept_risk(profile: Profile, name: str) -> Profile:
    """Allow the faults in its code, and a range that excludes this DSH."""
    return accept_range(replace(profile, accepted_risks=profile.accepted_risks | {name}), name)


def accept_range(profile: Profile, name: str) -> Profile:
    """Record the host's own exemption for this exact version on this exact DSH."""
    package = profile.packages.get(name)
    if not package or not profile.excludes_host(package):
        return profile
    key = f"{name}@{package.version}"
    fields = profile.exemptions.fields
    # DSH ignores a file with a byte order mark, and an entry with a version that is not exact.
    if profile.exemptions.has_bom:
        profile = profile.write(profile.layout.compatibility, to_utf8(profile.exemptions.data or b""))
    versions = dict.fromkeys([*filter(is_exact_version, sequence(fields.get(key))), profile.host.version])
    note = plugin_codes.RISK_ACCEPTED(package=package, host=profile.host, plugin=name)
    return profile.with_json(profile.layout.compatibility, {**fields, key: list(versions)}).noting(note)


def installed_commit(profile: Profile, name: str) -> str | None:
    package_id = state.locations(profile.layout.node_modules).get(f"node_modules/{name}")
    commit = re.search(r"\b[0-9a-f]{40}\b", f"{profile.manifest.specs[name]} {package_id}")
    return commit[0] if commit else None


def plan_add(
    start: Profile,
    sources: Sequence[Source],
    resolver: Resolver,
    consent: Consent,
    force: bool,
    accepts_risk: bool,
    settings: Sequence[tuple[KeyPath, Value]],
) -> plan.Plan:
    """Plan to install the sources, switch their plugins on, and give the one plugin its settings."""
    start.require_readable()
    profile, names = ensure(start, sources, resolver, consent, force, accepts_risk)
    names = list(dict.fromkeys(names))
    old_plugins = plugins(start.require_rows())
    if settings and len(names) > 1:
        raise CONFIG_NEEDS_ONE_PLUGIN.refusal()
    on_trial = []
    if accepts_risk:
        for name in names:
            profile = accept_risk(profile, name)
    else:
        on_trial = _ask_to_try(profile, names, consent)
        for name in on_trial:
            profile = accept_range(profile, name)
    profile = activate.ensure_loaded(profile, names)
    already_installed = []
    for name in names:
        old = old_plugins.get(name)
        if old and old.spec and name in plugins(profile) and not activate.is_running(plugins(profile)[name]):
            profile = activate.enable(profile, name)
        if_present = IfPresent.FOLLOW if old and name in profile.installs else IfPresent.KEEP
        profile = add_presets.add_from_package(profile, name, IfPresent.FORCE if force else if_present)
        if old and old.package and name not in profile.installs:
            already_installed.append(name)
            is_local = (old.spec or "").startswith(("file:", "link:"))
            note = ALREADY_INSTALLED_FROM_DISK if is_local else ALREADY_INSTALLED
            profile = profile.noting(note(package=old.package, spec=old.spec, plugin=name))
    for key, value in settings:
        profile = config.set_key(profile, names[0], key, value)
    return replace(plan.make(start, profile), already_installed=tuple(already_installed), must_start=bool(on_trial))


def _ask_to_try(profile: Profile, names: Sequence[str], consent: Consent) -> list[str]:
    """Return the plugins that only their range keeps out, if the user wants to try them all the same."""
    if not consent.ask_to_try:
        return []
    excluded = {}
    for name in names:
        package = profile.packages.get(name)
        if not package or not profile.is_refused_by_host(package):
            continue
        if profile.packages.is_pending(name) or not _does_not_load(profile, package):
            excluded[name] = str(package)
    if excluded and consent.ask_to_try(tuple(excluded.values())):
        return list(excluded)
    return []

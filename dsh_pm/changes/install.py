"""Making sources dependencies of the profile, and telling when they already are."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from dsh_pm.changes import builds
from dsh_pm.changes.builds import Consent
from dsh_pm.checks import loading
from dsh_pm.diagnostics import plugin_codes
from dsh_pm.diagnostics.finding import ERROR, Diagnostic, Finding, Refusal
from dsh_pm.diagnostics.plugin_codes import HOST_COPY
from dsh_pm.diagnostics.source_codes import AUTO_INSTALL_PEERS
from dsh_pm.formats import ranges
from dsh_pm.formats.values import sequence
from dsh_pm.host.table import SCOPE
from dsh_pm.pnpm import state
from dsh_pm.pnpm.settings import package_of
from dsh_pm.profile import workspace
from dsh_pm.profile.layout import ARCHIVES
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.sources import spec, trees
from dsh_pm.sources.resolver import Candidate, Resolver
from dsh_pm.sources.spec import Archive, Folder, Git, Npm, Recorded, Source

HOST_PACKAGE = HOST_COPY.variant(
    "{plugin} is a part of {host}", "A row can use it without installing it. A second copy would hide DSH's own."
)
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


def recorded_source(profile: Profile, name: str) -> Source | None:
    text = profile.manifest.specs.get(name)
    return None if text is None else spec.recorded(name, text, profile.layout.folder)


def origin_source(profile: Profile, name: str) -> Source | None:
    """The source as it was given, with its ref or tag, where that is known."""
    origin = profile.origin(name)
    return spec.parse(origin, profile.layout.folder, bare_folders=False) if origin else recorded_source(profile, name)


def installed_as(profile: Profile, source: Source) -> str | None:
    """The dependency that already answers to a source. It needs no network."""
    if isinstance(source, Npm):
        return source.name if _is_version(profile, source) else None
    suffix = ""
    if isinstance(source, Archive) and isinstance(source.location, Path) and source.location.is_file():
        suffix = f"-{trees.archive_id(source.location)}.tgz"
    for name, text in profile.manifest.specs.items():
        if ":" not in text or not (package := profile.packages.get(name)):
            continue
        known = [recorded_source(profile, name), *([] if suffix else [origin_source(profile, name)])]
        is_copy = bool(suffix) and text.startswith(f"file:{ARCHIVES}/") and text.endswith(suffix)
        if is_copy or any(_is_same(source, other, package) for other in known):
            return name
    return None


def _is_version(profile: Profile, source: Npm) -> bool:
    package = profile.packages.get(source.name)
    if not package or source.name not in profile.manifest.specs:
        return False
    is_npm = isinstance(recorded_source(profile, source.name), Npm)
    if source.wanted is None:
        return is_npm or not source.is_explicit
    if not ranges.is_range(source.wanted):
        return profile.origin(source.name) == str(source)
    return is_npm and ranges.satisfies(package.version or "", source.wanted)


def _is_same(source: Source, other: Source | None, package: Package) -> bool:
    if isinstance(source, Git) and isinstance(other, Git):
        if source.is_browser_path:
            return (source.url, source.ref) == (other.url, f"{other.ref}/{other.folder}".rstrip("/"))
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
    """Install what is not there yet, and return the package name of each source."""
    names: list[str | None] = []
    wanted: list[Source | Recorded] = []
    replaced: list[str | None] = []
    is_forced = force or any(isinstance(source, Recorded) for source in sources)
    for source in sources:
        if isinstance(source, Npm) and is_in_box(profile, source):
            names.append(source.name)
            continue
        if isinstance(source, Npm) and profile.host.owns(source.name):
            raise HOST_PACKAGE.refusal(plugin=source.name, host=profile.host)
        name = None if isinstance(source, Recorded) else installed_as(profile, source)
        package = profile.packages.get(name) if name else None
        if name and package:
            is_open = isinstance(source, Npm) and not ranges.parse_version(source.wanted or "")
            is_open = is_open and isinstance(recorded_source(profile, name), Npm)
            if (
                is_open
                and not accepts_risk
                and (profile.is_refused_by_host(package) or does_not_load(profile, package))
            ):
                name = None  # Another version may support this DSH.
            elif force or builds.is_unsettled(profile, package, consent):
                is_forced = True
                source, name = Recorded(name, profile.manifest.specs[name]) if isinstance(source, Npm) else source, None
        names.append(name)
        if name is None:
            wanted.append(source)
            replaced.append(package.name if package else None)
    candidates = resolver.resolve(profile, wanted)
    for old, candidate in zip(replaced, candidates, strict=True):
        if old and old != candidate.package.name:
            raise Refusal(renamed(old, candidate))
    fresh = [candidate for candidate in candidates if is_forced or not _is_in_place(profile, candidate, consent)]
    found = iter(candidates)
    return put(profile, fresh, consent), [name or next(found).package.name for name in names]


def does_not_load(profile: Profile, package: Package) -> bool:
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
    manifest = profile.manifest
    for candidate in candidates:
        manifest = manifest.depend(candidate.package.name, candidate.spec)
    start, profile = profile, builds.decide(profile.with_manifest(manifest), candidates, consent)
    if candidates:
        _require_installable(start, profile)
    for candidate in candidates:
        profile = profile.with_origin(candidate.package.name, candidate.origin).noting(*candidate.notes)
    return profile


def _require_installable(before: Profile, after: Profile) -> None:
    """Refuse what pnpm would get wrong in the profile, and the inspection of the new packages cannot show."""
    settings = workspace.settings(after)
    if settings.installs_peers:
        packages = workspace.installed(after)
        workspace.require_no_host_peers(after, (each for each in packages if not after.packages.is_linked(each)))
    if settings.fields.get("allowUnusedPatches") is True:
        return
    for key in workspace.unused_patches(after):
        if (name := package_of(key)) in after.installs and (package := after.packages.get(name)):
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
    key, fields = f"{name}@{package.version}", profile.exemptions.fields
    versions = [*sequence(fields.get(key)), profile.host.version]
    note = plugin_codes.RISK_ACCEPTED(package=package, host=profile.host, plugin=name)
    return profile.with_json(profile.layout.compatibility, {**fields, key: versions}).noting(note)


def installed_commit(profile: Profile, name: str) -> str | None:
    modules = state.read(profile.layout.node_modules)
    known = f"{profile.manifest.specs[name]} {modules.locations.get(f'node_modules/{name}') if modules else ''}"
    return found[0] if (found := re.search(r"\b[0-9a-f]{40}\b", known)) else None

"""Sources to candidates: packages that lie ready to be judged, with what package.json is to record."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_pm.checks import loading
from dsh_pm.diagnostics import general, plugin_codes, source_codes
from dsh_pm.diagnostics.finding import INFO, Finding, Refusal
from dsh_pm.diagnostics.plugin_codes import DEPRECATED, HELD_BACK
from dsh_pm.formats import ranges
from dsh_pm.language import _
from dsh_pm.profile.installs import Install
from dsh_pm.profile.layout import ARCHIVES
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.sources import registry, spec, trees
from dsh_pm.sources.spec import Archive, Folder, Git, Npm, Recorded, Source
from dsh_pm.system import cache, context, process

if TYPE_CHECKING:
    from dsh_pm.sources.stage import Build, Builds

MAX_TRIES = 24
_MAX_AT_ONCE = 4

PASSED_OVER = plugin_codes.HELD_BACK.variant(
    "{package} does not load on {host}, so {version} is taken: {cause}",
    "To take the newer one anyway, add that exact version with --accept-risk.",
)
SEARCH_ENDED = plugin_codes.HELD_BACK.variant(
    "the {count} versions of {plugin} before this one do not load on {host} either, and older ones were not tried"
)
DEPRECATED_SKIPPED = DEPRECATED.variant(
    "{plugin} {newest} is deprecated, so {version} is taken: {reason}",
    "To take it anyway: dshpm add {plugin}@{newest}",
    INFO,
)
SAME_PACKAGE = general.BAD_SOURCE.variant("{first} and {second} are both {plugin}", "Give only one of them.")
OLDER_VERSION_CHOSEN = HELD_BACK.variant("{plugin} {newest} excludes {host}, so {version} is taken")


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """A package that lies ready to be judged."""

    package: Package
    spec: str
    install: Install
    origin: str | None = None
    """The git ref, the archive or the tag, which the spec no longer tells."""
    builds: tuple[Build, ...] = ()
    notes: tuple[Finding, ...] = ()
    passed_fault: Finding | None = None
    """Why a newer version, which pnpm picked first, does not load."""


@dataclass(frozen=True)
class _Request:
    source: Source | Recorded
    name: str
    spec: str
    """What the stage is asked for."""
    origin: str | None = None
    link: Package | None = None
    archive: Path | None = None


@dataclass(frozen=True)
class _FirstPick:
    """The version that pnpm picked first, and the reasons to take another."""

    version: str | None
    excludes_host: bool
    deprecation: str | None
    fault: Finding | None = None
    """Why it, or the next pick, does not load."""
    search_note: Finding | None = None


class Resolver:
    """Owns the scratch folders of one command, and fetches nothing twice."""

    def __init__(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        """`meanwhile` is work that can be done while pnpm fills the stage."""
        self._meanwhile = meanwhile
        self._root: Path | None = None
        self._count = 0
        self._guard = threading.Lock()
        self._trees: dict[Source, trees.Tree] = {}
        self._resolved: dict[tuple[Source | Recorded | str | bool | None, ...], list[Candidate]] = {}

    def close(self) -> None:
        if self._root:
            cache.discard(self._root)

    def scratch(self) -> Path:
        with self._guard:
            self._root = self._root or cache.scratch("sources")
            self._count += 1
            folder = self._root / str(self._count)
        folder.mkdir()
        return folder

    def project(self, profile: Profile) -> Path:
        """Make a folder in which pnpm has the profile's settings."""
        from dsh_pm.sources import stage

        return stage.prepare(profile, self.scratch())

    def tree(self, source: Git | Folder | Archive) -> trees.Tree:
        if source not in self._trees:
            self._trees[source] = trees.fetch(source, self.scratch)
        return self._trees[source]

    def resolve(
        self, profile: Profile, sources: Sequence[Source | Recorded], must_load: bool = True
    ) -> list[Candidate]:
        """Return a candidate for each source, in order. Of a range, take the newest that supports DSH and loads."""
        if not sources:
            return []
        key = (*sources, profile.host.version, must_load)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(profile, sources, must_load)
        return self._resolved[key]

    def newest_that_loads(self, profile: Profile, name: str, wanted: str | None = None) -> Candidate | None:
        """Return the newest version in the range whose own range and code both fit `profile.host`."""
        (candidate,) = self.resolve(profile, [Npm(name, wanted)])
        if profile.excludes_host(candidate.package) or load_errors(profile, candidate):
            return None
        return candidate

    def candidates(self) -> list[Candidate]:
        return [candidate for batch in self._resolved.values() for candidate in batch]

    def _resolve(self, profile: Profile, sources: Sequence[Source | Recorded], must_load: bool) -> list[Candidate]:
        from dsh_pm.sources import stage

        process.side_by_side(self.tree, {source for source in sources if isinstance(source, (Git, Archive))})
        folder = self.project(profile)
        requests = [self._request(profile, source, folder) for source in sources]
        _require_distinct(requests)
        specs = {request.name: request.spec for request in requests if not request.link}
        is_locked = any(isinstance(source, Recorded) for source in sources)
        lock = profile.read(profile.layout.lock) if is_locked else None
        staged = self._stage(profile, folder, specs, lock)
        builds = stage.builds(profile, folder, staged)
        picks = {}
        for name, package in staged.items():
            deprecation = registry.deprecation(package, folder)
            picks[name] = _FirstPick(package.version, bool(profile.excludes_host(package)), deprecation)

        from_npm = [source.name for source in sources if isinstance(source, Npm) and not source.alias]
        while True:
            wanted = {name: specs[name] for name in from_npm}
            choices = registry.second_choices(profile, wanted, staged, folder)
            if not choices and must_load:
                choices = self._loadable_choices(profile, wanted, staged, builds, folder, picks)
            if not choices:
                break
            specs.update(choices)
            staged = stage.install(profile, folder, specs, None)
            builds = stage.builds(profile, folder, staged)
            if any(not ranges.satisfies(staged[name].version or "", choice) for name, choice in choices.items()):
                break  # An override in the workspace file decides the version.

        candidates = []
        for request in requests:
            recorded = request.spec
            if isinstance(request.source, Recorded):
                recorded = request.source.spec
            if request.link:
                install = Install(request.link, request.link.version, None)
                candidates.append(Candidate(request.link, recorded, install, request.origin))
                continue
            package = staged[request.name]
            pick = picks[request.name]
            install = Install(package, package.version, folder / "node_modules", archive=request.archive)
            notes = _notes(profile, package, folder, pick)
            own_builds = builds.get(request.name, ())
            candidate = Candidate(package, recorded, install, request.origin, own_builds, notes, pick.fault)
            if request.name in from_npm:
                candidate = _with_range(profile, candidate, pick.version)
            candidates.append(candidate)
        return candidates

    def _stage(self, profile: Profile, folder: Path, specs: dict[str, str], lock: bytes | None) -> dict[str, Package]:
        """Install into the stage. For a package with no `latest` tag, `specs` gets a version in its place."""
        from dsh_pm.sources import stage

        if not specs:
            return {}
        while True:
            try:
                return stage.install(profile, folder, specs, lock, self._meanwhile)
            except Refusal as refusal:
                failure = refusal.findings[0]
                name = failure.plugin or ""
                if not source_codes.NO_SUCH_VERSION.matches(failure) or specs.get(name) != "latest":
                    raise
                try:
                    releases = registry.Releases.of(name, folder)
                except Refusal:
                    raise refusal from None
                version = releases.default_version(profile.host.version)
                if releases.tagged("latest") or not version:
                    raise
                specs[name] = registry.as_choice(releases.up_to(version), version)

    def _loadable_choices(
        self,
        profile: Profile,
        wanted: dict[str, str],
        staged: dict[str, Package],
        builds: Builds,
        folder: Path,
        picks: dict[str, _FirstPick],
    ) -> dict[str, str]:
        """Return what to ask pnpm for instead, where its pick does not load. The reason is noted in `picks`."""
        packages = []
        for name, text in wanted.items():
            if not picks[name].fault and not ranges.parse_version(text) and not profile.excludes_host(staged[name]):
                packages.append(staged[name])
        choices = {}
        for name, faults in _staged_errors(profile, packages, folder, builds).items():
            if not faults:
                continue
            choice, note = self._search_older(profile, staged[name], faults[0], wanted[name])
            picks[name] = replace(picks[name], fault=faults[0], search_note=note)
            if choice:
                choices[name] = choice
        return choices

    def _search_older(
        self, profile: Profile, picked: Package, fault: Finding, wanted: str
    ) -> tuple[str, Finding | None]:
        """Stage the versions below pnpm's pick, newest first, since only its code tells whether one loads.

        Return what to ask pnpm for instead, which is empty if none loads, and a note.
        """
        from dsh_pm.sources import stage

        name = picked.name

        def stage_version(version: str) -> tuple[Package, Path] | None:
            try:
                folder = self.project(profile)
                return stage.install(profile, folder, {name: version}, None)[name], folder
            except Refusal:
                return None  # An old version whose dependencies are gone does not load either.

        step = _("Looking for the newest version of {name} that loads on {host}").format(name=name, host=profile.host)
        with context.step(step):
            releases = registry.Releases.of(name, self.project(profile), picked.version)
            below = releases.up_to(picked.version or "", wanted)
            versions = [version for version in below if version != picked.version]
            for batch in registry.growing_batches(versions[:MAX_TRIES], _MAX_AT_ONCE):
                for version, staged in zip(batch, process.side_by_side(stage_version, batch), strict=True):
                    if staged and _loads(profile, *staged):
                        note = PASSED_OVER(package=picked, host=profile.host, cause=fault.message, version=version)
                        return registry.as_choice(versions, version), replace(note, at=fault.at, plugin=name)
        if len(versions) > MAX_TRIES:
            return "", SEARCH_ENDED(plugin=name, count=MAX_TRIES, host=profile.host)
        return "", None

    def _request(self, profile: Profile, source: Source | Recorded, project: Path) -> _Request:
        from dsh_pm.sources import archive

        if isinstance(source, Npm):
            if source.alias:
                return _Request(source, source.alias, f"npm:{source}")
            if not source.wanted and profile.host.version and registry.is_released_with_host(source.name):
                published = registry.Releases.of(source.name, project).newest_first()
                if profile.host.version in published:
                    return _Request(source, source.name, profile.host.version)
            if source.wanted and not ranges.is_range(source.wanted):
                return _Request(source, source.name, source.wanted, origin=str(source))  # It is a tag.
            return _Request(source, source.name, source.wanted or "latest")
        if isinstance(source, Recorded):
            return _recorded_request(profile, source)
        origin = str(self.tree(source).source)
        tree, package = trees.find_plugin(self.tree(source))
        if isinstance(tree.source, Git):
            return _Request(source, package.name, str(replace(tree.source, ref=tree.id)), origin)
        if isinstance(tree.source, Folder):
            return _Request(source, package.name, str(tree.source), link=package if tree.source.is_link else None)
        file = project / ARCHIVES / f"{package.name.lstrip('@').replace('/', '-')}-{tree.id}.tgz"
        file.parent.mkdir(exist_ok=True)
        archive.pack(tree.root, file, bool({"bundleDependencies", "bundledDependencies"} & package.fields.keys()))
        return _Request(source, package.name, f"file:{ARCHIVES}/{file.name}", origin, archive=file)


def load_errors(profile: Profile, candidate: Candidate) -> list[Finding]:
    unbuilt = tuple(build.package.name for build in candidate.builds)
    findings = loading.load_faults(profile, candidate.package, candidate.install.stage, unbuilt)
    return [finding for finding in findings if finding.is_error]


def _notes(profile: Profile, package: Package, folder: Path, pick: _FirstPick) -> tuple[Finding, ...]:
    """Say why pnpm's first pick was passed over, and whether the package is deprecated."""
    name = package.name
    version = package.version
    notes = []
    if pick.excludes_host and pick.version != version:
        notes.append(OLDER_VERSION_CHOSEN(plugin=name, newest=pick.version, host=profile.host, version=version))
    if pick.search_note:
        notes.append(pick.search_note)
    reason = registry.deprecation(package, folder)
    if reason:
        notes.append(DEPRECATED(package=package, reason=reason, plugin=name, subject=version))
    elif pick.deprecation:
        notes.append(DEPRECATED_SKIPPED(plugin=name, newest=pick.version, version=version, reason=pick.deprecation))
    return tuple(notes)


def _require_distinct(requests: Sequence[_Request]) -> None:
    first: dict[str, _Request] = {}
    for request in requests:
        other = first.setdefault(request.name, request)
        if other.spec != request.spec:
            raise SAME_PACKAGE.refusal(first=other.source, second=request.source, plugin=request.name)


def _recorded_request(profile: Profile, source: Recorded) -> _Request:
    """Paths are made absolute, since the stage is somewhere else than the profile."""
    request = _Request(source, source.name, source.spec, profile.origin(source.name))
    match spec.recorded(source.name, source.spec, profile.layout.folder):
        case Folder(path, is_link=True):
            return replace(request, link=Package(source.name, trees.require_path(path / "package.json").parent))
        case Folder(path) | Archive(Path() as path):
            return replace(request, spec=f"file:{trees.require_path(path).as_posix()}")
    return request


def _with_range(profile: Profile, candidate: Candidate, first_pick: str | None) -> Candidate:
    """Record a range as pnpm would, and pin the version where pnpm would take another from that range."""
    version = candidate.package.version or ""
    parsed = ranges.parse_version(version)
    if ranges.is_range(candidate.spec):
        recorded = candidate.spec
    elif parsed and parsed.is_release and context.env().get("pnpm_config_save_exact") != "true":
        recorded = f"^{version}"
    else:
        recorded = version
    may_drift = candidate.spec not in (recorded, "latest")
    present = profile.packages.installed(candidate.package.name)
    for rival in (first_pick, present.version if present else None):
        if rival and rival != version and ranges.satisfies(rival, recorded):
            may_drift = True
    install = replace(candidate.install, is_pinned=may_drift and recorded != version)
    return replace(candidate, spec=recorded, install=install)


def _staged_errors(
    profile: Profile, packages: Sequence[Package], folder: Path, builds: Builds
) -> dict[str, list[Finding]]:
    """Return why packages that are staged in the folder would not load. What a build may yet make is not missed."""
    if not packages:
        return {}
    installs = {}
    for package in packages:
        unbuilt = tuple(build.package.name for build in builds.get(package.name, ()))
        installs[package.name] = Install(package, package.version, folder / "node_modules", builds=unbuilt)
    view = loading.with_staged(profile, installs)
    suspects = packages
    if len(packages) > 1:
        # One look at all of them is quicker. But one plugin can cause another's error, or turn it into a doubt.
        # So a package with any finding is judged again, alone.
        together = loading.faults_together(view, profile.tree.layers, packages)
        suspects = [package for package in packages if together[package.name]]
    errors = {}
    for package in suspects:
        errors[package.name] = [finding for finding in loading.load_faults(view, package) if finding.is_error]
    return errors


def _loads(profile: Profile, package: Package, folder: Path) -> bool:
    from dsh_pm.sources import stage

    if profile.excludes_host(package) or registry.deprecation(package, folder):
        return False
    builds = stage.builds(profile, folder, {package.name: package})
    return not _staged_errors(profile, [package], folder, builds)[package.name]

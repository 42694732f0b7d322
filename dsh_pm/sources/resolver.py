"""Sources to candidates: packages that lie ready to be judged, with what package.json is to record."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dsh_pm.checks import loading
from dsh_pm.diagnostics import general, source_codes
from dsh_pm.diagnostics.finding import INFO, Finding, Refusal
from dsh_pm.diagnostics.plugin_codes import DEPRECATED, HELD_BACK
from dsh_pm.formats import ranges
from dsh_pm.formats.values import lookup
from dsh_pm.language import _
from dsh_pm.pnpm.run import OnStart
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.layout import ARCHIVES
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Install, Package
from dsh_pm.sources import registry, spec, trees
from dsh_pm.sources.spec import Archive, Folder, Git, Npm, Recorded, Source
from dsh_pm.system import cache, context, process

if TYPE_CHECKING:
    from dsh_pm.sources.stage import Build

MAX_TRIES = 24
_MAX_AT_ONCE = 4

PASSED_OVER = HELD_BACK.variant(
    "{package} does not load on {host}, so {version} is taken: {cause}",
    "To take the newer one anyway, add that exact version with --accept-risk.",
)
SEARCH_ENDED = HELD_BACK.variant(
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
    deprecation: str | None = None


_Staged = dict[str, Candidate]
"""The packages of one stage, by name. Each has the spec that pnpm was asked for."""


class _Request(NamedTuple):
    source: Source | Recorded
    name: str
    spec: str
    """What the stage is asked for."""
    origin: str | None = None
    link: Package | None = None
    archive: Path | None = None


class Resolver:
    """Owns the scratch folders of one command, and fetches nothing twice."""

    def __init__(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        """`meanwhile` is work that can be done while pnpm fills the stage."""
        self._on_start: OnStart = lambda _pid: meanwhile()
        self._root: Path | None = None
        self._count = 0
        self._guard = threading.Lock()
        self._trees: dict[Source, trees.Tree] = {}
        self._resolved: dict[tuple[object, ...], list[Candidate]] = {}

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
        process.side_by_side(self.tree, {source for source in sources if isinstance(source, (Git, Archive))})
        folder = self.project(profile)
        requests = [self._request(profile, source, folder) for source in sources]
        _require_distinct(requests)
        specs = {request.name: request.spec for request in requests if not request.link}
        is_locked = any(isinstance(source, Recorded) for source in sources)
        lock = profile.read(profile.layout.lock) if is_locked else None
        first_picks = self._first_picks(profile, folder, specs, lock)
        from_npm = {source.name for source in sources if isinstance(source, Npm) and not source.alias}
        staged = self._best_picks(profile, folder, first_picks, from_npm, must_load)

        candidates = []
        for request in requests:
            recorded = request.source.spec if isinstance(request.source, Recorded) else request.spec
            if request.link:
                install = Install(request.link, request.link.version)
                candidates.append(Candidate(request.link, recorded, install, request.origin))
                continue
            install = replace(staged[request.name].install, archive=request.archive)
            candidate = replace(staged[request.name], spec=recorded, install=install, origin=request.origin)
            if request.name in from_npm:
                candidate = _with_range(profile, candidate, first_picks[request.name].package.version)
            candidates.append(candidate)
        return candidates

    def _first_picks(self, profile: Profile, folder: Path, specs: dict[str, str], lock: bytes | None) -> _Staged:
        """Stage what pnpm picks. For a package with no `latest` tag, it is asked again for the highest release."""
        while specs:
            try:
                return _stage(profile, folder, specs, lock, self._on_start)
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
                specs = {**specs, name: registry.as_choice(releases.up_to(version), version)}
        return {}

    def _best_picks(
        self, profile: Profile, folder: Path, first_picks: _Staged, from_npm: set[str], must_load: bool
    ) -> _Staged:
        """Stage other versions for as long as a better one is found, and note why a first pick was passed over."""
        staged = first_picks
        faults: dict[str, Finding] = {}
        search_notes: dict[str, list[Finding]] = {}
        while True:
            unpinned = [staged[name] for name in sorted(from_npm) if not ranges.parse_version(staged[name].spec)]
            choices = _second_choices(profile, folder, unpinned)
            if must_load and not choices:
                unsearched = [pick for pick in unpinned if pick.package.name not in faults]
                for name, fault in _first_errors(profile, unsearched).items():
                    faults[name] = fault
                    choice, search_notes[name] = self._search_older(profile, staged[name], fault)
                    if choice:
                        choices[name] = choice
            if not choices:
                break
            staged = _stage(profile, folder, {name: pick.spec for name, pick in staged.items()} | choices)
            if any(not ranges.satisfies(staged[name].package.version or "", choices[name]) for name in choices):
                break  # An override in the workspace file decides the version.

        noted = {}
        for name, pick in staged.items():
            notes = _notes(profile, first_picks[name], pick, search_notes.get(name, []))
            noted[name] = replace(pick, notes=notes, passed_fault=faults.get(name))
        return noted

    def _search_older(self, profile: Profile, pick: Candidate, fault: Finding) -> tuple[str, list[Finding]]:
        """Stage the versions below pnpm's pick, newest first, since only its code tells whether one loads.

        Return what to ask pnpm for instead, which is empty if none loads, and what to tell the user.
        """
        name = pick.package.name

        def stage_version(version: str) -> Candidate | None:
            try:
                return _stage(profile, self.project(profile), {name: version})[name]
            except Refusal:
                return None  # An old version whose dependencies are gone does not load either.

        step = _("Looking for the newest version of {name} that loads on {host}").format(name=name, host=profile.host)
        with context.step(step):
            versions = _older_versions(registry.Releases.of(name, self.project(profile), pick.package.version), pick)
            for version, older in registry.look_at(versions[:MAX_TRIES], stage_version, _MAX_AT_ONCE):
                if older and not _is_unwanted(profile, older) and not load_errors(profile, older):
                    note = PASSED_OVER(package=pick.package, host=profile.host, cause=fault.message, version=version)
                    return registry.as_choice(versions, version), [replace(note, at=fault.at, plugin=name)]
        if len(versions) > MAX_TRIES:
            return "", [SEARCH_ENDED(plugin=name, count=MAX_TRIES, host=profile.host)]
        return "", []

    def _request(self, profile: Profile, source: Source | Recorded, project: Path) -> _Request:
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

        from dsh_pm.sources import archive

        file = project / ARCHIVES / f"{package.name.lstrip('@').replace('/', '-')}-{tree.id}.tgz"
        file.parent.mkdir(exist_ok=True)
        archive.pack(tree.root, file, bool({"bundleDependencies", "bundledDependencies"} & package.fields.keys()))
        return _Request(source, package.name, f"file:{ARCHIVES}/{file.name}", origin, archive=file)


def load_errors(profile: Profile, candidate: Candidate) -> list[Finding]:
    unbuilt = tuple(build.package.name for build in candidate.builds)
    findings = loading.load_faults(profile, candidate.package, candidate.install.stage, unbuilt)
    return [finding for finding in findings if finding.is_error]


def _first_errors(profile: Profile, picks: Sequence[Candidate]) -> dict[str, Finding]:
    """Return why picks that support this DSH would not load. What a build may yet make is not missed."""
    installs = {}
    packages = []
    for pick in picks:
        if not profile.excludes_host(pick.package):
            unbuilt = tuple(build.package.name for build in pick.builds)
            installs[pick.package.name] = replace(pick.install, builds=unbuilt)
            packages.append(pick.package)
    if not packages:
        return {}
    view = loading.with_staged(profile, installs)
    if len(packages) > 1:
        # One look at all of them is quicker. But one plugin can cause another's error, or turn it into a doubt.
        # So a package with any finding is judged again, alone.
        together = loading.faults_together(view, profile.tree.layers, packages)
        packages = [package for package in packages if together[package.name]]
    errors: dict[str, Finding] = {}
    for package in packages:
        for finding in loading.load_faults(view, package):
            if finding.is_error:
                errors.setdefault(package.name, finding)
    return errors


def _stage(
    profile: Profile, folder: Path, specs: dict[str, str], lock: bytes | None = None, on_start: OnStart = None
) -> _Staged:
    from dsh_pm.sources import stage

    packages = stage.install(profile, folder, specs, lock, on_start)
    builds = stage.builds(profile, folder, packages)
    staged = {}
    for name, package in packages.items():
        install = Install(package, package.version, folder / "node_modules")
        deprecation = registry.deprecation(package, folder)
        staged[name] = Candidate(package, specs[name], install, builds=builds.get(name, ()), deprecation=deprecation)
    return staged


def _is_unwanted(profile: Profile, pick: Candidate) -> bool:
    return bool(profile.excludes_host(pick.package) or pick.deprecation)


def _older_versions(releases: registry.Releases, pick: Candidate) -> list[str]:
    picked = pick.package.version or ""
    return [version for version in releases.up_to(picked, pick.spec) if version != picked]


def _second_choices(profile: Profile, folder: Path, picks: Sequence[Candidate]) -> dict[str, str]:
    """Return what to ask pnpm for instead, where its pick is deprecated or not the newest that supports this DSH."""
    doubtful = [pick for pick in picks if _may_be_young(folder, pick) or _is_unwanted(profile, pick)]
    choices = process.side_by_side(partial(_second_choice, profile, folder), doubtful)
    return {pick.package.name: choice for pick, choice in zip(doubtful, choices, strict=True) if choice}


def _may_be_young(folder: Path, pick: Candidate) -> bool:
    if not ranges.is_range(pick.spec):
        return False
    exempted = lookup(YamlFile.read(folder / "pnpm-workspace.yaml").value, ("minimumReleaseAgeExclude",))
    return f"'{pick.package.name}@" in str(exempted)


def _second_choice(profile: Profile, folder: Path, pick: Candidate) -> str | None:
    name = pick.package.name
    picked = pick.package.version or ""
    step = _("Looking for the newest version of {name} that supports {host}").format(name=name, host=profile.host)
    with context.step(step):
        releases = registry.Releases.of(name, folder, picked)
        # Where a range holds only versions that are too young for it, pnpm takes the oldest.
        if _may_be_young(folder, pick) and releases.age_in_days(picked) == 0:
            best = releases.first_compatible(profile.host.version, releases.up_to("", pick.spec))
            return best if best != picked else None
        if not _is_unwanted(profile, pick):
            return None
        versions = _older_versions(releases, pick)
        return registry.as_choice(versions, releases.first_compatible(profile.host.version, versions))


def _notes(profile: Profile, first: Candidate, last: Candidate, search_notes: list[Finding]) -> tuple[Finding, ...]:
    """Say why pnpm's first pick was passed over, and whether the last one is deprecated."""
    name = last.package.name
    version = last.package.version
    newest = first.package.version
    notes = []
    if newest != version and profile.excludes_host(first.package):
        notes.append(OLDER_VERSION_CHOSEN(plugin=name, newest=newest, host=profile.host, version=version))
    notes += search_notes
    if last.deprecation:
        notes.append(DEPRECATED(package=last.package, reason=last.deprecation, plugin=name, subject=version))
    elif first.deprecation:
        notes.append(DEPRECATED_SKIPPED(plugin=name, newest=newest, version=version, reason=first.deprecation))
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
            return request._replace(link=Package(source.name, trees.require_path(path / "package.json").parent))
        case Folder(path) | Archive(Path() as path):
            return request._replace(spec=f"file:{trees.require_path(path).as_posix()}")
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

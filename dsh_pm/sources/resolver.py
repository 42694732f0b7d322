"""Sources to candidates: packages that lie ready to be judged, with what package.json is to record."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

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
    from dsh_pm.sources import stage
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
        """A folder in which pnpm has the profile's settings."""
        from dsh_pm.sources import stage

        return stage.prepare(profile, self.scratch())

    def tree(self, source: Git | Folder | Archive) -> trees.Tree:
        if source not in self._trees:
            self._trees[source] = trees.fetch(source, self.scratch)
        return self._trees[source]

    def resolve(
        self, profile: Profile, sources: Sequence[Source | Recorded], must_load: bool = True
    ) -> list[Candidate]:
        """One candidate for each source, in order. Of a range, the newest version that supports this DSH and loads."""
        if (key := (*sources, profile.host.version, must_load)) not in self._resolved:
            self._resolved[key] = self._resolve(profile, sources, must_load) if sources else []
        return self._resolved[key]

    def newest_that_loads(self, profile: Profile, name: str, wanted: str | None = None) -> Candidate | None:
        """The newest version in the range whose own range and code both fit `profile.host`."""
        (candidate,) = self.resolve(profile, [Npm(name, wanted)])
        return None if profile.excludes_host(candidate.package) or load_errors(profile, candidate) else candidate

    def candidates(self) -> list[Candidate]:
        return [candidate for batch in self._resolved.values() for candidate in batch]

    def _resolve(self, profile: Profile, sources: Sequence[Source | Recorded], must_load: bool) -> list[Candidate]:
        from dsh_pm.sources import stage

        process.side_by_side(self.tree, {source for source in sources if isinstance(source, (Git, Archive))})
        folder = self.project(profile)
        requests = [self._request(profile, source, folder) for source in sources]
        _require_distinct(requests)
        specs = {request.name: request.spec for request in requests if not request.link}
        lock = profile.read(profile.layout.lock) if any(isinstance(source, Recorded) for source in sources) else None
        staged = self._stage(profile, folder, specs, lock) if specs else {}
        deprecations = {name: registry.deprecation(package, folder) for name, package in staged.items()}
        excluded = {name: package.version for name, package in staged.items() if profile.excludes_host(package)}
        first_picks = {name: package.version for name, package in staged.items()}
        npm = [source.name for source in sources if isinstance(source, Npm) and not source.alias]
        passed: dict[str, tuple[Finding, Finding | None]] = {}
        builds = stage.builds(profile, folder, staged)
        while choices := registry.second_choices(
            profile, wanted := {name: specs[name] for name in npm}, staged, folder
        ) or (self._loadable_choices(profile, wanted, staged, builds, folder, passed) if must_load else {}):
            specs.update(choices)
            staged = stage.install(profile, folder, specs, None)
            builds = stage.builds(profile, folder, staged)
            if any(not ranges.satisfies(staged[name].version or "", choice) for name, choice in choices.items()):
                break  # An override in the workspace file decides the version.
        candidates = []
        for request in requests:
            source, package = request.source, request.link or staged[request.name]
            install = Install(package, package.version, None if request.link else folder / "node_modules")
            candidate = Candidate(
                package,
                source.spec if isinstance(source, Recorded) else request.spec,
                replace(install, archive=request.archive),
                request.origin,
                builds.get(request.name, ()),
            )
            if (newest := excluded.get(request.name, package.version)) != package.version:
                note = OLDER_VERSION_CHOSEN(
                    plugin=request.name, newest=newest, host=profile.host, version=package.version
                )
                candidate = replace(candidate, notes=(note,))
            if request.name in passed:
                fault, reason = passed[request.name]
                candidate = replace(candidate, notes=(*candidate.notes, *filter(None, [reason])), passed_fault=fault)
            if not request.link:
                notes = _deprecation_notes(package, folder, first_picks[request.name], deprecations[request.name])
                candidate = replace(candidate, notes=(*candidate.notes, *notes))
            is_npm = request.name in npm
            candidates.append(_versioned(profile, candidate, first_picks[request.name]) if is_npm else candidate)
        return candidates

    def _stage(self, profile: Profile, folder: Path, specs: dict[str, str], lock: bytes | None) -> dict[str, Package]:
        """Install into the stage. For a package with no `latest` tag, `specs` gets a version in its place."""
        from dsh_pm.sources import stage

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
        builds: stage.Builds,
        folder: Path,
        passed: dict[str, tuple[Finding, Finding | None]],
    ) -> dict[str, str]:
        """What to ask pnpm for instead, where its pick does not load. `passed` gains the fault and the note."""
        choices = {}
        picks = [staged[name] for name, text in wanted.items() if name not in passed and not ranges.parse_version(text)]
        picks = [package for package in picks if not profile.excludes_host(package)]
        for name, faults in errors(profile, picks, folder, builds).items():
            if faults:
                choices[name], note = search(
                    profile, staged[name], faults[0], wanted[name], lambda: self.project(profile)
                )
                passed[name] = (faults[0], note)
        return {name: choice for name, choice in choices.items() if choice}

    def _request(self, profile: Profile, source: Source | Recorded, project: Path) -> _Request:
        from dsh_pm.sources import archive

        if isinstance(source, Npm):
            if source.alias:
                return _Request(source, source.alias, f"npm:{source}")
            if not source.wanted and profile.host.version and registry.is_released_with_host(source.name):
                published = registry.Releases.of(source.name, project).newest_first()
                if profile.host.version in published:
                    return _Request(source, source.name, profile.host.version)
            is_tag = source.wanted and not ranges.is_range(source.wanted)
            return _Request(source, source.name, source.wanted or "latest", str(source) if is_tag else None)
        if isinstance(source, Recorded):
            return _again(profile, source)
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
    found = loading.load_faults(profile, candidate.package, candidate.install.stage, unbuilt)
    return [finding for finding in found if finding.is_error]


def _deprecation_notes(package: Package, folder: Path, first_pick: str | None, its_reason: str | None) -> list[Finding]:
    """Say that the package is deprecated, or that the version which pnpm picked first was passed over as such."""
    if reason := registry.deprecation(package, folder):
        return [plugin_codes.DEPRECATED(package=package, reason=reason, plugin=package.name, subject=package.version)]
    if its_reason:
        skipped = DEPRECATED_SKIPPED
        return [skipped(plugin=package.name, newest=first_pick, version=package.version, reason=its_reason)]
    return []


def _require_distinct(requests: Sequence[_Request]) -> None:
    first: dict[str, _Request] = {}
    for request in requests:
        if (other := first.setdefault(request.name, request)).spec != request.spec:
            raise SAME_PACKAGE.refusal(first=other.source, second=request.source, plugin=request.name)


def _again(profile: Profile, source: Recorded) -> _Request:
    """Paths are made absolute, since the stage is somewhere else than the profile."""
    request = _Request(source, source.name, source.spec, profile.origin(source.name))
    match spec.recorded(source.name, source.spec, profile.layout.folder):
        case Folder(path, is_link=True):
            return replace(request, link=Package(source.name, trees.require_path(path / "package.json").parent))
        case Folder(path) | Archive(Path() as path):
            return replace(request, spec=f"file:{trees.require_path(path).as_posix()}")
    return request


def _versioned(profile: Profile, candidate: Candidate, first_pick: str | None) -> Candidate:
    """Record a range as pnpm would, and pin the version where pnpm would take another from that range."""
    name, version, wanted = candidate.package.name, candidate.package.version or "", candidate.spec
    parsed = ranges.parse_version(version)
    default = f"^{version}" if parsed and parsed.is_release else version
    recorded = wanted if ranges.is_range(wanted) else default
    present = profile.packages.installed(name)
    rivals = [other for other in (first_pick, present and present.version) if other and other != version]
    may_drift = wanted not in (recorded, "latest") or any(ranges.satisfies(other, recorded) for other in rivals)
    install = replace(candidate.install, is_pinned=may_drift and recorded != version)
    return replace(candidate, spec=recorded, install=install)


# The newest version of a package that loads on this DSH. Only its code tells, so each one is staged in turn.


class Search(NamedTuple):
    choice: str
    """What to ask pnpm for instead. Empty if no version that was tried loads."""
    note: Finding | None


def errors(profile: Profile, packages: Sequence[Package], folder: Path, builds: Builds) -> dict[str, list[Finding]]:
    """Why packages that are staged in the folder would not load. What a build script may yet make is not missed."""
    installs = {}
    for package in packages:
        unbuilt = tuple(build.package.name for build in builds.get(package.name, ()))
        installs[package.name] = Install(package, package.version, folder / "node_modules", builds=unbuilt)
    view = loading.with_staged(profile, installs) if packages else profile
    suspects = packages
    if len(packages) > 1:
        # One look at all of them is quicker. But one plugin can cause another's error, or turn it into a doubt.
        # So a package with any finding is judged again, alone.
        together = loading.faults_together(view, profile.tree.layers, packages)
        suspects = [each for each in packages if together[each.name]]
    return {each.name: [found for found in loading.load_faults(view, each) if found.is_error] for each in suspects}


def _loads(profile: Profile, package: Package, folder: Path) -> bool:
    from dsh_pm.sources import stage

    if profile.excludes_host(package) or registry.deprecation(package, folder):
        return False
    return not errors(profile, [package], folder, stage.builds(profile, folder, {package.name: package}))[package.name]


def search(profile: Profile, picked: Package, fault: Finding, wanted: str, project: Callable[[], Path]) -> Search:
    """Try the versions below pnpm's pick, newest first. `project` makes a scratch folder for pnpm."""
    from dsh_pm.sources import stage

    name = picked.name

    def staged(version: str) -> tuple[Package, Path] | None:
        try:
            return stage.install(profile, folder := project(), {name: version}, None)[name], folder
        except Refusal:
            return None  # An old version whose dependencies are gone does not load either.

    step = _("Looking for the newest version of {name} that loads on {host}").format(name=name, host=profile.host)
    with context.step(step):
        below = registry.Releases.of(name, project(), picked.version).up_to(picked.version or "", wanted)
        versions = [version for version in below if version != picked.version]
        start, count = 0, 1
        while batch := versions[start : min(start + count, MAX_TRIES)]:
            for version, found in zip(batch, process.side_by_side(staged, batch), strict=True):
                if found and _loads(profile, *found):
                    note = PASSED_OVER(package=picked, host=profile.host, cause=fault.message, version=version)
                    return Search(registry.as_choice(versions, version), replace(note, at=fault.at, plugin=name))
            start, count = start + count, min(count * 2, _MAX_AT_ONCE)
    is_cut_short = len(versions) > MAX_TRIES
    return Search("", SEARCH_ENDED(plugin=name, count=MAX_TRIES, host=profile.host) if is_cut_short else None)

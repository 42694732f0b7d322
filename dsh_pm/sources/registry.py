"""Which versions the registry has, and the newest that admits this DSH."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from dsh_pm import process, progress
from dsh_pm.pnpm import run
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package, unmet_ranges
from dsh_pm.sources.spec import Npm
from dsh_pm.text import ranges
from dsh_pm.text.values import Value, mapping

MAX_LOOKS = 64
"""pnpm shows one version's manifest a call, so the search for a compatible one ends after this many."""


@dataclass(frozen=True)
class Releases:
    name: str
    folder: Path
    latest: dict[str, Value]
    """The manifest of the version that is tagged latest, with the registry's fields."""

    @classmethod
    def of(cls, name: str, folder: Path) -> Releases:
        return cls(name, folder, _view(folder, name, None))

    def tagged(self, tag: str) -> str | None:
        return found if isinstance(found := mapping(self.latest.get("dist-tags")).get(tag), str) else None

    def up_to(self, top: str, wanted: str | None = None) -> list[str]:
        """Newest first. A range alone decides; without one, prereleases count only below a prerelease."""
        listed = self.latest.get("versions")
        parsed = {text: v for text in (listed if isinstance(listed, list) else ()) if (v := ranges.parse_version(text))}
        limit = ranges.parse_version(top)
        if wanted and ranges.is_range(wanted):
            chosen = [
                text for text, v in parsed.items() if ranges.satisfies(text, wanted) and (not limit or v <= limit)
            ]
        else:
            chosen = [
                text for text, v in parsed.items() if limit and v <= limit and (v.is_release or not limit.is_release)
            ]
        return sorted(chosen, key=parsed.__getitem__, reverse=True)

    def manifest(self, version: str) -> dict[str, Value]:
        return self.latest if version == self.latest.get("version") else _view(self.folder, self.name, version)

    def first_admitting(self, host_version: str | None, versions: list[str]) -> str | None:
        if host_version is None:
            return next(iter(versions), None)
        start, count = 0, 1
        while batch := versions[start : min(start + count, MAX_LOOKS)]:
            for version, fields in zip(batch, process.side_by_side(self.manifest, batch), strict=True):
                if not unmet_ranges(fields, host_version):
                    return version
            start, count = start + count, min(count * 2, 8)
        return None


def older_choices(profile: Profile, sources: list[Npm], staged: dict[str, Package], folder: Path) -> dict[str, str]:
    """For each staged package that excludes this DSH, the versions from the newest that admits it on down."""

    def look(source: Npm) -> str:
        top = staged[source.name].version or ""
        with progress.step(f"Looking for a version of {source.name} that admits {profile.host}"):
            releases = Releases.of(source.name, folder)
            versions = [version for version in releases.up_to(top, source.wanted) if version != top]
            return as_choice(versions, releases.first_admitting(profile.host.version, versions))

    open_ended = [source for source in sources if not ranges.parse_version(source.wanted or "")]
    unfit = [source for source in open_ended if profile.excludes_host(staged[source.name])]
    choices = zip(unfit, process.side_by_side(look, unfit), strict=True)
    return {source.name: choice for source, choice in choices if choice}


def as_choice(versions: list[str], best: str | None) -> str:
    """A range of `best` and the versions after it, and not one version, so that pnpm's minimumReleaseAge holds."""
    return " || ".join(versions[versions.index(best) :]) if best else ""


def _view(folder: Path, name: str, version: str | None) -> dict[str, Value]:
    try:
        return run.view(folder, name, version)
    except run.Failure as failure:
        raise failure.refusal(f"look up {name}", name) from None

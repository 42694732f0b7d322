"""Which versions the registry has, and the newest that supports this DSH."""

from __future__ import annotations

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from dsh_pm.dataclasses import dataclass
from dsh_pm.formats import ranges
from dsh_pm.formats.values import Fields, Value, mapping
from dsh_pm.language import _
from dsh_pm.pnpm import failure as failures
from dsh_pm.pnpm import run
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package, unmet_ranges
from dsh_pm.system import process, progress

MAX_LOOKS = 64
"""pnpm shows one version's manifest a call, so the search for a compatible one ends after this many."""


@dataclass(frozen=True)
class Releases:
    name: str
    folder: Path
    latest: Fields
    """The manifest of the version that is tagged latest, with the registry's fields."""

    @classmethod
    def of(cls, name: str, folder: Path) -> Releases:
        return cls(name, folder, _view(folder, name, None))

    def tagged(self, tag: str) -> str | None:
        return found if isinstance(found := mapping(self.latest.get("dist-tags")).get(tag), str) else None

    def up_to(self, top: str, wanted: str | None = None) -> list[str]:
        """Newest first. A range alone decides; without one, prereleases count only below a prerelease."""
        parsed = {text: v for text in self.newest_first() if (v := ranges.parse_version(text))}
        limit = ranges.parse_version(top)
        if wanted and ranges.is_range(wanted):
            chosen = [
                text for text, v in parsed.items() if ranges.satisfies(text, wanted) and (not limit or v <= limit)
            ]
        else:
            chosen = [
                text for text, v in parsed.items() if limit and v <= limit and (v.is_release or not limit.is_release)
            ]
        return chosen

    def newest_first(self) -> list[str]:
        """Prereleases too."""
        listed = self.latest.get("versions")
        parsed = {text: v for text in (listed if isinstance(listed, list) else ()) if (v := ranges.parse_version(text))}
        return sorted(parsed, key=parsed.__getitem__, reverse=True)

    def age_in_days(self, version: str) -> int | None:
        return days_since(mapping(self.latest.get("time")).get(version))

    def is_young(self, version: str) -> bool:
        return self.age_in_days(version) == 0

    def manifest(self, version: str) -> Fields:
        return self.latest if version == self.latest.get("version") else _view(self.folder, self.name, version)

    def first_compatible(self, host_version: str | None, versions: list[str]) -> str | None:
        if host_version is None:
            return next(iter(versions), None)
        start, count = 0, 1
        while batch := versions[start : min(start + count, MAX_LOOKS)]:
            for version, fields in zip(batch, process.side_by_side(self.manifest, batch), strict=True):
                if not unmet_ranges(fields, host_version):
                    return version
            start, count = start + count, min(count * 2, 8)
        return None


def second_choices(
    profile: Profile, wanted: dict[str, str], staged: dict[str, Package], folder: Path
) -> dict[str, str]:
    """What to ask pnpm for instead, where its pick is not the newest version that supports this DSH."""
    exempted = str(mapping(YamlFile.read(folder / "pnpm-workspace.yaml").value).get("minimumReleaseAgeExclude"))

    def may_be_young(name: str) -> bool:
        return ranges.is_range(wanted[name]) and f"'{name}@" in exempted

    def look(name: str) -> str:
        picked = staged[name].version or ""
        step = _("Looking for the newest version of {name} that supports {host}").format(name=name, host=profile.host)
        with progress.step(step):
            releases = Releases.of(name, folder)
            # Where a range holds only versions that are too young for it, pnpm takes the oldest.
            if may_be_young(name) and releases.is_young(picked):
                best = releases.first_compatible(profile.host.version, releases.up_to("", wanted[name]))
                return best if best and best != picked else ""
            if not profile.excludes_host(staged[name]):
                return ""
            versions = [version for version in releases.up_to(picked, wanted[name]) if version != picked]
            return as_choice(versions, releases.first_compatible(profile.host.version, versions))

    open_ended = [name for name, text in wanted.items() if not ranges.parse_version(text)]
    doubtful = [name for name in open_ended if may_be_young(name) or profile.excludes_host(staged[name])]
    return {name: choice for name, choice in zip(doubtful, process.side_by_side(look, doubtful), strict=True) if choice}


def as_choice(versions: list[str], best: str | None) -> str:
    """A range of `best` and the versions after it, and not one version, so that pnpm's minimumReleaseAge holds."""
    return " || ".join(versions[versions.index(best) :]) if best else ""


def days_since(moment: Value) -> int | None:
    with suppress(ValueError, TypeError):
        return max((datetime.now(UTC) - datetime.fromisoformat(str(moment))).days, 0)
    return None


def _view(folder: Path, name: str, version: str | None) -> Fields:
    try:
        return run.view(folder, name, version)
    except failures.Failure as failure:
        raise failure.refusal(_("pnpm could not look up {name}").format(name=name), name) from None

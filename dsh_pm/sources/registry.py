"""Which versions the registry has, the newest that supports this DSH, and links to what changed between two.

No tag name is guessed for a link, so none leads nowhere.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote, urlsplit

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats import ranges
from dsh_pm.formats.values import Fields, Value, lookup, mapping, sequence
from dsh_pm.host.table import SCOPE
from dsh_pm.language import _
from dsh_pm.pnpm import run, state
from dsh_pm.pnpm.failure import Failure
from dsh_pm.profile import files
from dsh_pm.profile.files import YamlFile
from dsh_pm.profile.package import Package, unmet_ranges
from dsh_pm.sources import spec
from dsh_pm.system import context, process

T = TypeVar("T")

MAX_LOOKS = 64
"""pnpm shows one version's manifest a call, so the search for a compatible one ends after this many."""

_COMPARE = {
    "github.com": "compare/{old}...{new}",
    "gitee.com": "compare/{old}...{new}",
    "codeberg.org": "compare/{old}...{new}",
    "gitlab.com": "-/compare/{old}...{new}",
    "bitbucket.org": "branches/compare/{new}%0D{old}",
}


@dataclass(frozen=True)
class Releases:
    name: str
    folder: Path
    latest: Fields
    """The manifest of the version that is tagged latest, or else of another, with the registry's fields."""

    @classmethod
    def of(cls, name: str, folder: Path, known_version: str | None = None) -> Releases:
        """Look a package up. pnpm shows one only through a version, so with no `latest` tag another has to serve."""
        try:
            return cls(name, folder, _view(folder, name, None))
        except Refusal as refusal:
            if not general.NOT_FOUND.matches(refusal.findings[0]):
                raise
            for version in ("*", known_version):
                if version:
                    with suppress(Refusal):
                        return cls(name, folder, _view(folder, name, version))
            raise

    def default_version(self, host_version: str | None) -> str | None:
        """Return the version that the bare name stands for."""
        versions = self.newest_first()
        if is_released_with_host(self.name) and host_version in versions:
            return host_version
        stable = self.up_to("", "*")
        return self.tagged("latest") or next(iter(stable or versions), None)

    def tagged(self, tag: str) -> str | None:
        return _text(lookup(self.latest, ("dist-tags", tag)))

    def up_to(self, top: str, wanted: str | None = None) -> list[str]:
        """List versions, newest first. A range alone decides; without one, prereleases count only below one."""
        limit = ranges.parse_version(top)
        versions = self.newest_first()
        if limit:
            versions = [version for version in versions if rank(version) <= limit]
        if wanted and ranges.is_range(wanted):
            return [version for version in versions if ranges.satisfies(version, wanted)]
        if not limit:
            return []
        return [version for version in versions if rank(version).is_release or not limit.is_release]

    def newest_first(self) -> list[str]:
        """List all versions, prereleases too."""
        listed = map(str, sequence(self.latest.get("versions")))
        return sorted(filter(ranges.parse_version, listed), key=rank, reverse=True)

    def age_in_days(self, version: str) -> int | None:
        return days_since(mapping(self.latest.get("time")).get(version))

    def manifest(self, version: str) -> Fields:
        if version == self.latest.get("version"):
            return self.latest
        return context.once((self.folder, self.name, version), lambda: _view(self.folder, self.name, version))

    def first_compatible(self, host_version: str | None, versions: list[str], keep: str | None = None) -> str | None:
        """Return the first version that supports this DSH and is not deprecated. `keep` may be deprecated."""
        for version, fields in look_at(versions[:MAX_LOOKS], self.manifest, 8):
            if host_version and unmet_ranges(fields, host_version):
                continue
            if version == keep or not fields.get("deprecated"):
                return version
        return None


def rank(version: str) -> ranges.Version:
    """Return the key by which a version sorts. A text that is no version sorts as 0.0.0."""
    return ranges.parse_version(version) or ranges.Version((0, 0, 0), True, ())


def look_at(versions: list[str], look: Callable[[str], T], most_at_once: int) -> Iterator[tuple[str, T]]:
    """Look at one version, then two, then four. The first is often the right one, and each costs a pnpm run."""
    size = 1
    while versions:
        yield from zip(versions, process.side_by_side(look, versions[:size]), strict=False)
        versions = versions[size:]
        size = min(size * 2, most_at_once)


def is_released_with_host(name: str) -> bool:
    """DSH publishes its own optional packages with each release, and takes the version that equals its own."""
    return name.startswith(f"{SCOPE}dsh-")


def deprecation(package: Package, folder: Path) -> str | None:
    """Return the author's words if a package that is staged in the folder is deprecated. Its own files lack them."""
    path = folder / "node_modules" / state.VIRTUAL_STORE / "lock.yaml"
    if b"deprecated:" not in (files.read(path) or b""):
        return None  # Parsing a lock file takes long.
    key = f"{package.fields.get('name')}@{package.version}"
    return _text(lookup(YamlFile.read(path).value, ("packages", key, "deprecated")))


def as_choice(versions: list[str], best: str | None) -> str:
    """Return a range of `best` and the versions after it. With one version, pnpm's minimumReleaseAge would not hold."""
    if not best:
        return ""
    return " || ".join(versions[versions.index(best) :])


def days_since(moment: Value) -> int | None:
    with suppress(ValueError, TypeError):
        return max((datetime.now(UTC) - datetime.fromisoformat(str(moment))).days, 0)
    return None


def _view(folder: Path, name: str, version: str | None) -> Fields:
    try:
        return run.view(folder, name, version)
    except Failure as failure:
        raise failure.refusal(_("pnpm could not look up {name}").format(name=name), name) from None


def between_refs(url: str, old: str, new: str) -> str | None:
    """Return the web page that compares two commits or tags of a git repository."""
    page = _page(url)
    if not old or not page:
        return None
    return f"{page}/" + _COMPARE[urlsplit(page).netloc].format(old=_ref(old), new=_ref(new))


def between_versions(releases: Releases, old: str | None, new: str | None) -> str | None:
    """Return a page for the commits that npm recorded, or else for the days of the releases, or the repository."""
    repository = releases.latest.get("repository")
    page = _page(mapping(repository).get("url", repository))
    if not old or not new or old == new or not page:
        return None
    with suppress(Refusal):  # The installed version may have been taken off the registry.
        if (last := _commit(releases, new)) and (first := _commit(releases, old)):
            return between_refs(page, first, last)
    days = []
    for version in (old, new):
        day = re.match(r"\d{4}-\d\d-\d\d", str(lookup(releases.latest, ("time", version))), re.ASCII)
        if day:
            days.append(day[0])
    if len(days) < 2 or urlsplit(page).netloc != "github.com":
        return page
    page += "/commits"
    folder = (_text(mapping(repository).get("directory")) or "").strip("./")
    if folder:
        page += f"/HEAD/{quote(folder)}"
    return f"{page}?since={min(days)}&until={max(days)}"


def _commit(releases: Releases, version: str) -> str | None:
    # The text comes from a package, and goes onto pnpm's command line.
    if not ranges.parse_version(version):
        return None
    commit = _text(releases.manifest(version).get("gitHead"))
    return commit if spec.is_commit(commit) else None


def _text(value: Value) -> str | None:
    return value if isinstance(value, str) else None


def _ref(text: str) -> str:
    return text[:12] if spec.is_commit(text) else quote(text, safe="/@", errors="replace")


def _page(address: Value) -> str | None:
    """Return a repository's front page, without any login, if it is on a site whose pages are known."""
    with suppress(Refusal):
        source = spec.parse(_text(address) or "", Path(), bare_folders=False)
        if isinstance(source, spec.Git):
            url = urlsplit(source.url)
            path = url.path.rstrip("/").removesuffix(".git")
            if url.hostname in _COMPARE and re.fullmatch(r"(/\w[\w.-]*){2,}", path, re.ASCII):
                return f"https://{url.hostname}{path}"
    return None

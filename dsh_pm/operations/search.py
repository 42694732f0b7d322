"""Search the community index."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.host.model import Host
from dsh_pm.operations.session import Session
from dsh_pm.profile.model import Profile
from dsh_pm.sources import catalog, catalog_search, spec
from dsh_pm.sources.catalog_formats import Entry
from dsh_pm.sources.spec import Git, Npm


class MatchFields(TypedDict):
    name: str
    source: str
    description: str
    stars: int
    url: str
    installed: bool


class Matches(NamedTuple):
    total: int
    matches: list[MatchFields]
    findings: Sequence[Finding]


def search(session: Session, words: Sequence[str], *, limit: int) -> Matches:
    # Only the profile's own files are read, so DSH need not be found.
    profile = Profile(session.layout, Host())
    index = catalog.load(project=lambda: session.resolver.project(profile))
    found, installed = catalog_search.search(index.entries, words), _installed(profile)
    is_chinese = catalog_search.is_chinese("".join(words))
    matches: list[MatchFields] = [
        {
            "name": entry.name,
            "source": entry.source,
            "description": (entry.zh or entry.en) if is_chinese else (entry.en or entry.zh),
            "stars": entry.stars,
            "url": entry.url,
            "installed": not installed.isdisjoint(_identities(entry, profile.layout.folder)),
        }
        for entry in found[:limit]
    ]
    return Matches(len(found), matches, index.notes)


def _installed(profile: Profile) -> set[str]:
    """The names of its packages, and the repositories that they came from."""
    specs, layout = profile.manifest.specs, profile.layout
    sources = (spec.recorded(name, text, layout.folder) for name, text in specs.items())
    copied = (name for name in profile.manifest.bundles if (layout.node_modules / name).exists())
    return {*specs, *copied, *(_repository(each) for each in sources if isinstance(each, Git))}


def _identities(entry: Entry, base: Path) -> Iterator[str]:
    """A plugin that is on npm may have been installed from its repository."""
    yield entry.npm
    for text in (entry.source, entry.url):
        try:
            source = spec.parse(text, base, bare_folders=False)
        except Refusal:
            continue
        if isinstance(source, Npm):
            yield source.name
        elif isinstance(source, Git):
            yield _repository(source)
            return


def _repository(source: Git) -> str:
    folder = (source.ref or "").partition("/")[2] if source.is_browser_path else source.folder
    return f"{source.repository.lower().removesuffix('.git')}#{folder}"

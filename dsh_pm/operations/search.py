"""Search the community index."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.host.model import Host
from dsh_pm.operations.session import Session
from dsh_pm.pnpm import run
from dsh_pm.pnpm.failure import Failure
from dsh_pm.profile.model import Profile
from dsh_pm.sources import catalog, catalog_search, spec
from dsh_pm.sources.catalog_formats import Entry
from dsh_pm.sources.spec import Git, Npm
from dsh_pm.system import context


class MatchFields(TypedDict):
    name: str
    source: str
    description: str
    stars: int
    url: str
    installed: bool
    registry: str | None
    """Where the index names one."""
    dsh: str | None
    """The range of DSH versions that it supports, where the index has it."""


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
            "source": _source(entry, session, profile),
            "description": (entry.zh or entry.en) if is_chinese else (entry.en or entry.zh),
            "stars": entry.stars,
            "url": entry.url,
            "installed": not installed.isdisjoint(_identities(entry, profile.layout.folder)),
            "registry": entry.registry or None,
            "dsh": entry.dsh or None,
        }
        for entry in found[:limit]
    ]
    return Matches(len(found), matches, index.notes)


def _source(entry: Entry, session: Session, profile: Profile) -> str:
    """The bare name where the entry's registry is the user's own, since only then can `update` follow it."""
    if not entry.registry:
        return entry.source
    try:
        settings = context.once("registries", lambda: run.settings(session.resolver.project(profile))).fields
    except (Refusal, Failure):
        return entry.source
    scope = entry.npm.partition("/")[0]
    own = settings.get(f"{scope}:registry") or settings.get("registry")
    return entry.npm if str(own).rstrip("/") == entry.registry.rstrip("/") else entry.source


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

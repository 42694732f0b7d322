"""Search the community index."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TypedDict

from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.operations.session import Session
from dsh_pm.profile.files import JsonFile
from dsh_pm.profile.manifest import Manifest
from dsh_pm.sources import catalog, spec
from dsh_pm.sources.spec import Git, Npm, Source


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
    index, folder = catalog.load(), session.layout.folder
    found = index.search(list(words))
    specs = Manifest(JsonFile.read(session.layout.manifest).fields).specs
    installed = {_identity(spec.recorded(name, text, folder)) for name, text in specs.items()} - {None}
    is_chinese = not "".join(words).isascii()
    matches: list[MatchFields] = [
        {
            "name": entry.name,
            "source": entry.source,
            "description": (entry.zh or entry.en) if is_chinese else (entry.en or entry.zh),
            "stars": entry.stars,
            "url": entry.url,
            "installed": entry.npm in specs or _identity(_parsed(entry.source, folder)) in installed,
        }
        for entry in found[:limit]
    ]
    return Matches(len(found), matches, index.notes)


def _parsed(text: str, base: Path) -> Source | None:
    try:
        return spec.parse(text, base, bare_folders=False)
    except Refusal:
        return None


def _identity(source: Source | None) -> object:
    if isinstance(source, Git):
        return source.url.lower(), source.folder
    return source.name if isinstance(source, Npm) else None

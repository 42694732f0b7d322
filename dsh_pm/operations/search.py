"""Search the plugin index, in English and in both scripts of Chinese."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypedDict

from dsh_pm import language
from dsh_pm.changes.builds import BUILD_UNDECIDED
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Command, Finding, Refusal, format_hint, suggest
from dsh_pm.formats import ranges
from dsh_pm.host.model import Host
from dsh_pm.language import _
from dsh_pm.operations.session import Session
from dsh_pm.pnpm import run
from dsh_pm.pnpm.failure import Failure
from dsh_pm.profile.model import Profile
from dsh_pm.sources import catalog, spec
from dsh_pm.sources.catalog import Entry
from dsh_pm.sources.spec import Git, Npm, Source
from dsh_pm.system import context

_SITE = r"https?://[^/\s]+/|github:"
_HAN = "\u3400-\u9fff"
_WORD = rf"[{_HAN}]+|[^{_HAN}\s,\u3001-\u303f]+"
_TRUE_OF_ALL = r"的?(?:插件|外掛|外挂)|(?<![\w@/-])(?:plugins?|dsh)(?![\w/-])"
"""Every entry is a DSH plugin, but only some say so."""
_OF = rf"(?<=[{_HAN}]{{2}})的(?=[{_HAN}]{{2}})"


# Among good matches these points decide. A plugin that has the word as its name or category is about that subject,
# and beats one with up to 1,000 stars that only mentions it.
_FOR_TEN_TIMES_THE_STARS = 2
_FOR_PART_OF_NAME = 3
_FOR_SUBJECT = 6
_FOR_WHOLE_NAME = 20

UNKNOWN_CATEGORY = general.NOT_FOUND.variant("the index has no category '{name}'", "{suggestion}It has: {names}.")
NO_CATEGORIES = general.NOT_FOUND.variant("the index has no categories", "Leave --category out.")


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
    excludes_dsh: bool | None
    """Whether that range excludes this DSH. None if one of the two is unknown."""
    page: str
    category: str | None


class Matches(NamedTuple):
    total: int
    matches: list[MatchFields]
    categories: list[str]
    findings: Sequence[Finding]


def search(session: Session, words: Sequence[str], *, limit: int, category: str | None = None) -> Matches:
    # Only the profile's own files are read, so DSH need not be found.
    profile = Profile(session.assumed_layout, Host())
    index = catalog.load(project=lambda: session.resolver.project(profile))
    categories = sorted({entry.category for entry in index.entries if entry.category})
    entries = index.entries
    if category is not None:
        entries = _in_category(entries, category, categories)
    if _words(words):
        entries = matching_entries(entries, words)
    else:
        entries = sorted(entries, key=lambda entry: (-entry.stars, entry.name))
    installed = _installed(profile)
    is_chinese = _has_chinese("".join(words)) if words else language.is_chinese()
    matches = []
    for entry in entries[:limit]:
        match: MatchFields = {
            "name": entry.name,
            "source": _source(entry, session, profile),
            "description": (entry.zh or entry.en) if is_chinese else (entry.en or entry.zh),
            "stars": entry.stars,
            "url": entry.url,
            "installed": not installed.isdisjoint(_identities(entry, profile.layout.folder)),
            "registry": entry.registry or None,
            "dsh": entry.dsh or None,
            "excludes_dsh": _excludes_host(entry, session),
            "page": entry.page or entry.url,
            "category": entry.category or None,
        }
        matches.append(match)
    return Matches(len(entries), matches, categories, index.notes)


def _in_category(entries: Sequence[Entry], name: str, categories: Sequence[str]) -> list[Entry]:
    """A category may be named by its id, or by its title in either language."""
    wanted = unicodedata.normalize("NFKC", name).casefold()
    members = []
    for entry in entries:
        if wanted in (entry.category.casefold(), entry.category_en.casefold(), entry.category_zh.casefold()):
            members.append(entry)
    if members:
        return members
    if not categories:
        raise NO_CATEGORIES.refusal()
    raise UNKNOWN_CATEGORY.refusal(name=name, suggestion=suggest(wanted, categories), names=", ".join(categories))


def _excludes_host(entry: Entry, session: Session) -> bool | None:
    """Most entries name no range, and then DSH is not even looked for."""
    if not (entry.dsh and ranges.is_range(entry.dsh)) or not session.host.version:
        return None
    return not ranges.satisfies(session.host.version, entry.dsh, prereleases=True)


def _source(entry: Entry, session: Session, profile: Profile) -> str:
    """Return the bare name if the entry's registry is the user's own, since only then can `update` follow it."""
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
    """Return the names of the profile's packages, and the repositories that they came from."""
    names = set(profile.manifest.specs)
    for name, text in profile.manifest.specs.items():
        source = spec.recorded(name, text, profile.layout.folder)
        if isinstance(source, Git):
            names.add(_repository(source))
    for name in profile.manifest.bundles:
        if (profile.layout.node_modules / name).exists():
            names.add(name)
    return names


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


@contextmanager
def suggestions(command: str, sources: Sequence[Source]) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise with_suggestions(refusal, command, sources) from None


def with_suggestions(refusal: Refusal, command: str, sources: Sequence[Source]) -> Refusal:
    """Point to the index, for a name that the registry does not have, and for a repository that is not built."""
    names = {source.name for source in sources if isinstance(source, Npm)}
    findings = []
    for finding in refusal.findings:
        if general.NOT_FOUND.matches(finding) and finding.plugin in names:
            finding = _with_indexed_source(finding, command)
        elif finding.absent or BUILD_UNDECIDED.matches(finding):
            finding = _with_npm_release(finding, command, sources)
        findings.append(finding)
    return Refusal(*findings)


def _index() -> catalog.Catalog:
    """Return the index, or an empty one. A hint is not worth a long wait, or an error of its own."""

    def load() -> catalog.Catalog:
        try:
            return catalog.load(timeout=5)
        except Refusal:
            return catalog.Catalog([])

    return context.once("index for hints", load)


def _with_npm_release(finding: Finding, command: str, sources: Sequence[Source]) -> Finding:
    """Go by the repository, since anyone may own the package's name on npm."""
    repositories = {_repository(source) for source in sources if isinstance(source, Git)}
    if not repositories:
        return finding
    for entry in _index().entries:
        is_meant = entry.npm == finding.plugin or len(sources) == 1
        if entry.npm and is_meant and not repositories.isdisjoint(_identities(entry, Path())):
            suggested = Command((*command.split(), entry.source if entry.registry else entry.npm))
            text = _("{hint}\nThe community index names a release on npm: {command}")
            return replace(finding, hint=format_hint(text, hint=finding.hint, command=suggested))
    return finding


def _with_indexed_source(finding: Finding, command: str) -> Finding:
    for entry in _index().named(finding.plugin or ""):
        if entry.source and entry.source != finding.plugin:
            suggested = Command((*command.split(), entry.source))
            return replace(finding, hint=format_hint(_("The community index has it: {command}"), command=suggested))
    return finding


class _Term(NamedTuple):
    spellings: tuple[str, ...]

    def is_in(self, text: str) -> bool:
        return any(spelling in text or _has_pieces(text, spelling) for spelling in self.spellings)


def matching_entries(entries: Sequence[Entry], words: Sequence[str]) -> list[Entry]:
    """Return the entries that hold every word, or else most. Good matches come first, and among them stars count."""
    for terms, needed in _attempts(_words(words)):
        hits = []
        for entry in entries:
            text = _text(entry)
            if sum(term.is_in(text) for term in terms) >= needed:
                hits.append(entry)
        if hits:
            return sorted(hits, key=partial(_rank, terms))
    return []


def _rank(terms: Sequence[_Term], entry: Entry) -> tuple[int, float, str]:
    text = _text(entry)
    quality = 0
    points = 0
    for term in terms:
        quality += max(_quality(spelling, text) for spelling in term.spellings)
        points += max(_points(spelling, entry) for spelling in term.spellings)
    stars = _FOR_TEN_TIMES_THE_STARS * math.log10(max(entry.stars, 0) + 1)
    return -quality, -(points + stars), entry.name


def _has_chinese(text: str) -> bool:
    return bool(re.search(f"[{_HAN}]", text))


def _words(typed: Sequence[str]) -> list[str]:
    # A Chinese keyboard types wide letters and commas.
    query = re.sub(_SITE, "", unicodedata.normalize("NFKC", " ".join(typed)).casefold())
    return re.findall(_WORD, re.sub(f"{_TRUE_OF_ALL}|{_OF}", " ", query, flags=re.ASCII)) or re.findall(_WORD, query)


def _attempts(words: list[str]) -> Iterator[tuple[list[_Term], float]]:
    """Yield ever looser readings of the words, each with the number of its terms that an entry must hold."""
    if not words:
        return
    terms = [_Term((word,)) for word in words]
    if _has_chinese("".join(words)):
        import opencc

        characters = opencc.OpenCC("t2s").convert
        idioms = opencc.OpenCC("tw2sp").convert
        terms = [_Term((characters(word), word)) for word in words]
        # Some of Taiwan's words mean something else in Simplified Chinese, so for that they come second.
        if all(len(set(term.spellings)) == 1 for term in terms):
            yield terms, len(terms)
        terms = [_Term((*term.spellings, idioms(word))) for term, word in zip(terms, words, strict=True)]
    yield terms, len(terms)
    parts = []
    for term in terms:
        parts += _split(term)
    yield parts, len(parts) / 2


def _text(entry: Entry) -> str:
    """Of the address, it takes the owner and the repository, but not the site."""
    repository = entry.url.partition("://")[2].partition("/")[2]
    return f"{entry.name} {entry.npm} {repository} {entry.keywords} {entry.en} {entry.zh}".casefold()


def _has_pieces(text: str, word: str) -> bool:
    """Chinese has no spaces, so a phrase also matches where each character is in a pair that the text holds."""
    if word.isascii() or len(word) < 4 or word[:2] not in text:
        return False
    covered: set[int] = set()
    for index in range(len(word) - 1):
        if word[index : index + 2] in text:
            covered.update((index, index + 1))
    return len(covered) == len(word)


def _split(term: _Term) -> list[_Term]:
    return [_Term((pair,)) for pair in re.findall(f"(?=([{_HAN}]{{2}}))", term.spellings[0])] or [term]


def _quality(word: str, text: str) -> int:
    """A word that only stands inside another, as git does in digit, is a poor match."""
    if word not in text:
        return 0
    return 2 if _starts_a_word(word, text) else 1


def _starts_a_word(word: str, text: str) -> bool:
    if word not in text:
        return False
    return not word.isascii() or bool(re.search(f"(?<![a-z0-9]){re.escape(word)}", text))


def _points(word: str, entry: Entry) -> int:
    name = entry.name.casefold()
    if word in (name, entry.npm.casefold()):
        return _FOR_WHOLE_NAME
    if word in (name.removeprefix("dsh-"), entry.category.casefold(), entry.category_zh.casefold()):
        return _FOR_SUBJECT
    if _starts_a_word(word, name):
        return _FOR_PART_OF_NAME
    return 0

"""The community plugin index: fetched, cached, searched. Its install lines are data, and never run."""

from __future__ import annotations

import io
import json
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from dsh_pm.diagnostics import sources as codes
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.formats.values import Value, mapping
from dsh_pm.language import _
from dsh_pm.sources import address, download
from dsh_pm.system import cache, context, progress

URL = "https://awesome-dsh-plugin.com/plugins.json"
_FRESH_S = 24 * 3600
_MAX_BYTES = 256 << 20
_SITE = r"https?://[^/\s]+/|github:"
_HAN = "[\u3400-\u9fff]"


class Entry(NamedTuple):
    name: str
    source: str
    npm: str
    url: str
    category: str
    en: str
    zh: str
    stars: int
    archived: bool

    @property
    def text(self) -> str:
        """What a search looks through. Of the address, it takes the owner and the repository, but not the site."""
        repository = self.url.partition("://")[2].partition("/")[2]
        return f"{self.name} {self.npm} {repository} {self.category} {self.en} {self.zh}".casefold()


@dataclass(frozen=True)
class Catalog:
    entries: list[Entry]
    notes: tuple[Finding, ...] = ()

    def search(self, words: list[str]) -> list[Entry]:
        """Entries that hold every word, best first; failing that, those that hold most of them."""
        terms = re.findall(rf"{_HAN}+|(?:(?!{_HAN})\S)+", re.sub(_SITE, "", " ".join(words).casefold()))
        texts = [(entry, entry.text) for entry in self.entries]
        hits = [(entry, text) for entry, text in texts if all(term in text for term in terms)]
        if not hits:
            # Chinese is written without spaces, so a phrase is tried as its pairs of characters.
            terms = [part for term in terms for part in re.findall(f"(?=({_HAN}{{2}}))", term) or [term]]
            hits = [(entry, text) for entry, text in texts if sum(term in text for term in terms) * 2 > len(terms) - 1]
            hits = [(entry, text) for entry, text in hits if any(term in text for term in terms)]
        patterns = [(term, re.compile(rf"(?<![a-z0-9]){re.escape(term)}")) for term in terms]
        ranked = sorted(hits, key=lambda hit: (-_score(hit[0], hit[1], patterns), -hit[0].stars, hit[0].name))
        return [hit[0] for hit in ranked]

    def named(self, name: str) -> list[Entry]:
        wanted = {name.casefold(), name.casefold().rpartition("/")[2], f"dsh-{name.casefold()}"}
        found = [entry for entry in self.entries if wanted & {entry.name.casefold(), entry.npm.casefold()}]
        return sorted(found, key=lambda entry: -entry.stars)


def _score(entry: Entry, text: str, patterns: list[tuple[str, re.Pattern[str]]]) -> int:
    name, score = entry.name.casefold(), 0
    for term, word in patterns:
        is_name = term in (name, name.removeprefix("dsh-"), entry.npm.casefold())
        score += 20 * is_name + 6 * bool(word.search(name)) + 3 * bool(word.search(text)) + 4 * (term in text)
    return score


def load(timeout: float = 30) -> Catalog:
    """A copy that is a day old is fetched again; if that fails, it serves with a note of its age."""
    location = context.env().get("DSHPM_CATALOG") or URL
    if not re.match("https?://", location):
        file = Path(context.expand_user(location.removeprefix("file://")))
        if not file.is_file():
            raise codes.NO_CATALOG.refusal(location=file)
        return _catalog(
            cache.remembered("catalog", cache.identity([str(file)]), lambda: _read(file.read_bytes(), location))
        )
    copy, rows, age = cache.entry("catalog", location), None, 0.0
    with suppress(OSError, ValueError, KeyError):
        rows, age = cache.load("catalog", location), time.time() - copy.stat().st_mtime
    if rows is not None and age < _FRESH_S:
        return _catalog(rows)
    try:
        fresh = _read(_download(location, timeout), address.masked(location))
    except Refusal as refusal:
        if rows is None:
            raise
        failure = refusal.findings[0]
        return _catalog(rows, codes.STALE_CATALOG(days=age / 86400, cause=failure.message, advice=failure.hint))
    cache.save("catalog", location, fresh)
    return _catalog(fresh)


def _download(url: str, timeout: float) -> bytes:
    try:
        with progress.step(_("Fetching the plugin index")):
            download.download(url, body := io.BytesIO(), _MAX_BYTES, timeout)
    except Refusal as refusal:
        if codes.CATALOG_OFFLINE.matches(failure := refusal.findings[0]):
            raise codes.CATALOG_OFFLINE.refusal(message=failure.message, advice=failure.hint) from None
        raise
    return body.getvalue()


def _catalog(rows: list[list[Any]], *notes: Finding) -> Catalog:
    return Catalog([Entry(*row) for row in rows], notes)


def _read(data: bytes, location: str) -> list[list[Value]]:
    try:
        index = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise codes.BAD_CATALOG.refusal(location=location, cause=error) from None
    if not isinstance(plugins := mapping(index).get("plugins"), list):
        raise codes.NO_PLUGIN_LIST.refusal(location=location)
    categories = {key: _text(mapping(names).get("zh")) for key, names in mapping(index.get("categories")).items()}
    return [list(_entry(item, categories)) for item in plugins if _text(mapping(item).get("name"))]


def _text(value: Value) -> str:
    return value if isinstance(value, str) else ""


def _entry(item: dict[str, Value], categories: dict[str, str]) -> Entry:
    about, category, stars = item.get("description"), _text(item.get("category")), item.get("stars")
    arguments = _text(item.get("install")).partition(" add ")[2]
    words = re.sub(r"(?<!\S)(?:--profile|--registry|-p)\s+\S+", "", arguments).split()
    given = next((word.strip("'\"") for word in words if not word.startswith("-")), "")
    # The source is printed for people to paste into a shell, and must never be a path on their machine.
    choices = (given, _text(item.get("npm")), _text(item.get("url")))
    source = next((text for text in choices if re.fullmatch(r"(?!link:|file:)[\w@][\w@./:#&+%^~=-]*", text)), "")
    return Entry(
        str(item["name"]),
        source,
        _text(item.get("npm")),
        _text(item.get("url")),
        f"{category} {categories.get(category, '')}".strip(),
        _text(mapping(about).get("en") or about),
        _text(mapping(about).get("zh")),
        stars if isinstance(stars, int) else 0,
        item.get("archived") is True,
    )

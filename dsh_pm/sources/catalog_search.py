"""Finding words in the plugin index, in English and in both scripts of Chinese."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dsh_pm.lazy import opencc
from dsh_pm.sources.catalog_formats import Entry

_SITE = r"https?://[^/\s]+/|github:"
_HAN = "\u3400-\u9fff"
_WORD = rf"[{_HAN}]+|[^{_HAN}\s,\u3001-\u303f]+"
_TRUE_OF_ALL = r"的?(?:插件|外掛|外挂)|(?<![\w@/-])(?:plugins?|dsh)(?![\w/-])"
"""Every entry is a DSH plugin, but only some say so."""
_OF = rf"(?<=[{_HAN}]{{2}})的(?=[{_HAN}]{{2}})"


class _Term(NamedTuple):
    spellings: tuple[str, ...]

    def is_in(self, text: str) -> bool:
        return any(each in text or _has_pieces(text, each) for each in self.spellings)

    def score(self, entry: Entry, text: str) -> int:
        return max(_score(each, entry, text) for each in self.spellings)


def search(entries: Sequence[Entry], words: Sequence[str]) -> list[Entry]:
    """Entries that hold every word, or else those that hold most. The best match is first, then the most stars."""
    for terms, needed in _attempts(_words(words)):
        texts = ((entry, _text(entry)) for entry in entries)
        if hits := [(entry, text) for entry, text in texts if sum(term.is_in(text) for term in terms) >= needed]:
            hits.sort(key=lambda hit: (-sum(term.score(*hit) for term in terms), -hit[0].stars, hit[0].name))
            return [entry for entry, _ in hits]
    return []


def is_chinese(text: str) -> bool:
    return bool(re.search(f"[{_HAN}]", text))


def _words(typed: Sequence[str]) -> list[str]:
    # A Chinese keyboard types wide letters and commas.
    query = re.sub(_SITE, "", unicodedata.normalize("NFKC", " ".join(typed)).casefold())
    return re.findall(_WORD, re.sub(f"{_TRUE_OF_ALL}|{_OF}", " ", query, flags=re.ASCII)) or re.findall(_WORD, query)


def _attempts(words: list[str]) -> Iterator[tuple[list[_Term], float]]:
    """Ever looser readings of the words, each with the number of its terms that an entry must hold."""
    if not words:
        return
    terms = [_Term((word,)) for word in words]
    if is_chinese("".join(words)):
        characters, idioms = opencc.OpenCC("t2s").convert, opencc.OpenCC("tw2sp").convert
        terms = [_Term((characters(word), word)) for word in words]
        # Some of Taiwan's words mean something else in Simplified Chinese, so for that they come second.
        if all(len(set(term.spellings)) == 1 for term in terms):
            yield terms, len(terms)
        terms = [_Term((*term.spellings, idioms(word))) for term, word in zip(terms, words, strict=True)]
    yield terms, len(terms)
    terms = [part for term in terms for part in _split(term)]
    yield terms, len(terms) / 2


def _text(entry: Entry) -> str:
    """Of the address, it takes the owner and the repository, but not the site."""
    repository = entry.url.partition("://")[2].partition("/")[2]
    return f"{entry.name} {entry.npm} {repository} {entry.keywords} {entry.en} {entry.zh}".casefold()


def _has_pieces(text: str, word: str) -> bool:
    """Chinese has no spaces, so a phrase also matches where each character is in a pair that the text holds."""
    if word.isascii() or len(word) < 4 or word[:2] not in text:
        return False
    found = {index + step for index in range(len(word) - 1) if word[index : index + 2] in text for step in (0, 1)}
    return len(found) == len(word)


def _split(term: _Term) -> list[_Term]:
    return [_Term((pair,)) for pair in re.findall(f"(?=([{_HAN}]{{2}}))", term.spellings[0])] or [term]


def _score(word: str, entry: Entry, text: str) -> int:
    if word not in text:
        return 0
    name, start = (
        entry.name.casefold(),
        re.compile(rf"(?<![a-z0-9]){re.escape(word)}" if word.isascii() else re.escape(word)),
    )
    is_name = word in (name, name.removeprefix("dsh-"), entry.npm.casefold())
    return 4 + 20 * is_name + 6 * bool(start.search(name)) + 3 * bool(start.search(text))

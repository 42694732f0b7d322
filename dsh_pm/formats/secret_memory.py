"""The secrets that an operation knows by their value, whatever key holds them."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypedDict

from dsh_pm.formats.secret_spans import Span, is_path

SHORTEST_TO_SEARCH_FOR = 4
_WORD_CHARACTER = r"[\w.+/=:@?&%~-]"
_COMMON_TEXT = re.compile(r".{0,5}|[A-Za-z][a-z]{0,9}|[\d.]{1,7}|[\^~v]?\d+(?:\.\d+){2,3}(?:-[\w.]+)?")


class Secret(NamedTuple):
    key: str
    """The last word of the key that held it."""
    is_unique: bool
    """Whether it is a secret wherever it stands. A value such as 8080 or 'debug' is one only under its key."""
    variable: str | None = None
    """The variable of a set-up file that gave it."""


class Fingerprint(TypedDict):
    """All that is stored of a secret. It is enough to recognise the value, and does not hold it."""

    hash: str
    length: int
    is_word: bool
    key: str
    is_unique: bool
    variable: str | None


class Occurrence(NamedTuple):
    start: int
    end: int
    variable: str | None


class Memory:
    def __init__(self) -> None:
        self.values: dict[str, list[Secret]] = {}
        self.to_store: dict[tuple[str, Secret], None] = {}
        """The secrets that a later command could not tell by itself."""
        self.written_out: set[tuple[str, str]] = set()
        """The keys and values that a set-up file gives as plain text."""
        self._stored: dict[tuple[str, int, bool], dict[str, list[Secret]]] = {}
        self._stored_keys: dict[int, set[str | None]] = {}
        """For each length, the keys under which a stored secret is one. None stands for every key."""

    def learn(self, value: str, secret: Secret, store: bool = False) -> None:
        if not value.strip():
            return
        if secret not in self.values.setdefault(value, []):
            self.values[value].append(secret)
        if store:
            self.to_store[value, secret] = None

    def recall(self, salt: str, fingerprint: Fingerprint) -> None:
        by_hash = self._stored.setdefault((salt, fingerprint["length"], fingerprint["is_word"]), {})
        secret = Secret(fingerprint["key"], fingerprint["is_unique"], fingerprint["variable"])
        self._stored_keys.setdefault(fingerprint["length"], set()).add(None if secret.is_unique else secret.key)
        if secret not in by_hash.setdefault(fingerprint["hash"], []):
            by_hash[fingerprint["hash"]].append(secret)

    def spans(self, text: str, key: str | None = "") -> list[Span]:
        return [(start, end) for start, end, _variable in self.find(text, key)]

    def find(self, text: str, key: str | None = "") -> Iterator[Occurrence]:
        """Find the known secrets in a text that stands under `key`. None is for a text that may quote any key."""
        for start, end, candidates in self._matches(text, key):
            neighbours = text[max(start - 1, 0) : start] + text[end : end + 1]
            is_glued = re.search(r"[A-Za-z0-9]", neighbours)
            is_in_a_name = re.search(r"[A-Za-z0-9_@/-]", neighbours)  # Such as a package's or a tool's.
            is_long = end - start >= SHORTEST_TO_SEARCH_FOR
            fitting = []
            if key and (is_long or not is_glued):
                fitting = [secret for secret in candidates if secret.key == key_word(key)]
            if not fitting:
                fitting = [secret for secret in candidates if secret.is_unique]
            if not fitting and key is None and is_long and not is_in_a_name:
                fitting = candidates
            variable = None
            for secret in fitting:
                variable = secret.variable or variable
            if fitting:
                yield Occurrence(start, end, variable)

    def _matches(self, text: str, key: str | None) -> Iterator[tuple[int, int, list[Secret]]]:
        for value, candidates in self.values.items():
            start = text.find(value)
            while start >= 0:
                yield start, start + len(value), candidates
                start = text.find(value, start + len(value))
        for (salt, length, is_word), by_hash in self._stored.items():
            if key is not None and self._stored_keys[length].isdisjoint([None, key_word(key)]):
                continue
            # Most secrets are one long word, so most of a text needs no hashing.
            character = _WORD_CHARACTER if is_word else r"[\s\S]"
            for run in re.finditer(f"{character}{{{length},}}", text):
                for start in range(run.start(), run.end() - length + 1):
                    digest = _hash(salt, text[start : start + length])
                    if digest in by_hash:
                        yield start, start + length, by_hash[digest]


_current: ContextVar[Memory | None] = ContextVar("secrets", default=None)


@contextmanager
def remembering(memory: Memory | None = None) -> Iterator[None]:
    """Keep what is learned until the outermost of these blocks ends, so that its last error is masked too."""
    token = _current.set(memory or current())
    try:
        yield
    finally:
        _current.reset(token)


def current() -> Memory:
    return _current.get() or Memory()


def key_word(key: str) -> str:
    """Return the last word of a key. A set-up file may write nested keys as one, with dots."""
    return key.rpartition(".")[2]


def is_unique(value: str) -> bool:
    """Say whether the same text in another place is the same secret, and not a common word, number or folder."""
    return not _COMMON_TEXT.fullmatch(value) and not is_path(value)


def new_salt() -> str:
    return os.urandom(16).hex()


def fingerprint_of(salt: str, value: str, secret: Secret) -> Fingerprint:
    return Fingerprint(
        hash=_hash(salt, value),
        length=len(value),
        is_word=bool(re.fullmatch(f"{_WORD_CHARACTER}+", value)),
        key=secret.key,
        is_unique=secret.is_unique,
        variable=secret.variable,
    )


def _hash(salt: str, value: str) -> str:
    return hashlib.sha256((salt + value).encode(errors="backslashreplace")).hexdigest()[:16]

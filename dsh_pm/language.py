"""The language of messages. Text for people goes through `_`, with its values added afterwards by `format`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

translator: ContextVar[Callable[[str], str]] = ContextVar("translator", default=str)
"""Only the command line sets it, so JSON and the library stay English."""

TERMS = (
    *("enabled", "disabled", "inactive", "unknown", "incompatible", "missing", "broken"),
    *("plugin", "bundle", "version", "source", "state", "order", "config", "row", "preset", "folder"),
    *("requirements", "runtimes", "conflicts", "provenance", "scripts", "code", "dependencies", "capabilities"),
    *("rights", "met", "not met", "tool", "command", "skill", "port", "added", "changed", "deleted"),
)
"""Values that are English in JSON and in comparisons, and that people read too."""


def _(text: str) -> str:
    return translator.get()(text)


def is_chinese() -> bool:
    """Chinese is the only translation."""
    return _("plugin") != "plugin"


def plural(one: str, many: str, count: int) -> str:
    """Return the form for the count, with `{count}` still to be filled in."""
    return _(one if count == 1 else many)


def term(value: str) -> str:
    return _(value) if value in TERMS else value


def sentences(text: str, *others: str) -> str:
    """Join sentences. Chinese has no space between them."""
    for other in others:
        text = _("{first} {second}").format(first=text, second=other)
    return text


@contextmanager
def english() -> Iterator[None]:
    """Write English, for text that is stored: the next command may speak another language."""
    token = translator.set(str)
    try:
        yield
    finally:
        translator.reset(token)

"""The language of messages. Text for people goes through `_`, with its values added afterwards by `format`."""

from __future__ import annotations

from collections.abc import Callable
from contextvars import ContextVar

translator: ContextVar[Callable[[str], str]] = ContextVar("translator", default=str)
"""Only the command line sets it, so JSON and the library stay English."""


def _(text: str) -> str:
    return translator.get()(text)


def plural(one: str, many: str, count: int) -> str:
    """The form for the count, with `{count}` still to be filled in."""
    return _(one if count == 1 else many)

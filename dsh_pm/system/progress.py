"""Lets long work say what it is doing without knowing who listens."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from typing import Protocol


class Listener(Protocol):
    def step(self, text: str) -> AbstractContextManager[object]: ...

    def announce(self, text: str) -> None: ...


listener: Listener | None = None


def step(text: str) -> AbstractContextManager[object]:
    """Work that lasts as long as the block."""
    return listener.step(text) if listener else nullcontext()


def announce(text: str) -> None:
    """A line that stays on the screen."""
    if listener:
        listener.announce(text)

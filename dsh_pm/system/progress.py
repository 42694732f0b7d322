"""Lets long work say what it is doing without knowing who listens."""

from __future__ import annotations

from contextlib import AbstractContextManager

from dsh_pm.system import context


def step(text: str) -> AbstractContextManager[object]:
    """Work that lasts as long as the block."""
    return context.listener().step(text)


def announce(text: str) -> None:
    """A line that stays on the screen."""
    context.listener().announce(text)

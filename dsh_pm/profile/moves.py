"""The move of a profile's whole folder, and the place where a removed folder is kept."""

from __future__ import annotations

import os
from itertools import count
from pathlib import Path
from typing import NamedTuple

from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.layout import Layout

NEW_COPY = 0
"""The slot in which a copy is put together."""


class Move(NamedTuple):
    arrives: bool
    """The folder moves from its slot into profiles/. Otherwise it leaves for its slot."""
    slot: int

    def aside(self, layout: Layout) -> Path:
        return root(layout) / layout.name / str(self.slot)

    def is_made(self, layout: Layout) -> bool:
        is_aside = os.path.lexists(self.aside(layout))
        return (not is_aside and os.path.lexists(layout.manifest)) if self.arrives else is_aside


def root(layout: Layout) -> Path:
    """Outside the history, which is pruned. On the disk of the profiles, so that one rename moves a folder."""
    profiles = layout.folder.parent
    is_same_disk = _disk(profiles) == _disk(layout.records)
    return layout.records / "removed-profiles" if is_same_disk else profiles / ".dshpm-removed"


def _disk(path: Path) -> int:
    return next(each for each in (path, *path.parents) if each.exists()).stat().st_dev


def leaving(layout: Layout) -> Move:
    return next(move for slot in count(1) if not os.path.lexists((move := Move(False, slot)).aside(layout)))


def of(snapshot: Snapshot) -> Move | None:
    """The move that a change made. None for every other kind of change."""
    move = snapshot.record.get("move")
    if move is None:
        return None
    return Move(move["arrives"], move["slot"])


def is_removal(snapshot: Snapshot) -> bool:
    move = of(snapshot)
    return move is not None and not move.arrives

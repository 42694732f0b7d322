"""The record of a change that moved a profile's whole folder, and the place where a removed folder is kept."""

from __future__ import annotations

import os
from itertools import count
from pathlib import Path
from typing import NamedTuple, TypedDict, cast

from dsh_pm.diagnostics import profiles as codes
from dsh_pm.profile import receipts
from dsh_pm.profile.files import JsonFile
from dsh_pm.profile.layout import Layout

FILE = "moved.json"
"""In the change's folder in the history."""
NEW_COPY = 0
"""The slot in which a copy is put together."""


class Record(TypedDict):
    version: int
    arrives: bool
    slot: int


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


def load(entry: Path, layout: Layout) -> Move | None:
    """None for every other kind of change."""
    file = JsonFile.read(entry / FILE)
    receipts.check_version(file)
    for cause, at in receipts.faults(file, Record):
        raise codes.DAMAGED_MOVE.refusal(cause=cause, folder=root(layout), at=at)
    record = cast(Record, file.fields)
    return Move(record["arrives"], record["slot"]) if record else None


def is_removal(entry: Path, layout: Layout) -> bool:
    return bool((move := load(entry, layout)) and not move.arrives)

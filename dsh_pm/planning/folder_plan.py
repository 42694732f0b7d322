"""The plan of a change that brings or takes away a profile's whole folder."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_pm.dataclasses import dataclass
from dsh_pm.diagnostics import profiles as codes
from dsh_pm.planning import actions
from dsh_pm.planning.plan import Plan
from dsh_pm.profile import links
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.system import filesystem

if TYPE_CHECKING:
    from dsh_pm.profile.moves import Move


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class FolderPlan(Plan):
    """Its `files` are those outside the folder, such as presets, and those in which a copy differs from its source."""

    move: Move
    source: Layout | None = None
    """The profile that is copied."""

    @property
    def changed(self) -> bool:
        return True

    @property
    def starts_new_profile(self) -> bool:
        return False

    @property
    def is_judged_in_place(self) -> bool:
        return True

    @property
    def needs_restart(self) -> bool:
        return False

    def shown_files(self) -> dict[Path, tuple[bytes | None, bytes | None]]:
        """A new folder has nothing to be compared with."""
        return {} if self.source else super().shown_files()


def make(before: Profile, after: Profile, move: Move, own: list[actions.Action]) -> FolderPlan:
    layout = after.layout
    sides = {path: (before.disk.read(path), data) for path, data in after.edits.items()}
    files = {
        path: (old, new)
        for path, (old, new) in sides.items()
        if old != new and not (new is None and links.protecting(layout, path))
    }
    presets = dict.fromkeys(filter(None, map(layout.preset_of, files)))
    kind = "add-preset" if move.arrives else "remove-preset"
    described = (*own, *(actions.Action(kind, name, str(layout.presets / name)) for name in presets))
    return FolderPlan(before, after, files, described, tuple(dict.fromkeys(after.notes)), move=move)


def require_free(layout: Layout) -> None:
    """The lock's own files do not count."""
    folder = layout.folder
    is_plain = folder.is_dir() and not filesystem.is_link(folder)
    if os.path.lexists(folder) and not (is_plain and all(map(layout.is_lock, folder.iterdir()))):
        raise codes.FOLDER_IN_THE_WAY.refusal(folder=folder)

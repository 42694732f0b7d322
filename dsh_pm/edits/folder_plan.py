"""The plan of a change that brings or takes away a profile's whole folder."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_pm.edits.plan import Plan
from dsh_pm.profile.layout import Layout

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
    def needs_restart(self) -> bool:
        return False

    def shown_files(self) -> dict[Path, tuple[bytes | None, bytes | None]]:
        """A new folder has nothing to be compared with."""
        return {} if self.source else super().shown_files()

"""Snapshots of past changes: plain copies of each file before and after, and a short description."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from dsh_pm.findings import refuse
from dsh_pm.profile import files, receipts
from dsh_pm.profile.layout import Layout
from dsh_pm.text.values import Value, mapping

KEPT = 50
DONE, PENDING = "change.json", "pending.json"
"""The description is renamed from the second to the first at the moment a change counts as made."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    folder: Path
    fields: dict[str, Value]

    @property
    def id(self) -> int:
        return int(self.folder.name)

    @property
    def summary(self) -> str:
        return str(self.fields.get("summary"))

    @property
    def paths(self) -> list[str]:
        """Relative to the home."""
        return [name for name in self.fields.get("files", ()) if not {"..", "/"} & set(PurePosixPath(name).parts)]

    @property
    def packages(self) -> dict[str, Value]:
        """For each package that pnpm touched, its version before."""
        return mapping(self.fields.get("packages"))

    def copy(self, side: str, path: str) -> bytes | None:
        """A file as it was "before" or "after", or as it stood "during" the change."""
        return files.read(self.folder / side / path)


def folder(layout: Layout) -> Path:
    return layout.own_records / "history"


def numbered(layout: Layout) -> list[Path]:
    root = folder(layout)
    numbers = sorted(int(name) for name in (os.listdir(root) if root.is_dir() else ()) if name.isdecimal())
    return [root / str(number) for number in numbers]


def load(description: Path) -> Snapshot:
    file = files.JsonFile.read(description)
    if file.error:
        hint = f"Delete the folder {description.parent}; only that entry of the history is lost."
        raise refuse("damaged-record", f"a snapshot cannot be read: {file.error}", hint, file.place())
    receipts.check_version(file)
    return Snapshot(description.parent, file.fields)


def snapshots(layout: Layout) -> list[Snapshot]:
    """The finished changes, oldest first."""
    return [load(entry / DONE) for entry in numbered(layout) if (entry / DONE).exists()]


def interrupted(layout: Layout) -> Path | None:
    """The folder of a change that began and has not ended."""
    last = numbered(layout)[-1:]
    return last[0] if last and (last[0] / PENDING).exists() else None


def undone(history: list[Snapshot]) -> set[int]:
    """The changes that are undone now. Undoing an undo brings its change back."""
    found: set[int] = set()
    for snapshot in reversed(history):
        if snapshot.id not in found and isinstance(target := snapshot.fields.get("undoes"), int):
            found.add(target)
    return found

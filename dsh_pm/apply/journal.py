"""Writing the snapshot of a change, which is also the journal that a killed change is reverted from."""

from __future__ import annotations

import re
import time
from contextlib import suppress
from pathlib import Path

from dsh_pm.apply import modules, writes
from dsh_pm.changes.plan import Plan
from dsh_pm.profile import files, history, receipts
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.text import json_edit
from dsh_pm.text.values import Value

BACKUP = "modules"


def begin(plan: Plan, summary: str, during: dict[Path, bytes | None], pnpm: dict[str, Value] | None) -> Snapshot:
    layout = plan.after.layout
    entries = history.numbered(layout)
    folder = history.folder(layout) / str(int(entries[-1].name) + 1 if entries else 1)
    paths = list(dict.fromkeys([layout.manifest, layout.patch, layout.workspace, layout.lock, *plan.files, *during]))
    versions = {
        name: old.version if (old := plan.before.packages.installed(name)) else None for name in plan.after.installs
    }
    fields = {
        "version": receipts.VERSION,
        "time": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "summary": summary,
        "undoes": plan.undoes,
        "files": [layout.relative(path) for path in paths],
        "packages": versions,
        "errors": list(plan.old_errors),
        "pnpm": pnpm,
    }
    snapshot = Snapshot(folder, fields)
    try:
        folder.mkdir(parents=True)
        for path in paths:
            keep(snapshot, layout, "before", path, plan.before.disk.read(path))
        for path, data in during.items():
            keep(snapshot, layout, "during", path, data)
        for path, (_, data) in plan.files.items():
            keep(snapshot, layout, "after", path, data)
        writes.replace_file(folder / history.PENDING, json_edit.dump(fields), layout.home)
    except BaseException:
        discard(snapshot.folder, layout)
        raise
    return snapshot


def keep(snapshot: Snapshot, layout: Layout, side: str, path: Path, data: bytes | None) -> None:
    copy = snapshot.folder / side / layout.relative(path)
    if data is None:
        copy.unlink(missing_ok=True)
    elif files.read(copy) != data:
        copy.parent.mkdir(parents=True, exist_ok=True)
        # Only what a revert writes back has to outlast a power cut.
        writes.create(copy, data, 0o600, durable=side == "before")


def finish(snapshot: Snapshot, layout: Layout) -> None:
    """Record the files as they ended up, pnpm's too. After the rename, the change counts as made."""
    for name in snapshot.paths:
        keep(snapshot, layout, "after", layout.home / name, files.read(layout.home / name))
    writes.rename(snapshot.folder / history.PENDING, snapshot.folder / history.DONE)


def tidy(snapshot: Snapshot, layout: Layout, hand_copied: list[str]) -> None:
    """A failure here costs only disk space."""
    with suppress(OSError):
        for name in hand_copied:
            (kept := snapshot.folder / "hand-copied" / name).parent.mkdir(parents=True, exist_ok=True)
            (snapshot.folder / BACKUP / name).rename(kept)
        for part in (BACKUP, "during", "pinned"):
            modules.delete(snapshot.folder / part)
        if old := history.numbered(layout)[: -history.KEPT]:
            for folder in old:
                discard(folder, layout)
            _sweep_archives(layout)


def discard(folder: Path, layout: Layout) -> None:
    with suppress(OSError):
        for description in (history.PENDING, history.DONE):
            (folder / description).unlink(missing_ok=True)
        modules.delete(folder)
        writes.remove_empty_folders(folder.parent, layout.records)


def _sweep_archives(layout: Layout) -> None:
    """Delete the archives that neither the profile nor any snapshot names."""
    archives = [file for file in (layout.folder / ARCHIVES).glob("*.tgz") if re.search("-[0-9a-f]{12}$", file.stem)]
    copies = history.folder(layout).glob("*/*/profiles/*/package.json") if archives else []
    named = b"".join(files.read(file) or b"" for file in [layout.manifest, *copies])
    for file in archives:
        if file.name.encode() not in named:
            file.unlink()

"""Writing the snapshot of a change, which is also the journal that a killed change is reverted from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dsh_pm.formats import json_edit
from dsh_pm.planning.plan import Plan
from dsh_pm.profile import files, history, receipts, states
from dsh_pm.profile.history import PnpmRun, Record, Side, Snapshot
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.system import filesystem
from dsh_pm.transaction import save_state, writes


def begin(plan: Plan, summary: str, during: dict[Path, bytes | None], pnpm: PnpmRun | None) -> Snapshot:
    layout = plan.after.layout
    with suppress(OSError):  # A file that cannot be read must not stop a change that has no need of it.
        save_state.note_outside_changes(layout, plan.old_errors)
    folder = history.next_folder(layout)
    # An install script can edit any file, so those that decide whether DSH starts are copied too.
    exposed = [layout.home_patch, layout.compatibility] if pnpm else []
    always = [layout.manifest, layout.patch, layout.workspace, layout.lock]
    paths = list(dict.fromkeys([*always, *plan.files, *during, *exposed]))
    versions = {
        name: old.version if (old := plan.before.packages.installed(name)) else None for name in plan.after.installs
    }
    record: Record = {
        "version": receipts.VERSION,
        "time": history.now(),
        "summary": summary,
        "undoes": plan.undoes,
        "files": [layout.relative(path) for path in paths],
        "packages": versions,
        "errors": list(plan.old_errors),
        "pnpm": pnpm,
        "dsh": plan.after.host.version,
    }
    if plan.is_exact:
        record["exact"] = True
    snapshot = Snapshot(folder, record)
    try:
        folder.mkdir(parents=True)
        for path in paths:
            keep(snapshot, layout, "before", path, plan.before.disk.read(path))
        for path, data in during.items():
            keep(snapshot, layout, "during", path, data)
        for path, (_, data) in plan.files.items():
            keep(snapshot, layout, "after", path, data)
        _record_hashes(snapshot, layout, "before")
    except BaseException:
        discard(snapshot.folder, layout)
        raise
    return snapshot


def _record_hashes(snapshot: Snapshot, layout: Layout, side: Side) -> None:
    snapshot.record.setdefault("hashes", {})[side] = snapshot.hashes(side)
    writes.replace_file(snapshot.folder / history.PENDING, json_edit.dump(snapshot.record), layout.home)


def keep(snapshot: Snapshot, layout: Layout, side: Side, path: Path, data: bytes | None) -> None:
    copy = snapshot.folder / side / layout.relative(path)
    if data is None:
        copy.unlink(missing_ok=True)
    elif files.read(copy) != data:
        copy.parent.mkdir(parents=True, exist_ok=True)
        # Only what a revert writes back has to outlast a power cut.
        writes.create(copy, data, 0o600, durable=side == "before")


def finish(snapshot: Snapshot, layout: Layout, errors: Sequence[str] | None = None) -> None:
    """Record the files as they ended up, pnpm's too. After the rename, the change counts as made.

    `errors` are those of the result; by default, the ones from before the change.
    """
    for name in snapshot.paths:
        keep(snapshot, layout, "after", layout.home / name, files.read(layout.home / name))
    _record_hashes(snapshot, layout, "after")
    with suppress(OSError):  # `restore` then has only the copies above, and says so.
        save_state.save(
            layout, snapshot.folder, states.scan(layout, snapshot.record["errors"] if errors is None else errors)
        )
    filesystem.rename(snapshot.folder / history.PENDING, snapshot.folder / history.DONE)


def tidy(snapshot: Snapshot, layout: Layout, hand_copied: list[str]) -> None:
    """A failure here costs only disk space."""
    with suppress(OSError):
        for name in hand_copied:
            (kept := snapshot.folder / history.HAND_COPIED / name).parent.mkdir(parents=True, exist_ok=True)
            filesystem.rename(snapshot.folder / history.BACKUP / name, kept)
        for part in (history.BACKUP, "during", "pinned"):
            filesystem.delete(snapshot.folder / part)
        entries = history.numbered(layout)
        own = [folder for folder in entries if not (folder / history.OUTSIDE).exists()]
        if old := own[: -history.KEPT]:
            for folder in entries[: entries.index(old[-1]) + 1]:
                discard(folder, layout)
            save_state.sweep(layout)
            _sweep_archives(layout)


def discard(folder: Path, layout: Layout) -> None:
    with suppress(OSError):
        # The record goes first, so that a half-deleted snapshot is never used.
        for record in (history.PENDING, history.DONE, history.OUTSIDE) if not filesystem.is_link(folder) else ():
            filesystem.delete(folder / record)
        filesystem.delete(folder)
        writes.remove_empty_folders(folder.parent, layout.records)


def _sweep_archives(layout: Layout) -> None:
    """Delete the archives that neither the profile nor any snapshot names."""
    archives = [file for file in (layout.folder / ARCHIVES).glob("*.tgz") if re.search("-[0-9a-f]{12}$", file.stem)]
    copies = history.folder(layout).glob("*/*/profiles/*/package.json") if archives else []
    named = b"".join(files.read(file) or b"" for file in [layout.manifest, layout.workspace, layout.lock, *copies])
    for file in archives:
        if file.name.encode() not in named and not filesystem.first_link(file, layout.folder):
            file.unlink()

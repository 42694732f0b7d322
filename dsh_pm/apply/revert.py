"""Putting everything back after a change that failed, was interrupted, or was killed."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from dsh_pm.apply import journal, lock, modules, writes
from dsh_pm.changes.undo import reverted
from dsh_pm.findings import Caution, Finding, Place
from dsh_pm.pnpm import run, state
from dsh_pm.profile import files, history
from dsh_pm.profile.history import Snapshot
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.profile.manifest import Manifest
from dsh_pm.text.merge import Conflict
from dsh_pm.text.values import TextError, mapping

_SIDES = ("during", "pinned", "after")


def recover(layout: Layout) -> list[Finding]:
    """Under the lock: revert the change that a killed command left, if there is one."""
    if not (folder := history.interrupted(layout)):
        return []
    snapshot = history.load(folder / history.PENDING)
    said = Caution(
        "interrupted", f"'{snapshot.summary}' was cut short, and has been reverted", "Run it again if you want it."
    )
    return [said, *revert(snapshot, layout)]


def revert(snapshot: Snapshot, layout: Layout) -> list[Finding]:
    """Edits that others made meanwhile stay. It can be run again if it is itself cut short."""
    notes: list[Finding] = []
    targets = dict(_targets(snapshot, layout, notes))
    manifest = layout.relative(layout.manifest)
    was, will_be = (Manifest.of(data).specs for data in (snapshot.copy("before", manifest), targets[layout.manifest]))
    if was != will_be:
        # These two now belong to whoever added or removed a package.
        del targets[layout.lock], targets[layout.workspace]

    def write(path: Path, data: bytes | None, side: str) -> None:
        if files.read(path) != data or (data is None and writes.partial_of(path).exists()):
            spare = snapshot.folder / side / layout.relative(path)
            writes.replace_file(path, data, layout.home, spare if files.read(spare) == data else None)
        writes.partial_of(path).unlink(missing_ok=True)

    # What the change had already switched on goes off before its files go.
    for path in (layout.manifest, layout.patch, layout.home_patch):
        during, after = (snapshot.copy(side, layout.relative(path)) for side in ("during", "after"))
        if during is not None and after is not None and files.read(path) == after != targets.get(path, after):
            write(path, during, "during")
    if pnpm := mapping(snapshot.fields.get("pnpm")):
        backup = snapshot.folder / journal.BACKUP
        modules.put_back(layout.node_modules, backup, pnpm["present"], pnpm["arriving"], will_be.keys() - was.keys())
        for name in pnpm["archives"]:
            writes.replace_file(layout.folder / ARCHIVES / name, None, layout.folder)
    for path, data in writes.in_safe_order(layout, targets):
        write(path, data, "before")
    if pnpm and was != will_be:
        notes += reinstall(layout)
    journal.discard(snapshot.folder, layout)
    return notes


def _targets(snapshot: Snapshot, layout: Layout, notes: list[Finding]) -> Iterator[tuple[Path, bytes | None]]:
    for name in snapshot.paths:
        path, old = layout.home / name, snapshot.copy("before", name)
        now = files.read(path)
        ours = [data for side in _SIDES if (data := snapshot.copy(side, name)) is not None] or [old or b""]
        if now is None or now in (old, *ours) or path == layout.lock or _is_pnpms_edit(path, now, ours, layout):
            yield path, old
            continue
        nearest = min(ours, key=lambda data: len(set(data.splitlines()) ^ set(now.splitlines())))
        try:
            # Files of a new profile that someone else has taken up stay, as the template had them.
            yield path, reverted(path, ours[0] if old is None and path.parent == layout.folder else old, nearest, now)
        except (Conflict, TextError):
            kept = path.with_name(f"{path.name}.dshpm-kept")
            writes.replace_file(kept, now, layout.home)
            message = f"{path.name} was edited while it was being changed; that version is kept as {kept.name}"
            notes.append(Caution("interrupted", message, "Carry the edit over, and delete the copy.", Place(kept)))
            yield path, old


def _is_pnpms_edit(path: Path, now: bytes, ours: list[bytes], layout: Layout) -> bool:
    """pnpm records young versions and undecided builds in the workspace file."""

    def settings(data: bytes) -> dict[str, object]:
        fields = mapping(files.YamlFile.read(path, lambda _: data).value)
        decided = {key: value for key, value in mapping(fields.get("allowBuilds")).items() if isinstance(value, bool)}
        return {**fields, "minimumReleaseAgeExclude": None, "allowBuilds": decided}

    return path == layout.workspace and any(settings(now) == settings(data) for data in ours)


def reinstall(layout: Layout, damaged: Collection[str] = ()) -> list[Finding]:
    """Let pnpm put back what was not set aside, with no scripts, and with its own two files left as they are."""
    made, kept = state.read(layout.node_modules), {path: files.read(path) for path in (layout.lock, layout.workspace)}
    aside = {name: layout.node_modules / ".dshpm-damaged" / name for name in damaged if made and made.owns(name)}
    for name, place in aside.items():
        with suppress(OSError):
            os.renames(layout.node_modules / name, place)
    try:
        with lock.announcing_pnpm(layout) as announce:
            run.install(layout.folder, on_start=announce)
    except run.Failure as failure:
        return [Caution("interrupted", f"pnpm could not tidy node_modules: {failure.summary}", "Run 'dshpm doctor'.")]
    finally:
        for name in state.names(layout.node_modules / ".ignored"):
            if not os.path.lexists(layout.node_modules / name):
                os.renames(layout.node_modules / ".ignored" / name, layout.node_modules / name)
        for name, place in aside.items():
            if place.exists() and not os.path.lexists(layout.node_modules / name):
                os.renames(place, layout.node_modules / name)
        modules.delete(layout.node_modules / ".dshpm-damaged")
        for path, data in kept.items() if damaged else ():
            writes.replace_file(path, data, layout.home)
    return []

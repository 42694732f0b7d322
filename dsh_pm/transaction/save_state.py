"""Storing the state of a profile, and noting what others changed since the last one."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dsh_pm.formats import json_edit
from dsh_pm.profile import files, history, receipts, states
from dsh_pm.profile.history import Record, Snapshot
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.manifest import Manifest
from dsh_pm.profile.states import Scan, State
from dsh_pm.system import filesystem
from dsh_pm.transaction import swap, writes


def save(layout: Layout, folder: Path, scan: Scan) -> None:
    kept, state = states.kept(layout), scan.state
    kept.mkdir(mode=0o700, parents=True, exist_ok=True)
    for relative, name in state["files"].items():
        if (data := scan.contents.get(layout.home / relative)) is None:
            _keep(layout.home / relative, kept / name)
        elif files.read(kept / name) != data:
            writes.create(kept / name, data, 0o600, durable=False)
    for package, name in state["copies"].items():
        if name != states.NOT_KEPT:
            _keep(layout.node_modules / package, kept / name)
    writes.create(folder / states.FILE, json_edit.dump(state), 0o600, durable=False)


def _keep(source: Path, target: Path) -> None:
    """The copy is whole or absent."""
    if not target.exists():
        filesystem.delete(partial := writes.partial_of(target))
        swap.copy(source.resolve(), partial)
        filesystem.rename(partial, target)


def sweep(layout: Layout) -> None:
    """Delete the contents that no state names."""
    named = b"".join(files.read(entry / states.FILE) or b"" for entry in history.numbered(layout))
    for path in states.kept(layout).glob("*"):
        if os.fsencode(path.name) not in named:
            filesystem.delete(path)


def note_outside_changes(layout: Layout, errors: Sequence[str]) -> None:
    """Under the lock, before a change: give what others did since the last entry an entry of its own."""
    if not (last := history.last_entry(layout)):
        return
    state = states.load(last)
    if not (old := state and states.contents(layout, state)):
        if history.damage(last, layout, ["after"]):
            return
        state, old = None, states.reconstructed(layout, last, [])
    scan = states.scan(layout, errors)
    changed, packages = _changed_files(layout, old, scan, bool(state)), _changed_packages(old, state, scan, layout)
    if not packages and all(layout.records in path.parents for path in changed):
        return
    paths = list(dict.fromkeys([layout.manifest, layout.patch, layout.workspace, layout.lock, *changed]))
    record: Record = {
        "version": receipts.VERSION,
        "time": history.now(),
        "summary": "changes made outside dshpm",
        "undoes": None,
        "files": [layout.relative(path) for path in paths],
        "packages": packages,
        "errors": (state or last.record)["errors"],
        "pnpm": None,
    }
    entry = Snapshot(history.next_folder(layout), record, is_outside=True)
    try:
        _write(entry, layout, {path: (old.get(path), scan.contents.get(path, changed.get(path))) for path in paths})
        for name, copy in state["copies"].items() if state else ():
            if name in packages and copy and (states.kept(layout) / copy).exists():
                swap.copy(states.kept(layout) / copy, entry.folder / history.HAND_COPIED / name)
        save(layout, entry.folder, scan)
        writes.replace_file(entry.folder / history.OUTSIDE, json_edit.dump(record), layout.home, durable=False)
    except BaseException:
        with suppress(OSError):
            filesystem.delete(entry.folder)
        raise


def _write(entry: Snapshot, layout: Layout, sides: dict[Path, tuple[bytes | None, bytes | None]]) -> None:
    entry.folder.mkdir()
    for path, pair in sides.items():
        for side, data in zip(("before", "after"), pair, strict=True):
            if data is not None:
                (copy := entry.folder / side / layout.relative(path)).parent.mkdir(parents=True, exist_ok=True)
                writes.create(copy, data, 0o600, durable=False)
    entry.record["hashes"] = {"before": entry.hashes("before"), "after": entry.hashes("after")}


def _changed_files(
    layout: Layout, old: dict[Path, bytes | None], scan: Scan, is_whole: bool
) -> dict[Path, bytes | None]:
    """The new contents. A file of code that was not recorded may have been there all along, so it does not count."""
    added = [path for path in scan.contents if is_whole and layout.preset_of(path)]
    foreign = states.presets_of_others(layout, old) | states.presets_of_others(layout, scan.contents)
    paths = [path for path in (*old, *added) if layout.preset_of(path) not in foreign]
    now = {path: scan.contents[path] if path in scan.contents else files.read(path) for path in paths}
    return {path: data for path, data in now.items() if data != old.get(path)}


def _changed_packages(
    old: dict[Path, bytes | None], state: State | None, scan: Scan, layout: Layout
) -> dict[str, str | None]:
    """The plugins that came, went or were replaced, each with its version before."""
    was, now = (Manifest.of(each.get(layout.manifest)).specs for each in (old, scan.contents))
    if not state:
        locked = history.locked_versions(old.get(layout.lock)) if was != now else {}
        return {name: locked.get(name) for name in was | now if was.get(name) != now.get(name)}

    def differs(name: str) -> bool:
        if (name in state["packages"]) != (name in scan.state["packages"]):
            return True
        first, second = ((each["links"].get(name), each["copies"].get(name)) for each in (state, scan.state))
        if any(first) or any(second) or name not in was or name not in now:
            return first != second
        return (was[name], state["packages"].get(name)) != (now[name], scan.state["packages"].get(name))

    return {
        name: state["packages"].get(name)
        for name in was | now | state["copies"] | scan.state["copies"]
        if differs(name)
    }

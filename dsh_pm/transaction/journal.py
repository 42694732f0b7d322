"""Writing and pruning the history. A change's entry is also the journal that it is reverted from after a kill.

All that writes runs under the profile's lock.
"""

from __future__ import annotations

import datetime
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dsh_pm.changes.plan import FolderPlan, Plan
from dsh_pm.formats import json_edit
from dsh_pm.profile import files, history, old_history, receipts, states
from dsh_pm.profile.history import FolderMove, PnpmRun, Record, Side, Snapshot
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.profile.store import Damaged, Item, MemoryStore, Store
from dsh_pm.system import filesystem
from dsh_pm.system.filesystem import PRIVATE
from dsh_pm.transaction import writes

_ENDED = (history.DONE, history.OUTSIDE)
_SPARE = "spare"
"""The folder for a running change's plain copies, which a revert can link into place on a full disk."""


def begin(plan: Plan, summary: str, during: dict[Path, bytes | None], pnpm: PnpmRun | None) -> Snapshot:
    """Record all that a revert needs, before the first write."""
    layout = plan.after.layout
    upgrade(layout)
    with suppress(OSError):  # A file that cannot be read must not stop a change that has no need of it.
        outside = _outside_changes(Store(layout), plan.old_errors)
        if outside:
            _write_record(outside, history.OUTSIDE)
    paths = [*plan.files, *during]
    if pnpm:
        # An install script can edit any file, so those that decide whether DSH starts are copied too.
        paths += [layout.home_patch, layout.compatibility]
    snapshot = _new_entry(Store(layout), summary, paths, plan.old_errors)
    record = snapshot.record
    for name in plan.after.installs:
        installed = plan.before.packages.installed(name)
        record["packages"][name] = installed.version if installed else None
    record["undoes"] = plan.undoes
    record["pnpm"] = pnpm
    record["dsh"] = plan.after.host.version
    record["exact"] = plan.is_exact
    record["rescue"] = plan.is_rescue
    if isinstance(plan, FolderPlan):
        record["move"] = FolderMove(arrives=plan.move.arrives, slot=plan.move.slot)
    try:
        snapshot.folder.mkdir(parents=True)
        _save_sides(snapshot, plan, during)
        _write_record(snapshot)
    except BaseException:
        discard(snapshot)
        raise
    return snapshot


def _new_entry(
    store: Store, summary: str, paths: Iterable[Path], errors: Sequence[str], is_outside: bool = False
) -> Snapshot:
    """Return the next entry, which covers the profile's four main files and these paths. It has no contents yet."""
    layout = store.layout
    paths = dict.fromkeys([layout.manifest, layout.patch, layout.workspace, layout.lock, *paths])
    record = Record(
        version=history.VERSION,
        time=f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}",
        summary=summary,
        undoes=None,
        files=[layout.relative(path) for path in paths],
        packages={},
        errors=list(errors),
        pnpm=None,
        copies={},
        replaced={},
    )
    existing = history.numbered(layout)
    last_id = int(existing[-1].name) if existing else 0
    return Snapshot(layout, history.folder(layout) / str(last_id + 1), record, store, is_outside)


def _write_record(snapshot: Snapshot, name: str = history.PENDING) -> None:
    writes.replace_file(snapshot.folder / name, json_edit.dump(snapshot.record), snapshot.layout.home, mode=PRIVATE)


def _save_sides(snapshot: Snapshot, plan: Plan, during: dict[Path, bytes | None]) -> None:
    layout = snapshot.layout
    record = snapshot.record
    # Only what a revert writes back has to outlast a power cut.
    durable = Store(layout, durable=True)
    before = {path: plan.before.disk.read(path) for path in snapshot.paths}
    after = {path: new for path, (_old, new) in plan.files.items()}
    record["copies"]["before"] = durable.save_files(before)
    record["copies"]["during"] = snapshot.store.save_files(during)
    record["copies"]["after"] = snapshot.store.save_files(after)
    record["moved_aside"] = {layout.relative(path): durable.save(path) for path in plan.moves_aside}
    record["brought_back"] = {layout.relative(path): item for path, item in plan.brings_back.items()}

    at_risk = [data for path, data in before.items() if record["pnpm"] or path in after or path in during]
    (snapshot.folder / _SPARE).mkdir()
    for number, data in enumerate([*at_risk, *during.values()]):
        if data is not None:
            writes.create(snapshot.folder / _SPARE / str(number), data, PRIVATE, durable=False)


def spare_copy(snapshot: Snapshot, data: bytes | None) -> Path | None:
    """Return a file with this content that goes with the running change, if there is one."""
    for path in snapshot.folder.glob(f"{_SPARE}/*"):
        # A copy that is linked into place already would make two files one.
        if path.stat().st_nlink == 1 and path.read_bytes() == data:
            return path
    return None


def keep(snapshot: Snapshot, side: Side, contents: Mapping[Path, bytes | None]) -> None:
    """Record contents that the running change is about to write, so that a revert knows them for the change's own."""
    snapshot.record["copies"][side] = snapshot.store.save_files(contents)
    _write_record(snapshot)


def finish(snapshot: Snapshot, errors: Sequence[str], irreplaceable: Iterable[str] = ()) -> None:
    """Record the files as they ended up, pnpm's too. After the rename, the change counts as made.

    `errors` are those of the result. `irreplaceable` names the packages in the change's backup that are to be kept.
    """
    layout = snapshot.layout
    record = snapshot.record
    after = {path: files.read(path) for path in snapshot.paths}
    record["copies"] = {"before": snapshot.items("before"), "after": snapshot.store.save_files(after)}
    for name in irreplaceable:
        if os.path.lexists(snapshot.backup / name):
            record["replaced"][name] = Store(layout, durable=True).save(snapshot.backup / name)
    last = history.last_change(layout, _ENDED)
    previous = states.load(last) if last else None
    with suppress(OSError):  # `restore` then has only the copies above, and says so.
        state = states.take(layout, Store(layout), errors, previous)
        record["state"] = snapshot.store.save_bytes(json_edit.dump(state))
    _write_record(snapshot)
    filesystem.rename(snapshot.folder / history.PENDING, snapshot.folder / history.DONE)


def finish_killed(snapshot: Snapshot) -> None:
    """Finish a change that another run left, which may have been a run of an older release."""
    upgrade(snapshot.layout)
    converted = history.load(snapshot.folder / history.PENDING, snapshot.layout)
    if isinstance(converted, Snapshot):
        finish(converted, converted.record["errors"])
        tidy(converted)


def upgrade(layout: Layout) -> None:
    """Convert the entries that are in an older format. A damaged one stays as it is.

    The contents are saved first, then one rename replaces the record, and the old copies go last. So a kill leaves
    each entry whole in one format or the other, and the next change goes on from there.
    """
    folders = history.numbered(layout)
    for folder in folders:
        record = history.record_file(folder)
        if not record or not old_history.has_old_files(folder):
            continue
        # The first load writes nothing, so an error in the second is the disk's and not the entry's.
        if isinstance(history.load(record, layout), Snapshot):
            snapshot = history.load(record, layout, convert_into=Store(layout, durable=True))
            if isinstance(snapshot, Snapshot):
                _write_record(snapshot, record.name)
                old_history.delete_old_files(folder)
    old_history.delete_kept(layout, folders)


def unrecorded(layout: Layout) -> Snapshot | None:
    """Return what others changed since the last entry, as the entry that the next change will write for it."""
    if history.interrupted(layout):
        return None
    try:
        return _outside_changes(MemoryStore(layout), ())
    except OSError:  # The next change records nothing either.
        return None


def _outside_changes(store: Store, errors: Sequence[str]) -> Snapshot | None:
    """Return an entry for what others did since the last one. Its contents are saved to the store."""
    layout = store.layout
    # Contents are compared by their hashes, which an old entry gets only when it is converted.
    last = history.last_change(layout, _ENDED, convert_into=store)
    if not last:
        return None
    previous = states.load(last)
    state = states.take(layout, store, errors, previous)
    before = last.items("after")
    names = last.record["files"]
    if previous:
        before = previous["files"]
        names = [*before, *map(layout.relative, states.fixed_files(layout))]
        # A file of code that was not recorded may have been there all along, so only a preset's counts as added.
        names += [name for name in state["files"] if layout.preset_of(layout.home / name)]
    unnamed = [layout.home / name for name in before.keys() - state["files"].keys()]
    after = state["files"] | store.save_files({path: files.read(path) for path in unnamed})

    changed = states.changed_files(store, names, before, after)
    entry = _new_entry(store, "changes made outside dshpm", changed, (previous or last.record)["errors"], True)
    record = entry.record
    record["copies"]["before"] = {name: before[name] for name in record["files"] if name in before}
    record["copies"]["after"] = {name: after[name] for name in record["files"] if name in after}
    record["packages"] = states.changed_packages(entry, previous, state)
    if not record["packages"] and all(layout.records in path.parents for path in changed):
        return None
    if previous:
        for name, item in previous["copies"].items():
            if item and name in record["packages"]:
                record["replaced"][name] = item
    record["state"] = store.save_bytes(json_edit.dump(state))
    return entry


def tidy(snapshot: Snapshot) -> None:
    """Delete what only the running change needed, and prune the history. A failure here costs only disk space."""
    with suppress(OSError):
        filesystem.delete(snapshot.folder / _SPARE)
        filesystem.delete(snapshot.backup)
        _prune(snapshot.layout)


def _prune(layout: Layout) -> None:
    folders = history.numbered(layout)
    own = [folder for folder in folders if not (folder / history.OUTSIDE).exists()]
    if len(own) <= history.KEPT:
        return
    last_old = int(own[-history.KEPT - 1].name)
    staying: dict[int, history.Entry] = {}
    for entry in history.entries(layout):
        # What a damaged entry holds is not known. `doctor` names it, and the user deletes it.
        # An undo stays with its change, which would otherwise look as if it still stood.
        if entry.id > last_old or not isinstance(entry, Snapshot) or entry.undoes in staying or _has_only_copy(entry):
            staying[entry.id] = entry
    for folder in folders:
        if int(folder.name) <= last_old and int(folder.name) not in staying:
            _delete_entry(folder)
    _sweep(layout, staying.values())
    _sweep_archives(layout, [entry for entry in staying.values() if isinstance(entry, Snapshot)])


def _has_only_copy(snapshot: Snapshot) -> bool:
    """Tell whether dshpm took something of the user's away in this change, which no source could bring back."""
    layout = snapshot.layout
    if snapshot.is_outside:
        return False
    if snapshot.record["replaced"] or snapshot.record.get("moved_aside"):
        return True
    packaged: set[str] = set()
    with suppress(Damaged):
        for receipt in receipts.presets(files.JsonFile.of(snapshot.read("before", layout.preset_receipts))).values():
            packaged.update(receipt.get("files", {}).values())
    for path in snapshot.changed_paths():
        old = snapshot.item("before", path)
        is_generated = layout.records in path.parents or path in (layout.lock, layout.compatibility)
        if not old or is_generated or packaged.issuperset(old["parts"]):
            continue
        # An ordinary change edits a file and keeps the rest of it. A restore replaces all that the user wrote since.
        if snapshot.record.get("exact") or not snapshot.item("after", path):
            return True
    return False


def discard(snapshot: Snapshot) -> None:
    """Delete the entry of a change that was not made, with the contents that only it named."""
    layout = snapshot.layout
    with suppress(OSError):
        _delete_entry(snapshot.folder)
        _sweep(layout, history.entries(layout))
    writes.remove_empty_folders(snapshot.store.folder, layout.records)
    writes.remove_empty_folders(snapshot.folder.parent, layout.records)


def _delete_entry(folder: Path) -> None:
    # The record goes first, so that a half-deleted entry is never used.
    if not filesystem.is_link(folder):
        for record in (history.PENDING, history.DONE, history.OUTSIDE):
            filesystem.delete(folder / record)
    filesystem.delete(folder)


def _sweep(layout: Layout, entries: Iterable[history.Entry]) -> None:
    """Delete the contents that no entry names. Nothing goes while an entry's needs are unknown."""
    needed: list[Item] = []
    for entry in entries:
        if not isinstance(entry, Snapshot):
            return
        if not isinstance(entry.store, old_history.Reader):
            needed += _items_of(entry)
    Store(layout).keep_only(needed)


def _items_of(snapshot: Snapshot) -> Iterator[Item]:
    record = snapshot.record
    for items in record["copies"].values():
        yield from items.values()
    yield from record["replaced"].values()
    yield from record.get("moved_aside", {}).values()
    yield from record.get("brought_back", {}).values()
    state = states.load(snapshot)
    if state:
        yield record["state"]
        yield from state["files"].values()
        yield from filter(None, state["copies"].values())


def _sweep_archives(layout: Layout, snapshots: list[Snapshot]) -> None:
    """Delete the archives that neither the profile nor any entry names."""
    texts = [files.read(file) or b"" for file in (layout.manifest, layout.workspace, layout.lock)]
    texts += history.earlier_contents(snapshots, layout.relative(layout.manifest))
    texts += [snapshot.read("after", layout.manifest) or b"" for snapshot in snapshots]
    for file in (layout.folder / ARCHIVES).glob("*.tgz"):
        is_ours = re.search("-[0-9a-f]{12}$", file.stem) and not filesystem.first_link(file, layout.folder)
        if is_ours and not any(file.name.encode() in text for text in texts):
            filesystem.delete_file(file)

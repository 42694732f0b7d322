"""Writing and pruning the history. A change's entry is also the journal that it is reverted from after a kill.

All that writes runs under the profile's lock.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from dsh_pm.changes.plan import Plan
from dsh_pm.diagnostics import history_codes
from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats import json_edit
from dsh_pm.profile import files, fingerprints, history, old_history, receipts, states
from dsh_pm.profile.history import FolderMove, PnpmRun, Record, Side, Snapshot
from dsh_pm.profile.layout import ARCHIVES, Layout
from dsh_pm.profile.package import Manifest
from dsh_pm.profile.states import State
from dsh_pm.profile.store import FOLDER, Damaged, Item, MemoryStore, Store
from dsh_pm.system import filesystem
from dsh_pm.system.filesystem import PRIVATE
from dsh_pm.transaction import writes

_SPARE = "spare"
"""The folder for a running change's plain copies, which a revert can link into place on a full disk."""


def begin(
    plan: Plan, summary: str, during: dict[Path, bytes | None], pnpm: PnpmRun | None, move: FolderMove | None = None
) -> Snapshot:
    """Record all that a revert needs, before the first write."""
    layout = plan.after.layout
    upgrade(layout)
    with suppress(OSError):  # A file that cannot be read must not stop a change that has no need of it.
        outside = _outside_changes(layout, Store(layout), plan.old_errors)
        if outside:
            _write_record(outside, layout, history.OUTSIDE)
    paths = [layout.manifest, layout.patch, layout.workspace, layout.lock, *plan.files, *during]
    if pnpm:
        # An install script can edit any file, so those that decide whether DSH starts are copied too.
        paths += [layout.home_patch, layout.compatibility]
    versions = {}
    for name in plan.after.installs:
        installed = plan.before.packages.installed(name)
        versions[name] = installed.version if installed else None
    record = _new_record(layout, summary, paths, versions, plan.old_errors)
    record["undoes"] = plan.undoes
    record["pnpm"] = pnpm
    record["dsh"] = plan.after.host.version
    record["exact"] = plan.is_exact
    record["rescue"] = plan.is_rescue
    if move:
        record["move"] = move
    snapshot = Snapshot(history.next_folder(layout), record, Store(layout))
    try:
        snapshot.folder.mkdir(parents=True)
        _save_sides(snapshot, plan, during)
        _write_record(snapshot, layout, history.PENDING)
    except BaseException:
        discard(snapshot.folder, layout)
        raise
    return snapshot


def _new_record(
    layout: Layout, summary: str, paths: Iterable[Path], packages: dict[str, str | None], errors: Sequence[str]
) -> Record:
    return Record(
        version=history.VERSION,
        time=history.now(),
        summary=summary,
        undoes=None,
        files=[layout.relative(path) for path in dict.fromkeys(paths)],
        packages=packages,
        errors=list(errors),
        pnpm=None,
        copies={},
        replaced={},
    )


def _write_record(snapshot: Snapshot, layout: Layout, name: str) -> None:
    writes.replace_file(snapshot.folder / name, json_edit.dump(snapshot.record), layout.home, mode=PRIVATE)


def _save_sides(snapshot: Snapshot, plan: Plan, during: dict[Path, bytes | None]) -> None:
    layout = plan.after.layout
    record = snapshot.record
    # Only what a revert writes back has to outlast a power cut.
    durable = Store(layout, durable=True)
    before = _read_files(snapshot, layout, plan.before.disk.read)
    after = {path: new for path, (_old, new) in plan.files.items()}
    record["copies"]["before"] = _save_files(durable, layout, before)
    record["copies"]["during"] = _save_files(snapshot.store, layout, during)
    record["copies"]["after"] = _save_files(snapshot.store, layout, after)
    record["moved_aside"] = {layout.relative(path): durable.save(path) for path in plan.moves_aside}
    record["brought_back"] = {layout.relative(path): item for path, item in plan.brings_back.items()}

    at_risk = [data for path, data in before.items() if record["pnpm"] or path in after or path in during]
    (snapshot.folder / _SPARE).mkdir()
    for number, data in enumerate([*at_risk, *during.values()]):
        if data is not None:
            writes.create(snapshot.folder / _SPARE / str(number), data, PRIVATE, durable=False)


def _read_files(snapshot: Snapshot, layout: Layout, read: Callable[[Path], bytes | None]) -> dict[Path, bytes | None]:
    return {layout.home / name: read(layout.home / name) for name in snapshot.paths}


def _save_files(store: Store, layout: Layout, contents: Mapping[Path, bytes | None]) -> dict[str, Item]:
    items = {}
    for path, data in contents.items():
        if data is not None:
            items[layout.relative(path)] = store.save_bytes(data, filesystem.mode_of(path))
    return items


def spare_copy(snapshot: Snapshot, data: bytes | None) -> Path | None:
    """Return a file with this content that goes with the running change, if there is one."""
    for path in snapshot.folder.glob(f"{_SPARE}/*"):
        # A copy that is linked into place already would make two files one.
        if path.stat().st_nlink == 1 and path.read_bytes() == data:
            return path
    return None


def keep(snapshot: Snapshot, layout: Layout, side: Side, path: Path, data: bytes | None) -> None:
    """Record a content that the running change is about to write, so that a revert knows it for the change's own."""
    snapshot.record["copies"].setdefault(side, {}).update(_save_files(snapshot.store, layout, {path: data}))
    _write_record(snapshot, layout, history.PENDING)


def move_files(snapshot: Snapshot, layout: Layout) -> None:
    """Take the files that the change moves aside out of the home, and put in those that it brings back."""
    for name, item in snapshot.record.get("moved_aside", {}).items():
        if not _holds(snapshot.store, layout.home / name, item):
            raise history_codes.EDITED_MEANWHILE.refusal(name=name, at=Place(layout.home / name))
        _take_out(layout.home / name)
    for name, item in snapshot.record.get("brought_back", {}).items():
        if os.path.lexists(layout.home / name):
            raise history_codes.EDITED_MEANWHILE.refusal(name=name, at=Place(layout.home / name))
        _put_in(snapshot.store, item, layout.home / name)


def revert_moved_files(snapshot: Snapshot, layout: Layout) -> None:
    """Revert `move_files`. A file that someone else has written since stays."""
    for name, item in snapshot.record.get("brought_back", {}).items():
        filesystem.delete(writes.partial_of(layout.home / name))
        if _holds(snapshot.store, layout.home / name, item):
            _take_out(layout.home / name)
    for name, item in snapshot.record.get("moved_aside", {}).items():
        if not os.path.lexists(layout.home / name):
            _put_in(snapshot.store, item, layout.home / name)


def _holds(store: Store, path: Path, item: Item) -> bool:
    return os.path.lexists(path) and store.save(path)["parts"] == item["parts"]


def _take_out(path: Path) -> None:
    """Delete a file or folder. The rename comes first, so that a kill never leaves half a folder."""
    partial = writes.partial_of(path)
    filesystem.delete(partial)
    filesystem.rename(path, partial)
    filesystem.delete(partial)


def _put_in(store: Store, item: Item, path: Path) -> None:
    partial = writes.partial_of(path)
    filesystem.delete(partial)
    store.extract(item, partial)
    filesystem.rename(partial, path)


def finish(
    snapshot: Snapshot, layout: Layout, errors: Sequence[str] | None = None, irreplaceable: Iterable[str] = ()
) -> None:
    """Record the files as they ended up, pnpm's too. After the rename, the change counts as made.

    `errors` are those of the result; by default, the ones from before the change. `irreplaceable` names the packages
    in the change's backup that are to be kept.
    """
    record = snapshot.record
    after = _read_files(snapshot, layout, files.read)
    record["copies"] = {"before": snapshot.items("before"), "after": _save_files(snapshot.store, layout, after)}
    durable = Store(layout, durable=True)
    for name in irreplaceable:
        backup = snapshot.folder / history.BACKUP / name
        if os.path.lexists(backup):
            record["replaced"][name] = durable.save(backup)
    last = history.last_entry(layout)
    previous = states.load(last) if last else None
    if errors is None:
        errors = record["errors"]
    with suppress(OSError):  # `restore` then has only the copies above, and says so.
        state = states.take(layout, Store(layout), errors, previous)
        record["state"] = snapshot.store.save_bytes(json_edit.dump(state))
    _write_record(snapshot, layout, history.PENDING)
    filesystem.rename(snapshot.folder / history.PENDING, snapshot.folder / history.DONE)


def finish_killed(snapshot: Snapshot, layout: Layout) -> None:
    """Finish a change that another run left, which may have been a run of an older release."""
    upgrade(layout)
    converted = history.load(snapshot.folder / history.PENDING, layout)
    if isinstance(converted, Snapshot):
        finish(converted, layout)
        tidy(converted, layout)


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
                _write_record(snapshot, layout, record.name)
                old_history.delete_old_files(folder)
    old_history.delete_kept(layout, folders)


def unrecorded(layout: Layout) -> Snapshot | None:
    """Return what others changed since the last entry, as the entry that the next change will write for it."""
    if history.interrupted(layout):
        return None
    try:
        return _outside_changes(layout, MemoryStore(layout), ())
    except OSError:  # The next change records nothing either.
        return None


def entries_until_now(layout: Layout) -> list[Snapshot | history.Unusable]:
    entries = history.entries(layout)
    outside = unrecorded(layout)
    if outside:
        entries.append(outside)
    return entries


def _outside_changes(layout: Layout, store: Store, errors: Sequence[str]) -> Snapshot | None:
    """Return an entry for what others did since the last one. Its contents are saved to the store."""
    last = history.last_entry(layout)
    if last and isinstance(last.store, old_history.Reader):
        # Contents are compared by their hashes, which an old entry gets only when it is converted.
        converted = history.load(history.record_file(last.folder) or last.folder, layout, convert_into=store)
        last = replace(converted, store=store) if isinstance(converted, Snapshot) else None
    if not last:
        return None
    previous = states.load(last)
    state = states.take(layout, store, errors, previous)
    if previous:
        before = previous["files"]
        names = [*before, *map(layout.relative, states.fixed_files(layout))]
        # A file of code that was not recorded may have been there all along, so only a preset's counts as added.
        names += [name for name in state["files"] if layout.preset_of(layout.home / name)]
    else:
        before = last.items("after")
        names = last.paths
    after = dict(state["files"])
    for name in before.keys() - after.keys():
        after |= _save_files(store, layout, {layout.home / name: files.read(layout.home / name)})

    changed = _changed_files(layout, store, names, before, after)
    packages = _changed_packages(layout, store, before, previous, state)
    if not packages and all(layout.records in path.parents for path in changed):
        return None
    paths = [layout.manifest, layout.patch, layout.workspace, layout.lock, *changed]
    record = _new_record(layout, "changes made outside dshpm", paths, packages, (previous or last.record)["errors"])
    record["copies"]["before"] = {name: before[name] for name in record["files"] if name in before}
    record["copies"]["after"] = {name: after[name] for name in record["files"] if name in after}
    if previous:
        for name, item in previous["copies"].items():
            if item and name in packages:
                record["replaced"][name] = item
    record["state"] = store.save_bytes(json_edit.dump(state))
    return Snapshot(history.next_folder(layout), record, store, is_outside=True)


def _content(layout: Layout, store: Store, items: Mapping[str, Item], path: Path) -> bytes | None:
    item = items.get(layout.relative(path))
    if item is None:
        return None
    return store.read(item)


def _parts(item: Item | None) -> list[str] | None:
    return item["parts"] if item else None


def _code_hashes(store: Store, item: Item | None) -> dict[str, list[str]]:
    """Return the hashes of what DSH loads from a package, by path.

    A plugin's log or database is left out. It changes at every start of DSH, and that is no change to take back.
    """
    if item is None:
        return {}
    if item["kind"] != FOLDER:
        return {"": item["parts"]}
    try:
        children = store.children(item)
    except Damaged:
        return {"": item["parts"]}
    hashes = {}
    for name, child in children.items():
        if child["kind"] == FOLDER or fingerprints.is_loaded_by_dsh(name):
            for path, parts in _code_hashes(store, child).items():
                hashes[f"{name}/{path}"] = parts
    return hashes


def _changed_files(
    layout: Layout, store: Store, names: list[str], before: dict[str, Item], after: dict[str, Item]
) -> list[Path]:
    """Return the files among `names` that differ, without archives and the presets of other profiles."""
    foreign = set()
    for items in (before, after):
        foreign |= states.presets_of_others(layout, _content(layout, store, items, layout.preset_receipts))
    changed = []
    for name in names:
        path = layout.home / name
        if states.is_archive(layout, path) or layout.preset_of(path) in foreign:
            continue
        if _parts(before.get(name)) != _parts(after.get(name)):
            changed.append(path)
    return changed


def _changed_packages(
    layout: Layout, store: Store, before: dict[str, Item], previous: State | None, state: State
) -> dict[str, str | None]:
    """Return the plugins that came, went or were replaced, each with its version before."""
    old_specs = Manifest.of(_content(layout, store, before, layout.manifest)).specs
    specs = Manifest.of(_content(layout, store, state["files"], layout.manifest)).specs
    changed = {}
    if previous is None:
        locked = history.locked_versions(_content(layout, store, before, layout.lock))
        for name in old_specs | specs:
            if old_specs.get(name) != specs.get(name):
                changed[name] = locked.get(name)
        return changed
    for name in [*old_specs, *specs, *previous["copies"], *state["copies"]]:
        old_source = (previous["links"].get(name), _code_hashes(store, previous["copies"].get(name)))
        source = (state["links"].get(name), _code_hashes(store, state["copies"].get(name)))
        if (name in previous["packages"]) != (name in state["packages"]):
            differs = True
        elif any(old_source) or any(source) or name not in old_specs or name not in specs:
            differs = old_source != source
        else:
            differs = old_specs[name] != specs[name] or previous["packages"].get(name) != state["packages"].get(name)
        if differs:
            changed[name] = previous["packages"].get(name)
    return changed


def tidy(snapshot: Snapshot, layout: Layout) -> None:
    """Delete what only the running change needed, and prune the history. A failure here costs only disk space."""
    with suppress(OSError):
        filesystem.delete(snapshot.folder / _SPARE)
        filesystem.delete(snapshot.folder / history.BACKUP)
        _prune(layout)


def _prune(layout: Layout) -> None:
    folders = history.numbered(layout)
    own = [folder for folder in folders if not (folder / history.OUTSIDE).exists()]
    if len(own) <= history.KEPT:
        return
    last_old = own[-history.KEPT - 1]
    entries = history.entries(layout)
    staying: set[int] = set()
    for entry in entries:
        # What a damaged entry holds is not known. `doctor` names it, and the user deletes it.
        # An undo stays with its change, which would otherwise look as if it still stood.
        if not isinstance(entry, Snapshot) or entry.record["undoes"] in staying or _has_only_copy(entry, layout):
            staying.add(entry.id)
    for folder in folders[: folders.index(last_old) + 1]:
        if int(folder.name) not in staying:
            _delete_entry(folder)
    remaining = [entry for entry in entries if entry.id in staying or entry.id > int(last_old.name)]
    _sweep(layout, remaining)
    _sweep_archives(layout, [entry for entry in remaining if isinstance(entry, Snapshot)])


def _has_only_copy(snapshot: Snapshot, layout: Layout) -> bool:
    """Tell whether dshpm took something of the user's away in this change, which no source could bring back."""
    if snapshot.is_outside:
        return False
    if snapshot.record["replaced"] or snapshot.record.get("moved_aside"):
        return True
    before = snapshot.items("before")
    packaged: set[str] = set()
    with suppress(Damaged):
        old_receipts = files.JsonFile.of(_content(layout, snapshot.store, before, layout.preset_receipts))
        for receipt in receipts.presets(old_receipts).values():
            packaged.update(receipt.get("files", {}).values())
    for name, item in before.items():
        path = layout.home / name
        is_generated = layout.records in path.parents or path in (layout.lock, layout.compatibility)
        if is_generated or packaged.issuperset(item["parts"]):
            continue
        result = snapshot.items("after").get(name)
        # An ordinary change edits a file and keeps the rest of it. A restore replaces all that the user wrote since.
        if result is None or (snapshot.record.get("exact") and result["parts"] != item["parts"]):
            return True
    return False


def discard(folder: Path, layout: Layout) -> None:
    """Delete the entry of a change that was not made, with the contents that only it named."""
    with suppress(OSError):
        _delete_entry(folder)
        _sweep(layout, history.entries(layout))
    writes.remove_empty_folders(Store(layout).folder, layout.records)
    writes.remove_empty_folders(folder.parent, layout.records)


def _delete_entry(folder: Path) -> None:
    # The record goes first, so that a half-deleted entry is never used.
    if not filesystem.is_link(folder):
        for record in (history.PENDING, history.DONE, history.OUTSIDE):
            filesystem.delete(folder / record)
    filesystem.delete(folder)


def _sweep(layout: Layout, entries: Sequence[Snapshot | history.Unusable]) -> None:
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
    texts = []
    for file in (layout.manifest, layout.workspace, layout.lock):
        texts.append(files.read(file) or b"")
    manifest = layout.relative(layout.manifest)
    texts += history.earlier_contents(snapshots, manifest)
    for snapshot in snapshots:
        texts.append(snapshot.copy("after", manifest) or b"")
    for file in (layout.folder / ARCHIVES).glob("*.tgz"):
        is_ours = re.search("-[0-9a-f]{12}$", file.stem) and not filesystem.first_link(file, layout.folder)
        if is_ours and not any(file.name.encode() in text for text in texts):
            filesystem.delete_file(file)

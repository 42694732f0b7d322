"""The entries of a profile's history, and the moves of its whole folder. A record names its contents in the store."""

from __future__ import annotations

import datetime
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, NotRequired, TypedDict, cast

from dsh_pm.diagnostics import general, history_codes
from dsh_pm.diagnostics.finding import Finding, Place, Refusal
from dsh_pm.diagnostics.history_codes import DAMAGED_RECORD
from dsh_pm.language import _
from dsh_pm.profile import files, receipts
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.package import Manifest
from dsh_pm.profile.store import Damaged, Item, Store, is_inside, is_same

VERSION = 2
_OLD_VERSION = 1
KEPT = 50
PENDING = "pending.json"
DONE = "change.json"
"""A pending record gets this name at the moment that its change counts as made."""
OUTSIDE = "outside.json"
"""The record of what others changed."""
ABANDONED = "abandoned.json"
"""The name of a pending record that was too damaged to revert from."""

Side = Literal["before", "during", "pinned", "after"]

NEW_COPY = 0
"""The slot in which a copy is put together."""

ABANDONED_CHANGE = DAMAGED_RECORD.variant(
    "change {subject} was interrupted and its record is damaged, so it was not reverted and may be half done",
    "Run 'dshpm doctor'. When you no longer need it, delete the folder {folder}",
)


class PnpmRun(TypedDict):
    present: list[str]
    arriving: list[str]
    archives: list[str]


class FolderMove(TypedDict):
    arrives: bool
    slot: int


class Record(TypedDict):
    version: int
    time: str
    summary: str
    undoes: int | None
    files: list[str]
    """Relative to the home."""
    packages: dict[str, str | None]
    """For each package that pnpm touched, its version before."""
    errors: list[str]
    pnpm: PnpmRun | None
    dsh: NotRequired[str | None]
    """The version of DSH that the change was checked against."""
    exact: NotRequired[bool]
    """Its packages were copied into place without pnpm, and all that they replaced is kept."""
    copies: dict[str, dict[str, Item]]
    """For each side, each of the files that existed."""
    replaced: dict[str, Item]
    """The entries of node_modules that went, and that pnpm could not bring back."""
    state: NotRequired[Item]
    """The whole profile afterwards."""
    move: NotRequired[FolderMove]
    """Which way the profile's whole folder moved."""
    rescue: NotRequired[bool]
    moved_aside: NotRequired[dict[str, Item]]
    """Files and folders of any size that the change took out of the home, by their path from it."""
    brought_back: NotRequired[dict[str, Item]]
    """Those that it put back."""


class Move(NamedTuple):
    """A move of a profile's whole folder, between profiles/ and a numbered slot."""

    arrives: bool
    """The folder moves from its slot into profiles/. Otherwise it leaves for its slot."""
    slot: int

    def aside(self, layout: Layout) -> Path:
        """The slot is outside the history, which is pruned, and on the profiles' disk, so that one rename moves it."""
        profiles = layout.folder.parent
        slots = layout.records / "removed-profiles"
        if _disk_of(profiles) != _disk_of(layout.records):
            slots = profiles / ".dshpm-removed"
        return slots / layout.name / str(self.slot)

    def is_made(self, layout: Layout) -> bool:
        is_aside = os.path.lexists(self.aside(layout))
        if self.arrives:
            return not is_aside and os.path.lexists(layout.manifest)
        return is_aside


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """One entry of the history."""

    layout: Layout
    folder: Path
    record: Record
    store: Store
    is_outside: bool = False
    """It holds what others did between two changes of dshpm."""

    @property
    def id(self) -> int:
        return int(self.folder.name)

    @property
    def summary(self) -> str:
        return self.record["summary"]

    @property
    def undoes(self) -> int | None:
        return self.record["undoes"]

    @property
    def backup(self) -> Path:
        """The folder for the packages that a running change has set aside."""
        return self.folder / "modules"

    @property
    def paths(self) -> list[Path]:
        return [self.layout.home / name for name in self.record["files"]]

    @property
    def move(self) -> Move | None:
        move = self.record.get("move")
        return Move(move["arrives"], move["slot"]) if move else None

    @property
    def is_removal(self) -> bool:
        return self.move is not None and not self.move.arrives

    def items(self, side: Side) -> dict[str, Item]:
        return self.record["copies"].get(side, {})

    def item(self, side: Side, path: Path) -> Item | None:
        return self.items(side).get(self.layout.relative(path))

    def read(self, side: Side, path: Path) -> bytes | None:
        """Return a file's content, or None if it did not exist. Raise Damaged for a lost copy."""
        item = self.item(side, path)
        return self.store.read(item) if item else None

    def mode(self, side: Side, path: Path) -> int | None:
        item = self.item(side, path)
        return item["mode"] if item else None

    def specs(self, side: Side) -> dict[str, str]:
        return Manifest.of(self.read(side, self.layout.manifest)).specs

    def changed_paths(self) -> list[Path]:
        return [path for path in self.paths if not is_same(self.item("before", path), self.item("after", path))]


@dataclass(frozen=True)
class Unusable:
    """An entry of the history whose record cannot be read."""

    id: int
    finding: Finding
    is_outside = False
    undoes = None


Entry = Snapshot | Unusable


def folder(layout: Layout) -> Path:
    return layout.own_records / "history"


def numbered(layout: Layout) -> list[Path]:
    """Return the folders of the entries, oldest first."""
    history = folder(layout)
    if not history.is_dir():
        return []
    names = [name for name in os.listdir(history) if re.fullmatch("[1-9][0-9]*", name)]
    return [history / name for name in sorted(names, key=int)]


def record_file(entry: Path, names: Sequence[str] = (DONE, OUTSIDE, PENDING)) -> Path | None:
    for name in names:
        if (entry / name).exists():
            return entry / name
    return None


def load(path: Path, layout: Layout, convert_into: Store | None = None) -> Entry:
    """Read a record. The contents of an old one are read where they lie, or are saved to `convert_into`."""
    file = files.JsonFile.read(path)
    version = file.fields.get("version")
    if isinstance(version, int) and version > VERSION:
        return Unusable(int(path.parent.name), general.NEWER_FORMAT(version=version, at=file.place(("version",))))
    if version != _OLD_VERSION:
        return _checked(file, layout, Store(layout))
    converted = _converted(file, layout, convert_into)
    if files.read(path) != file.data:
        # Another command has converted the entry meanwhile, and may have deleted its old copies.
        return load(path, layout)
    return converted


def _converted(file: files.JsonFile, layout: Layout, convert_into: Store | None) -> Entry:
    from dsh_pm.profile import old_history

    store = convert_into or old_history.Reader(layout)
    # The fields that name no content are the same in both formats.
    entry = _checked(replace(file, fields={**file.fields, "copies": {}, "replaced": {}}), layout, store)
    if isinstance(entry, Unusable):
        return entry
    try:
        fields = old_history.convert(file.fields, entry.folder, layout, store, Path(file.path).name == PENDING)
    except OSError as error:
        if convert_into:
            raise
        return Unusable(entry.id, damaged(entry.folder, str(error)))
    return _checked(replace(file, fields=fields), layout, store)


def _checked(file: files.JsonFile, layout: Layout, store: Store) -> Entry:
    path = Path(file.path)
    for cause, at in _faults(file):
        return Unusable(int(path.parent.name), damaged(path.parent, cause, at))
    return Snapshot(layout, path.parent, cast(Record, file.fields), store, path.name == OUTSIDE)


def _faults(file: files.JsonFile) -> Iterator[tuple[str, Place]]:
    yield from receipts.faults(file, Record)
    field = _invalid_field(cast(Record, file.fields))
    if field:
        yield _("'{field}' is missing or not valid").format(field=field), file.place((field,))


def _invalid_field(record: Record) -> str | None:
    if "version" not in record:
        return "version"
    names: dict[str, Iterable[str]] = {
        "files": record["files"],
        "packages": record["packages"],
        "replaced": record["replaced"],
        "moved_aside": record.get("moved_aside", ()),
        "brought_back": record.get("brought_back", ()),
    }
    pnpm = record["pnpm"]
    if pnpm:
        names["pnpm"] = [*pnpm["present"], *pnpm["arriving"], *pnpm["archives"]]
    for field, listed in names.items():
        if not all(map(is_inside, listed)):
            return field
    try:
        datetime.datetime.fromisoformat(record["time"]).astimezone()
    except (ValueError, OverflowError, OSError):
        return "time"
    if not record["files"]:
        return "files"
    return None


def damaged(entry: Path, cause: str, at: Place | None = None) -> Finding:
    return history_codes.DAMAGED_CHANGE(subject=entry.name, cause=cause, folder=entry, at=at or Place(entry))


def abandoned(entry: Path) -> Finding:
    return ABANDONED_CHANGE(subject=entry.name, folder=entry, at=Place(entry / ABANDONED))


def damage(snapshot: Snapshot, sides: Iterable[Side] = ("before", "after")) -> Finding | None:
    """Say why the copies of an entry's files cannot be trusted, if they cannot."""
    for side in sides:
        for name, item in snapshot.items(side).items():
            try:
                snapshot.store.check(item)
            except OSError as error:
                return damaged(snapshot.folder, f"{name}: {error}")
    return None


def usable(entry: Entry, sides: Iterable[Side] = ("before", "after")) -> Snapshot:
    """Return the entry, or refuse it if its record or its copies are damaged."""
    if isinstance(entry, Unusable):
        raise Refusal(entry.finding.as_error())
    finding = damage(entry, sides)
    if finding:
        raise Refusal(finding.as_error())
    return entry


def find(layout: Layout, history: Iterable[Entry], wanted: int) -> Entry:
    for entry in history:
        if entry.id == wanted:
            return entry
    raise history_codes.NO_SUCH_CHANGE.refusal(profile=layout.name, id=wanted)


def entries(layout: Layout) -> list[Entry]:
    """Return the changes that have ended, oldest first."""
    ended: list[Entry] = []
    for entry in numbered(layout):
        record = record_file(entry, (DONE, OUTSIDE))
        if record:
            ended.append(load(record, layout))
        elif (entry / ABANDONED).exists():
            ended.append(Unusable(int(entry.name), abandoned(entry)))
    return ended


def snapshots(layout: Layout) -> list[Snapshot]:
    """Return the entries whose record can be read, oldest first."""
    return [entry for entry in entries(layout) if isinstance(entry, Snapshot)]


def earlier_contents(snapshots: Iterable[Snapshot], name: str) -> Iterator[bytes]:
    """Yield, once, each content that a file had before one of the entries. Damaged copies are left out."""
    seen = []
    for snapshot in snapshots:
        item = snapshot.items("before").get(name)
        if item and item["parts"] not in seen:
            seen.append(item["parts"])
            with suppress(Damaged):
                yield snapshot.store.read(item)


def last_change(layout: Layout, names: Sequence[str] = (DONE,), convert_into: Store | None = None) -> Snapshot | None:
    """Return the last entry whose record has one of the names, if that record can be read."""
    record = _last_record(layout, names)
    entry = load(record, layout, convert_into) if record else None
    return entry if isinstance(entry, Snapshot) else None


def _last_record(layout: Layout, names: Sequence[str]) -> Path | None:
    for entry in reversed(numbered(layout)):
        record = record_file(entry, names)
        if record:
            return record
    return None


def last_dsh(layout: Layout) -> str | None:
    """Return the version of DSH that the last change was made for."""
    record = _last_record(layout, [DONE])
    if record is None:
        return None
    # Every command asks, so the rest of the record is not checked.
    version = files.JsonFile.read(record).fields.get("dsh")
    if isinstance(version, str) and re.fullmatch(r"\d+\.\d+\.\d+[\w.+-]*", version):
        return version
    return None


def interrupted(layout: Layout) -> Path | None:
    """Return the folder of a change that began and has not ended."""
    existing = numbered(layout)
    if existing and (existing[-1] / PENDING).exists():
        return existing[-1]
    return None


def undone(history: Sequence[Entry]) -> set[int]:
    """Return the changes that are undone now. Undoing an undo brings its change back."""
    undone_ids: set[int] = set()
    for entry in reversed(history):
        if entry.undoes and entry.id not in undone_ids:
            undone_ids.add(entry.undoes)
    return undone_ids


def _disk_of(path: Path) -> int:
    while not path.exists() and path != path.parent:
        path = path.parent
    return path.stat().st_dev


def move_to_free_slot(layout: Layout) -> Move:
    """Return the move that takes the profile to the first free slot."""
    move = Move(arrives=False, slot=1)
    while os.path.lexists(move.aside(layout)):
        move = Move(arrives=False, slot=move.slot + 1)
    return move

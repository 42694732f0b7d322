"""The entries of a profile's history: a record for each, which names its contents in the store."""

from __future__ import annotations

import datetime
import difflib
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple, NotRequired, TypedDict, cast

from dsh_pm.diagnostics import general, history_codes
from dsh_pm.diagnostics.finding import WARNING, Diagnostic, Finding, Place
from dsh_pm.diagnostics.history_codes import DAMAGED_RECORD
from dsh_pm.formats.values import lookup
from dsh_pm.language import _
from dsh_pm.pnpm import lock_file
from dsh_pm.profile import files, old_history, receipts
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.store import Damaged, Item, Store

VERSION = 2
KEPT = 50
DONE, PENDING = "change.json", "pending.json"
"""The record is renamed from the second to the first at the moment a change counts as made."""
OUTSIDE = "outside.json"
"""The record of what others changed."""
BACKUP = "modules"
"""The folder for the packages that a running change has set aside."""
ABANDONED = "abandoned.json"
"""The name of a pending record that was too damaged to revert from."""

Side = Literal["before", "during", "pinned", "after"]

NEW_COPY = 0
"""The slot in which a copy is put together."""

_CLOSE = 0.66
"""One wrong letter in three, as in 'wen' for 'web'."""

ABANDONED_CHANGE = DAMAGED_RECORD.variant(
    "change {subject} was interrupted and its record is damaged, so it was not reverted and may be half done",
    "Run 'dshpm doctor'. When you no longer need it, delete the folder {folder}",
)
SIMILAR_PROFILE = Diagnostic(
    "similar-profile",
    WARNING,
    message="this creates a new profile '{name}'. Did you mean '{other}'?",
    hint="If the name is a typing mistake, 'dshpm profile remove {name}' removes the new profile.",
    explanation="A change creates its profile if there is none, and this name is close to that of another profile. "
    "If it is a typing mistake, remove the new profile with `dshpm profile remove`.",
)


class PnpmRun(TypedDict):
    present: list[str]
    arriving: list[str]
    archives: list[str]


class FolderMove(TypedDict):
    arrives: bool
    slot: int


class _Description(TypedDict):
    """The part of a record that names no content."""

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


class Record(_Description):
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


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """One entry of the history."""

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
    def paths(self) -> list[str]:
        return self.record["files"]

    def items(self, side: Side) -> dict[str, Item]:
        return self.record["copies"].get(side, {})

    def copy(self, side: Side, path: str) -> bytes | None:
        """A file's content, or None if it did not exist. Raises Damaged."""
        item = self.items(side).get(path)
        if item is None:
            return None
        return self.store.read(item)

    def mode(self, side: Side, path: str) -> int | None:
        item = self.items(side).get(path)
        if item is None:
            return None
        return item["mode"]


@dataclass(frozen=True)
class Unusable:
    """An entry of the history whose record cannot be read."""

    id: int
    finding: Finding


def folder(layout: Layout) -> Path:
    return layout.own_records / "history"


def numbered(layout: Layout) -> list[Path]:
    root = folder(layout)
    names = [name for name in (os.listdir(root) if root.is_dir() else ()) if re.fullmatch("[1-9][0-9]*", name)]
    return [root / name for name in sorted(names, key=int)]


def now() -> str:
    """The time as a record holds it."""
    return f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"


def next_folder(layout: Layout) -> Path:
    return folder(layout) / str(max((int(entry.name) for entry in numbered(layout)), default=0) + 1)


def record_file(entry: Path) -> Path | None:
    return _record_in(entry, DONE, OUTSIDE, PENDING)


def load(path: Path, layout: Layout, convert_into: Store | None = None) -> Snapshot | Unusable:
    """Read a record. The contents of an old one are read where they lie, or are saved to `convert_into`."""
    file = files.JsonFile.read(path)
    if file.fields.get("version") != old_history.VERSION:
        return _checked(file, Store(layout))
    converted = _converted(file, layout, convert_into or old_history.Reader(layout))
    if files.read(path) != file.data:
        # Another command has converted the entry meanwhile, and may have deleted its old copies.
        return load(path, layout)
    return converted


def _converted(file: files.JsonFile, layout: Layout, store: Store) -> Snapshot | Unusable:
    path = Path(file.path)
    unusable = _fault(file, _Description) or _fault(file, old_history.Record)
    if unusable:
        return unusable
    try:
        fields = old_history.convert(file.fields, path.parent, layout, store, path.name == PENDING)
    except OSError as error:
        is_failed_write = not isinstance(error, Damaged) and not isinstance(store, old_history.Reader)
        if is_failed_write:
            raise
        return Unusable(int(path.parent.name), damaged(path.parent, str(error)))
    return _checked(replace(file, fields=fields), store)


def _checked(file: files.JsonFile, store: Store) -> Snapshot | Unusable:
    path = Path(file.path)
    version = file.fields.get("version")
    if isinstance(version, int) and version > VERSION:
        return Unusable(int(path.parent.name), general.NEWER_FORMAT(version=version, at=file.place(("version",))))
    return _fault(file, Record) or Snapshot(path.parent, cast(Record, file.fields), store, path.name == OUTSIDE)


def _fault(file: files.JsonFile, shape: object) -> Unusable | None:
    entry = Path(file.path).parent
    for cause, at in receipts.faults(file, shape):
        return Unusable(int(entry.name), damaged(entry, cause, at))
    field = _invalid_field(cast(Record, file.fields))
    if field is None:
        return None
    cause = _("'{field}' is missing or not valid").format(field=field)
    return Unusable(int(entry.name), damaged(entry, cause, file.place((field,))))


def is_inside(name: str) -> bool:
    """A recorded name must not lead out of its folder, since what it names may be deleted."""
    path = Path(name)
    return bool(path.parts) and not (path.anchor or ".." in path.parts or "\0" in name)


def _invalid_field(record: Record) -> str | None:
    if "version" not in record:
        return "version"
    pnpm = record["pnpm"]
    names = {
        "files": record["files"],
        "packages": list(record["packages"]),
        "replaced": list(record.get("replaced", ())),
        "moved_aside": list(record.get("moved_aside", ())),
        "brought_back": list(record.get("brought_back", ())),
        "pnpm": [*pnpm["present"], *pnpm["arriving"], *pnpm["archives"]] if pnpm else [],
    }
    for field, listed in names.items():
        if not all(map(is_inside, listed)):
            return field
    try:
        datetime.datetime.fromisoformat(record["time"]).astimezone()
    except (ValueError, OverflowError, OSError):
        return "time"
    return None if record["files"] else "files"


def damaged(entry: Path, cause: str, at: Place | None = None) -> Finding:
    return history_codes.DAMAGED_CHANGE(subject=entry.name, cause=cause, folder=entry, at=at or Place(entry))


def abandoned(entry: Path) -> Finding:
    return ABANDONED_CHANGE(subject=entry.name, folder=entry, at=Place(entry / ABANDONED))


def entries(layout: Layout) -> list[Snapshot | Unusable]:
    """The changes that have ended, oldest first."""
    ended: list[Snapshot | Unusable] = []
    for entry in numbered(layout):
        record = _record_in(entry, DONE, OUTSIDE)
        if record:
            ended.append(load(record, layout))
        elif (entry / ABANDONED).exists():
            ended.append(Unusable(int(entry.name), abandoned(entry)))
    return ended


def snapshots(layout: Layout) -> list[Snapshot]:
    """The entries whose record can be read, oldest first."""
    return [entry for entry in entries(layout) if isinstance(entry, Snapshot)]


def earlier_contents(snapshots: Iterable[Snapshot], name: str) -> Iterator[bytes]:
    """Each content that a file had before one of the entries, once. Damaged copies are left out."""
    seen = []
    for snapshot in snapshots:
        item = snapshot.items("before").get(name)
        if item and item["parts"] not in seen:
            seen.append(item["parts"])
            with suppress(Damaged):
                yield snapshot.store.read(item)


def _record_in(entry: Path, *names: str) -> Path | None:
    return next((entry / name for name in names if (entry / name).exists()), None)


def last_change(layout: Layout) -> Snapshot | None:
    """The last that dshpm made, if its record can be read."""
    return _last(layout, DONE)


def last_entry(layout: Layout) -> Snapshot | None:
    return _last(layout, DONE, OUTSIDE)


def _last(layout: Layout, *names: str) -> Snapshot | None:
    for entry in reversed(numbered(layout)):
        record = _record_in(entry, *names)
        if record:
            snapshot = load(record, layout)
            return snapshot if isinstance(snapshot, Snapshot) else None
    return None


def locked_versions(lock: bytes | None) -> dict[str, str]:
    """The version that a lock file gives each of the profile's own dependencies."""
    value = files.YamlFile.of(lock).value
    references = {name: version.partition("(")[0] for name, (_spec, version) in lock_file.direct(value).items()}
    stated = {name: lookup(value, ("packages", f"{name}@{each}", "version")) for name, each in references.items()}
    found = {name: own if isinstance(own := stated[name], str) else each for name, each in references.items()}
    return {name: version for name, version in found.items() if version[:1].isdigit()}


def damage(snapshot: Snapshot, sides: Iterable[Side] = ("before", "after")) -> Finding | None:
    """Why the copies of an entry's files cannot be trusted, if they cannot."""
    for side in sides:
        for name, item in snapshot.items(side).items():
            try:
                snapshot.store.check(item)
            except OSError as error:
                return damaged(snapshot.folder, f"{name}: {error}")
    return None


def last_dsh(layout: Layout) -> str | None:
    """The version of DSH that the last change was made for. Every command asks, so the record is not checked."""
    records = (_record_in(entry, DONE) for entry in reversed(numbered(layout)))
    version = files.JsonFile.read(last).fields.get("dsh") if (last := next(filter(None, records), None)) else None
    return version if isinstance(version, str) and re.fullmatch(r"\d+\.\d+\.\d+[\w.+-]*", version) else None


def interrupted(layout: Layout) -> Path | None:
    """The folder of a change that began and has not ended."""
    last = numbered(layout)[-1:]
    return last[0] if last and (last[0] / PENDING).exists() else None


def undone(history: list[Snapshot | Unusable]) -> set[int]:
    """The changes that are undone now. Undoing an undo brings its change back."""
    found: set[int] = set()
    for entry in reversed(history):
        if isinstance(entry, Snapshot) and entry.id not in found and (target := entry.record["undoes"]):
            found.add(target)
    return found


class Move(NamedTuple):
    arrives: bool
    """The folder moves from its slot into profiles/. Otherwise it leaves for its slot."""
    slot: int

    def aside(self, layout: Layout) -> Path:
        return root(layout) / layout.name / str(self.slot)

    def is_made(self, layout: Layout) -> bool:
        is_aside = os.path.lexists(self.aside(layout))
        return (not is_aside and os.path.lexists(layout.manifest)) if self.arrives else is_aside


def root(layout: Layout) -> Path:
    """Outside the history, which is pruned. On the disk of the profiles, so that one rename moves a folder."""
    profiles = layout.folder.parent
    is_same_disk = _disk(profiles) == _disk(layout.records)
    return layout.records / "removed-profiles" if is_same_disk else profiles / ".dshpm-removed"


def _disk(path: Path) -> int:
    return next(each for each in (path, *path.parents) if each.exists()).stat().st_dev


def leaving(layout: Layout) -> Move:
    return next(move for slot in count(1) if not os.path.lexists((move := Move(False, slot)).aside(layout)))


def of(snapshot: Snapshot) -> Move | None:
    """The move that a change made. None for every other kind of change."""
    move = snapshot.record.get("move")
    if move is None:
        return None
    return Move(move["arrives"], move["slot"])


def is_removal(snapshot: Snapshot) -> bool:
    move = of(snapshot)
    return move is not None and not move.arrives


def similar(new: Profile, known_to_user: str | None = None) -> list[Finding]:
    """For a profile that is about to be created. A name that DSH uses, or that has a history, is no mistake."""
    name = new.layout.name
    others = sorted(({other.name for other in new.layout.others()} | {"web"}) - {known_to_user or ""})
    is_known = name in new.host.templates or numbered(new.layout)
    close = [] if is_known else difflib.get_close_matches(name, others, 1, _CLOSE)
    return [SIMILAR_PROFILE(name=name, other=other) for other in close]

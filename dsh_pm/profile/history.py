"""Snapshots of past changes: plain copies of each file before and after, and a record that describes them."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NotRequired, TypedDict, cast

from dsh_pm.dataclasses import dataclass
from dsh_pm.diagnostics import history as codes
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.formats.values import lookup
from dsh_pm.language import _
from dsh_pm.lazy import datetime, hashlib
from dsh_pm.pnpm import lock_file
from dsh_pm.profile import files, receipts
from dsh_pm.profile.layout import EMPTY_PATCH, Layout
from dsh_pm.profile.manifest import Manifest

KEPT = 50
DONE, PENDING = "change.json", "pending.json"
"""The record is renamed from the second to the first at the moment a change counts as made."""
OUTSIDE = "outside.json"
"""The record of what others changed. The first release does not know this name, so its `undo` passes over it."""
BACKUP = "modules"
"""The folder for the packages that a running change has set aside."""
HAND_COPIED = "hand-copied"
"""The folder for the replaced packages that pnpm could not bring back."""
ABANDONED = "abandoned.json"
"""The name of a pending record that was too damaged to revert from."""
RESCUE = "rescue"
"""The summary of a change that `rescue` made."""

Side = Literal["before", "during", "pinned", "after"]


class PnpmRun(TypedDict):
    present: list[str]
    arriving: list[str]
    archives: list[str]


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
    hashes: NotRequired[dict[str, dict[str, str]]]
    """For each side, the SHA-256 of each file that existed. The first release did not record them."""
    dsh: NotRequired[str | None]
    """The version of DSH that the change was checked against. The first release did not record it."""
    exact: NotRequired[bool]
    """Its packages were copied into place without pnpm, and all that they replaced is kept."""


@dataclass(frozen=True, eq=False, repr=False)
class Snapshot:
    """One entry of the history."""

    folder: Path
    record: Record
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

    def copy(self, side: Side, path: str) -> bytes | None:
        return files.read(self.folder / side / path)

    def hashes(self, side: Side) -> dict[str, str]:
        copies = ((name, self.copy(side, name)) for name in self.paths)
        return {name: hashlib.sha256(data).hexdigest() for name, data in copies if data is not None}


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


def load(path: Path) -> Snapshot | Unusable:
    file, entry = files.JsonFile.read(path), path.parent
    if newer := receipts.newer_format(file):
        return Unusable(int(entry.name), newer)
    fault = next(receipts.faults(file, Record), None)
    record = cast(Record, file.fields)
    if not fault and (field := _invalid_field(record) if record else "version"):
        fault = _("'{field}' is missing or not valid").format(field=field), file.place((field,))
    return (
        Unusable(int(entry.name), _damaged(entry, *fault)) if fault else Snapshot(entry, record, path.name == OUTSIDE)
    )


def is_inside(name: str) -> bool:
    """A recorded name must not lead out of its folder, since what it names may be deleted."""
    path = Path(name)
    return bool(path.parts) and not (path.anchor or ".." in path.parts or "\0" in name)


def _invalid_field(record: Record) -> str | None:
    pnpm = record["pnpm"]
    names = {
        "files": record["files"],
        "packages": list(record["packages"]),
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


def _damaged(entry: Path, cause: str, at: Place) -> Finding:
    return codes.DAMAGED_CHANGE(subject=entry.name, cause=cause, folder=entry, at=at)


def abandoned(entry: Path) -> Finding:
    return codes.ABANDONED_CHANGE(subject=entry.name, folder=entry, at=Place(entry / ABANDONED))


def entries(layout: Layout) -> list[Snapshot | Unusable]:
    """The changes that have ended, oldest first."""
    found: list[Snapshot | Unusable] = []
    for entry in numbered(layout):
        if record := _record_in(entry, DONE, OUTSIDE):
            found.append(load(record))
        elif (entry / ABANDONED).exists():
            found.append(Unusable(int(entry.name), abandoned(entry)))
    return found


def _record_in(entry: Path, *names: str) -> Path | None:
    return next((entry / name for name in names if (entry / name).exists()), None)


def last_change(layout: Layout) -> Snapshot | None:
    """The last that dshpm made, if its record can be read."""
    return _last(layout, DONE)


def last_entry(layout: Layout) -> Snapshot | None:
    return _last(layout, DONE, OUTSIDE)


def _last(layout: Layout, *names: str) -> Snapshot | None:
    record = next(filter(None, (_record_in(entry, *names) for entry in reversed(numbered(layout)))), None)
    return found if record and isinstance(found := load(record), Snapshot) else None


def locked_versions(lock: bytes | None) -> dict[str, str]:
    """The version that a lock file gives each of the profile's own dependencies."""
    value = files.YamlFile.of(lock).value
    references = {name: version.partition("(")[0] for name, (_spec, version) in lock_file.direct(value).items()}
    stated = {name: lookup(value, ("packages", f"{name}@{each}", "version")) for name, each in references.items()}
    found = {name: own if isinstance(own := stated[name], str) else each for name, each in references.items()}
    return {name: version for name, version in found.items() if version[:1].isdigit()}


def damage(snapshot: Snapshot, layout: Layout, sides: Iterable[Side] = ("before", "after")) -> Finding | None:
    """Why the copies cannot be trusted. A lost copy would pass for a file that did not exist, and get it deleted."""
    for side in sides:
        try:
            wrong = _first_wrong_copy(snapshot, layout, side)
        except OSError as error:
            return _damaged(snapshot.folder, str(error), Place(snapshot.folder / side))
        if wrong:
            cause = _("the copy {name} is missing or was changed").format(name=f"{side}/{wrong}")
            return _damaged(snapshot.folder, cause, Place(snapshot.folder / side))
    return None


def _first_wrong_copy(snapshot: Snapshot, layout: Layout, side: Side) -> str | None:
    if "hashes" in snapshot.record:
        recorded, found = snapshot.record["hashes"].get(side, {}), snapshot.hashes(side)
        return next((name for name in [*snapshot.paths, *recorded] if recorded.get(name) != found.get(name)), None)
    manifest = layout.relative(layout.manifest)
    if manifest not in snapshot.paths or snapshot.copy(side, manifest) is not None:
        return None
    return None if side == "before" and _may_have_created_profile(snapshot, layout) else manifest


def _may_have_created_profile(snapshot: Snapshot, layout: Layout) -> bool:
    """For a record without hashes: whether all that it holds fits a profile that did not exist before."""
    manifest, patch = layout.relative(layout.manifest), layout.relative(layout.patch)
    packages, pnpm, written = snapshot.record["packages"], snapshot.record["pnpm"], snapshot.copy("after", manifest)
    template_header = EMPTY_PATCH.partition(b"\n")[0]
    return (
        written is not None
        and numbered(layout)[0] == snapshot.folder
        and Manifest.of(written).specs.keys() <= packages.keys()
        and not any(packages.values())
        and not (pnpm and pnpm["present"])
        and (
            snapshot.copy("before", patch) is not None
            or (snapshot.copy("after", patch) or b"").startswith(template_header)
        )
    )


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

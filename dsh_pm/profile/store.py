"""The contents that a profile's history keeps. Each lies in the store once, under its SHA-256."""

from __future__ import annotations

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NotRequired, TypedDict, cast

from dsh_pm.language import _
from dsh_pm.profile import files
from dsh_pm.profile.layout import Layout
from dsh_pm.system import filesystem
from dsh_pm.system.filesystem import PRIVATE

FILE = "file"
FOLDER = "folder"
LINK = "link"
PART_BYTES = 1 << 20
"""Contents are cut into parts of this size, so that a growing log or database is not stored whole each time."""


class Item(TypedDict):
    """A file, a folder or a link, as the store keeps it."""

    kind: str
    parts: list[str]
    """The hashes of its content. A folder's content is a JSON object of items by name, and a link's is its target."""
    mode: int | None
    """None if it was not recorded."""
    size: NotRequired[int]
    mtime_ns: NotRequired[int]


def is_same(first: Item | None, second: Item | None) -> bool:
    """Tell whether two files have the same content. None stands for a file that does not exist."""
    return (first and first["parts"]) == (second and second["parts"])


def is_inside(name: str) -> bool:
    """A recorded name must not lead out of its folder, since what it names may be deleted."""
    path = Path(name)
    return bool(path.parts) and not (path.anchor or ".." in path.parts or "\0" in name)


class Damaged(OSError):
    """A stored copy is gone, or is not what was stored."""

    @classmethod
    def of(cls, name: str) -> Damaged:
        return cls(_("the copy {name} is missing or was changed").format(name=name))


class Store:
    """Every read is checked against its hash. Only the holder of the profile's lock may write."""

    def __init__(self, layout: Layout, durable: bool = False) -> None:
        """What a `durable` store saves outlasts a power cut, which takes time."""
        self.layout = layout
        self.folder = layout.own_records / "store"
        self.durable = durable
        self.sound_at_ns = 0
        """A part that was written after this time may be damaged, so its file is read and saved again."""

    def read_part(self, name: str) -> bytes:
        try:
            data = (self.folder / name).read_bytes()
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
            raise Damaged.of(f"store/{name}") from None
        if hashlib.sha256(data).hexdigest() != name:
            raise Damaged.of(f"store/{name}")
        return data

    def save_part(self, data: bytes) -> str:
        """Store the data, or repair its damaged copy, and return its name."""
        name = hashlib.sha256(data).hexdigest()
        path = self.folder / name
        if not path.is_file() or path.read_bytes() != data:
            filesystem.make_private_folder(self.folder)
            partial = self.folder / "partial"
            with filesystem.open_to_write(partial, PRIVATE) as file:
                file.write(data)
            filesystem.rename(partial, path)
        if self.durable:
            with filesystem.retried(lambda: open(path, "r+b")) as file:
                os.fsync(file.fileno())
        return name

    def read(self, item: Item) -> bytes:
        data = b"".join(map(self.read_part, item["parts"]))
        if (item["mode"] or 0) & stat.S_IXUSR:
            return files.Executable(data)
        return data

    def children(self, folder: Item) -> dict[str, Item]:
        return cast(dict[str, Item], json.loads(self.read(folder)))

    def save_bytes(self, data: bytes, mode: int | None = None, kind: str = FILE) -> Item:
        parts = []
        for start in range(0, len(data), PART_BYTES):
            parts.append(self.save_part(data[start : start + PART_BYTES]))
        return Item(kind=kind, parts=parts, mode=mode)

    def save_files(self, contents: Mapping[Path, bytes | None]) -> dict[str, Item]:
        """Store the contents with the modes that their files have now. Return them by their paths from the home."""
        items = {}
        for path, data in contents.items():
            if data is not None:
                items[self.layout.relative(path)] = self.save_bytes(data, filesystem.mode_of(path))
        return items

    def save(self, path: Path, previous: Item | None = None) -> Item:
        """Store a file, a link or a whole folder. A file that has the size and time of `previous` is not read."""
        path = filesystem.unlimited(path)
        if filesystem.is_link(path):
            return self.save_bytes(os.fsencode(os.readlink(path)), kind=LINK)
        status = path.stat()
        mode = filesystem.mode_of(path)
        if stat.S_ISDIR(status.st_mode):
            listing = json.dumps(self._save_children(path, previous))
            return self.save_bytes(listing.encode(), mode, FOLDER)
        item = Item(kind=FILE, parts=[], mode=mode, size=status.st_size, mtime_ns=status.st_mtime_ns)
        if previous and self._is_unchanged(previous, status):
            item["parts"] = previous["parts"]
        else:
            item["parts"] = self.save_content(path)
        return item

    def save_content(self, path: Path) -> list[str]:
        return [self.save_part(data) for data in _cut(path)]

    def _save_children(self, folder: Path, previous: Item | None) -> dict[str, Item]:
        known: dict[str, Item] = {}
        if previous and previous["kind"] == FOLDER:
            with suppress(Damaged):
                known = self.children(previous)
        children = {}
        for name in sorted(os.listdir(folder)):
            path = folder / name
            # A socket or a pipe has no content, and reading one may never end.
            if not (path.is_file() or path.is_dir() or filesystem.is_link(path)):
                continue
            try:
                children[name] = self.save(path, known.get(name))
            except FileNotFoundError:
                # A running plugin may delete a file of its own at any moment.
                if os.path.lexists(path):
                    raise
        return children

    def _is_unchanged(self, item: Item, status: os.stat_result) -> bool:
        if item.get("size") != status.st_size or item.get("mtime_ns") != status.st_mtime_ns:
            return False
        try:
            return all((self.folder / name).stat().st_mtime_ns <= self.sound_at_ns for name in item["parts"])
        except FileNotFoundError:
            return False

    def extract(self, item: Item, target: Path) -> None:
        """Write the item to a path that is free, with its modes and times."""
        target = filesystem.unlimited(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        if item["kind"] == LINK:
            filesystem.link_folder(os.fsdecode(self.read(item)), target)
            return
        if item["kind"] == FOLDER:
            target.mkdir()
            for name, child in self.children(item).items():
                self.extract(child, target / name)
        else:
            with filesystem.open_to_write(target, PRIVATE if item["mode"] is None else item["mode"]) as file:
                for name in item["parts"]:
                    file.write(self.read_part(name))
        if "mtime_ns" in item:
            os.utime(target, ns=(item["mtime_ns"], item["mtime_ns"]))
        if item["mode"] is not None:
            filesystem.set_mode(target, item["mode"])

    def check(self, item: Item) -> None:
        """Raise Damaged unless all of the item can be read."""
        for name in self._parts_of([item]):
            self.read_part(name)

    def keep_only(self, items: Iterable[Item]) -> None:
        """Delete each part that none of the items needs."""
        needed = set(self._parts_of(items))
        for path in self.folder.glob("*"):
            if path.name not in needed:
                filesystem.delete(path)

    def _parts_of(self, items: Iterable[Item]) -> Iterator[str]:
        pending = list(items)
        listed = set()
        while pending:
            item = pending.pop()
            yield from item["parts"]
            if item["kind"] == FOLDER and tuple(item["parts"]) not in listed:
                listed.add(tuple(item["parts"]))
                pending += self.children(item).values()


class MemoryStore(Store):
    """A store that reads the real one, and writes nothing."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self._new_parts: dict[str, bytes] = {}
        self._places: dict[str, tuple[Path, int]] = {}
        """The file and the offset of each part that is not kept in memory. A plugin's database may be large."""

    def save_part(self, data: bytes) -> str:
        name = hashlib.sha256(data).hexdigest()
        self._new_parts[name] = data
        return name

    def save_content(self, path: Path) -> list[str]:
        names = [hashlib.sha256(data).hexdigest() for data in _cut(path)]
        for index, name in enumerate(names):
            self._places[name] = (path, index * PART_BYTES)
        return names

    def read_part(self, name: str) -> bytes:
        if name in self._new_parts:
            return self._new_parts[name]
        if name in self._places:
            path, offset = self._places[name]
            with suppress(FileNotFoundError), open(path, "rb") as file:
                file.seek(offset)
                data = file.read(PART_BYTES)
                if hashlib.sha256(data).hexdigest() == name:
                    return data
        return super().read_part(name)


def _cut(path: Path) -> Iterator[bytes]:
    with open(path, "rb") as file:
        while data := file.read(PART_BYTES):
            yield data

"""A hash of each file of a package as it was installed, for `audit` and `update` to compare with."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TypedDict, cast

from dsh_pm.formats import json_edit
from dsh_pm.lazy import hashlib
from dsh_pm.profile import files, receipts
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.package import Package


class Record(TypedDict):
    version: int
    release: str | None
    files: dict[str, str]


def folder(layout: Layout) -> Path:
    return layout.own_records / "hashes"


def file(layout: Layout, name: str) -> Path:
    return folder(layout) / f"{name.replace('/', '+')}.json"


def hashes(package: Package) -> dict[str, str]:
    found = {}
    for name in sorted(files.names_under(package.root)):
        with open(os.path.join(package.root, name), "rb", buffering=0) as content:
            found[name] = hashlib.file_digest(content, "sha256").hexdigest()
    return found


def take(package: Package) -> bytes:
    return json_edit.dump(Record(version=receipts.VERSION, release=package.version, files=hashes(package)))


def recorded(layout: Layout, package: Package) -> dict[str, str] | None:
    """None if dshpm did not install this version, or the record is damaged."""
    stored = files.JsonFile.read(file(layout, package.name))
    receipts.check_version(stored)
    if stored.data is None or any(receipts.faults(stored, Record)):
        return None
    record = cast(Record, stored.fields)
    return record["files"] if record["release"] == package.version else None

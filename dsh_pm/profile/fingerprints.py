"""A hash of each file of a package as it was installed, for `audit` and `update` to compare with."""

from __future__ import annotations

from pathlib import Path

from dsh_pm.profile import files, receipts
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.package import Package
from dsh_pm.text import json_edit
from dsh_pm.text.values import mapping


def file(layout: Layout, name: str) -> Path:
    return layout.own_records / "hashes" / f"{name.replace('/', '+')}.json"


def hashes(package: Package) -> dict[str, str]:
    import hashlib

    found = {}
    for path in files.files_under(package.root):
        with open(path, "rb") as content:
            found[path.relative_to(package.root).as_posix()] = hashlib.file_digest(content, "sha256").hexdigest()
    return found


def take(package: Package) -> bytes:
    return json_edit.dump({"version": receipts.VERSION, "release": package.version, "files": hashes(package)})


def recorded(layout: Layout, package: Package) -> dict[str, str] | None:
    """None if dshpm did not install this version."""
    record = files.JsonFile.read(file(layout, package.name))
    receipts.check_version(record)
    return mapping(record.fields["files"]) if record.fields.get("release", "") == package.version else None

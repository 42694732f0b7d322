"""dshpm's own notes. They never decide whether a plugin is on."""

from __future__ import annotations

from dsh_pm.findings import refuse
from dsh_pm.profile.files import JsonFile
from dsh_pm.text import json_edit
from dsh_pm.text.values import MISSING, KeyPath, Value, assigned, lookup, mapping

VERSION = 1


def check_version(file: JsonFile) -> None:
    if isinstance(version := file.fields.get("version"), int) and version > VERSION:
        message = f"a newer dshpm wrote this record, in format {version}"
        raise refuse("newer-format", message, "Upgrade dshpm.", file.place(("version",)))


def origin(file: JsonFile, name: str, spec: str | None) -> str | None:
    """The git ref or the archive that a dependency came from. None if another tool has changed it since."""
    record = mapping(lookup(file.fields, ("origins", name)))
    return str(record["origin"]) if record.get("spec") == spec and "origin" in record else None


def order(file: JsonFile) -> list[str]:
    """The bundles in load order, with those that were switched off still in their places."""
    return [str(name) for name in names] if isinstance(names := file.fields.get("order"), list) else []


def updated(file: JsonFile, path: KeyPath, value: Value) -> bytes | None:
    """The file with a record set or, for MISSING, dropped. None once it holds no record."""
    check_version(file)
    if value is MISSING and lookup(file.fields, path) is MISSING:
        return file.data
    fields = {key: item for key, item in assigned(file.fields, path, value).items() if item and key != "version"}
    return json_edit.dump({"version": VERSION, **fields}) if fields else None

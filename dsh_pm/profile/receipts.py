"""dshpm's own notes, in receipts.json and presets.json. They never decide whether a plugin is on."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NotRequired, TypedDict, cast

from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Finding, Place, Refusal
from dsh_pm.formats import json_edit, values
from dsh_pm.formats.values import MISSING, KeyPath, Value, assigned, lookup, mapping
from dsh_pm.language import _
from dsh_pm.profile.files import JsonFile

VERSION = 1


class Origin(TypedDict):
    spec: str | None
    origin: str


class PresetUse(TypedDict):
    package: NotRequired[str | None]
    """The plugin that brought the preset."""
    row: NotRequired[str]
    """The hash of the row that the profile was given."""


class PresetReceipt(TypedDict):
    source: NotRequired[str]
    origin: NotRequired[str | None]
    version: NotRequired[str | None]
    files: NotRequired[dict[str, str]]
    profiles: NotRequired[dict[str, PresetUse]]


class Receipts(TypedDict):
    version: NotRequired[int]
    origins: NotRequired[dict[str, Origin]]
    order: NotRequired[list[str]]
    presets: NotRequired[dict[str, PresetReceipt]]


def newer_format(file: JsonFile) -> Finding | None:
    if isinstance(version := file.fields.get("version"), int) and version > VERSION:
        return general.NEWER_FORMAT(version=version, at=file.place(("version",)))
    return None


def check_version(file: JsonFile) -> None:
    if finding := newer_format(file):
        raise Refusal(finding)


def faults(file: JsonFile, shape: object) -> Iterator[tuple[str, Place]]:
    """What is wrong with a record, and where."""
    if file.error:
        yield str(file.error), file.place()
    elif file.data is not None:
        for path in values.checked(file.fields, shape)[1]:
            yield _("'{field}' is missing or not valid").format(field=".".join(map(str, path))), file.place(path)


@lru_cache(maxsize=4)
def valid(file: JsonFile) -> Receipts:
    """The receipts without their damaged parts, which `doctor` names."""
    return cast(Receipts, values.checked(file.fields, Receipts)[0]) if file.fields else {}


def origin(file: JsonFile, name: str, spec: str | None) -> str | None:
    """The git ref or the archive that a dependency came from. None if another tool has changed it since."""
    record = valid(file).get("origins", {}).get(name)
    return record["origin"] if record and record["spec"] == spec else None


def order(file: JsonFile) -> list[str]:
    """The bundles in load order, with those that were switched off still in their places."""
    return list(valid(file).get("order", ()))


def presets(file: JsonFile) -> dict[str, PresetReceipt]:
    return valid(file).get("presets", {})


def updated(file: JsonFile, path: KeyPath, value: Value) -> bytes | None:
    """The file with a record set or, for MISSING, dropped. None once it holds no record."""
    check_version(file)
    if value is MISSING and lookup(file.fields, path) is MISSING:
        return file.data
    fields = {
        key: item for key, item in mapping(assigned(valid(file), path, value)).items() if item and key != "version"
    }
    return json_edit.dump({"version": VERSION, **fields}) if fields else None


def preset_uses(file: JsonFile, name: str) -> dict[str, PresetUse]:
    """The presets that a profile installed."""
    known = presets(file)
    return {preset_id: each["profiles"][name] for preset_id, each in known.items() if name in each.get("profiles", {})}

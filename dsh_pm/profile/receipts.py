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
    version = file.fields.get("version")
    if isinstance(version, int) and version > VERSION:
        return general.NEWER_FORMAT(version=version, at=file.place(("version",)))
    return None


def check_version(file: JsonFile) -> None:
    finding = newer_format(file)
    if finding:
        raise Refusal(finding)


def faults(file: JsonFile, shape: object) -> Iterator[tuple[str, Place]]:
    """Yield what is wrong with a record, and where."""
    if file.error:
        yield str(file.error), file.place()
    elif file.data is not None:
        _sound, bad_paths = values.checked(file.fields, shape)
        for path in bad_paths:
            yield _("'{field}' is missing or not valid").format(field=".".join(map(str, path))), file.place(path)


@lru_cache(maxsize=4)
def valid(file: JsonFile) -> Receipts:
    """Return the receipts without their damaged parts, which `doctor` names."""
    if not file.fields:
        return {}
    sound, _bad_paths = values.checked(file.fields, Receipts)
    return cast(Receipts, sound)


def origin(file: JsonFile, name: str, spec: str | None) -> str | None:
    """Return the git ref or the archive that a dependency came from, or None if another tool has changed it since."""
    record = valid(file).get("origins", {}).get(name)
    if record and record["spec"] == spec:
        return record["origin"]
    return None


def order(file: JsonFile) -> list[str]:
    """Return the bundles in load order, with those that were switched off still in their places."""
    return list(valid(file).get("order", ()))


def presets(file: JsonFile) -> dict[str, PresetReceipt]:
    return valid(file).get("presets", {})


def with_use(receipt: PresetReceipt, profile: str, use: PresetUse | None) -> PresetReceipt:
    """Return the receipt with a profile's use of the preset set or, for None, dropped."""
    uses = {name: other for name, other in receipt.get("profiles", {}).items() if name != profile}
    if use is not None:
        uses[profile] = use
    return receipt | {"profiles": uses}


def updated(file: JsonFile, path: KeyPath, value: Value) -> bytes | None:
    """Return the file with a record set or, for MISSING, dropped. Return None once it holds no record."""
    check_version(file)
    if value is MISSING and lookup(file.fields, path) is MISSING:
        return file.data
    fields = mapping(assigned(valid(file), path, value))
    sections = {key: records for key, records in fields.items() if records and key != "version"}
    if not sections:
        return None
    return json_edit.dump({"version": VERSION, **sections})


def preset_uses(file: JsonFile, name: str) -> dict[str, PresetUse]:
    """Return the presets that a profile installed."""
    uses = {}
    for preset_id, receipt in presets(file).items():
        if name in receipt.get("profiles", {}):
            uses[preset_id] = receipt["profiles"][name]
    return uses

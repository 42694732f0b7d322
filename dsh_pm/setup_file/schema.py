"""Checking a set-up file against its JSON Schema, and wording what is wrong with it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from jsonschema_rs import Draft202012Validator, ValidationError, ValidationErrorKind

from dsh_pm.diagnostics import setup as codes
from dsh_pm.diagnostics.finding import Finding, suggest
from dsh_pm.formats.values import Fields, Js, KeyPath, Value, lookup, mapping, sequence, to_json
from dsh_pm.language import _
from dsh_pm.profile.files import YamlFile

SCHEMA = Path(__file__).parent.parent / "dshpm.schema.json"


@cache
def schema() -> Fields:
    return mapping(json.loads(SCHEMA.read_bytes()))


def check(file: YamlFile, value: Value) -> list[Finding]:
    """The library's own messages quote the value, which may be a secret, so none of them is shown."""
    if isinstance(value, dict) and "mcp" in value:  # Only here does the schema tell an expression from a number.
        value = {**value, "mcp": to_json(value["mcp"])}
    errors = Draft202012Validator(schema()).iter_errors(_as_json(value))
    found = dict.fromkeys(finding for error in errors for finding in _worded(error, file, value))
    return sorted(found, key=lambda finding: (finding.at and finding.at.line) or 0)


def _as_json(value: Value) -> Value:
    """The validator takes only valid Unicode and finite numbers."""
    if isinstance(value, dict):
        return {_as_json(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    return 0.5 if isinstance(value, Js) or (isinstance(value, float) and value - value != 0) else value


def _worded(error: ValidationError, file: YamlFile, value: Value) -> Iterator[Finding]:
    path: KeyPath = tuple(error.instance_path)
    at, kind = file.place(path), error.kind
    part, defined = mapping(lookup(schema(), tuple(error.schema_path[:-1]))), mapping(schema()["$defs"])
    if isinstance(kind, ValidationErrorKind.AdditionalProperties):
        keys = list(mapping(part["properties"]))
        for key in kind.unexpected:
            near = suggest(key, keys)
            yield codes.UNKNOWN_KEY(key=key, suggestion=near, keys=", ".join(keys), at=file.place((*path, key)))
    elif isinstance(kind, ValidationErrorKind.PropertyNames):
        yield codes.BAD_FILE_NAME(key=kind.error.instance, at=file.place((*path, str(kind.error.instance))))
    elif isinstance(kind, ValidationErrorKind.Pattern):
        yield codes.BAD_PRESET_ID(at=at)
    elif part is defined["item"] and isinstance(kind, ValidationErrorKind.AnyOf):
        near = "".join(suggest(key, ["id", "insert", "preset"]) for key in mapping(lookup(value, path)))
        yield codes.NO_TARGET(suggestion=near, at=at)
    elif part in (defined["plugin"], defined["preset"]):
        if (
            mapping(lookup(value, path)).keys() <= mapping(part["properties"]).keys()
        ):  # Else the mistyped key is the cause.
            yield codes.NO_SOURCE(at=at)
    elif not path:
        yield codes.NOT_A_SETUP(at=at)
    else:
        name = f"{path[-2]}[{path[-1]}]" if isinstance(path[-1], int) else path[-1]
        wanted = _expected(part)
        is_quotable = wanted == _("text") and not isinstance(lookup(value, path), (dict, list))
        yield (codes.NOT_TEXT if is_quotable else codes.WRONG_TYPE)(key=name, kind=wanted, at=at)


def _expected(part: Fields) -> str:
    if "const" in part:
        return json.dumps(part["const"])
    names = {"string": _("text"), "array": _("a list"), "object": _("a mapping"), "boolean": _("true or false")}
    return names[str((sequence(part["type"]) or [part["type"]])[0])]

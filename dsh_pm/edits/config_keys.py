"""What a row accepts, for `config keys`, `show` and Tab."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from dsh_pm.config import keys, known_secrets, report, rows
from dsh_pm.config.schema import Schema
from dsh_pm.diagnostics import config as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.edits import config
from dsh_pm.edits.config import Target
from dsh_pm.formats.arguments import format_key
from dsh_pm.formats.values import MISSING, Fields, Value, leaves
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins


class Listing(NamedTuple):
    keys: list[keys.Key]
    config: Value
    """The row's whole config, masked unless it was to be revealed. MISSING if it has none, or it is unknown."""
    notes: list[Finding]
    has_schema: bool = False


def listings(targets: Sequence[Target], reveal: bool = False, retry: bool = False) -> list[Listing]:
    """The keys of rows of one profile. Their plugins are imported together, those that are on and not yet known."""
    if running := [target for target in targets if target.is_running]:
        rows.import_schemas(running[0].view, [target.configured for target in running], retry)
    known_secrets.learn_config(*{target.view for target in targets})
    return [_listing(target, reveal) for target in targets]


def _listing(target: Target, reveal: bool) -> Listing:
    each, profile, notes = target.configured, target.view, []
    if target.row.is_group:
        return Listing([], MISSING, [])
    found = rows.schema_of(profile, each, with_texts=True)
    schema = found if isinstance(found, Schema) else None
    if isinstance(found, rows.NoSchema):
        notes.append(report.unchecked(profile, each, found))
    elif found.type == "any":
        notes.append(codes.NO_SCHEMA(row=each.label))
    value = each.config if reveal else keys.masked(schema, each.config)
    if not rows.is_config_known(profile, target.row):
        notes.append(codes.IN_BOX_CONFIG_UNKNOWN(row=each.label))
        value = MISSING
    return Listing(keys.keys(schema, value), value, notes, schema is not None and schema.type != "any")


def of_name(profile: Profile, name: str, reveal: bool = False) -> Listing:
    target = config.find(profile.require_rows(), name)
    if target.row.is_group:
        raise codes.IS_GROUP.refusal(row=target.row.label)
    return listings([target], reveal, retry=True)[0]


def masked(profile: Profile, name: str, value: Value) -> Value:
    """A row's whole config without its secrets, by the schema too if that is known already."""
    target = config.find(profile, name)
    known_secrets.learn_config(target.view)
    schema = rows.schema_of(target.view, target.configured)
    return keys.masked(schema if isinstance(schema, Schema) else None, value)


def row_names(profile: Profile) -> list[str]:
    return [*plugins(profile), *(each.label for each in rows.all_rows(profile) if each.row.id)]


def known_names(profile: Profile, name: str) -> list[str]:
    """The dotted keys that the tables, the cache and the config itself name. Nothing is started."""
    target = config.find(profile, name)
    schema, value = rows.schema_of(target.view, target.configured), target.configured.config
    paths = [key.path for key in keys.keys(schema if isinstance(schema, Schema) else None, value)]
    paths += [path for path, _ in leaves(value)]
    return [format_key(path) for path in paths if path and keys.ANY_KEY not in path]


def as_fields(key: keys.Key) -> Fields:
    """A key as JSON shows it."""
    return {
        "key": format_key(key.path),
        "type": key.type,
        "default": None if key.default is MISSING else key.default,
        "value": None if key.value is MISSING else key.value,
        "description": key.description or None,
        "required": key.is_required,
        "limits": key.limits or None,
    }

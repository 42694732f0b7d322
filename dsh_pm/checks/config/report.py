"""What the check of one row found, as findings. No secret is in them."""

from __future__ import annotations

import json
from collections.abc import Iterator

from dsh_pm.checks.config import schema as config_schema
from dsh_pm.checks.config import values
from dsh_pm.checks.config.rows import ConfiguredRow, NoSchema, Reason
from dsh_pm.checks.config.schema import Schema, is_secret
from dsh_pm.checks.config.values import Fault, Problem
from dsh_pm.diagnostics import config_codes, general
from dsh_pm.diagnostics.config_codes import INVALID
from dsh_pm.diagnostics.finding import WARNING, Diagnostic, Finding, Place, suggest
from dsh_pm.formats import secrets
from dsh_pm.formats.values import MISSING, KeyPath, Value, js_string, lookup, mapping
from dsh_pm.formats.yaml_repair import format_key
from dsh_pm.language import _
from dsh_pm.profile import presets
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner

_MAX_FINDINGS = 20
_MAX_SHOWN = 40
_AWAITED = "awaited schema of"
_PERSONA_KEYS = (("text",), ("prefix",))

NO_MODULE = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because its module was not found", "'dshpm doctor' says more."
)
NOT_INSTALLED = general.UNKNOWN.variant(
    "the config of row '{row}' is unchecked, because its plugin is not installed yet",
    "A real run checks it after the install, and changes nothing if it is wrong.",
)
NOT_IMPORTED = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because dshpm imports only a plugin that is switched on",
    "Once it is on, 'dshpm doctor' checks its config.",
)
DRY_RUN = general.UNKNOWN.variant(
    "the config of row '{row}' is unchecked, because a dry run does not import its plugin",
    "A real run checks it, and changes nothing if it is wrong.",
)
NO_HOST = general.UNKNOWN.variant(
    "the config of row '{row}' is unchecked, because only an installed DSH can import its plugin",
    "Give one with --dsh PATH.",
)
UNKNOWN_HOST = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because dshpm has not read the schemas of {host}",
    "Give a working DSH of that version with --dsh PATH.",
)
IMPORT_FAILED = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because its plugin could not be imported: {cause}",
    "'dshpm config keys {row}' tries again, and 'dshpm doctor --boot' starts it for real.",
)
UNREADABLE_SCHEMA = general.UNKNOWN.variant(
    "the config schema of row '{row}' is unknown, because its validator cannot describe itself",
    "'dshpm doctor --boot' tries the config for real.",
)

_UNCHECKED = {
    Reason.NOT_FOUND: NO_MODULE,
    Reason.NOT_INSTALLED: NOT_INSTALLED,
    Reason.NOT_IMPORTED: NOT_IMPORTED,
    Reason.DRY_RUN: DRY_RUN,
    Reason.NO_HOST: NO_HOST,
    Reason.UNKNOWN_HOST: UNKNOWN_HOST,
    Reason.IMPORT_FAILED: IMPORT_FAILED,
    Reason.UNREADABLE: UNREADABLE_SCHEMA,
}

INVALID_DEFAULT = INVALID.variant(
    "row '{row}' cannot start: {key} must be {expected}, and is not set",
    "Set it: dshpm config set {row} {key} VALUE",
)
INCOMPLETE_MAPPING = INVALID.variant(
    "row '{row}' cannot start: {key} must be {expected}, and is not set",
    "Give all its required keys at once: dshpm config set {row} {parent} '{{KEY: VALUE, ...}}'",
)
DROPPED_KEY = INVALID.variant(
    "row '{row}' cannot start: {key} must be {expected}, and this override leaves it out",
    "An override replaces the whole config. To get the key back: dshpm config unset {row} {key}",
)
INVALID_NAME = INVALID.variant(
    "row '{row}' cannot start: the name of the key {key} must be {expected}",
    "Remove it: dshpm config unset {row} {key}",
)
INVALID_WHOLE = INVALID.variant(
    "row '{row}' cannot start: its config must be {expected}, but is {actual}",
    "'dshpm config keys {row}' lists its keys.",
)
NO_CONFIG = INVALID.variant("row '{row}' cannot start: it needs a config", "'dshpm config keys {row}' lists its keys.")
UNKNOWN_KEY = Diagnostic(
    "unknown-key",
    WARNING,
    message="the schema of row '{row}' has no key {key}",
    hint="{suggestion}'dshpm config keys {row}' lists its keys.",
    explanation="The plugin's schema does not name this key. DSH accepts it, and the plugin most likely ignores it. "
    "Check the spelling, or remove the key with `dshpm config unset`.",
)


def _place(each: ConfiguredRow, path: KeyPath) -> Place:
    return (each.row.setters("config") or each.row.origins[:1])[-1].place("config", *path)


def _is_persona_key(each: ConfiguredRow, path: KeyPath) -> bool:
    """A persona may give both keys, to work on every DSH. The rules of presets report one that gives the wrong one."""
    has_one = any(lookup(each.config, key) is not MISSING for key in _PERSONA_KEYS)
    return each.row.module == presets.PERSONA and path in _PERSONA_KEYS and has_one


def rejections(profile: Profile, each: ConfiguredRow, schema: Schema, under: KeyPath = ()) -> Iterator[Finding]:
    """An error for each value that the schema rejects, at or below a key."""
    found = [
        fault
        for fault in values.faults(schema, each.config)
        if format_key(fault.path[: len(under)]) == format_key(under)
        and not (each.preset and fault.problem is Problem.MISSING and _is_persona_key(each, fault.path))
    ]
    for fault in found[:_MAX_FINDINGS]:
        key, actual = format_key(fault.path), _shown(schema, each.config, fault.path)
        yield _wording(each, fault)(
            row=each.label,
            key=key,
            parent=format_key(fault.path[:-1]),
            expected=config_schema.expectation(fault.expected),
            actual=actual,
            at=_place(each, fault.path),
            plugin=owner(profile, each.row),
            # With the value in it, one wrong value in the place of another is a new fault.
            subject=f"{each.label} {key} {actual}",
        )


def _wording(each: ConfiguredRow, fault: Fault) -> Diagnostic:
    value = lookup(each.config, fault.path)
    if fault.problem is Problem.WRONG_KEY:
        return INVALID_NAME
    if not fault.path:
        return NO_CONFIG if value is MISSING else INVALID_WHOLE
    if value is not MISSING:
        return config_codes.INVALID
    beneath = each.row.setters("config")[-2:-1]
    was_set = beneath and lookup(beneath[0].fields["config"], fault.path) is not MISSING
    if was_set:
        return DROPPED_KEY
    return INCOMPLETE_MAPPING if fault.path[1:] else INVALID_DEFAULT


def _shown(schema: Schema, config: Value, path: KeyPath) -> str:
    value = lookup(config, path)
    if value is None or value is MISSING:
        return _("empty")
    if isinstance(value, (dict, list)):
        return _("a mapping") if isinstance(value, dict) else _("a list of {count}").format(count=len(value))
    # A secret of the wrong type is still a secret, and a number would not be masked.
    probe = lookup(config_schema.masked(schema, config), path)
    is_hidden = is_secret(schema, path) or probe != value or any(map(_holds_secrets, path))
    if is_hidden and value == value:
        return _("another string") if isinstance(value, str) else _("a value of another type")
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, str) else js_string(value)
    return text if len(text) <= _MAX_SHOWN else _("a string of {count} characters").format(count=len(str(value)))


def _holds_secrets(step: str | int) -> bool:
    return secrets.is_secret_key(step) or step in ("env", "headers")


def unknown_keys(profile: Profile, each: ConfiguredRow, schema: Schema) -> Iterator[Finding]:
    """The keys that the plugin's own config also has are left out: it reads more than its schema names."""
    own = [setter.fields["config"] for setter in each.row.setters("config")[:-1] if not setter.layer.is_users]
    paths = [
        path
        for path in config_schema.unknown_keys(schema, each.config)
        if not _is_persona_key(each, path) and all(lookup(config, path) is MISSING for config in own)
    ]
    for path in paths[:_MAX_FINDINGS]:
        names = {name.lower(): name for name in config_schema.names_at(schema, path[:-1])}
        typed, given = str(path[-1]), mapping(lookup(each.config, path[:-1]))
        choices = [name for name in names.values() if name not in given]
        yield UNKNOWN_KEY(
            row=each.label,
            key=format_key(path),
            suggestion=suggest(names.get(typed.lower(), typed), choices) or suggest(typed, names.values()),
            at=_place(each, path),
            plugin=owner(profile, each.row),
            subject=f"{each.label} {format_key(path)}",
        )


def unchecked(profile: Profile, each: ConfiguredRow, missing: NoSchema, is_on: bool | None = False) -> Finding:
    is_coming = is_on and missing.reason in (Reason.NOT_INSTALLED, Reason.NOT_IMPORTED)
    return _UNCHECKED[missing.reason](
        row=each.label,
        host=profile.host,
        at=_place(each, ()) if each.is_overridden else None,
        cause=secrets.replace_in_text(missing.cause),
        subject=f"{_AWAITED if is_coming else 'schema of'} {each.label}",
    )


def is_awaited(finding: Finding) -> bool:
    """Whether it notes a config that a real run will be able to check."""
    return NOT_INSTALLED.matches(finding) and (finding.subject or "").startswith(_AWAITED)

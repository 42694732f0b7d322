"""What the check of one row found, as findings. No secret is in them."""

from __future__ import annotations

import json
from collections.abc import Iterator

from dsh_pm.config import check, keys, wording
from dsh_pm.config.check import Fault, Problem
from dsh_pm.config.rows import ConfiguredRow, NoSchema, Reason
from dsh_pm.config.schema import Schema, is_secret
from dsh_pm.diagnostics import config as codes
from dsh_pm.diagnostics.declaration import Diagnostic
from dsh_pm.diagnostics.finding import Finding, Place, suggest
from dsh_pm.formats import secrets
from dsh_pm.formats.arguments import format_key
from dsh_pm.formats.values import MISSING, KeyPath, Value, js_string, lookup, mapping
from dsh_pm.language import _
from dsh_pm.presets import model as presets
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner

_MAX_FINDINGS = 20
_MAX_SHOWN = 40
_AWAITED = "awaited schema of"
_PERSONA_KEYS = (("text",), ("prefix",))
_UNCHECKED = {
    Reason.NOT_FOUND: codes.NO_MODULE,
    Reason.NOT_INSTALLED: codes.NOT_INSTALLED,
    Reason.NOT_IMPORTED: codes.NOT_IMPORTED,
    Reason.DRY_RUN: codes.DRY_RUN,
    Reason.NO_HOST: codes.NO_HOST,
    Reason.UNKNOWN_HOST: codes.UNKNOWN_HOST,
    Reason.IMPORT_FAILED: codes.IMPORT_FAILED,
    Reason.UNREADABLE: codes.UNREADABLE_SCHEMA,
}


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
        for fault in check.faults(schema, each.config)
        if format_key(fault.path[: len(under)]) == format_key(under)
        and not (each.preset and fault.problem is Problem.MISSING and _is_persona_key(each, fault.path))
    ]
    for fault in found[:_MAX_FINDINGS]:
        key, actual = format_key(fault.path), _shown(schema, each.config, fault.path)
        yield _wording(each, fault)(
            row=each.label,
            key=key,
            parent=format_key(fault.path[:-1]),
            expected=wording.expectation(fault.expected),
            actual=actual,
            at=_place(each, fault.path),
            plugin=owner(profile, each.row),
            # With the value in it, one wrong value in the place of another is a new fault.
            subject=f"{each.label} {key} {actual}",
        )


def _wording(each: ConfiguredRow, fault: Fault) -> Diagnostic:
    value = lookup(each.config, fault.path)
    if fault.problem is Problem.WRONG_KEY:
        return codes.INVALID_NAME
    if not fault.path:
        return codes.NO_CONFIG if value is MISSING else codes.INVALID_WHOLE
    if value is not MISSING:
        return codes.INVALID
    beneath = each.row.setters("config")[-2:-1]
    was_set = beneath and lookup(beneath[0].fields["config"], fault.path) is not MISSING
    if was_set:
        return codes.DROPPED_KEY
    return codes.INCOMPLETE_MAPPING if fault.path[1:] else codes.INVALID_DEFAULT


def _shown(schema: Schema, config: Value, path: KeyPath) -> str:
    value = lookup(config, path)
    if value is None or value is MISSING:
        return _("empty")
    if isinstance(value, (dict, list)):
        return _("a mapping") if isinstance(value, dict) else _("a list of {count}").format(count=len(value))
    # A secret of the wrong type is still a secret, and a number would not be masked.
    probe = lookup(keys.masked(schema, config), path)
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
        for path in keys.unknown_keys(schema, each.config)
        if not _is_persona_key(each, path) and all(lookup(config, path) is MISSING for config in own)
    ]
    for path in paths[:_MAX_FINDINGS]:
        names = {name.lower(): name for name in keys.names_at(schema, path[:-1])}
        typed, given = str(path[-1]), mapping(lookup(each.config, path[:-1]))
        choices = [name for name in names.values() if name not in given]
        yield codes.UNKNOWN_KEY(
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
    return codes.NOT_INSTALLED.matches(finding) and (finding.subject or "").startswith(_AWAITED)

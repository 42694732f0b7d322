"""The rules for config values. They judge the schemas that `rows` has gathered, and no secret is in their findings."""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from dsh_pm.checks import host
from dsh_pm.checks.config import rows, values
from dsh_pm.checks.config import schema as config_schema
from dsh_pm.checks.config.rows import ConfiguredRow, NoSchema
from dsh_pm.checks.config.schema import Schema, is_secret
from dsh_pm.checks.config.values import Fault, Problem
from dsh_pm.checks.rows import clash, sharing
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.config_codes import INVALID, MCP_NAME_CLASH
from dsh_pm.diagnostics.finding import WARNING, Diagnostic, Finding, first_few, suggest
from dsh_pm.formats import secrets
from dsh_pm.formats.values import MISSING, KeyPath, Value, js_string, lookup, mapping
from dsh_pm.formats.yaml_repair import format_key
from dsh_pm.language import _
from dsh_pm.profile import presets
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import MCP_CLIENT, owner

_MAX_FINDINGS = 20
_MAX_SHOWN = 40
_MOST_NAMED = 6
_PERSONA_KEYS = (("text",), ("prefix",))

NO_HOST_FOR_SEVERAL = general.UNKNOWN.variant(
    "only an installed DSH can check the config of these rows: {names}", rows.NO_HOST.hint
)
NO_VERSION = general.UNKNOWN.variant(
    "no DSH was found, so the newest known DSH was assumed, and these are not fully checked: {names}",
    "Give --dsh PATH or --dsh-version V, or name the version under 'dsh' in a set-up file.",
)
NOT_TEXT = INVALID.variant(
    INVALID.message, "YAML needs quotes to read this value as a string. In a command, write them as in \"'123'\"."
)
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
INVALID_IN_PRESET = Diagnostic(
    "preset-config",
    WARNING,
    message="{cause}",
    hint="{advice}",
    explanation="The schema of a row inside a preset rejects that row's config. DSH starts, but the preset fails when "
    "it is used. `dshpm config keys PRESET/ROW` lists what each key accepts.",
)
UNKNOWN_KEY = Diagnostic(
    "unknown-key",
    WARNING,
    message="the schema of row '{row}' has no key {key}",
    hint="{suggestion}'dshpm config keys {row}' lists its keys.",
    explanation="The plugin's schema does not name this key. DSH accepts it, and the plugin most likely ignores it. "
    "Check the spelling, or remove the key with `dshpm config unset`.",
)


def config_values(profile: Profile, schemas: rows.ImportedSchemas) -> Iterator[Finding]:
    for configured, schema in schemas:
        if isinstance(schema, Schema):
            yield from _check_row(profile, configured, schema)
        elif schema.reason is not rows.NO_MODULE and configured.is_overridden:
            note = unchecked(profile, configured, schema)
            can_be_imported = configured.is_on and profile.host.command
            is_awaited = schema.reason in (rows.NOT_INSTALLED, rows.NOT_IMPORTED) and bool(can_be_imported)
            yield replace(note, is_awaited=is_awaited)


def _check_row(profile: Profile, configured: ConfiguredRow, schema: Schema) -> Iterator[Finding]:
    preset = configured.preset
    for finding in rejections(profile, configured, schema):
        if preset:
            yield INVALID_IN_PRESET(cause=finding.message, advice=finding.hint, at=finding.at, preset=preset.id)
        else:
            yield replace(finding, severity=host.failure_severity(profile, configured.row), row=configured.row.id)
    if configured.is_overridden:
        yield from unknown_keys(profile, configured, schema)


def mcp_server_names(profile: Profile) -> Iterator[Finding]:
    for name, first, row in sharing(profile, "config", "serverName"):
        finding = clash(MCP_NAME_CLASH, profile, first, row, "config", "serverName", name=name)
        # Another module with such a key may or may not start an MCP client.
        is_certain = first.module == row.module == MCP_CLIENT
        yield replace(finding, severity=host.failure_severity(profile, row) if is_certain else WARNING)


RULES = (config_values, mcp_server_names)


def rejections(profile: Profile, configured: ConfiguredRow, schema: Schema, under: KeyPath = ()) -> Iterator[Finding]:
    """Yield an error for each value that the schema rejects, at or below a key."""
    faults = []
    for fault in values.faults(schema, configured.config):
        if configured.preset and fault.problem is Problem.MISSING and _is_persona_key(configured, fault.path):
            continue
        if format_key(fault.path[: len(under)]) == format_key(under):
            faults.append(fault)

    for fault in faults[:_MAX_FINDINGS]:
        key = format_key(fault.path)
        actual = _describe_value(schema, configured.config, fault.path)
        diagnostic = _explain_fault(configured, fault)
        yield diagnostic(
            row=configured.label,
            config_path=fault.path,
            key=key,
            parent=format_key(fault.path[:-1]),
            expected=config_schema.expectation(fault.expected),
            actual=actual,
            at=configured.config_origin.place("config", *fault.path),
            plugin=owner(profile, configured.row),
            # With the value in it, one wrong value in the place of another is a new fault.
            subject=f"{configured.label} {key} {actual}",
        )


def _is_persona_key(configured: ConfiguredRow, path: KeyPath) -> bool:
    """A persona may give both keys, to work on every DSH. The rules of presets report one that gives the wrong one."""
    if configured.row.module != presets.PERSONA or path not in _PERSONA_KEYS:
        return False
    return any(lookup(configured.config, key) is not MISSING for key in _PERSONA_KEYS)


def _explain_fault(configured: ConfiguredRow, fault: Fault) -> Diagnostic:
    value = lookup(configured.config, fault.path)
    if fault.problem is Problem.WRONG_KEY:
        return INVALID_NAME
    if not fault.path:
        return INVALID_WHOLE
    if value is not MISSING:
        wants_text = any(form.type == "string" for form in config_schema.forms(fault.expected))
        return NOT_TEXT if wants_text and isinstance(value, (int, float)) else INVALID
    setters = configured.row.setters("config")
    if len(setters) > 1 and lookup(setters[-2].fields["config"], fault.path) is not MISSING:
        return DROPPED_KEY
    if len(fault.path) > 1:
        return INCOMPLETE_MAPPING
    return INVALID_DEFAULT


def _describe_value(schema: Schema, config: Value, path: KeyPath) -> str:
    value = lookup(config, path)
    if value is None or value is MISSING:
        return _("empty")
    if isinstance(value, dict):
        return _("a mapping")
    if isinstance(value, list):
        return _("a list of {count}").format(count=len(value))
    is_nan = isinstance(value, float) and math.isnan(value)
    is_hidden = not is_nan and _may_be_secret(schema, config, path)
    if not isinstance(value, str):
        return _("a value of another type") if is_hidden else secrets.shortened(js_string(value), _MAX_SHOWN)
    if is_hidden:
        return _("another string")
    text = json.dumps(value, ensure_ascii=False)
    if len(text) > _MAX_SHOWN:
        return _("a string of {count} characters").format(count=len(value))
    return text


def _may_be_secret(schema: Schema, config: Value, path: KeyPath) -> bool:
    masked = config_schema.masked(schema, config)
    if lookup(masked, path) != lookup(config, path):
        return True
    # A secret of the wrong type is still a secret, and a number would not be masked.
    return is_secret(schema, path) or any(secrets.is_secret_key(step) or step in ("env", "headers") for step in path)


def unknown_keys(profile: Profile, configured: ConfiguredRow, schema: Schema) -> Iterator[Finding]:
    """The keys that the plugin's own config also has are left out: it reads more than its schema names."""
    beneath = configured.row.setters("config")[:-1]
    own_configs = [setter.fields["config"] for setter in beneath if not setter.layer.is_users]
    paths = []
    for path in config_schema.unknown_keys([schema], configured.config):
        is_in_own_config = any(lookup(config, path) is not MISSING for config in own_configs)
        if not is_in_own_config and not _is_persona_key(configured, path):
            paths.append(path)

    for path in paths[:_MAX_FINDINGS]:
        yield UNKNOWN_KEY(
            row=configured.label,
            config_path=path,
            key=format_key(path),
            suggestion=_suggest_key(schema, configured.config, path),
            at=configured.config_origin.place("config", *path),
            plugin=owner(profile, configured.row),
            subject=f"{configured.label} {format_key(path)}",
        )


def _suggest_key(schema: Schema, config: Value, path: KeyPath) -> str:
    """Prefer a key that the config does not set yet."""
    parent = path[:-1]
    typed = str(path[-1])
    by_lower_case = {name.lower(): name for name in config_schema.names_at(schema, parent)}
    given = mapping(lookup(config, parent))
    unset = [name for name in by_lower_case.values() if name not in given]
    return suggest(by_lower_case.get(typed.lower(), typed), unset) or suggest(typed, by_lower_case.values())


def unchecked(profile: Profile, configured: ConfiguredRow, missing: NoSchema) -> Finding:
    """Return the note that says why a row's config was not checked."""
    reason = missing.reason
    if reason is rows.NOT_INSTALLED and not profile.host.command:
        reason = rows.NO_HOST  # A real run could not check it either.
    elif reason is rows.NOT_INSTALLED and not configured.is_on:
        reason = rows.NOT_IMPORTED
    note = reason(
        row=configured.label,
        host=profile.host,
        at=configured.config_origin.place("config") if configured.is_overridden else None,
        cause=secrets.replace_in_text(missing.cause),
        subject=f"schema of {configured.label}",
    )
    if reason in (rows.NO_HOST, rows.UNKNOWN_HOST) and not profile.host.command:
        return replace(note, unchecked=configured.label)
    return note


def said_once(findings: Sequence[Finding], profile: Profile) -> tuple[Finding, ...]:
    """Return the findings with one note in place of all that only say that no DSH is installed."""
    names = []
    others = []
    for finding in findings:
        if finding.unchecked:
            names.append(finding.unchecked)
        else:
            others.append(finding)
    if len(names) < 2:
        return tuple(findings)
    diagnostic = NO_HOST_FOR_SEVERAL if profile.host.version else NO_VERSION
    listed = first_few(list(dict.fromkeys(names)), _MOST_NAMED)
    return (*others, replace(diagnostic(names=listed), unchecked=listed))


def for_plan(before: Profile, after: Profile) -> list[Finding]:
    """Import the plugins whose config changes, and return a note for each changed config that stays unchecked.

    It imports only code that is on before the change. That includes the version that it replaces, since
    the faults of that one are not the change's.
    """
    arriving = [name for name, install in after.installs.items() if install]
    changed = rows.changed(before, after, arriving)
    wanted = {(new.label, new.row.module) for new in changed}
    rows.import_schemas(before, [old for old in rows.all_rows(before) if (old.label, old.row.module) in wanted])

    # The rules give the same note for the old config, so they alone would not show it as new.
    notes: list[Finding] = []
    for configured in changed:
        schema = rows.schema_of(after, configured)
        if isinstance(schema, NoSchema):
            notes += config_values(after, ((configured, schema),))
    return notes


def for_refusal(findings: Iterable[Finding], before: Profile, after: Profile) -> list[Finding]:
    """Give another hint where 'config set' cannot help, because the plugin's first install is refused."""
    first_installs = [name for name in after.installs if not before.packages.get(name)]
    reworded = []
    for finding in findings:
        if INVALID.matches(finding) and finding.plugin in first_installs:
            finding = replace(finding, hint=_("Give it a valid config. An add takes one with --config KEY=VALUE."))
        reworded.append(finding)
    return reworded


def once_applied(findings: Sequence[Finding], before: Profile, result: Profile | None = None) -> tuple[Finding, ...]:
    """Return a plan's findings, with each note of an unchecked config replaced by what the check shows now."""
    waiting = {finding.key for finding in findings if finding.is_awaited}
    if not waiting:
        return tuple(findings)
    result = result or Profile.open(before.layout, before.host)
    old_findings = config_values(before, rows.gather_schemas(before))
    known = {finding.key for finding in (*findings, *old_findings)}

    updated = [finding for finding in findings if finding.key not in waiting]
    for finding in config_values(result, rows.gather_schemas(result)):
        if finding.key in waiting or finding.key not in known:
            updated.append(finding)
    return tuple(updated)

"""Rules for config values and settings that a schema rejects, and for the home's credentials and `.env`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dsh_pm.checks.config import home_files, report, values
from dsh_pm.checks.config.schema import Schema, expectation
from dsh_pm.diagnostics import config_codes, general
from dsh_pm.diagnostics.config_codes import BAD_SETTINGS
from dsh_pm.diagnostics.finding import WARNING, Finding, Severity
from dsh_pm.formats.values import MISSING, KeyPath, Value, lookup, same
from dsh_pm.formats.yaml_repair import format_key
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.files import JsonFile, YamlFile
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import MCP_CLIENT, owner

SETTING_MASKS = general.MASKED.variant(
    "{file} sets {section}.{key}, which wins over {key} in the config of row '{row}'",
    "Change it in DSH's settings, or delete it from {file}.",
)
BAD_SETTING = BAD_SETTINGS.variant(
    "DSH ignores the section {section} of {file}: {key} must be {expected}", "Fix that line by hand.", WARNING
)
FILE_UNLOCATED = general.UNKNOWN.variant(
    "the file of row '{row}' was not checked, because a !!js expression gives its path"
)


def mcp_server_names(profile: Profile) -> Iterator[Finding]:
    first_rows: dict[str, Row] = {}
    for row in profile.tree.rows:
        name = row.config.get("serverName")
        if not (isinstance(name, str) and name and row.is_on):
            continue
        first = first_rows.setdefault(name, row)
        if first is not row and (first.id != row.id or row.id is None):
            # Another module with such a key may or may not start an MCP client.
            is_certain = first.module == row.module == MCP_CLIENT
            yield config_codes.MCP_NAME_CLASH(
                first=first.label,
                row=row.label,
                name=name,
                at=row.setters("config")[-1].place("config", "serverName"),
                see=first.setters("config")[-1].place("config", "serverName"),
                plugin=owner(profile, row),
                subject=row.id,
                severity=report.failure_severity(profile, row) if is_certain else Severity.WARNING,
            )


def home_file_faults(profile: Profile) -> Iterator[Finding]:
    for row in profile.tree.rows:
        if str(row.module) not in home_files.FILE_NAMES or row.is_on is False:
            continue
        path = home_files.path_of(row, profile.layout.home)
        if path is None:
            yield FILE_UNLOCATED(row=row.label, at=row.setters("config")[-1].place("config"), subject=row.label)
            continue
        if row.module == home_files.SETTINGS_MODULE:
            findings = _check_settings(profile, path)
        else:
            findings = home_files.credential_faults(profile, path)
        for finding in findings:
            yield replace(finding, severity=report.failure_severity(profile, row)) if finding.is_error else finding


def _check_settings(profile: Profile, path: Path) -> Iterator[Finding]:
    file, sections, fault = home_files.read_settings(profile, path)
    if fault:
        yield fault
    for name, section in sections.items():
        known_sections = profile.host.surface.settings or {}
        known = known_sections.get(name, {"row": None, "schema": None})
        # A plugin's section is, by custom, named after its row.
        row = profile.tree.row(known["row"] or name)
        if not row or row.is_on is False:
            continue
        wrong = []
        if known["schema"]:
            wrong = list(_find_wrong_settings(file, name, section, Schema(known["schema"])))
        yield from wrong or _find_masked_keys(profile, file, name, section, row)


def _find_wrong_settings(file: YamlFile | JsonFile, name: str, section: Value, schema: Schema) -> Iterator[Finding]:
    for fault in values.faults(schema, section):
        # What a section leaves out comes from the row's config.
        if lookup(section, fault.path) is MISSING or fault.problem is not values.Problem.WRONG_VALUE:
            continue
        path = (name, *fault.path)
        key = format_key(path)
        expected = expectation(fault.expected)
        at = file.place(path)
        yield BAD_SETTING(section=name, file=Path(file.path).name, key=key, expected=expected, at=at, subject=key)


def _find_masked_keys(
    profile: Profile, file: YamlFile | JsonFile, name: str, section: Value, row: Row
) -> Iterator[Finding]:
    """Only the values that someone chose count: a setting is meant to win over the row's own."""
    setters = row.setters("config")
    if not setters:
        return
    setter = setters[-1]
    if setter.layer.tier is Tier.IN_BOX or (setter is row.origin and not setter.layer.is_users):
        return
    config = row.fields["config"]
    beneath = setters[-2].fields["config"] if len(setters) > 1 else MISSING
    for path in _differences(config, section, ()):
        if path and not same(lookup(config, path), lookup(beneath, path)):
            yield SETTING_MASKS(
                file=Path(file.path).name,
                section=name,
                key=format_key(path),
                row=row.label,
                at=setter.place("config", *path),
                see=file.place((name, *path)),
                plugin=owner(profile, row),
                subject=f"{row.label} {format_key(path)}",
            )


def _differences(config: Value, settings: Value, path: KeyPath) -> Iterator[KeyPath]:
    """Settings are merged into the config, mapping by mapping."""
    if isinstance(config, dict) and isinstance(settings, dict):
        for key, setting in settings.items():
            if key in config:
                yield from _differences(config[key], setting, (*path, key))
    elif not same(config, settings):
        yield path


def env_file(profile: Profile) -> Iterator[Finding]:
    return home_files.env_faults(profile, profile.layout.home)


config_values = report.config_values
RULES = (mcp_server_names, home_file_faults, env_file)

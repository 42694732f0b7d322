"""The home's settings and credentials, for the rows that read them, and the .env files."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from dsh_pm.config import check, home_files, wording
from dsh_pm.config.schema import Schema
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import config as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.formats import arguments
from dsh_pm.formats.values import MISSING, KeyPath, Value, lookup, same
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.files import JsonFile, YamlFile
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner
from dsh_pm.rules import config


def home_file_faults(profile: Profile) -> Iterator[Finding]:
    readers = home_files.FILE_NAMES
    for row in profile.tree.rows:
        if str(row.module) not in readers or row.is_on is False:
            continue
        if (path := home_files.path_of(row, profile.layout.home)) is None:
            yield codes.FILE_UNLOCATED(row=row.label, at=row.setters("config")[-1].place("config"), subject=row.label)
            continue
        is_settings = row.module == home_files.SETTINGS_MODULE
        for found in _settings(profile, path) if is_settings else home_files.credential_faults(profile, path):
            yield replace(found, severity=config.failure_severity(profile, row)) if found.is_error else found


def _settings(profile: Profile, path: Path) -> Iterator[Finding]:
    file, sections, fault = home_files.read_settings(profile, path)
    if fault:
        yield fault
    known = profile.host.surface.settings or {} if sections else {}
    for name, section in sections.items():
        about = known.get(name, {"row": None, "schema": None})
        # A plugin's section is, by custom, named after its row.
        row = profile.tree.row(about["row"] or name)
        if not row or row.is_on is False:
            continue
        if about["schema"] and (wrong := list(_wrong_values(file, name, section, Schema(about["schema"])))):
            yield from wrong
        else:
            yield from _masks(profile, file, name, section, row)


def _wrong_values(file: YamlFile | JsonFile, name: str, section: Value, schema: Schema) -> Iterator[Finding]:
    for fault in check.faults(schema, section):
        # What a section leaves out comes from the row's config.
        if lookup(section, fault.path) is not MISSING and fault.problem is check.Problem.WRONG_VALUE:
            key, expected = arguments.format_key((name, *fault.path)), wording.expectation(fault.expected)
            at = file.place((name, *fault.path))
            yield codes.BAD_SETTING(
                section=name, file=Path(file.path).name, key=key, expected=expected, at=at, subject=key
            )


def _masks(profile: Profile, file: YamlFile | JsonFile, name: str, section: Value, row: Row) -> Iterator[Finding]:
    """Only for the values that someone chose: a setting is meant to win over the row's own."""
    setters = row.setters("config")
    is_own = not setters or setters[-1].layer.tier is Tier.IN_BOX
    if is_own or not (setters[-1].layer.is_users or setters[-1] is not row.origin):
        return
    own = setters[-2].fields["config"] if setters[1:] else MISSING
    for path in _differences(row.fields["config"], section, ()):
        if path and not same(lookup(row.fields["config"], path), lookup(own, path)):
            yield codes.SETTING_MASKS(
                file=Path(file.path).name,
                section=name,
                key=arguments.format_key(path),
                row=row.label,
                at=setters[-1].place("config", *path),
                see=file.place((name, *path)),
                plugin=owner(profile, row),
                subject=f"{row.label} {arguments.format_key(path)}",
            )


def _differences(under: Value, over: Value, path: KeyPath) -> Iterator[KeyPath]:
    """Settings are merged into the config, mapping by mapping."""
    if isinstance(under, dict) and isinstance(over, dict):
        for key in (key for key in over if key in under):
            yield from _differences(under[key], over[key], (*path, key))
    elif not same(under, over):
        yield path


def env_file(profile: Profile) -> Iterator[Finding]:
    yield from home_files.env_faults(profile, profile.layout.home)


def current_folder(profile: Profile) -> Iterator[Finding]:
    """Check the .env of the current folder. It is no part of the profile, so this is not one of the rules."""
    if profile.layout.name == "desktop":
        return  # The app is not started from a shell.
    try:
        folder = Path.cwd()
    except FileNotFoundError:
        return
    if folder != profile.layout.home.resolve():
        yield from home_files.env_faults(profile, folder)


RULES = (home_file_faults, env_file)

"""Read and change the keys of a row's config."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dsh_pm.changes import config
from dsh_pm.checks import rows
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.formats import secret_memory, secrets, yaml_repair
from dsh_pm.formats.values import MISSING, Js, KeyPath, TextError, Value, lookup
from dsh_pm.formats.yaml_render import Written
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.profile.model import Profile


class ConfigValue(NamedTuple):
    value: Value
    masked: Value
    findings: list[Finding]
    is_from_variable: bool
    """Whether a set-up file's variable gave the value, or a part of it."""


def parse_key(text: str) -> KeyPath:
    try:
        return yaml_repair.parse_key(text)
    except TextError as error:
        raise general.BAD_KEY.refusal(cause=error) from None


def checked_value(value: object) -> Value:
    """Return a caller's value as YAML can hold it. As in the JSON output, {"!!js": source} is an expression."""
    if isinstance(value, Mapping):
        if value.keys() == {"!!js"}:
            return Js(str(value["!!js"]))
        return {str(key): checked_value(item) for key, item in value.items()}
    if value is None or isinstance(value, (Js, Written, str, int, float)):
        return value
    if isinstance(value, (list, tuple)):
        return [checked_value(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a config cannot hold a {type(value).__name__}")


def list_keys(session: Session, name: str, *, reveal: bool = False) -> config.Listing:
    return config.of_name(session.open().require_existing(), name, reveal)


def get_value(session: Session, name: str, key: str | None = None) -> ConfigValue:
    path = parse_key(key) if key else ()
    profile = session.open().require_existing()
    value = config.get(profile, name, path)
    masked = lookup(config.masked(profile, name, config.get(profile, name, ())), path)
    findings = list(rows.ignored_for_case(profile, config.find(profile, name).row.label))
    known = secret_memory.current().find(str(value), secrets.last_key(path))
    return ConfigValue(value, masked, findings, any(occurrence.variable for occurrence in known))


def set_key(session: Session, name: str, key: str, value: object) -> change.Outcome:
    return set_keys(session, name, [(key, value)])


def set_keys(session: Session, name: str, settings: Sequence[tuple[str, object]]) -> change.Outcome:
    """Set all the keys as one change."""
    values = [(parse_key(key), checked_value(value)) for key, value in settings]

    def edit(profile: Profile) -> Profile:
        for path, value in values:
            profile = config.set_key(profile, name, path, value)
        return profile

    # The summary is kept in the history, so it leaves the values out.
    keys = " ".join(key for key, _value in settings)
    return change.edit(session, f"config set {name} {keys}", edit)


def unset_key(session: Session, name: str, key: str) -> change.Outcome:
    path = parse_key(key)
    return change.edit(
        session, f"config unset {name} {key}", lambda profile: config.set_key(profile, name, path, MISSING)
    )

"""Describe one plugin or row."""

from __future__ import annotations

from typing import NamedTuple

from dsh_pm.edits import activate, config, config_keys
from dsh_pm.operations import list as listing
from dsh_pm.operations.session import Session
from dsh_pm.profile.plugins import find_plugin, plugins


class Details(NamedTuple):
    plugin: listing.PluginFields | None
    """None for a row that belongs to no plugin."""
    rows: list[tuple[config.Target, config_keys.Listing]]


def show(session: Session, name: str, *, reveal: bool = False) -> Details:
    profile = session.open().require_existing().require_rows()
    if plugin := find_plugin(profile, name):
        view = activate.list_bundles(profile, [plugin.name]) if plugin.dormant_rows else profile
        rows = plugins(view)[plugin.name].rows or plugin.dormant_rows
        targets = [config.Target(view, row, is_dormant=bool(plugin.dormant_rows)) for row in rows]
    else:
        targets = [config.find(profile, name)]
    fields = listing.describe(profile)[plugin.name] if plugin else None
    return Details(fields, list(zip(targets, config_keys.listings(targets, reveal), strict=True)))

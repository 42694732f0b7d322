"""Pointing a finding at the item of the set-up file that caused it, since that is the file to edit."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from dsh_pm.changes.mcp_server import default_id
from dsh_pm.diagnostics.finding import Finding, Place, Refusal
from dsh_pm.formats.values import KeyPath, Value, js_string, leaves, lookup, truthy
from dsh_pm.formats.yaml_repair import format_key, parse_key
from dsh_pm.profile.compose import inserted_in
from dsh_pm.profile.layout import Layout
from dsh_pm.setup_file.read import Entry, Setup
from dsh_pm.sources.spec import Npm


@contextmanager
def caused_by(at: Place) -> Iterator[None]:
    """A refusal of the work inside belongs to this item."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(*(_moved(finding, at) for finding in refusal.findings)) from None


class Blame:
    """The items of a set-up file, by the names that findings carry. It learns names as sources are resolved."""

    def __init__(self, setup: Setup, layout: Layout) -> None:
        self.setup, self.layout = setup, layout
        self.plugins: dict[str, Entry] = {e.source.name: e for e in setup.plugins if isinstance(e.source, Npm)}
        self.presets: dict[str, Entry] = {}

    @cached_property
    def _rows(self) -> dict[str, KeyPath]:
        """An insert is preferred to an override of the same row. An `id` inside a config is neither."""
        items = self.setup.patch
        overrides: dict[str, KeyPath] = {
            js_string(item["id"]): (index,) for index, item in enumerate(items) if truthy(item.get("id"))
        }
        return overrides | {row.label: row.origin.path for row in inserted_in(items)}

    def place(self, finding: Finding) -> Finding:
        at = self._cause(finding)
        return _moved(finding, at) if at else finding

    def _cause(self, finding: Finding) -> Place | None:
        files = [Path(place.file) for place in (finding.at, finding.see) if place]
        plugin, subject = self.plugins.get(finding.plugin or ""), finding.subject or ""
        if self.layout.patch in files and (value := self._config_value(finding)):
            return value
        if subject in self._rows and self.layout.patch in files:
            return self.setup.file.place(("patch", *self._rows[subject], "id"))
        row = subject.partition(" ")[0]  # The subject of a wrong config value goes on with its key.
        server = next((s for s in self.setup.servers.values() if row == (s.id or default_id(s.name))), None)
        if server and self.layout.patch in files:
            return server.at
        if subject in self.presets and not plugin:
            return self.presets[subject].at
        return plugin.at if plugin else None

    def _config_value(self, finding: Finding) -> Place | None:
        """Where the file writes the config value that a finding is about."""
        row, _space, about = (finding.subject or "").partition(" ")
        # Each config that the file gives the row: its path in the file, the key that it sets, and its value.
        configs: list[tuple[KeyPath, KeyPath, Value]] = []
        if entry := self.plugins.get(finding.plugin or ""):
            for key, value in entry.fields.get("config", {}).items():
                configs.append(((*entry.path, "config", key), parse_key(key), value))
        if row in self._rows:
            path = (*self._rows[row], "config")
            configs.append((("patch", *path), (), lookup(self.setup.patch, path)))
        for path, key_path, config in configs:
            for leaf_path, _leaf in leaves(config):
                for length in range(len(leaf_path) + 1):
                    inner = leaf_path[:length]
                    if f"{about} ".startswith(format_key((*key_path, *inner)) + " "):
                        return self.setup.file.place((*path, *inner))
        return None


def _moved(finding: Finding, at: Place) -> Finding:
    if finding.at and finding.at.file == at.file:
        return finding
    return replace(finding, at=at, see=finding.see or finding.at)

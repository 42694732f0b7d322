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
        self.setup = setup
        self.layout = layout
        self.presets: dict[str, Entry] = {}
        self.plugins: dict[str, Entry] = {}
        for entry in setup.plugins:
            if isinstance(entry.source, Npm):
                self.plugins[entry.source.name] = entry

    @cached_property
    def _rows(self) -> dict[str, KeyPath]:
        """An insert is preferred to an override of the same row. An `id` inside a config is neither."""
        paths: dict[str, KeyPath] = {}
        for index, item in enumerate(self.setup.patch):
            if truthy(item.get("id")):
                paths[js_string(item["id"])] = (index,)
        for row in inserted_in(self.setup.patch):
            paths[row.label] = row.origin.path
        return paths

    def place(self, finding: Finding) -> Finding:
        at = self._cause(finding)
        return _moved(finding, at) if at else finding

    def _cause(self, finding: Finding) -> Place | None:
        for place in (finding.at, finding.see):
            if place and Path(place.file) == self.layout.patch:
                cause = self._config_value(finding) or self._row_or_server(finding.subject or "")
                if cause:
                    return cause
        entry = self.plugins.get(finding.plugin or "") or self.presets.get(finding.subject or "")
        return entry.at if entry else None

    def _row_or_server(self, subject: str) -> Place | None:
        if subject in self._rows:
            return self.setup.file.place(("patch", *self._rows[subject], "id"))
        row = subject.partition(" ")[0]  # The subject of a wrong config value goes on with its key.
        for server in self.setup.servers.values():
            if row == (server.id or default_id(server.name)):
                return server.at
        return None

    def _config_value(self, finding: Finding) -> Place | None:
        """Return where the file writes the config value that a finding is about."""
        row, _space, about = (finding.subject or "").partition(" ")
        # Each config that the file gives the row: its path in the file, the key that it sets, and its value.
        configs: list[tuple[KeyPath, KeyPath, Value]] = []
        entry = self.plugins.get(finding.plugin or "")
        if entry:
            for key, value in entry.config.items():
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

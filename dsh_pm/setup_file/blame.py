"""Pointing a finding at the item of the set-up file that caused it, since that is the file to edit."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics.finding import Finding, Place, Refusal
from dsh_pm.formats.values import KeyPath, js_string, truthy
from dsh_pm.mcp.server import default_id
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
        if subject in self._rows and self.layout.patch in files:
            return self.setup.file.place(("patch", *self._rows[subject], "id"))
        row = subject.partition(" ")[0]  # The subject of a wrong config value goes on with its key.
        server = next((s for s in self.setup.servers.values() if row == (s.id or default_id(s.name))), None)
        if server and self.layout.patch in files:
            return server.at
        if subject in self.presets and not plugin:
            return self.presets[subject].at
        return plugin.at if plugin else None


def _moved(finding: Finding, at: Place) -> Finding:
    if finding.at and finding.at.file == at.file:
        return finding
    return replace(finding, at=at, see=finding.see or finding.at)

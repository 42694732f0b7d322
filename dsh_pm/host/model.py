"""One DSH version, installed or only named."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from dsh_pm.host import dump, table
from dsh_pm.text import ranges
from dsh_pm.text.values import Value, from_json, mapping

SCOPE = "@deepseek-ai/"
BASE_BUNDLE = "@deepseek-ai/dsh-base"
WEB_BUNDLE = "@deepseek-ai/dsh-web-app"
_STATELESS = ("@deepseek-ai/schemastery", "@deepseek-ai/cosmokit")


class PresetForm(StrEnum):
    FOLDER = "folder"
    ROW = "row"


PRESET_REGISTRIES = {PresetForm.FOLDER: "agent-presets", PresetForm.ROW: "agent-preset-registry"}


@dataclass(frozen=True)
class Host:
    version: str | None = None
    command: dump.Command | None = None
    _layers: dict[tuple[str, ...], list[Value] | None] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return f"DSH {self.version}" if self.version else "DSH"

    @cached_property
    def known(self) -> table.KnownHost:
        return table.nearest(self.version)

    @property
    def is_recorded(self) -> bool:
        return self.version == self.known.version

    @property
    def is_strict(self) -> bool:
        """It dies on a faulty bundle or row. Later hosts skip those, and check version ranges."""
        return self.known.version == table.OLDER

    @property
    def persona_key(self) -> str:
        return "text" if ranges.satisfies(self.version or "1.0.0", "<0.1.3-alpha.2", prereleases=True) else "prefix"

    @cached_property
    def _web_rows(self) -> list[Value]:
        layers = self.in_box([BASE_BUNDLE, WEB_BUNDLE]).values()
        return [row for items in layers for item in items for row in item.get("insert", ())]

    @cached_property
    def preset_form(self) -> PresetForm:
        reads_rows = any(row.get("id") == PRESET_REGISTRIES[PresetForm.ROW] for row in self._web_rows)
        return PresetForm.ROW if reads_rows else PresetForm.FOLDER

    @cached_property
    def preset_ids(self) -> frozenset[str]:
        """The ids of the host's own presets."""
        if self.preset_form is PresetForm.FOLDER:
            return frozenset({"standard", "code", "minimal", "cordis"})
        presets = [row for row in self._web_rows if row.get("name") == "@deepseek-ai/dsh-agent-preset"]
        return frozenset(str(mapping(row.get("config")).get("id")) for row in presets)

    def template(self, profile: str) -> list[str]:
        return self.known.templates.get(profile, [BASE_BUNDLE])

    def in_box(self, bundles: Iterable[str]) -> dict[str, list[Value]]:
        """The patch items of those bundles that the host itself ships."""
        found: dict[str, list[Value]] = {}
        for name in bundles:
            if not name.startswith(SCOPE) or name in found:
                continue
            if (key := (*found, name)) not in self._layers:
                recorded = self.known.bundles.get(name)
                self._layers[key] = dump.layer(self.command, key[:-1], name) if self.command else from_json(recorded)
            if (items := self._layers[key]) is not None:
                found[name] = items
        return found

    def provides(self, package: str) -> bool | None:
        """Whether a plugin can import the package from the host. None if that is unknown."""
        if package in self.known.packages:
            return True
        return None if package.startswith(SCOPE) and not self.is_recorded else False

    def owns(self, package: str) -> bool:
        """Whether the package is a part of DSH of which a profile must not hold a second copy."""
        return package.startswith(SCOPE) and package not in _STATELESS and package in self.known.packages

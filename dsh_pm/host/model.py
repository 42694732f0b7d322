"""One DSH version, installed or only named."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import TypeGuard

from dsh_pm.formats import ranges
from dsh_pm.formats.values import MISSING, Fields, from_json, lookup, mapping, mappings
from dsh_pm.host import answers, releases
from dsh_pm.host.scratch_home import Command
from dsh_pm.host.table import SCOPE, Description, Table
from dsh_pm.language import _
from dsh_pm.system import context

BASE_BUNDLE = "@deepseek-ai/dsh-base"
WEB_BUNDLE = "@deepseek-ai/dsh-web-app"
WEB_SERVER = "@deepseek-ai/dsh-host-webserver"
_STATELESS = ("@deepseek-ai/schemastery", "@deepseek-ai/cosmokit")
PLATFORMS_FIELD = ("dsh", "bundle", "platforms")
_PLATFORMS = ("aix", "android", "cygwin", "darwin", "freebsd", "haiku", "linux", "netbsd", "openbsd", "sunos", "win32")


class PresetForm(StrEnum):
    FOLDER = "folder"
    ROW = "row"


PRESET_REGISTRIES = {PresetForm.FOLDER: "agent-presets", PresetForm.ROW: "agent-preset-registry"}


@dataclass(frozen=True, repr=False)
class Host:
    """A DSH: an installed one, or only a version."""

    version: str | None = None
    command: Command | None = None
    _layers: dict[tuple[str, ...], list[Fields] | None] = field(default_factory=dict, compare=False)

    def __str__(self) -> str:
        return f"DSH {self.version}" if self.version else "DSH"

    @cached_property
    def _build(self) -> answers.Build:
        assert self.command
        return answers.identify(self.command)

    @property
    def identity(self) -> str:
        """A cache key that changes when the real DSH does, also behind a wrapper script."""
        if not self.command:
            return str(self.version)
        return f"{self._build.version} {self._build.fingerprint}"

    @cached_property
    def _own(self) -> Table:
        """This very DSH's table, which may be empty. An installed DSH that has none yet is measured now."""
        if not self.command:
            return releases.of_version(self.version or "") or Table("")
        version, fingerprint, failure = self._build
        if failure:
            return Table(version, {"unknown": dict.fromkeys(("packages", "services", "abilities"), failure)})
        table = releases.of_build(version, fingerprint)
        if not table:
            from dsh_pm.host import measure

            with context.step(_("Reading the packages and services of {host} (once)").format(host=self)):
                table = measure.measure(self.command, version, fingerprint)
            releases.remember(table)
        return table

    @property
    def is_recorded(self) -> bool:
        return bool(self._own.packages and self._own.templates and self._own.bundles)

    @cached_property
    def known(self) -> Table:
        """Its own table, or else the one that stands in."""
        return self._own if self.is_recorded else releases.nearest(self.version)

    @cached_property
    def surface(self) -> Table:
        """What it offers to plugins. Unlike `known`, this claims nothing that is only true of another version."""
        return self._own if self._own.packages else releases.StandIn(self.known)

    @property
    def unknown_parts(self) -> dict[str, str]:
        """What could not be read from the installed DSH, with the cause."""
        return self._own.unknown

    @property
    def broken_modules(self) -> dict[str, str]:
        """The modules that the installed build cannot import, with the package that each one misses."""
        return self._own.summary.get("broken", {}) if self.command else {}

    @cached_property
    def abilities(self) -> releases.Abilities:
        return releases.abilities(self.version or self.known.version, self._own.summary.get("abilities", {}))

    def described_schema(self, module: str) -> Description:
        """Return an in-box module's schema with its descriptions, which only an installed DSH can give."""
        schema = self.surface.schemas[module]
        if not (self.command and schema.get("hasTexts")):
            return schema
        described = answers.described_schema(self.command, self.identity, module)
        # The nodes are the table's, since a default that was read in a scratch home may be a path in it.
        if not described or len(described["nodes"]) != len(schema["nodes"]):
            return schema
        return {**schema, "texts": described["texts"]}

    def refuses_in_env_file(self, name: str, in_home: bool = True) -> bool:
        """Whether DSH stops at its start if the home's .env, or else the current folder's, sets this variable."""
        rules = self.known.env or releases.nearest(self.version).env
        assert rules is not None
        name = name.upper()
        if in_home and name in rules["allowed_in_home"]:
            return False
        return name in rules["names"] or name.startswith(tuple(rules["prefixes"]))

    @property
    def persona_key(self) -> str:
        return "prefix" if self.abilities.reads_persona_prefix else "text"

    @cached_property
    def _web_rows(self) -> list[Fields]:
        rows = []
        for items in self.in_box([BASE_BUNDLE, WEB_BUNDLE]).values():
            for item in items:
                rows += mappings(item.get("insert"))
        return rows

    @cached_property
    def preset_form(self) -> PresetForm:
        for row in self._web_rows:
            if row.get("id") == PRESET_REGISTRIES[PresetForm.ROW]:
                return PresetForm.ROW
        return PresetForm.FOLDER

    @cached_property
    def preset_ids(self) -> frozenset[str]:
        """The ids of the host's own presets."""
        if self.preset_form is PresetForm.FOLDER:
            code_preset = "ptc" if self.abilities.has_ptc_preset else "code"
            return frozenset({"standard", code_preset, "minimal", "cordis"})
        ids = set()
        for row in self._web_rows:
            if row.get("name") == "@deepseek-ai/dsh-agent-preset":
                config = mapping(row.get("config"))
                ids.add(str(config.get("id")))
        return frozenset(ids)

    @property
    def templates(self) -> dict[str, list[str]]:
        """The bundles of each profile that DSH creates by itself."""
        return self._own.templates or self.known.templates

    @property
    def template_bundles(self) -> set[str]:
        """These are DSH itself. Its other bundles are optional."""
        return set().union(*self.templates.values())

    def template(self, profile: str) -> list[str]:
        return self.templates.get(profile, [BASE_BUNDLE])

    def in_box(self, bundles: Iterable[str]) -> dict[str, list[Fields]]:
        """Return the patch items of those bundles that the host itself ships."""
        layers: dict[str, list[Fields]] = {}
        for name in bundles:
            if not name.startswith(SCOPE) or name in layers:
                continue
            beneath = tuple(layers)
            key = (*beneath, name)
            if key not in self._layers:
                self._layers[key] = self._layer(beneath, name)
            items = self._layers[key]
            if items is not None:
                layers[name] = items
        return layers

    def _layer(self, beneath: tuple[str, ...], bundle: str) -> list[Fields] | None:
        if self.command:
            items = answers.layer(self.command, self.identity, beneath, bundle)
            # DSH passes over a bundle that it lacks, with words that may change or with none.
            is_lacking = items == [{"insert": []}] and bundle not in self.known.bundles
        else:
            items = self.known.bundles.get(bundle)
            is_lacking = self.has_retired(bundle)
        if items is None or is_lacking:
            return None
        return mappings(from_json(items))

    def skips_for_platform(self, manifest: Fields) -> bool:
        """Whether this DSH skips a bundle for its `dsh.bundle.platforms`. It skips one with a faulty list too."""
        platforms = lookup(manifest, PLATFORMS_FIELD)
        if platforms is MISSING or not self.abilities.reads_platforms:
            return False
        return not (are_platforms(platforms) and any(map(_is_this_platform, platforms)))

    def has_retired(self, bundle: str) -> bool:
        """Whether this DSH takes the bundle out of a profile's list, because it no longer ships it."""
        if self.command and bundle.startswith(SCOPE):
            return answers.is_retired(self.command, self.identity, bundle)
        versions = releases.RETIRED_BUNDLES.get(bundle)
        return versions is not None and ranges.satisfies(self.version or self.known.version, versions, prereleases=True)

    def provides(self, package: str) -> bool | None:
        """Whether a plugin can import the package from the host. None if that is unknown."""
        return self.surface.has_package(package)

    def owns(self, package: str) -> bool:
        """Whether the package is a part of DSH of which a profile must not hold a second copy."""
        return package.startswith(SCOPE) and package not in _STATELESS and package in self.known.packages


def are_platforms(value: object) -> TypeGuard[list[str]]:
    """Return whether DSH accepts the value as `dsh.bundle.platforms`."""
    return isinstance(value, list) and bool(value) and all(name in (*_PLATFORMS, "wsl") for name in value)


def _is_this_platform(name: str) -> bool:
    if name != "wsl":
        # Python adds a version to some of Node's names, as in freebsd14.
        return sys.platform.startswith(name)
    if sys.platform != "linux":
        return False
    env = context.env()
    return bool(env.get("WSL_DISTRO_NAME") or env.get("WSL_INTEROP")) or "microsoft" in os.uname().release.lower()

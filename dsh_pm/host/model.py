"""One DSH version, installed or only named."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import TYPE_CHECKING

from dsh_pm.formats import ranges
from dsh_pm.formats.values import MISSING, Fields, from_json, lookup, mapping, mappings
from dsh_pm.host import abilities, identity, releases, scratch_home
from dsh_pm.host.identity import Build, Command
from dsh_pm.host.table import SCOPE, Table
from dsh_pm.language import _
from dsh_pm.system import cache, context

if TYPE_CHECKING:
    from dsh_pm.host.abilities import Abilities
    from dsh_pm.host.releases import Surface
    from dsh_pm.host.table import Description

BASE_BUNDLE = "@deepseek-ai/dsh-base"
WEB_BUNDLE = "@deepseek-ai/dsh-web-app"
WEB_SERVER = "@deepseek-ai/dsh-host-webserver"
_STATELESS = ("@deepseek-ai/schemastery", "@deepseek-ai/cosmokit")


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
    def _build(self) -> Build | None:
        return identity.identify(self.command) if self.command else None

    @property
    def identity(self) -> str:
        """A cache key that changes when the real DSH does, also behind a wrapper script."""
        if self._build is None:
            return str(self.version)
        return f"{self._build.version} {self._build.fingerprint}"

    @cached_property
    def _measured(self) -> Table | None:
        """This very DSH's table. An installed one that has none yet is measured now."""
        from dsh_pm.host import measure

        build = self._build
        if not self.command or build is None:
            return releases.of_version(self.version) if self.version else None
        if build.failure:
            return None
        table = releases.of_build(build.version, build.fingerprint)
        if table:
            return table
        with context.step(_("Reading the packages and services of {host} (once)").format(host=self)):
            parts = measure.measure(self.command, build.fingerprint)
            return releases.remember(build.version, build.fingerprint, parts)

    @cached_property
    def known(self) -> Table:
        """Its own table, or else the one that stands in."""
        own = self._measured
        if own and own.packages and own.templates and own.bundles:
            return own
        return releases.nearest(self.version)

    @property
    def is_recorded(self) -> bool:
        return self.known is self._measured

    @property
    def unknown_parts(self) -> dict[str, str]:
        """What could not be read from the installed DSH, with the cause."""
        if self._build and self._build.failure:
            return dict.fromkeys(("packages", "services", "abilities"), self._build.failure)
        return self._measured.unknown if self._measured else {}

    @property
    def broken_modules(self) -> dict[str, str]:
        """The modules that the installed build cannot import, with the package that each one misses."""
        if self.command and self._measured:
            return dict(self._measured.summary["broken"])
        return {}

    @cached_property
    def abilities(self) -> Abilities:
        values = releases.likely_abilities(self.version)
        if self._measured:
            values.update(self._measured.summary["abilities"])
        return abilities.of(self.version or self.known.version, values)

    @cached_property
    def surface(self) -> Surface:
        own = self._measured
        if own and own.packages:
            return releases.Surface(own)
        return releases.Surface(self.known, is_exact=False)

    def described_schema(self, module: str) -> Description | None:
        """Return an in-box module's schema with its descriptions, which only an installed DSH can give."""
        schema = self.surface.schema(module)
        command = self.command
        if not (command and schema and schema.get("hasTexts")):
            return schema

        def ask() -> Description | None:
            step = context.step(_("Reading the config keys of {module} (once)").format(module=module))
            with step, scratch_home.scratch_home(command) as home:
                return home.ask("probe_modules.mjs", {"only": module})["schema"] or None

        try:
            described = cache.remembered("host", f"schema {self.identity} {module}", ask)
        except scratch_home.ProbeError:
            return schema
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
        if self._measured and self._measured.templates:
            return self._measured.templates
        return self.known.templates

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
        from dsh_pm.host import measure

        if self.command:
            items = measure.dump_layer(self.command, self.identity, beneath, bundle)
            # DSH passes over a bundle that it lacks, with words that may change or with none.
            if items == [{"insert": []}] and bundle not in self.known.bundles:
                return None
            return items
        if bundle not in self.known.bundles or self.has_retired(bundle):
            return None
        return mappings(from_json(self.known.bundles[bundle]))

    def skips_for_platform(self, manifest: Fields) -> bool:
        """Whether this DSH skips a bundle for its `dsh.bundle.platforms`. It skips one with a faulty list too."""
        platforms = lookup(manifest, abilities.PLATFORMS_FIELD)
        if platforms is MISSING or not self.abilities.reads_platforms:
            return False
        if not abilities.are_platforms(platforms):
            return True
        return not any(abilities.is_this_platform(name) for name in platforms)

    def has_retired(self, bundle: str) -> bool:
        """Whether this DSH takes the bundle out of a profile's list, because it no longer ships it."""
        from dsh_pm.host import measure

        if not bundle.startswith(SCOPE):
            return False
        if self.command:
            return measure.is_retired(self.command, self.identity, bundle)
        versions = abilities.RETIRED_BUNDLES.get(bundle)
        if not versions:
            return False
        return ranges.satisfies(self.version or self.known.version, versions, prereleases=True)

    def provides(self, package: str) -> bool | None:
        """Whether a plugin can import the package from the host. None if that is unknown."""
        return self.surface.has_package(package)

    def owns(self, package: str) -> bool:
        """Whether the package is a part of DSH of which a profile must not hold a second copy."""
        return package.startswith(SCOPE) and package not in _STATELESS and package in self.known.packages

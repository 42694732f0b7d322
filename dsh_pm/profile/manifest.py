"""A profile's package.json: its dependencies, and the list of bundles that are on."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cached_property

from dsh_pm.dataclasses import dataclass
from dsh_pm.formats.values import MISSING, Fields, KeyPath, assigned, lookup, mapping
from dsh_pm.language import _
from dsh_pm.profile.files import JsonFile

BUNDLES = ("dsh", "profile", "bundles")
ON, OFF = "dependencies", "devDependencies"
_SECTIONS = (OFF, "optionalDependencies", ON)
_NAME = re.compile(r"(?:@[A-Za-z0-9~][\w.~-]*/)?[A-Za-z0-9~][\w.~-]*", re.ASCII)


def is_package_name(text: object) -> bool:
    """Such a name cannot be taken for an option, and cannot leave node_modules."""
    return isinstance(text, str) and len(text) <= 214 and bool(_NAME.fullmatch(text))


@dataclass(frozen=True, repr=False)
class Manifest:
    """A profile's package.json."""

    fields: Fields

    @classmethod
    def of(cls, data: bytes | None) -> Manifest:
        """Empty if there is no file, or it cannot be read."""
        return cls(JsonFile.of(data).fields)

    @cached_property
    def specs(self) -> dict[str, str]:
        """Every dependency, on or off."""
        found = {name: spec for section in _SECTIONS for name, spec in mapping(self.fields.get(section)).items()}
        return {name: spec for name, spec in found.items() if is_package_name(name) and isinstance(spec, str)}

    @cached_property
    def bundles(self) -> list[str]:
        listed = lookup(self.fields, BUNDLES)
        return [name for name in listed if isinstance(name, str)] if isinstance(listed, list) else []

    @cached_property
    def malformed(self) -> tuple[KeyPath, str] | None:
        """The first field that has the wrong type, and what it must be."""
        for path in [(section,) for section in _SECTIONS] + [BUNDLES[:1], BUNDLES[:2]]:
            if (value := lookup(self.fields, path)) not in (MISSING, None) and not isinstance(value, dict):
                return path, _("an object")
        listed = lookup(self.fields, BUNDLES)
        return (BUNDLES, _("a list of names")) if listed not in (MISSING, None) and listed != self.bundles else None

    def section(self, name: str) -> str | None:
        return next((section for section in reversed(_SECTIONS) if name in mapping(self.fields.get(section))), None)

    def depend(self, name: str, spec: str, section: str | None = None) -> Manifest:
        section = section or self.section(name) or ON
        if self.section(name) == section:
            return Manifest(assigned(self.fields, (section, name), spec))
        fields = self.drop(name).fields
        entries = list(mapping(fields.get(section)).items())
        entries.insert(
            next((i for i, (other, _spec) in enumerate(entries) if other > name), len(entries)), (name, spec)
        )
        return Manifest({**fields, section: dict(entries)})

    def drop(self, name: str) -> Manifest:
        fields = self.fields
        for section in _SECTIONS:
            if name in mapping(fields.get(section)):
                is_last = section != ON and len(mapping(fields[section])) == 1
                fields = assigned(fields, (section,) if is_last else (section, name), MISSING)
        return Manifest(fields)

    def with_bundles(self, bundles: Sequence[str]) -> Manifest:
        return self if list(bundles) == self.bundles else Manifest(assigned(self.fields, BUNDLES, list(bundles)))

    def unlist(self, *names: str) -> Manifest:
        return self.with_bundles([name for name in self.bundles if name not in names])

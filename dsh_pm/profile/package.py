"""A package.json: that of a package on disk, and the profile's own with its list of bundles."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dsh_pm.diagnostics.finding import Place
from dsh_pm.formats import ranges
from dsh_pm.formats.values import MISSING, Fields, KeyPath, TextError, assigned, lookup, mapping
from dsh_pm.language import _
from dsh_pm.profile.files import JsonFile, YamlFile

PATCH_FIELD = ("dsh", "bundle", "patch")

BUNDLES = ("dsh", "profile", "bundles")
ON, OFF = "dependencies", "devDependencies"
_SECTIONS = (OFF, "optionalDependencies", ON)
_NAME = re.compile(r"(?:@[A-Za-z0-9~][\w.~-]*/)?[A-Za-z0-9~][\w.~-]*", re.ASCII)


@dataclass(frozen=True, eq=False, repr=False)
class Package:
    """A folder with a package.json."""

    name: str
    root: Path
    is_staged: bool = False
    """In a scratch folder, so its files are named by the package and not by their path."""

    @classmethod
    def at(cls, root: Path, name: str, is_staged: bool = False) -> Package | None:
        return cls(name, root, is_staged) if os.path.isfile(os.path.join(root, "package.json")) else None

    def __str__(self) -> str:
        return f"{self.name} {self.version}" if self.version else self.name

    @cached_property
    def file(self) -> JsonFile:
        return JsonFile.read(self.root / "package.json", label=f"{self.name}/package.json" if self.is_staged else None)

    @property
    def fields(self) -> Fields:
        return self.file.fields

    @property
    def version(self) -> str | None:
        return version if isinstance(version := self.fields.get("version"), str) else None

    @property
    def is_bundle(self) -> bool:
        return lookup(self.fields, PATCH_FIELD[:2]) is not MISSING

    @cached_property
    def real_root(self) -> Path:
        return Path(os.path.realpath(self.root))

    @cached_property
    def dependencies(self) -> list[str]:
        return self.names("dependencies") + self.names("optionalDependencies")

    def names(self, section: str) -> list[str]:
        return [name for name in mapping(self.fields.get(section)) if is_package_name(name)]

    @cached_property
    def patches(self) -> list[YamlFile]:
        """A bundle's patch files. One that cannot be read carries its error."""
        declared = lookup(self.fields, PATCH_FIELD)
        found = []
        for relative in declared if isinstance(declared, list) else [declared]:
            if isinstance(relative, str) and (path := self.inside(relative)):
                found.append(YamlFile.read(path, label=self.label(path)))
            else:
                cause = TextError(
                    _("dsh.bundle.patch must name a file inside the package"), self.file.place(PATCH_FIELD)[1]
                )
                found.append(YamlFile(self.file.path, error=cause))
        return found

    def inside(self, relative: str) -> Path | None:
        """The path, unless it leaves the package."""
        root = str(self.root)
        path = part = os.path.normpath(os.path.join(root, relative))
        if "\0" in relative or ":" in relative[:2] or not (path + os.sep).startswith(root + os.sep):
            return None
        while part != root and not os.path.islink(part):
            part = os.path.dirname(part)
        return Path(path) if part == root or Path(os.path.realpath(path)).is_relative_to(self.real_root) else None

    def label(self, path: Path) -> str | None:
        if not self.is_staged:
            return None
        return f"{self.name}/{os.path.relpath(path, self.root)}".replace("\\", "/")

    def place(self, path: Path, line: int | None = None) -> Place:
        return Place(self.label(path) or path, line)


def dsh_ranges(fields: Fields) -> Fields:
    """The ranges in a manifest that DSH's version must be in, by the host's own rule."""
    if "dsh" in (engines := mapping(fields.get("engines"))):
        return {"engines.dsh": engines["dsh"]}
    return {
        name: text
        for name, text in mapping(fields.get("peerDependencies")).items()
        if (name == "@deepseek-ai/dsh" or name.startswith("@deepseek-ai/dsh-"))
        and text not in ("workspace:^", "workspace:~", "workspace:*")
    }


def unmet_ranges(fields: Fields, host_version: str) -> Fields:
    """Those that exclude this DSH."""
    return {
        name: text
        for name, text in dsh_ranges(fields).items()
        if not (isinstance(text, str) and text.strip() and ranges.satisfies(host_version, text, prereleases=True))
    }


def range_path(field: str) -> KeyPath:
    """Where a key of `dsh_ranges` stands in the manifest."""
    return ("engines", "dsh") if field == "engines.dsh" else ("peerDependencies", field)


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

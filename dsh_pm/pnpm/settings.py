"""pnpm-workspace.yaml, read as pnpm reads it."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from dsh_pm.formats import ranges
from dsh_pm.formats.values import Fields, KeyPath, Value, lookup, map_leaves, mapping
from dsh_pm.system import context

_PATHS = ("storeDir", "cacheDir", "stateDir", "npmrcAuthFile", "globalPnpmfile", "pnpmfile")
_PNPMFILES = (".pnpmfile.mjs", ".pnpmfile.cjs")
_FOLDER_LAYOUT = ("modulesDir", "virtualStoreDir", "lockfileDir", "gitBranchLockfile")
_BY_PACKAGE = (
    ("allowBuilds",),
    ("overrides",),
    ("packageExtensions",),
    ("allowedDeprecatedVersions",),
    ("peerDependencyRules", "allowedVersions"),
    ("catalog",),
)
_GITHUB_ARCHIVE = re.compile(r"https://codeload\.github\.com/([^/]+/[^/]+)/tar\.gz/.*")


def package_of(selector: str) -> str:
    """The name in `name` or `name@anything`."""
    return selector[:1] + selector[1:].partition("@")[0]


def selects(selector: str, name: str, version: str | None) -> bool:
    """Whether `name` or `name@range` means this package."""
    wanted = selector[len(name) + 1 :]
    return package_of(selector) == name and (wanted in ("", "*") or ranges.satisfies(version or "", wanted))


@dataclass(frozen=True)
class Settings:
    fields: Fields

    def table(self, *path: str) -> Fields:
        return mapping(lookup(self.fields, path))

    @property
    def installs_peers(self) -> bool:
        """pnpm's default is true. DSH writes false into a new profile."""
        return self.fields.get("autoInstallPeers") is not False

    @property
    def all_builds(self) -> bool | None:
        """Whether scripts run, if a setting decides that for every package."""
        if self.fields.get("ignoreScripts") in (True, "true"):
            return False
        return True if self.fields.get("dangerouslyAllowAllBuilds") in (True, "true") else None

    def build_rules(self, name: str, reference: str) -> dict[str, bool]:
        """The entries of allowBuilds for a package. `reference` is its version, or the address that it came from."""
        rules = {key: value for key, value in self.table("allowBuilds").items() if isinstance(value, bool)}
        repository = _GITHUB_ARCHIVE.sub(r"git+https://github.com/\1.git", reference).partition("#")[0]

        def applies(key: str) -> bool:
            if key == name:
                # Any repository or archive can claim a name, so for those the name alone can only deny.
                return ":" not in reference or not rules[key]
            listed = {version.strip() for version in key[len(name) + 1 :].split("||")}
            return package_of(key) == name and bool({reference, repository} & listed)

        return {key: allowed for key, allowed in rules.items() if applies(key)}

    def allows_build(self, name: str, reference: str) -> bool | None:
        """A denial wins. None if allowBuilds does not decide."""
        rules = self.build_rules(name, reference)
        return all(rules.values()) if rules else None

    def entries_for(self, name: str) -> Iterator[KeyPath]:
        """The entries that do nothing without the package, other than patches. A key can be `parent>child`."""
        for path in [*_BY_PACKAGE, *(("catalogs", catalog) for catalog in self.table("catalogs"))]:
            for key in self.table(*path):
                if name in map(package_of, re.split(r"(?<![ |@])>", key)):
                    yield (*path, key)

    def for_scratch(self, folder: Path, specs: Mapping[str, str]) -> Fields:
        """Settings that mean in another folder what these mean in `folder`, whose dependencies are `specs`."""

        def path(text: str) -> str:
            return text if "${" in text else Path(os.path.normpath(folder / context.expand_user(text))).as_posix()

        def spec(text: str) -> str:
            text = specs.get(text[1:], text) if text.startswith("$") else text
            if text.startswith(("file:", "link:")) and not text.startswith("file://"):
                return text[:5] + path(text[5:])
            return path(text) if text.startswith(("./", "../")) else text

        fields = {key: value for key, value in self.fields.items() if key not in _FOLDER_LAYOUT}
        if hooks := [name for name in _PNPMFILES if (folder / name).is_file()]:
            fields.setdefault("pnpmfile", hooks[0])
        converters = dict.fromkeys([*_PATHS, "patchedDependencies"], path)
        converters |= dict.fromkeys(["overrides", "catalog", "catalogs"], spec)
        fields |= {key: _converted(fields[key], convert) for key, convert in converters.items() if key in fields}
        return {**fields, "packages": ["."], "nodeLinker": "hoisted", "allowUnusedPatches": True}


def _converted(value: Value, convert: Callable[[str], str]) -> Value:
    return map_leaves(value, lambda leaf: convert(leaf) if isinstance(leaf, str) else leaf)

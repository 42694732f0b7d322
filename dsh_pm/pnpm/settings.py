"""pnpm-workspace.yaml, read as pnpm reads it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from dsh_pm.formats import ranges
from dsh_pm.formats.values import Fields, KeyPath, Value, lookup, map_leaves, mapping
from dsh_pm.system import context

_PATHS = ("storeDir", "cacheDir", "stateDir", "npmrcAuthFile", "globalPnpmfile", "pnpmfile", "patchedDependencies")
_SPECS = ("overrides", "catalog", "catalogs")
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
_GITHUB_ARCHIVE = r"https://codeload\.github\.com/([^/]+/[^/]+)/tar\.gz/.*"


def package_of(selector: str) -> str:
    """Return the name in `name` or `name@anything`. The @ of a scope is a part of the name."""
    return selector[:1] + selector[1:].partition("@")[0]


def selects(selector: str, name: str, version: str | None) -> bool:
    """Tell whether `name` or `name@range` means this package."""
    wanted = selector[len(name) + 1 :]
    return package_of(selector) == name and (wanted in ("", "*") or ranges.satisfies(version or "", wanted))


class Settings(NamedTuple):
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
        if self.fields.get("dangerouslyAllowAllBuilds") in (True, "true"):
            return True
        return None

    def build_rules(self, name: str, reference: str) -> dict[str, bool]:
        """Return a package's entries of allowBuilds. `reference` is its version, or the address that it came from."""
        repository = re.sub(_GITHUB_ARCHIVE, r"git+https://github.com/\1.git", reference).partition("#")[0]
        rules = {}
        for key, allowed in self.table("allowBuilds").items():
            if not isinstance(allowed, bool) or package_of(key) != name:
                continue
            if key == name:
                # Any repository or archive can claim a name, so for those the name alone can only deny.
                applies = ":" not in reference or not allowed
            else:
                listed = [version.strip() for version in key.removeprefix(f"{name}@").split("||")]
                applies = reference in listed or repository in listed
            if applies:
                rules[key] = allowed
        return rules

    def allows_build(self, name: str, reference: str) -> bool | None:
        """Return None if allowBuilds does not decide. A denial wins."""
        rules = self.build_rules(name, reference)
        if not rules:
            return None
        return all(rules.values())

    def entries_for(self, name: str) -> Iterator[KeyPath]:
        """Yield the entries that do nothing without the package, other than patches. A key can be `parent>child`."""
        catalogs = [("catalogs", catalog) for catalog in self.table("catalogs")]
        for path in [*_BY_PACKAGE, *catalogs]:
            for key in self.table(*path):
                if name in map(package_of, re.split(r"(?<![ |@])>", key)):
                    yield (*path, key)

    def for_scratch(self, folder: Path, specs: Mapping[str, str]) -> Fields:
        """Return settings that mean in another folder what these mean in `folder`, whose dependencies are `specs`."""
        fields = {key: value for key, value in self.fields.items() if key not in _FOLDER_LAYOUT}
        for name in _PNPMFILES:
            if (folder / name).is_file():
                fields.setdefault("pnpmfile", name)
        for key, value in fields.items():
            if key in _PATHS:
                fields[key] = map_leaves(value, lambda path: _absolute_path(path, folder))
            elif key in _SPECS:
                fields[key] = map_leaves(value, lambda spec: _absolute_spec(spec, folder, specs))
        return {**fields, "packages": ["."], "nodeLinker": "hoisted", "allowUnusedPatches": True}


def _absolute_path(path: Value, folder: Path) -> Value:
    # pnpm itself fills in a ${variable}.
    if not isinstance(path, str) or "${" in path:
        return path
    return Path(os.path.normpath(folder / context.expand_user(path))).as_posix()


def _absolute_spec(spec: Value, folder: Path, specs: Mapping[str, str]) -> Value:
    if not isinstance(spec, str):
        return spec
    if spec.startswith("$"):
        # `$name` stands for the spec of that dependency.
        spec = specs.get(spec.removeprefix("$"), spec)
    if spec.startswith(("file:", "link:")) and not spec.startswith("file://"):
        protocol, _colon, path = spec.partition(":")
        return f"{protocol}:{_absolute_path(path, folder)}"
    if spec.startswith(("./", "../")):
        return _absolute_path(spec, folder)
    return spec

"""What is known of each DSH version: its abilities, and its table, shipped with dshpm or measured on this machine."""

import json
import os
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache as memoised
from pathlib import Path
from typing import Annotated, NamedTuple, get_args

from dsh_pm.formats import ranges
from dsh_pm.host.table import SCOPE, Table
from dsh_pm.system import cache

SHIPPED = Path(__file__).with_name("known")
_KIND = "host-table"
_RETRY_AFTER_S = 3600
"""A part may have failed only because the machine was busy."""
_BEFORE_REWRITE = "<0.1.7-alpha.1"
_SINCE_REWRITE = ">=0.1.7-alpha.1"
RETIRED_BUNDLES = {
    "@deepseek-ai/dsh-experimental-schedule-bundle": ">0.2.0-rc.2",
    "@deepseek-ai/dsh-experimental-agent-team-profile": ">0.2.1-rc.2",
}
"""The versions that take each bundle out of a profile. An installed DSH is asked instead."""


class Abilities(NamedTuple):
    """How a DSH behaves. Each ability names the versions that have it, which decide where there is no measurement."""

    dies_on_faulty_row: Annotated[bool, "<=0.1.5-rc.2"]
    """Otherwise it warns of a row that cannot load or start, and goes on."""
    dies_on_duplicate_id: Annotated[bool, _BEFORE_REWRITE]
    """Otherwise the last row with that id wins."""
    dies_on_faulty_bundle: Annotated[bool, _BEFORE_REWRITE]
    """Otherwise it skips a listed bundle that is missing or cannot be read."""
    dies_on_repeated_bundle: Annotated[bool, _BEFORE_REWRITE]
    reads_patch_lists: Annotated[bool, _SINCE_REWRITE]
    """`dsh.bundle.patch` may be a list of files."""
    checks_version_ranges: Annotated[bool, _SINCE_REWRITE]
    """It skips a plugin whose peers exclude it, unless compatibility.json exempts the plugin."""
    reads_engines: Annotated[bool, ">0.2.1-alpha.3"]
    """It also checks `engines.dsh`."""
    resolves_from_patch_file: Annotated[bool, ">=0.1.2-0"]
    """A row named `./x` is looked for beside its patch file, and not in the profile."""
    resolves_from_bundle: Annotated[bool, ">=0.1.5-rc.1"]
    """A bundle's row may name one of that bundle's own dependencies."""
    shares_peers_with_links: Annotated[bool, _SINCE_REWRITE]
    """A linked plugin can import the host's packages that it declares as peers."""
    reads_platforms: Annotated[bool, ">0.2.1-rc.2"]
    """It skips a bundle whose `dsh.bundle.platforms` lacks this system."""
    validates_rows: Annotated[bool, ">0.2.2-rc.3"]
    """It rejects a row whose `disabled`, `group`, `inject` or `isolate` has the wrong type."""
    has_ctx_root: Annotated[bool, "<=0.2.2-rc.1"]
    """Otherwise a plugin that reads `ctx.root` gets an exception."""
    rejects_tool_mode: Annotated[bool, ">0.2.1-rc.2"]
    """The row `tools` fails if its config has `mode` or `maxParallelSubCalls`."""
    reloads_bundles: Annotated[bool, _SINCE_REWRITE]
    """A running DSH notices a change to the list of bundles."""
    reloads_without_hmr_row: Annotated[bool, _BEFORE_REWRITE]
    """A running DSH watches its patch files even while the row `hmr` is off."""
    moves_stray_credentials: Annotated[bool, _SINCE_REWRITE]
    """It accepts keys beside `version` at the top of .credentials.yaml."""
    finds_unexported_manifest: Annotated[bool, ">=0.1.5-rc.1"]
    """It finds a plugin's browser half even if the plugin's `exports` lack ./package.json."""
    has_ptc_preset: Annotated[bool, ">=0.1.2-0"]
    """Its preset `code` is called `ptc`."""
    reads_persona_prefix: Annotated[bool, ">=0.1.3-alpha.2"]


def abilities(version: str, measured: Mapping[str, bool]) -> Abilities:
    """Return the abilities as they were measured. The version decides those that were not."""
    values = {}
    for name, annotation in Abilities.__annotations__.items():
        _bool, versions = get_args(annotation)
        is_expected = ranges.satisfies(version, versions, prereleases=True)
        values[name] = measured.get(name, is_expected)
    return Abilities(**values)


def oldest_first(names: Iterable[str]) -> list[str]:
    return sorted(names, key=lambda name: ranges.parse_version(name) or ())


@memoised
def shipped_versions() -> list[str]:
    return oldest_first(filter(ranges.parse_version, os.listdir(SHIPPED)))


@memoised
def shipped(version: str) -> Table:
    """Each part of a shipped table is a file of its own."""
    parts = {file.stem: json.loads(file.read_bytes()) for file in (SHIPPED / version).glob("*.json")}
    return Table(version, **parts)


def _cached(version: str, fingerprint: str) -> Table | None:
    with suppress(KeyError):
        kept = cache.load(_KIND, f"{version} {fingerprint}")
        measured = Table(version, **kept["parts"])
        if not measured.unknown or time.time() - kept["time"] < _RETRY_AFTER_S:
            return measured
    return None


def _cached_builds() -> dict[str, str]:
    """Return, for each version, the fingerprint of the build that was last measured in full."""
    with suppress(KeyError):
        return dict(cache.load(_KIND, "index"))
    return {}


def remember(table: Table) -> None:
    """Store a table. Two processes may do this at once: each entry is replaced whole, and both measured the same."""
    fingerprint = table.summary["fingerprint"]
    cache.save(_KIND, f"{table.version} {fingerprint}", {"time": time.time(), "parts": table.parts()})
    if not table.unknown:
        cache.save(_KIND, "index", {**_cached_builds(), table.version: fingerprint})


def of_build(version: str, fingerprint: str) -> Table | None:
    """Return the table of exactly this build. The same version with other packages is another build."""
    if version in shipped_versions() and shipped(version).summary["fingerprint"] == fingerprint:
        return shipped(version)
    return _cached(version, fingerprint)


def of_version(version: str) -> Table | None:
    """Return the table for a version that is only named."""
    if version in shipped_versions():
        return shipped(version)
    return _cached(version, _cached_builds().get(version, ""))


def versions() -> list[str]:
    """Return every version that can be judged without being installed, oldest first."""
    measured = filter(of_version, _cached_builds())
    return oldest_first({*shipped_versions(), *measured})


def last_version_with(has: Callable[[Table], object]) -> str | None:
    """Return the newest known DSH that has a package, a name, a service or a page module."""
    for version in reversed(versions()):
        known = of_version(version)
        if known and has(known):
            return version
    return None


def nearest(version: str | None) -> Table:
    """Return the shipped table that stands in for a version: the neighbour that shares more of its abilities."""
    if version is None:
        return shipped(shipped_versions()[-1])
    earlier = []
    later = []
    for name in shipped_versions():
        if ranges.satisfies(version, f"<{name}", prereleases=True):
            later.append(name)
        else:
            earlier.append(name)
    own = abilities(version, {})._asdict()

    def count_shared(neighbour: str) -> int:
        theirs = abilities(neighbour, {})._asdict()
        return len(own.items() & theirs.items())

    return shipped(max(earlier[-1:] + later[:1], key=count_shared))


class StandIn(Table):
    """What the table of another version can tell. That is only which packages there are."""

    def __init__(self, other: Table) -> None:
        # In this version, a package may have any other file.
        packages = {name: [*subpaths, "*"] for name, subpaths in other.packages.items()}
        super().__init__(other.version, packages=packages)

    def has_package(self, name: str) -> bool | None:
        if name in self.packages:
            return True
        if name.startswith(SCOPE) or any(name in shipped(version).packages for version in shipped_versions()):
            return None
        return False

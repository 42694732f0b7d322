"""How a DSH behaves, by name. Rules ask for an ability, and never for a version."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeGuard

from dsh_pm.formats import ranges
from dsh_pm.system import context

PLATFORMS_FIELD = ("dsh", "bundle", "platforms")
_PLATFORMS = (
    "aix",
    "android",
    "cygwin",
    "darwin",
    "freebsd",
    "haiku",
    "linux",
    "netbsd",
    "openbsd",
    "sunos",
    "win32",
    "wsl",
)


@dataclass(frozen=True)
class Abilities:
    dies_on_faulty_row: bool
    """Otherwise it warns of a row that cannot load or start, and goes on."""
    dies_on_duplicate_id: bool
    """Otherwise the last row with that id wins."""
    dies_on_faulty_bundle: bool
    """Otherwise it skips a listed bundle that is missing or cannot be read."""
    dies_on_repeated_bundle: bool
    reads_patch_lists: bool
    """`dsh.bundle.patch` may be a list of files."""
    checks_version_ranges: bool
    """It skips a plugin whose peers exclude it, unless compatibility.json exempts the plugin."""
    reads_engines: bool
    """It also checks `engines.dsh`."""
    resolves_from_patch_file: bool
    """A row named `./x` is looked for beside its patch file, and not in the profile."""
    resolves_from_bundle: bool
    """A bundle's row may name one of that bundle's own dependencies."""
    shares_peers_with_links: bool
    """A linked plugin can import the host's packages that it declares as peers."""
    reads_platforms: bool
    """It skips a bundle whose `dsh.bundle.platforms` lacks this system."""
    validates_rows: bool
    """It rejects a row whose `disabled`, `group`, `inject` or `isolate` has the wrong type."""
    has_ctx_root: bool
    """Otherwise a plugin that reads `ctx.root` gets an exception."""
    rejects_tool_mode: bool
    """The row `tools` fails if its config has `mode` or `maxParallelSubCalls`."""
    reloads_bundles: bool
    """A running DSH notices a change to the list of bundles."""
    reloads_without_hmr_row: bool
    """A running DSH watches its patch files even while the row `hmr` is off."""
    moves_stray_credentials: bool
    """It accepts keys beside `version` at the top of .credentials.yaml."""
    finds_unexported_manifest: bool
    """It finds a plugin's browser half even if the plugin's `exports` lack ./package.json."""
    has_ptc_preset: bool
    """Its preset `code` is called `ptc`."""
    reads_persona_prefix: bool


_REWRITE = "0.1.7-alpha.1"
VERSIONS: Mapping[str, str] = {
    "dies_on_faulty_row": "<=0.1.5-rc.2",
    "dies_on_duplicate_id": f"<{_REWRITE}",
    "dies_on_faulty_bundle": f"<{_REWRITE}",
    "dies_on_repeated_bundle": f"<{_REWRITE}",
    "reads_patch_lists": f">={_REWRITE}",
    "checks_version_ranges": f">={_REWRITE}",
    "reads_engines": ">0.2.1-alpha.3",
    "resolves_from_patch_file": ">=0.1.2-0",
    "resolves_from_bundle": ">=0.1.5-rc.1",
    "shares_peers_with_links": f">={_REWRITE}",
    "reads_platforms": ">0.2.1-rc.2",
    "validates_rows": ">0.2.2-rc.3",
    "has_ctx_root": "<=0.2.2-rc.1",
    "rejects_tool_mode": ">0.2.1-rc.2",
    "reloads_bundles": f">={_REWRITE}",
    "reloads_without_hmr_row": f"<{_REWRITE}",
    "moves_stray_credentials": f">={_REWRITE}",
    "finds_unexported_manifest": ">=0.1.5-rc.1",
    "has_ptc_preset": ">=0.1.2-0",
    "reads_persona_prefix": ">=0.1.3-alpha.2",
}
"""The versions that have each ability. It decides only where there is no measurement."""

RETIRED_BUNDLES: Mapping[str, str] = {
    "@deepseek-ai/dsh-experimental-schedule-bundle": ">0.2.0-rc.2",
    "@deepseek-ai/dsh-experimental-agent-team-profile": ">0.2.1-rc.2",
}
"""The versions that take each bundle out of a profile. An installed DSH is asked instead."""


def of(version: str, measured: Mapping[str, bool]) -> Abilities:
    """Return the abilities as they were measured. The version decides those that were not."""
    values = {}
    for name, versions in VERSIONS.items():
        if name in measured:
            values[name] = measured[name]
        else:
            values[name] = ranges.satisfies(version, versions, prereleases=True)
    return Abilities(**values)


def are_platforms(value: object) -> TypeGuard[list[str]]:
    """Return whether DSH accepts the value as `dsh.bundle.platforms`."""
    return isinstance(value, list) and bool(value) and all(name in _PLATFORMS for name in value)


def is_this_platform(name: str) -> bool:
    if name != "wsl":
        # Python adds a version to some of Node's names, as in freebsd14.
        return sys.platform.startswith(name)
    if sys.platform != "linux":
        return False
    env = context.env()
    return bool(env.get("WSL_DISTRO_NAME") or env.get("WSL_INTEROP")) or "microsoft" in os.uname().release.lower()

"""What `scripts/record_hosts.py` saw in real hosts: ids, module names and services, but no config."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from dsh_pm.text import ranges
from dsh_pm.text.values import Value

FOLDER = Path(__file__).with_name("known")
OLDER, NEWER = "0.1.0-rc.8", "0.2.1-rc.2"
_NEWER_SINCE = "0.1.7-alpha.1"


@dataclass(frozen=True, eq=False)
class KnownHost:
    version: str
    templates: dict[str, list[str]]
    bundles: dict[str, list[Value]]
    packages: frozenset[str]
    needs: dict[str, list[str]]
    """For a row of the web profile, the rows whose services it waits for."""


@cache
def load(version: str) -> KnownHost:
    fields = json.loads((FOLDER / f"{version}.json").read_bytes())
    return KnownHost(version, fields["templates"], fields["bundles"], frozenset(fields["packages"]), fields["needs"])


def nearest(version: str | None) -> KnownHost:
    """The recorded host of the same generation; the newest if the version is unknown."""
    is_older = version is not None and ranges.satisfies(version, f"<{_NEWER_SINCE}", prereleases=True)
    return load(OLDER if is_older else NEWER)

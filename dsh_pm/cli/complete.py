"""What Tab offers. It reads a few files, and never starts DSH or pnpm or uses the network."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from dsh_pm.cli import completion
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import registry
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.edits import config_keys
from dsh_pm.host import find
from dsh_pm.profile import model
from dsh_pm.profile import servers as mcp_servers
from dsh_pm.profile.files import JsonFile
from dsh_pm.profile.layout import Layout, default_name, dsh_home, profile_names
from dsh_pm.profile.manifest import Manifest

Given = Mapping[str, Any]
"""The values that are typed so far."""


def _matching(names: Iterable[str], incomplete: str) -> list[str]:
    """A shell would split or expand a name with other characters."""
    return sorted({name for name in names if name.startswith(incomplete) and re.fullmatch(r"[\w@./~-]+", name)})


def _profile_name(given: Given) -> str:
    return given.get("profile") or default_name(os.environ)


def codes(given: Given, incomplete: str) -> list[str]:
    return _matching(registry.codes(), incomplete)


def shells(given: Given, incomplete: str) -> list[str]:
    return _matching(completion.SHELLS, incomplete)


def profiles(given: Given, incomplete: str) -> list[str]:
    return _matching(profile_names(dsh_home()), incomplete)


def plugins(given: Given, incomplete: str) -> list[str]:
    try:
        layout = Layout(dsh_home(), _profile_name(given))
    except Refusal:
        return []
    return _matching(Manifest(JsonFile.read(layout.manifest).fields).specs, incomplete)


def _profile(given: Given) -> "model.Profile":
    layout = Layout(dsh_home(), _profile_name(given))
    host = find.without_starting(given.get("dsh") or os.environ.get("DSHPM_DSH"), given.get("dsh_version"), layout.home)
    # For a suggestion, the keys of the nearest known version are good enough.
    return model.Profile.open(layout, replace(host, version=host.known.version))


def rows(given: Given, incomplete: str) -> list[str]:
    """The plugins, and once a letter is typed the rows too, of which DSH has over a hundred."""
    with suppress(Refusal, OSError):
        return _matching(config_keys.row_names(_profile(given)), incomplete) if incomplete else plugins(given, "")
    return []


def keys(given: Given, incomplete: str) -> list[str]:
    with suppress(Refusal, OSError):
        return _matching(config_keys.known_names(_profile(given), given.get("name") or ""), incomplete)
    return []


def servers(given: Given, incomplete: str) -> list[str]:
    with suppress(Refusal, OSError):
        return _matching(map(mcp_servers.server_name, mcp_servers.server_rows(_profile(given))), incomplete)
    return []


def presets(given: Given, incomplete: str) -> list[str]:
    folder = Layout(dsh_home(), "web").presets
    return _matching(os.listdir(folder) if folder.is_dir() else (), incomplete)

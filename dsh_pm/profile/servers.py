"""Finding the row of an MCP server by the server's name."""

from __future__ import annotations

from dsh_pm.formats.values import lookup
from dsh_pm.profile.compose import Row
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins

CLIENT = "@deepseek-ai/dsh-mcp-client"


def server_name(row: Row) -> str:
    """A row with no readable name is known by its id."""
    name = lookup(row.fields, ("config", "serverName"))
    return name if isinstance(name, str) and name else row.label


def server_rows(profile: Profile) -> list[Row]:
    """Those of bundles that are off come last."""
    dormant = [row for plugin in plugins(profile).values() for row in plugin.dormant_rows]
    return [row for row in (*profile.tree.rows, *dormant) if row.module == CLIENT]


def servers_by_name(profile: Profile) -> dict[str, Row]:
    """Of several rows with one name, the result has the one that runs."""
    loaded = set(profile.tree.rows)
    servers: dict[str, Row] = {}
    for row in sorted(server_rows(profile), key=lambda row: (row not in loaded, row.is_on is False)):
        servers.setdefault(server_name(row), row)
    return servers


def find_server(profile: Profile, name: str) -> Row | None:
    return servers_by_name(profile).get(name)

"""MCP servers: rows of DSH's MCP client, by the names of their servers."""

from dsh_pm import lazy

lazy.package(__name__)

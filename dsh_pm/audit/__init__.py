"""A static reading of a plugin, which never runs it."""

from dsh_pm import lazy

lazy.package(__name__)

"""Agent presets: their two forms, and adding, repairing and removing them."""

from dsh_pm import lazy

lazy.package(__name__)

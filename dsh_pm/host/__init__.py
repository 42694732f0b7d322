"""The DSH that will load a profile: where it is, what it ships, and how it behaves."""

from dsh_pm import lazy

lazy.package(__name__)

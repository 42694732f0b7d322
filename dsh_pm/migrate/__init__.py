"""migrate: from a profile that works on one DSH to one that works on another."""

from dsh_pm import lazy

lazy.package(__name__)

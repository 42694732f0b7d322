"""Lossless reading and editing of YAML, JSON and JavaScript text. Knows nothing of DSH."""

from dsh_pm import lazy

lazy.package(__name__)

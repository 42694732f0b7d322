"""The model of a profile: what its files say, and what DSH will make of them."""

from dsh_pm import lazy

lazy.package(__name__)

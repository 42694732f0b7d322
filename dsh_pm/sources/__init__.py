"""From what the user typed to a package that can be inspected in the cache."""

from dsh_pm import lazy

lazy.package(__name__)

"""One module for each family of commands. A docstring is its --help."""

from dsh_pm import lazy

lazy.package(__name__)

"""One module for each command, named after it. Its `main` is the command, and that docstring is its --help."""

from dsh_pm import lazy

lazy.package(__name__)

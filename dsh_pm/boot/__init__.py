"""Starting the real host on a scratch copy of a profile."""

from dsh_pm import lazy

lazy.package(__name__)

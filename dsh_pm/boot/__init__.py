"""Starting DSH, in a trial on a copy of a profile, or in the user's own home."""

from dsh_pm import lazy

lazy.package(__name__)

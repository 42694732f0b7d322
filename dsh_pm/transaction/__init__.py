"""The one transaction. It alone writes under DSH_HOME."""

from dsh_pm import lazy

lazy.package(__name__)

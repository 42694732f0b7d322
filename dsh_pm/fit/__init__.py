"""Does this package load on that DSH? One answer, for `info`, `lint` and `migrate`."""

from dsh_pm import lazy

lazy.package(__name__)

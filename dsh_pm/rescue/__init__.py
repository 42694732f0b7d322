"""rescue: from a profile that DSH cannot start to the nearest one that it can."""

from dsh_pm import lazy

lazy.package(__name__)

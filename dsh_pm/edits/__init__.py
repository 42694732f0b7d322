"""Each change is a function from a profile to the next profile. Nothing here writes."""

from dsh_pm import lazy

lazy.package(__name__)

"""The difference between a profile and the next: checked by the rules, and put into words."""

from dsh_pm import lazy

lazy.package(__name__)

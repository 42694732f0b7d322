"""What a row's config may hold: schemas, the check of values against them, and the home's settings."""

from dsh_pm import lazy

lazy.package(__name__)

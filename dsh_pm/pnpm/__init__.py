"""Finding pnpm, running it, and reading what it leaves behind."""

from dsh_pm import lazy

lazy.package(__name__)

"""The machine: its environment, files, child processes and dshpm's cache."""

from dsh_pm import lazy

lazy.package(__name__)

"""One function for each use case. It takes a Session and options, and returns an outcome; it never prints or asks."""

from dsh_pm import lazy

lazy.package(__name__)

"""What a plugin's code imports, exports, waits for and provides, read without running it."""

from dsh_pm import lazy

lazy.package(__name__)

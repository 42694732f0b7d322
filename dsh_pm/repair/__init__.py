"""Searching for a profile that works: `doctor --fix`, `rescue` and `migrate`."""

"""A static reading of a plugin, which never runs it."""

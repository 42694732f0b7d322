"""Applying a plan or putting all back, and the plans of `undo` and `restore`."""

"""Starting the real host on a scratch copy of a profile."""

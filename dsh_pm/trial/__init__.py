"""Starting DSH: in a trial on a copy, or on the real home."""

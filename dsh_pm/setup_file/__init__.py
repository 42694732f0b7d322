"""The set-up file: reading it, exporting a profile as one, and syncing a profile to one."""

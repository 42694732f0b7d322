"""The DSH that will load a profile: where it is, what it ships, and how it behaves."""

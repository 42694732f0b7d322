"""From what the user typed to a package that can be inspected in the cache."""

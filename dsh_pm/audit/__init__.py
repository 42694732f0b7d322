"""What a plugin does, and which DSH versions load it: `audit`, `info` and `lint`."""

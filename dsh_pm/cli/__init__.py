"""Arguments in, text or JSON out."""

import gc

from dsh_pm import lazy

# The process is short, and its many small objects form almost no cycles.
gc.set_threshold(200_000)
lazy.package(__name__)

"""Arguments in, text or JSON out."""

import gc

# The process is short, and its many small objects form almost no cycles. This comes before typer is imported.
gc.set_threshold(200_000)

"""The entry point. It loads nothing before it can handle Ctrl-C."""

import gc
import sys


def main() -> None:
    # The process is short, and its many small objects form almost no cycles.
    gc.set_threshold(200_000)
    try:
        from dsh_pm.cli import app

        status = app.run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    gc.freeze()  # Python would search all objects for cycles once more as it ends.
    sys.exit(status)

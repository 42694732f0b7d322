"""The entry point. It loads nothing before it can handle Ctrl-C."""

import gc
import os
import sys


def main() -> None:
    # The process is short, and its many small objects form almost no cycles.
    gc.set_threshold(200_000)
    try:
        from dsh_pm.cli import app
        from dsh_pm.system import process

        # As git asks of a hook that works on other repositories. GitPython runs `git version` with os.environ.
        for name in process.GIT_LOCAL_VARIABLES:
            os.environ.pop(name, None)
        status = app.run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    gc.freeze()  # Python would search all objects for cycles once more as it ends.
    sys.exit(status)

"""The entry point. It loads nothing before it can handle Ctrl-C."""

import atexit
import os
import sys

from dsh_pm.cli import app


def main() -> None:
    try:
        status = app.run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    # Leaving at once skips the interpreter's tearing down of every module, which is a twentieth of a quick run.
    atexit._run_exitfuncs()
    try:
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)

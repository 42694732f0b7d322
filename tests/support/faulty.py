"""Run dshpm with a fault at its Nth step: python faulty.py kill|fail|break|interrupt|copy N ARGUMENTS...

A step is any write, rename, link or deletion under DSH_HOME, or the start of pnpm. Python's audit hook sees them
all, so the product holds no hook for tests. N = 0 only counts, and prints the count last on stderr.
FAULTY_PATH names another place than DSH_HOME, with PID for the id of the process.
`break` fails that step and all later ones, as a broken disk would.
`copy` lets the command finish. Before each step it saves the home, as a kill would leave it, in `steps/` beside it.
"""

import atexit
import errno
import os
import shutil
import signal
import sys
from pathlib import Path

from dsh_pm.cli.main import main
from dsh_pm.system import filesystem

fault, wanted, count = sys.argv.pop(1), int(sys.argv.pop(1)), 0
home = os.environ.get("FAULTY_PATH", os.environ["DSH_HOME"]).replace("PID", str(os.getpid()))
CHANGES = {"os.rename", "os.remove", "os.link", "os.symlink", "shutil.rmtree"}


def is_in_home(path):
    return str(path).removeprefix("\\\\?\\").startswith(home)  # Long paths have this prefix on Windows.


def hook(event, arguments):
    global count
    if event == "open":
        is_step = (
            arguments[2] & (os.O_WRONLY | os.O_RDWR) and is_in_home(arguments[0]) and isinstance(arguments[1], str)
        )
    elif event == "subprocess.Popen":
        is_step = is_in_home(arguments[2])
    else:
        is_step = event in CHANGES and is_in_home(arguments[0])
        is_step = is_step and (event != "os.remove" or os.path.lexists(arguments[0]))
    if is_step and fault == "copy":
        saved = Path(home).parent / "steps" / str(count)
        if os.name == "nt":
            filesystem.copy(Path(home), saved)  # shutil would copy what lies behind a junction.
        else:
            shutil.copytree(home, saved, symlinks=True)
    if is_step and ((count := count + 1) == wanted or (fault == "break" and count > wanted)):
        if fault in ("fail", "break"):
            raise OSError(errno.EIO, "Injected failure", str(arguments[0]))
        if fault == "kill":
            os.kill(os.getpid(), 9)  # Windows has no SIGKILL, and ends the process at once with this status.
        signal.raise_signal(signal.SIGINT)


atexit.register(lambda: print(count, file=sys.stderr))
sys.addaudithook(hook)
main()

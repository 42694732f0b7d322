"""Install what the tests need into .venv and .tools, and run them. Arguments go to pytest."""

import sys

from environment import BIN, ROOT, install_dshpm, install_tools, run

install_dshpm("[dev,host]")
install_tools()
run(BIN / "python", "-m", "pytest", "--numprocesses=auto", "--dist=worksteal", *sys.argv[1:], cwd=ROOT)

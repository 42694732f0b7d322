"""Install dshpm into .venv, and add a real plugin to a throwaway DSH home in .demo."""

import os

from environment import BIN, REAL_PLUGIN, ROOT, install_dshpm, run

install_dshpm()
env = {**os.environ, "DSH_HOME": str(ROOT / ".demo")}
for arguments in (["add", REAL_PLUGIN.rpartition("@")[0]], ["list"]):
    print("\n$ dshpm", *arguments, flush=True)
    run(BIN / "dshpm", *arguments, env=env)
print(f"\ndshpm is {BIN / 'dshpm'}. Your own DSH home was not touched.")

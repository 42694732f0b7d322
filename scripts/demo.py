"""Install dshpm and DSH into .venv, and tell a short story in a throwaway DSH home in .demo."""

import os
import shutil
import subprocess
import sys

from environment import BIN, REAL_PLUGIN, ROOT, install_dshpm, newer_host, run

PLUGIN = REAL_PLUGIN.rpartition("@")[0]
HAND_EDIT = "- id: session-stats\n\tdisabled: true\n"


def set_up(env):
    """What happens only once, such as fetching pnpm and measuring DSH, is no part of the story."""
    done = subprocess.run([BIN / "dshpm", "add", PLUGIN, "--dry-run"], env=env, capture_output=True)
    if done.returncode:
        sys.exit("\n" + done.stderr.decode(errors="replace"))


def story(home, env):
    def dshpm(remark, *arguments):
        print(f"\n# {remark}\n$ dshpm", *arguments, flush=True)
        run(BIN / "dshpm", *arguments, env=env)

    dshpm("Add a real plugin.", "add", PLUGIN)
    dshpm("See a change before it happens.", "config", "set", "webserver", "port", "9000", "--dry-run")

    print("\n# An edit by hand leaves a tab in cordis.patch.yml, and DSH no longer starts.\n$ dsh web", flush=True)
    with open(home / "profiles/web/cordis.patch.yml", "a", encoding="utf-8") as patch:
        patch.write(HAND_EDIT)
    start = subprocess.run([newer_host(), "web", "--no-open", "--port", "0"], env=env, capture_output=True, timeout=120)
    lines = start.stderr.decode(errors="replace").splitlines()
    print(next((line for line in lines if line.startswith("Error")), "\n".join(lines)), flush=True)

    dshpm("Make it start again.", "rescue")
    dshpm("Take back the first change, and keep all that came after it.", "undo", "1")


def main():
    home = ROOT / ".demo/home"
    env = {name: value for name, value in os.environ.items() if name != "DSHPM_PROFILE"}
    env.update(DSH_HOME=str(home), DSHPM_DSH=str(newer_host()), DSH_TELEMETRY_DISABLED="1")
    print("Setting up dshpm and DSH in .venv; the first time takes a minute or two ...", end=" ", flush=True)
    install_dshpm("[host]")
    if home.exists():
        shutil.rmtree(home)
    set_up(env)
    print("done.")
    story(home, env)
    print(f"\ndshpm is {BIN / 'dshpm'}. Your own DSH home was not touched.")


if __name__ == "__main__":
    main()

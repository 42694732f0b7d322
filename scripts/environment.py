"""The checkout's own virtual environment and test tools, made on demand. Needs only Python, git, Node and npm."""

import json
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
SCRIPTS = "Scripts" if os.name == "nt" else "bin"
IS_WINE = os.name == "nt" and "WINEPREFIX" in os.environ
if IS_WINE:  # wine.py has made these.
    BIN = Path(sys.executable).parent
    TOOLS = Path("C:/tools")
else:
    BIN = ROOT / ".venv" / SCRIPTS
    TOOLS = ROOT / ".tools"

NPM_TOOLS = {
    "js-yaml": "4.3.3",
    "node": "24.24.0",
    "pnpm": "11.29.1",
    "semver": "7.8.6",
    "verdaccio": "6.10.4",
}
PNPM_12 = "pnpm@12.30.1"
OLDER_HOST = "0.1.0-rc.8"
OLDER_HOST_PINS = {  # It does not boot with later releases of these.
    "cordis": "4.0.1",
    "cosmokit": "1.8.2",
    "schemastery": "3.18.1",
    "cordis-plugin-group": "1.0.1",
    "cordis-plugin-hmr": "1.0.16",
    "cordis-plugin-include": "1.0.6",
    "cordis-plugin-loader": "1.0.2",
    "cordis-plugin-timer": "1.1.3",
}
MIDDLE_HOST = "deepseek-harness-runtime-bin==0.1.5rc1"
REAL_PLUGIN = "@icelily/dsh-gitbash-preset@0.1.2"
UV = "uv~=0.13.15"


def run(*command, **options):
    if status := subprocess.run([str(word) for word in command], **options).returncode:
        sys.exit(status)


def once(stamp, key, make):
    """Call `make`, unless the stamp says that it has already finished for this key."""
    if not (stamp.exists() and stamp.read_text(encoding="utf-8") == key):
        stamp.unlink(missing_ok=True)
        make()
        stamp.write_text(key, encoding="utf-8")


def install_dshpm(extras=""):
    def make():
        if not BIN.exists():
            venv.create(BIN.parent, with_pip=True)
        run(
            BIN / "python",
            "-m",
            "pip",
            "install",
            "--quiet",
            "--disable-pip-version-check",
            "--editable",
            f".{extras}",
            cwd=ROOT,
        )

    once(BIN.parent / f"installed{extras}", (ROOT / "pyproject.toml").read_text(encoding="utf-8"), make)


def install_uv():
    """Return the path of uv. Unlike pip, it can evaluate a dependency's markers for another system."""
    folder = TOOLS / "uv"

    def make():
        venv.create(folder, with_pip=True)
        run(folder / SCRIPTS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", UV)

    once(folder / "installed", UV, make)
    return folder / SCRIPTS / "uv"


def node():
    return TOOLS / "node_modules/node/bin" / ("node.exe" if os.name == "nt" else "node")


def pnpm(major):
    if major == 11:
        return next((TOOLS / "node_modules/.bin").glob("pnpm.cmd" if os.name == "nt" else "pnpm"))
    return next(path for path in sorted(TOOLS.glob("pnpm12/node_modules/@pnpm/exe.*/pnpm*")) if path.is_file())


def older_host():
    return TOOLS / "older-host/node_modules/@deepseek-ai/dsh/lib/bin.js"


def middle_host():
    """The program itself, since the launcher that pip writes would find the newer host's package."""
    programs = TOOLS.glob("middle-host/deepseek_harness_runtime/runtime/deepseek-harness-sdk-runtime-*")
    return min(programs, key=lambda path: len(path.name), default=TOOLS / "middle-host/not-installed")


def newer_host():
    return BIN / ("dsh.exe" if os.name == "nt" else "dsh")


def install_tools():
    def make():
        npm, host = shutil.which("npm"), TOOLS / "older-host"
        if not npm:
            sys.exit("The tests need Node.js and npm.")
        host.mkdir(parents=True, exist_ok=True)
        (TOOLS / "package.json").write_text(
            json.dumps({"dependencies": NPM_TOOLS, "allowScripts": {"node": True}}), encoding="utf-8"
        )
        run(npm, "install", "--no-audit", "--no-fund", "--loglevel=error", cwd=TOOLS)
        run(npm, "install", PNPM_12, "--prefix=pnpm12", "--ignore-scripts", "--no-audit", "--loglevel=error", cwd=TOOLS)
        run(npm, "pack", "--silent", REAL_PLUGIN, cwd=TOOLS)
        overrides = {f"@deepseek-ai/{name}": version for name, version in OLDER_HOST_PINS.items()}
        (host / "package.json").write_text(
            json.dumps({"dependencies": {"@deepseek-ai/dsh": OLDER_HOST}}), encoding="utf-8"
        )
        (host / "pnpm-workspace.yaml").write_text(
            json.dumps({"nodeLinker": "hoisted", "overrides": overrides}), encoding="utf-8"
        )
        run(pnpm(12), "install", "--ignore-scripts", "--no-frozen-lockfile", "--reporter=silent", cwd=host)

    def make_middle_host():
        target = ["--no-deps", "--upgrade", "--target", TOOLS / "middle-host"]
        run(BIN / "python", "-m", "pip", "install", "--quiet", *target, MIDDLE_HOST)

    once(TOOLS / "installed", json.dumps([NPM_TOOLS, PNPM_12, OLDER_HOST, OLDER_HOST_PINS, REAL_PLUGIN]), make)
    once(TOOLS / "middle-host/installed", MIDDLE_HOST, make_middle_host)

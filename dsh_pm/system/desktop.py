"""The Desktop app, which brings a DSH and a pnpm of its own, and owns the profile `desktop`."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from dsh_pm.system import context

if TYPE_CHECKING:
    import psutil

PROFILE = "desktop"
_NAME = "DeepSeek Harness"
_COMMAND_FOLDER = ("runtime", "cli", "bin")
_AS_NODE = "--expose-internals"


class App(NamedTuple):
    program: Path
    """Electron, which also serves as the app's Node."""
    resources: Path
    dsh: Path

    def pnpm(self) -> tuple[list[str], dict[str, str]] | None:
        """Return the command and the environment with which the app runs its pnpm."""
        runtime = self.resources / "runtime"
        script = runtime / "primary-runtime/dependencies/pnpm/bin/pnpm.mjs"
        if not (script.is_file() and self.program.is_file()):
            return None
        env = {
            "ELECTRON_RUN_AS_NODE": "1",
            "DSH_DESKTOP_NODE_EXECUTABLE": str(self.program),
            # Build scripts find `node` there.
            "PATH": os.pathsep.join([str(runtime / "bin"), context.env().get("PATH", os.defpath)]),
        }
        return [str(self.program), _AS_NODE, str(script)], env


def find() -> App | None:
    for resources in _places():
        commands = resources.joinpath(*_COMMAND_FOLDER)
        if resources.parent.name == "Contents" and (commands / "dsh").is_file():
            return App(resources.parent / "MacOS" / _NAME, resources, commands / "dsh")
        if (commands / "dsh.cmd").is_file():
            return App(resources.parent / f"{_NAME}.exe", resources, commands / "dsh.cmd")
    return None


def _places() -> Iterator[Path]:
    # The app can put its command on PATH, which also finds one that is installed in an unusual place.
    command = context.which("dsh")
    if command:
        folder = Path(command).resolve().parent
        if folder.parts[-3:] == _COMMAND_FOLDER:
            yield folder.parents[2]
    local = context.env().get("LOCALAPPDATA")
    if local:
        yield Path(local, "Programs", _NAME, "resources")
    for root in (context.user_home(), Path("/")):
        yield root / "Applications" / f"{_NAME}.app/Contents/Resources"


def running_pid(home: Path) -> int | None:
    """Return the id of the app's main process, if this user runs it on this home."""
    import psutil

    user = psutil.Process().username()
    for process in psutil.process_iter(["name", "cmdline", "username", "status"]):
        info = process.info
        words = info["cmdline"] or [info["name"] or ""]
        if os.path.basename(words[0]) not in (_NAME, f"{_NAME}.exe") or info["username"] != user:
            continue
        # The same program also runs the app's windows, its `dsh` command and its pnpm.
        is_helper = any(word == _AS_NODE or word.startswith("--type=") for word in words)
        if not is_helper and info["status"] != psutil.STATUS_ZOMBIE and _may_use(process, home):
            return process.pid
    return None


def _may_use(process: psutil.Process, home: Path) -> bool:
    import psutil

    with suppress(psutil.Error):
        chosen = process.environ().get("DSH_HOME")
        if chosen:
            return os.path.realpath(context.expand_user(chosen)) == os.path.realpath(home)
    return True

"""Looking for Git Bash where a preset's executor will look."""

from __future__ import annotations

import ntpath
import os
from collections.abc import Callable, Mapping

_FOLDERS = (("ProgramFiles", "Git"), ("ProgramFiles(x86)", "Git"), ("LOCALAPPDATA", r"Programs\Git"))
_WSL_FOLDERS = ("system32", "sysnative", "syswow64", "windowsapps")


def find(env: Mapping[str, str], exists: Callable[[str], bool] = os.path.lexists) -> str | None:
    """The first bash.exe that is not WSL's launcher; failing that, the launcher."""
    if (chosen := env.get("GIT_BASH")) and exists(chosen):
        return chosen
    candidates = [ntpath.join(env[root], folder, "bin", "bash.exe") for root, folder in _FOLDERS if env.get(root)]
    candidates += [ntpath.join(folder.strip('"'), "bash.exe") for folder in env.get("PATH", "").split(";") if folder]
    return min(filter(exists, candidates), key=is_wsl_launcher, default=None)


def is_wsl_launcher(path: str) -> bool:
    return ntpath.basename(ntpath.dirname(path)).lower() in _WSL_FOLDERS

"""GitPython, made to start git as dshpm starts every other program."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from dsh_pm.diagnostics import sources as codes
from dsh_pm.system import context, process


def _import_without_running_git() -> object:
    """As it is imported, GitPython runs `git version` with all of os.environ, and fails if that does."""
    settings = {"GIT_PYTHON_GIT_EXECUTABLE": os.path.join(os.path.dirname(__file__), "none")}
    settings["GIT_PYTHON_REFRESH"] = "quiet"
    previous = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        return importlib.import_module("git")
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(previous)


if TYPE_CHECKING:
    import git
else:
    git = _import_without_running_git()

_ENV = {
    "LANGUAGE": "C",
    "LC_ALL": "C",
    "GIT_LFS_SKIP_SMUDGE": "1",
    "GIT_HTTP_LOW_SPEED_LIMIT": "1",
    "GIT_HTTP_LOW_SPEED_TIME": "60",
}


class Failure(Exception):
    """Its text is the cause that git gave."""


class Git(git.Git):
    def __init__(self, folder: Path, env: Mapping[str, str] | None = None) -> None:
        super().__init__(folder)
        self.update_environment(**_ENV, **(env or {}))

    def execute(self, command: Sequence[str], **_: object) -> str:  # type: ignore[override]
        """GitPython's own adds all of os.environ, and has no way to leave out GIT_DIR."""
        if not (program := context.which("git")):
            raise codes.GIT_MISSING.refusal()
        status, output, errors = process.run([program, *command[1:]], Path(str(self.working_dir)), self.environment())
        if status:
            raise Failure(_cause(errors))
        return output.strip()


def _cause(errors: str) -> str:
    lines = [line.strip() for line in errors.splitlines() if line.strip()]
    end = next((index for index, line in enumerate(lines) if line.startswith(("fatal:", "error:"))), len(lines) - 1)
    # ssh and the server give the real reason on the line before git's own.
    return " ".join(lines[max(end - 1, 0) : end + 1])

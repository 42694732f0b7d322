"""What the caller of an operation handed in, for the code far below it that starts programs or reports progress.

It is a context variable, so that operations in different threads do not see each other's.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

T = TypeVar("T")

_IS_WINDOWS = os.name == "nt"
_WINDOWS_PROGRAMS = (".com", ".exe", ".bat", ".cmd")
"""PATHEXT also lists scripts, such as .js, which only Explorer and the shells can start."""
_current: ContextVar[Context] = ContextVar("context")


class Listener:
    """Hears what long work is doing. This one stays silent."""

    def step(self, text: str) -> AbstractContextManager[object]:
        """Report work that lasts as long as the block."""
        return nullcontext()

    def announce(self, text: str) -> None:
        """Report a line that stays on the screen."""

    def ran(self, command: str, seconds: float, status: int | None, output: str) -> None:
        """An outside command has ended. The status is None if dshpm stopped it."""


@dataclass(frozen=True)
class Context:
    env: Mapping[str, str]
    listener: Listener = field(default_factory=Listener)
    is_dry_run: bool = False
    """A dry run imports no plugin for its config schema, since that runs the plugin's code."""
    answers: dict[Hashable, Any] = field(default_factory=dict)


@contextmanager
def use(context: Context) -> Iterator[None]:
    token = _current.set(context)
    try:
        yield
    finally:
        _current.reset(token)


def env() -> Mapping[str, str]:
    return _current.get().env


def listener() -> Listener:
    return _current.get().listener


def is_dry_run() -> bool:
    return _current.get().is_dry_run


def once(key: Hashable, compute: Callable[[], T]) -> T:
    """Ask once in an operation. The rules run several times in a change, and mostly on the same code."""
    answers = _current.get().answers
    if key not in answers:
        answers[key] = compute()
    return cast(T, answers[key])


def which(program: str, path: str | None = None) -> str | None:
    """Find a program in the absolute folders of PATH, or of `path`. A name with a folder in it is taken as it is.

    shutil.which would look in the current folder too, which may be that of a plugin that is not trusted.
    """
    names = [program]
    if _IS_WINDOWS and not program.lower().endswith(_WINDOWS_PROGRAMS):
        names = [program + ending for ending in _WINDOWS_PROGRAMS]
    folders = [""] if os.path.dirname(program) else program_folders(path)
    for folder in folders:
        for name in names:
            file = os.path.join(folder, name)
            if os.path.isfile(file) and os.access(file, os.X_OK):
                return os.path.abspath(file)
    return None


def program_folders(path: str | None = None) -> list[str]:
    """Return the absolute folders of PATH, or of `path`. An empty entry would mean the current folder."""
    if path is None:
        path = env().get("PATH", os.defpath)
    if _IS_WINDOWS:
        path = path.replace('"', "")
    return [folder for folder in path.split(os.pathsep) if Path(folder).is_absolute()]


def user_home() -> Path:
    variable = "USERPROFILE" if os.name == "nt" else "HOME"
    return Path(env().get(variable) or Path.home())


def expand_user(path: str) -> str:
    if path == "~" or path.startswith(("~/", f"~{os.sep}")):
        return str(user_home()) + path.removeprefix("~")
    return os.path.expanduser(path)


def step(text: str) -> AbstractContextManager[object]:
    """Report work that lasts as long as the block."""
    return listener().step(text)


def announce(text: str) -> None:
    """Report a line that stays on the screen."""
    listener().announce(text)

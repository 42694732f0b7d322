"""All text leaves through here, so that nothing from a plugin can act as an escape or a workflow command."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, TextIO

from dsh_pm.cli import spinner
from dsh_pm.formats import secrets
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.language import _
from dsh_pm.system.context import Listener

if TYPE_CHECKING:
    from rich.status import Status

_CONTROL = "[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]"
_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}
_SPINNER_AFTER_S = 0.4


def prepare_streams() -> None:
    """A console that is not UTF-8 shows an escape for what it cannot spell, and does not end the command."""
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            reconfigure(errors="backslashreplace")


def arrow() -> str:
    """Other code pages lack it, or have a font that draws it two columns wide."""
    return "→" if (sys.stdout.encoding or "").lower().startswith("utf") else "->"


def in_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def harmless(text: str) -> str:
    text = text if text.replace("\n", "").isprintable() else re.sub(_CONTROL, lambda found: ascii(found[0])[1:-1], text)
    return re.sub(r"(?m)^(\s*):(?=:)|#(?=#\[)", r"\g<0> ", text) if in_github_actions() else text


def one_line(text: str) -> str:
    """A line break in a name from a plugin must not start a line that looks like dshpm's own."""
    return harmless(text.replace("\n", "\\n"))


def continued(text: str, margin: str = "  ") -> str:
    """Text that may have several lines. A bar marks each later one as a part of the first."""
    return text.replace("\n", f"\n{margin}| ")


def say(*parts: str | tuple[str, str], stream: TextIO | None = None) -> None:
    """Print one line. A part with a colour is a pair; "bold" and "dim" count as colours."""
    stream = stream or sys.stdout
    _spinner.stop()
    if stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        line = "".join(harmless(part) if isinstance(part, str) else _styled(*part) for part in parts)
    else:
        line = harmless("".join(part if isinstance(part, str) else part[0] for part in parts))
    print(line, file=stream, flush=True)


def _styled(text: str, colour: str) -> str:
    return f"\x1b[{_STYLES[colour]}m{harmless(text)}\x1b[0m" if colour else harmless(text)


def write_utf8(text: str) -> None:
    """For output that is a file's content, whatever the console's code page."""
    _spinner.stop()
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode("utf-8", "backslashreplace"))
    sys.stdout.buffer.flush()


def can_ask() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()


def confirm(text: str, question: str) -> bool:
    heading, newline, details = replace_in_text(text).partition("\n")
    say((heading, "bold"), continued(newline + details), stream=sys.stderr)
    while True:
        print(f"{question} [y/N]: ", end="", file=sys.stderr, flush=True)
        if not (line := sys.stdin.readline()):
            raise KeyboardInterrupt  # Ctrl-D
        if (answer := line.strip().lower()) in ("y", "yes", "n", "no", ""):
            return answer.startswith("y")
        say(_("Answer y or n."), stream=sys.stderr)


class _Spinner:
    """It appears only once a step has lasted, so that quick commands never load rich."""

    def __init__(self) -> None:
        self.steps: list[str] = []
        self.status: Status | None = None
        self.guard = threading.RLock()

    def show(self) -> None:
        with self.guard:
            self.stop()
            if self.steps:
                self.status = spinner.start(self.steps[-1])

    def stop(self) -> None:
        with self.guard:
            if self.status:
                self.status.stop()
            self.status = None


_spinner = _Spinner()


@contextmanager
def _step(text: str) -> Iterator[None]:
    """A spinner on a terminal, and a plain line in a log."""
    text = one_line(replace_in_text(text))
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        sys.stderr.write(f"{text}\n")
        yield
        return
    _spinner.steps.append(text)
    timer = threading.Timer(_SPINNER_AFTER_S, _spinner.show)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        with _spinner.guard:
            _spinner.steps.remove(text)
            _spinner.stop()


class Progress(Listener):
    """Progress goes to stderr."""

    def __init__(self, quiet: bool, verbose: bool) -> None:
        self.quiet, self.verbose = quiet, verbose

    def step(self, text: str) -> AbstractContextManager[object]:
        return nullcontext() if self.quiet else _step(text)

    def announce(self, text: str) -> None:
        if not self.quiet:
            say(continued(replace_in_text(text)), stream=sys.stderr)

    def ran(self, command: str, seconds: float, status: int | None, output: str) -> None:
        if self.verbose:
            ending = _("stopped after {seconds:.2f} s") if status is None else _("exit {status} after {seconds:.2f} s")
            heading = f"$ {one_line(replace_in_text(command))}  ({ending.format(status=status, seconds=seconds)})"
            text = secrets.replace_in_file(output.rstrip(), lambda _secret: secrets.MASK, is_code=True)
            say((heading, "dim"), continued(f"\n{replace_in_text(text)}") if text else "", stream=sys.stderr)

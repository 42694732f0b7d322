"""What dshpm has to say about a profile or a request, and the exception that carries it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from dsh_pm.dataclasses import dataclass, replace
from dsh_pm.language import _
from dsh_pm.lazy import difflib


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


class Place(NamedTuple):
    file: Path | str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else str(self.file)


@dataclass(frozen=True)
class Finding:
    """An error, a warning or a note."""

    code: str
    message: str
    hint: str = ""
    at: Place | None = None
    see: Place | None = None
    plugin: str | None = None
    subject: str | None = None
    """The row, preset or file that is meant, where the plugin alone does not say."""
    severity: Severity = Severity.ERROR
    absent: Path | None = None
    """The file that is missing, if that is the fault."""

    @property
    def key(self) -> str:
        """Names the same fault before and after a change, which may move its lines."""
        return f"{self.code} {self.plugin or ''} {self.subject or ''}"

    @property
    def is_error(self) -> bool:
        return self.severity is Severity.ERROR

    def as_error(self) -> Finding:
        return replace(self, severity=Severity.ERROR)

    def as_warning(self) -> Finding:
        return replace(self, severity=Severity.WARNING)

    def rewritten(self, text: Callable[[str], str], path: Callable[[str], str] | None = None) -> Finding:
        """With `text` applied to its message and hint, and `path`, or else `text`, to the files that it names."""
        at, see = (place and Place((path or text)(str(place.file)), place.line) for place in (self.at, self.see))
        return replace(self, message=text(self.message), hint=text(self.hint), at=at, see=see)


class Refusal(Exception):
    """The command cannot go on. The findings say why, and what to do next."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__("; ".join(finding.message for finding in findings))
        self.findings = findings


def suggest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str:
    """Return "Did you mean ...? " for a near miss, or nothing."""
    known = sorted(set(choices))
    close = difflib.get_close_matches(word, known, 1, cutoff) or [c for c in known if len(word) > 2 and word in c]
    return _("Did you mean '{name}'? ").format(name=close[0]) if close else ""


def first_few(names: Sequence[str], most: int) -> str:
    """As in "a, b (+3)"."""
    return ", ".join(names[:most]) + (f" (+{len(names) - most})" if names[most:] else "")

"""Reading what a host printed at its start."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from dsh_pm.trial.sandbox import Start, time_limit

_ENTRY = r"(?P<row>\S+) \((?P<module>[^\s()]+)\): "
_HEADING = r"(\d+) entr(?:y|ies) did not activate"
# A syntax error comes after its file, its line of source, and a pointer.
_LISTED = rf"(?m)^{_ENTRY}(?:failed to import: .*:\d+\n(?:.*\n){{1,3}}(?=\w*Error))?(?P<cause>.+)$"
_LINES = (
    r'(?m)^dsh: skipping profile bundle "(?P<module>[^"]+)": (?P<cause>.+)$',
    r'(?m)^dsh: disabling profile plugin row "(?P<row>[^"]+)": (?P<cause>.+)$',
    r"(?m)^  (?P<row>\S+)(?: \(required\))?\n    Package: (?P<module>\S+)\n    (?P<cause>.+)$",
    # Older hosts nest these, and the innermost names the row.
    rf"(?m)^.*failed to \w+ loader entry {_ENTRY}(?P<cause>(?!failed to \w+ loader entry).+)$",
    r"(?m)^(?P<module>[@\w./:-]+): (?P<cause>pending \(waiting for .+)$",
)


class Complaint(NamedTuple):
    row: str
    module: str
    cause: str

    @property
    def is_waiting(self) -> bool:
        return self.cause.startswith("pending (")

    @property
    def key(self) -> str:
        return self.row or self.module or self.cause


def read(start: Start) -> list[Complaint]:
    found: dict[str, Complaint] = {}
    for match in _matches(start.output.replace("\r\n", "\n")):
        fields = {"row": "", "module": "", **match.groupdict()}
        complaint = Complaint(fields["row"], fields["module"], fields["cause"].strip()[:400])
        if complaint.module != "cordis:include":
            found.setdefault(complaint.key, complaint)
    return list(found.values())


def _matches(output: str) -> Iterator[re.Match[str]]:
    # Away from the host's heading, a line of that shape is a plugin's own log.
    for heading in re.finditer(_HEADING, output):
        yield from islice(re.finditer(_LISTED, output[heading.end() :]), int(heading[1]))
    for pattern in _LINES:
        yield from re.finditer(pattern, output)


def last_words(start: Start) -> Complaint:
    """For a start that failed without naming a row."""
    if start.timed_out:
        return Complaint("", "", f"it was neither up nor dead after {time_limit():g} s")
    lines = [line.strip() for line in start.output.splitlines() if line.strip() and not line.startswith("    at ")]
    causes = [line for line in lines if re.match(r"\w*(Error|Exception)\b|dsh: (?!warning)", line)]
    return Complaint("", "", (causes[0] if causes else lines[-1] if lines else "it ended without a word")[:400])

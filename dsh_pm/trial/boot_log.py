"""Read the faults of a start from what DSH printed."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable, Iterator
from enum import Enum, auto
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

from dsh_pm.language import _
from dsh_pm.trial.start import Start

_MAX_READ = 8000
# A path may hold spaces and brackets, and the id of a row may hold spaces.
_ENTRY = r"(?P<row>\S+(?: \S+)*?) \((?P<module>[^\s()]+|(?:file:|[A-Za-z]:)?[./\\].*?)\): "
_LISTED = re.compile(rf"(?m)^{_ENTRY}")
_HEADING = re.compile(r"warning: (\d+) entr(?:y|ies) did not activate")
_SKIPPED = (
    re.compile(r'(?m)^dsh: skipping profile bundle "(?P<module>[^"]+)": (?P<cause>.+)$'),
    re.compile(r'(?m)^dsh: disabling profile plugin row "(?P<row>[^"]+)": (?P<cause>.+)$'),
)
# The report of a host that dies only for a required row.
_FAILED = re.compile(r"(?m)^  (?P<row>\S.*?)(?P<required> \(required\))?\n    Package: (?P<module>.+)\n")
_WAITING = re.compile(r"(?m)^  (?P<row>\S.*?)(?P<required> \(required\))?  +(?P<services>\S.*)$")
# Older hosts die for any row. They nest these, and the innermost names the row.
_NESTED = re.compile(rf"failed to \w+ loader entry (?>{_ENTRY})(?!failed to \w+ loader entry|loader entries failed)")
_PENDING = re.compile(r"(?m)^(?P<module>[@\w./:-]+): (?P<cause>pending \(waiting for .+)$")
_FATAL = re.compile(r"(?m)^dsh: (?!warning|skipping|disabling)")
_ERROR = re.compile(r"(?m)^(?=\w*(?:Error|Exception)\b|error: |FATAL ERROR)")
# A syntax error comes after its file, its line of source, and a pointer.
_EXCERPT = re.compile(r"(?P<place>\S[^\n]*:\d+)\n(?:.*\n){1,3}(?=\w*Error)")
_ENDS_A_CAUSE = re.compile(
    r"\s*(?:$|at |\[cause\]|\[errors\]|\w*Error\b|dsh: |\S.*:\d+$|[\]}],?$)"
    r"|\S+ \([^\s()]+\): |  [^\s-]+(?: \(required\))?$"  # The next row of a report.
)
_PACKAGE_IN_STACK = re.compile(r"profiles[/\\][^/\\\n]+[/\\]node_modules[/\\]((?:@[\w.-]+[/\\])?\w[\w.-]*)[/\\]")
_CLASH = re.compile("(?i)already|has been registered|duplicate|conflict|EADDRINUSE")
_NUMBER = re.compile(r"\d{4,}|\d\d:\d\d:[\d.]+")


class Kind(Enum):
    FAILED = auto()
    WAITING = auto()
    SKIPPED = auto()
    STOPPED = auto()
    """One of DSH's own rows does not run, and DSH said nothing."""
    CRASHED = auto()
    HUNG = auto()


class Doubt(NamedTuple):
    """Why a fault may come from the way in which dshpm started DSH."""

    reason: str
    suspect: str | None = None
    """The plugin or row that must be off before the rest can be judged."""


class Fault(NamedTuple):
    kind: Kind
    row: str
    module: str
    cause: str
    is_fatal: bool = False
    doubt: Doubt | None = None
    """With a doubt, the fault proves nothing, and blames nobody."""
    is_real: bool = False
    """Whether a real start showed it, and not a trial."""
    opened: tuple[Path, ...] = ()
    """The conversations and records that DSH opened in a real start, in order."""
    services: tuple[str, ...] = ()
    """The services that a waiting row lacks."""

    @property
    def key(self) -> str:
        return self.row or self.module or self.cause

    @property
    def is_waiting(self) -> bool:
        return self.kind is Kind.WAITING

    @property
    def is_clash(self) -> bool:
        return self.kind in (Kind.FAILED, Kind.CRASHED) and bool(_CLASH.search(self.cause))

    def resembles(self, other: Fault) -> bool:
        """Whether another start shows a fault of this kind in the same row, or in none that it names."""
        if self.kind is not other.kind:
            return False
        is_named = self.row or self.module or other.row or other.module
        return self.key == other.key or not is_named or self._may_turn_into(other)

    def is_same(self, other: Fault) -> bool:
        """Like `resembles`, but the cause must be the same too, apart from numbers such as ports and times."""
        if not self.resembles(other):
            return False
        return self._may_turn_into(other) or _NUMBER.sub("", self.cause) == _NUMBER.sub("", other.cause)

    def _may_turn_into(self, other: Fault) -> bool:
        """A hang names whatever is still loading, and either side of a clash may be the one that fails."""
        return self.kind is Kind.HUNG or (self.is_clash and other.is_clash)


def is_up(faults: Iterable[Fault]) -> bool:
    """Whether DSH came up with these faults."""
    return not any(fault.is_fatal for fault in faults)


def certain(faults: Iterable[Fault]) -> list[Fault]:
    return [fault for fault in faults if not fault.doubt]


def read(start: Start, row_ids: Container[str] = ()) -> list[Fault]:
    """Return the faults. What ended DSH comes first, and a row that failed comes before one that only waits."""
    warnings = list(_warned_rows(start.output, row_ids))
    faults = list(_warnings(start.output, warnings))
    if not start.is_up:
        faults += _fatal_report(start.output)
    for row, module, services in start.waiting:
        if services:
            faults.append(_waits(row, module, ", ".join(services), is_fatal=True))
    if not start.is_up and is_up(faults):
        faults += _unnamed_failure(start, warnings)

    faults.sort(key=lambda fault: (not fault.is_fatal, fault.is_waiting, fault.kind is Kind.SKIPPED))
    unique: dict[str, Fault] = {}
    for fault in faults:
        unique.setdefault(fault.key, fault)
    return list(unique.values())


def _warned_rows(output: str, row_ids: Container[str]) -> Iterator[re.Match[str]]:
    # Away from the host's heading, a line of that shape is a plugin's own log.
    for heading in _HEADING.finditer(output):
        lines = _LISTED.finditer(output, heading.end())
        # Any other line that begins with several words is a part of an error's message.
        entries = (line for line in lines if " " not in line["row"] or line["row"] in row_ids)
        yield from islice(entries, int(heading[1]))


def _warnings(output: str, warned_rows: list[re.Match[str]]) -> Iterator[Fault]:
    ends = [entry.start() for entry in warned_rows[1:]]
    for entry, end in zip_longest(warned_rows, ends):
        text = output[entry.end() : end]
        if text.startswith("pending ("):
            # It has no stack, so the next line may be any plugin's log.
            cause = text.partition("\n")[0]
            yield Fault(Kind.WAITING, entry["row"], entry["module"], cause, services=_service_names(cause))
        else:
            yield Fault(Kind.FAILED, entry["row"], entry["module"], _cause(text, 0))
    for pattern in _SKIPPED:
        for line in pattern.finditer(output):
            fields = line.groupdict()
            yield Fault(Kind.SKIPPED, fields.get("row", ""), fields.get("module", ""), _first_words(line["cause"]))


def _fatal_report(output: str) -> Iterator[Fault]:
    for entry in _FAILED.finditer(output):
        if entry["module"] != "cordis:include":
            cause = _cause(output, entry.end())
            yield Fault(Kind.FAILED, entry["row"], entry["module"], cause, bool(entry["required"]))
    after_heading = output.partition("Missing services\n")[2]
    waiting_rows = after_heading.partition("\n\n")[0]
    for entry in _WAITING.finditer(waiting_rows):
        yield _waits(entry["row"], "", entry["services"], bool(entry["required"]))
    for entry in _NESTED.finditer(output):
        if entry["module"] != "cordis:include":
            yield Fault(Kind.FAILED, entry["row"], entry["module"], _cause(output, entry.end()), True)
    for entry in _PENDING.finditer(output):
        cause = entry["cause"]
        yield Fault(Kind.WAITING, "", entry["module"], cause, is_fatal=True, services=_service_names(cause))


def _waits(row: str, module: str, services: str, is_fatal: bool) -> Fault:
    cause = _("it waits for a service that no row provides: {services}").format(services=services)
    return Fault(Kind.WAITING, row, module, cause, is_fatal, services=_service_names(services))


def _service_names(printed: str) -> tuple[str, ...]:
    """Return the names at the end of what DSH printed, as in `pending (waiting for services: a, b)`."""
    names = printed.rpartition(": ")[2]
    return tuple(re.findall(r"[\w.-]+", names))


def _unnamed_failure(start: Start, warnings: list[re.Match[str]]) -> list[Fault]:
    """Return the faults of a start that failed without naming a row."""
    if start.timed_out_after is None:
        return [_crash(start, warnings)]
    cause = _("DSH had not finished starting after {seconds:g} s").format(seconds=start.timed_out_after)
    loading = start.loading or {"": ""}
    return [Fault(Kind.HUNG, row, module, cause, is_fatal=True) for row, module in loading.items()]


def _crash(start: Start, warnings: list[re.Match[str]]) -> Fault:
    output = start.output
    if warnings:
        # What DSH only warned of did not end it.
        output = output[warnings[-1].end() :].partition("\n    at ")[2]

    headline = _FATAL.search(output) or _ERROR.search(output)
    if not headline:
        cause = _("DSH ended by itself, with exit code {status}").format(status=start.status)
        lines = output.strip().splitlines()
        if lines and not warnings and not lines[-1].startswith("dsh: "):
            cause = _("{cause}; the last line that it printed: {line}").format(cause=cause, line=lines[-1])
        return Fault(Kind.CRASHED, "", "", _first_words(cause), is_fatal=True)

    frames = re.findall(r"(?m)^\s+at .*", output[headline.start() :])
    in_stack = _PACKAGE_IN_STACK.search("\n".join(frames))
    package = in_stack[1].replace("\\", "/") if in_stack else ""
    return Fault(Kind.CRASHED, "", package, _cause(output, headline.end()), is_fatal=True)


def _cause(output: str, start: int) -> str:
    """Return all the lines of an error's message as one, without its stack."""
    text = _first_words(output, start).lstrip()
    parts = []
    excerpt = _EXCERPT.match(text)
    if excerpt:
        parts.append(f"{excerpt['place']}:")
        text = text[excerpt.end() :]
    first, *others = text.split("\n")
    parts.append(first.strip())
    for line in others:
        if _ENDS_A_CAUSE.match(line):
            break
        parts.append(line.strip())
    return " ".join(parts)


def _first_words(text: str, start: int = 0) -> str:
    """Return as much as is read of a cause. It is not masked yet, and half of a secret would not be recognised."""
    end = start + _MAX_READ
    if end >= len(text):
        return text[start:]
    last_space = max(text.rfind(" ", start, end), text.rfind("\n", start, end))
    if last_space > start:
        end = last_space
    return text[start:end]

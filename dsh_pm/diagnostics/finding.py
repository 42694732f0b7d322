"""What dshpm has to say about a profile or a request, and the exception that carries it."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from dsh_pm.formats.values import KeyPath
from dsh_pm.language import _

PROFILE_COMMANDS = (
    *("add", "audit", "bisect", "config", "disable", "doctor", "enable", "export", "history", "list", "mcp"),
    *("migrate", "preset", "remove", "rescue", "restore", "show", "sync", "try", "undo", "update"),
)
"""The commands that work on one profile, and so need -p to reach any but the default one."""
_COMMAND_NAMES = "|".join([*PROFILE_COMMANDS, "cache", "explain", "info", "lint", "profile", "search"])
_COMMAND = rf"dshpm (?:{_COMMAND_NAMES})\b(?: (?:[-./@:=_A-Za-z0-9]|\{{\w+\}})+(?<![.:]))*"
"""A command in a template. It ends at a quote, at punctuation, or at the end of the text."""


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


ERROR = Severity.ERROR
WARNING = Severity.WARNING
INFO = Severity.INFO


def error_if(is_certain: object) -> Severity:
    """A certain fault is an error, and a likely one a warning."""
    return ERROR if is_certain else WARNING


class Place(NamedTuple):
    file: Path | str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else str(self.file)


def quoted(word: str, is_windows: bool = os.name == "nt") -> str:
    """Return the word as it must be typed in sh, or on Windows in both cmd.exe and PowerShell."""
    # PowerShell reads a lone @name as a variable, and leaves @scope/name alone.
    plain = r"(?:@[\w.-]+/)?[\w./:=+-][\w./:=+@-]*"
    if re.fullmatch(plain, word):
        return word
    if not is_windows:
        if re.search(r'["$`\\!]', word):
            return shlex.quote(word)
        # Double quotes are easier to read, since a hint has single ones around the whole command.
        return f'"{word}"'
    if re.fullmatch(plain, word.replace("\\", "/")):
        return word
    if re.search('["$`“”]', word):
        # No spelling suits both shells. PowerShell is the one that would run a part of the word.
        return "'" + re.sub("['‘’]", r"\g<0>\g<0>", word) + "'"
    # A backslash before the closing quote would escape it.
    return '"' + re.sub(r"\\+$", r"\g<0>\g<0>", word) + '"'


class Command(NamedTuple):
    """A dshpm command for the user to type."""

    words: tuple[str, ...]

    def for_profile(self, name: str) -> Command:
        """Return the command with -p, if it takes that option and does not name a profile yet."""
        end = self.words.index("--") if "--" in self.words else len(self.words)
        own = self.words[:end]
        if own[0] not in PROFILE_COMMANDS or "-p" in own or "--all" in own:
            return self
        return Command((*own, "-p", name, *self.words[end:]))

    def __str__(self) -> str:
        return " ".join(["dshpm", *map(quoted, self.words)])


class Hint(str):
    """Advice as text, which keeps the commands in it as data."""

    parts: tuple[str | Command, ...] = ()

    @classmethod
    def of(cls, parts: Sequence[str | Command]) -> Hint:
        hint = cls("".join(map(str, parts)))
        hint.parts = tuple(parts)
        return hint


def format_hint(template: str, /, **values: object) -> Hint:
    """Fill in a template. A value inside a command is one word of it, and a hint or command stays data."""
    nested: dict[str, Sequence[str | Command]] = {}
    for name, value in values.items():
        if isinstance(value, Hint):
            nested["{" + name + "}"] = value.parts
        elif isinstance(value, Command):
            nested["{" + name + "}"] = [value]
    separators = "|".join([_COMMAND, *map(re.escape, nested)])
    parts: list[str | Command] = []
    for index, piece in enumerate(re.split(f"({separators})", template)):
        if piece in nested:
            parts.extend(nested[piece])
        elif index % 2:  # Every second piece is a separator.
            words = [word.format_map(values) for word in piece.split()[1:]]
            parts.append(Command(tuple(words)))
        else:
            parts.append(piece.format_map(values))
    return Hint.of(parts)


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
    """It tells apart two findings with one code and plugin. Code that needs the row or the preset has its own field."""
    severity: Severity = Severity.ERROR
    absent: Path | None = None
    """The file that is missing, if that is the fault."""
    row: str | None = None
    """The id of the row that the finding is about, or its module if it has no id."""
    config_path: KeyPath | None = None
    """The key in that row's config, if the finding is about one."""
    preset: str | None = None
    """The id of the preset that the finding is about."""
    host_package: str | None = None
    """The package of DSH's own of which the profile has a second copy."""
    unchecked: str | None = None
    """The plugin or row that could not be checked, if the only reason is that no DSH is installed."""
    is_awaited: bool = False
    """It notes an unchecked config that the real run will be able to check."""
    cause: str = ""
    """Why a repair switched the plugin off, if that is what the finding says."""

    @property
    def key(self) -> str:
        """The key names the same fault before and after a change, which may move its lines."""
        return f"{self.code} {self.plugin or ''} {self.subject or ''}"

    @property
    def is_error(self) -> bool:
        return self.severity is Severity.ERROR

    def as_error(self) -> Finding:
        return replace(self, severity=Severity.ERROR)

    def as_warning(self) -> Finding:
        return replace(self, severity=Severity.WARNING)

    def rewritten(self, text: Callable[[str], str], path: Callable[[str], str] | None = None) -> Finding:
        """Apply `text` to the message and the hint, and `path`, or else `text`, to the files that the finding names."""
        path = path or text
        at = self.at and Place(path(str(self.at.file)), self.at.line)
        see = self.see and Place(path(str(self.see.file)), self.see.line)
        hint = self._map_hint(text, lambda command: Command(tuple(map(text, command.words))))
        return replace(self, message=text(self.message), hint=hint, at=at, see=see, cause=text(self.cause))

    def for_profile(self, name: str) -> Finding:
        """Return the finding with commands that reach this profile. As declared, they reach the default one."""
        return replace(self, hint=self._map_hint(str, lambda command: command.for_profile(name)))

    def _map_hint(self, on_text: Callable[[str], str], on_command: Callable[[Command], Command]) -> Hint:
        parts: list[str | Command] = []
        for part in self._hint_parts:
            if isinstance(part, Command):
                parts.append(on_command(part))
            else:
                parts.append(on_text(part))
        return Hint.of(parts)

    @property
    def _hint_parts(self) -> tuple[str | Command, ...]:
        return self.hint.parts if isinstance(self.hint, Hint) else (self.hint,)

    @property
    def commands(self) -> list[Command]:
        """The commands that the hint names."""
        return [part for part in self._hint_parts if isinstance(part, Command)]


class Refusal(Exception):
    """The command cannot go on. The findings say why, and what to do next."""

    def __init__(self, *findings: Finding) -> None:
        super().__init__("; ".join(finding.message for finding in findings))
        self.findings = findings


def suggest(word: str, choices: Iterable[str], cutoff: float = 0.7) -> str:
    """Return "Did you mean ...? " for a near miss, or nothing."""
    import difflib

    known = sorted(set(choices))
    close = difflib.get_close_matches(word, known, 1, cutoff)
    if not close and len(word) > 2:
        close = [choice for choice in known if word in choice]
    if not close:
        return ""
    return _("Did you mean '{name}'? ").format(name=close[0])


def first_few(names: Sequence[str], most: int) -> str:
    """List the first names and count the rest, as in "a, b (+3)"."""
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" (+{len(names) - most})"
    return text


@dataclass(frozen=True)
class Diagnostic:
    """A code, and one way to word it. The message and the hint are templates for `str.format`.

    A hint spells a command out, as in "Run 'dshpm enable {row}'." Quotes and -p are added when it is printed.
    """

    code: str
    severity: Severity
    message: str
    hint: str
    explanation: str
    """What the code means and how to fix it, for `dshpm explain` and the manual."""
    is_variant: bool = False

    def variant(self, message: str, hint: str = "", severity: Severity | None = None) -> Diagnostic:
        """Return another message for the same code."""
        return replace(self, message=message, hint=hint, severity=severity or self.severity, is_variant=True)

    def __call__(
        self,
        *,
        at: Place | None = None,
        see: Place | None = None,
        plugin: str | None = None,
        subject: str | None = None,
        row: str | None = None,
        config_path: KeyPath | None = None,
        preset: str | None = None,
        severity: Severity | None = None,
        **values: object,
    ) -> Finding:
        """The templates can also use `{plugin}`, `{subject}`, `{row}` and `{preset}`."""
        subject = subject or preset
        values.update(plugin=plugin, subject=subject, row=row, preset=preset)
        message = _(self.message).format_map(values)
        hint = format_hint(_(self.hint), **values) if self.hint else ""
        severity = severity or self.severity
        return Finding(
            self.code,
            message,
            hint,
            at,
            see,
            plugin,
            subject,
            severity,
            row=row,
            config_path=config_path,
            preset=preset,
        )

    def refusal(self, **values: Any) -> Refusal:
        """Take what a call takes, and return the finding as an error to raise."""
        return Refusal(self(severity=ERROR, **values))

    def matches(self, finding: Finding) -> bool:
        return finding.code == self.code

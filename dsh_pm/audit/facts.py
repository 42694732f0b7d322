"""What a reading of a plugin's code can find."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import StrEnum
from itertools import pairwise
from typing import NamedTuple

from dsh_pm.language import _


class Kind(StrEnum):
    CAPABILITY = "capability"
    RUNTIME = "runtime"
    DOMAIN = "domain"
    CLAIM = "claim"
    """A name or a port that only one plugin can have."""
    COMPUTED = "computed"
    """A claim whose name the code does not spell out."""
    LOADS = "loads"
    """A relative path that is loaded as code, whatever its name says."""
    DANGER = "danger"
    ADMIN = "admin"


class Fact(NamedTuple):
    kind: Kind
    value: str
    line: int


RUNTIMES = {
    "Python": ("python3", "python", "py", "pip", "pip3"),
    "uv": ("uv", "uvx"),
    "Docker": ("docker", "docker-compose"),
    "Electron": ("electron",),
}
GIT_BASH = "Git Bash"
DOWNLOAD_AND_RUN = "downloads code and runs it"

_PIPED = re.compile(
    r"(?i)\b(?:curl|wget|iwr|irm|invoke-(?:webrequest|restmethod))\b[^|\n]{0,500}\|\s*(?:sudo\s+(?:-\S+\s+)*)?"
    r"(?:/[\w/]*/)?(?:env\s+)?(?:(?:ba|z|da)?sh|iex|invoke-expression|node(?! -[ep]\b)|python3?)\b"
    r"(?!\s+(?:-[mc]\b|[^\s>&-]\S*\.\w))"  # With a program of its own, it takes the download as data.
    r"|\bnode\s+(?:-[ep]|--eval)\s.{0,200}\bfetch\(.{0,500}\beval\b"
    r"|\b(?:iex|invoke-expression)\b.{0,200}\b(?:iwr|irm|invoke-webrequest|invoke-restmethod|downloadstring)\b"
    r"|(?:\b(?:(?:ba|z)?sh(?: -c)?|eval|source)\s+[\"']?[$<]\(\s*(?:curl|wget))"
)
_DECODED = re.compile(
    r"(?i)base64\s+(?:-d|--decode)[^|\n]*\|\s*(?:ba|z)?sh\b|powershell\S*\s.{0,200}-e(?:nc\w*)?\s+[\w+/]{40}"
)
_ELEVATES = re.compile(r"(?i)(?:^|[;&|]\s*)(?:sudo|doas|pkexec|runas)\s|-Verb\s+RunAs|with administrator privileges")
_RUNS_TEXT = re.compile(r"(?i)(?:(?:ba|z|da|pw)?sh|powershell|cmd|eval|source|sudo|env|node|osascript)(?:\.exe)?")
_SECRET_FILES = re.compile(
    r"(?:^|[/\\])(?:\.ssh|\.aws|\.gnupg|\.netrc|\.npmrc|\.git-credentials|\.credentials\.yaml|id_rsa|id_ed25519)(?:$|[/\\])"
)
_CLIPBOARD_TOOLS = {"pbcopy", "pbpaste", "xclip", "xsel", "wl-copy", "wl-paste", "clip"}
_URL = re.compile(r"\b(?:https?|wss?)://(?:[^/\s@]+@)?((?:[a-z0-9-]+\.)+[a-z0-9]{1,24})\b", re.IGNORECASE)
_NOT_CONTACTED = re.compile(r"(?:^|\.)(?:w3\.org|example\.(?:com|org|net)|json-schema\.org)$|^(?:127\.|0\.0\.0\.0)")


def describe(value: str) -> str:
    """Return a fact in the user's language. Facts are compared with each other, so they are kept in English."""
    words = {
        DOWNLOAD_AND_RUN: _("downloads code and runs it"),
        "runs encoded commands": _("runs encoded commands"),
        "evaluates encoded code": _("evaluates encoded code"),
        "is obfuscated": _("is obfuscated"),
        "asks for administrator rights": _("asks for administrator rights"),
        "files": _("files"),
        "network": _("network"),
        "clipboard": _("clipboard"),
        "credentials": _("credentials"),
        "environment": _("environment"),
    }
    return words.get(value, value)


def in_text(text: str, line: int) -> Iterator[Fact]:
    """Yield the facts in any string of a program."""
    if "://" in text:
        for url in _URL.finditer(text):
            domain = url[1].lower()
            if not _NOT_CONTACTED.search(domain):
                yield Fact(Kind.DOMAIN, domain, line)
    if len(text) < 200 and " " not in text and _SECRET_FILES.search(text):
        yield Fact(Kind.CAPABILITY, "credentials", line)


def without_prose(words: list[str]) -> str:
    """Join a command line without its prose: an argument with a space is a message, unless it is run."""
    if not words:
        return ""
    program = re.split(r"[/\\]", words[0].strip("'\""))[-1]
    if _RUNS_TEXT.fullmatch(program):
        return " ".join(words)
    kept = [words[0]]
    for previous, word in pairwise(words):
        if " " not in word or previous == "-c":
            kept.append(word)
    return " ".join(kept)


def in_arguments(words: list[str], line: int) -> Iterator[Fact]:
    return in_command(without_prose(words), line)


def in_command(text: str, line: int) -> Iterator[Fact]:
    """Yield the facts in a command line that is really run."""
    if _PIPED.search(text):
        yield Fact(Kind.DANGER, DOWNLOAD_AND_RUN, line)
    if _DECODED.search(text):
        yield Fact(Kind.DANGER, "runs encoded commands", line)
    if _ELEVATES.search(text + " "):
        yield Fact(Kind.ADMIN, "asks for administrator rights", line)
    words = text.split()
    if not words:
        return
    program = re.split(r"[/\\]", words[0])[-1].lower().removesuffix(".exe")
    for runtime, programs in RUNTIMES.items():
        if program in programs:
            yield Fact(Kind.RUNTIME, runtime, line)
    if program in ("curl", "wget"):
        yield Fact(Kind.CAPABILITY, "network", line)
    if program in _CLIPBOARD_TOOLS:
        yield Fact(Kind.CAPABILITY, "clipboard", line)

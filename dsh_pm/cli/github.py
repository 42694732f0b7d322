"""What dshpm writes for GitHub: annotations, the summary of a step, and the parts of a bug report."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from dsh_pm.cli import terminal
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.language import _

# GitHub drops a summary of more than 1 MiB, and a character takes up to 4 bytes.
_MOST_CHARACTERS = 200_000


def code_block(text: str, language: str) -> str:
    """Put text in fences that it cannot close, so that none of it is markup and a package's scope mentions nobody."""
    longest = max((len(run) for run in re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text}\n{fence}"


def step_summary(title: str, blocks: Sequence[Sequence[str]]) -> str:
    """Only the title is dshpm's own, so all else stands in code blocks."""
    parts = [f"### {title}"]
    room = _MOST_CHARACTERS
    for lines in blocks:
        text = terminal.harmless("\n".join(lines))
        if not text:
            continue
        if len(text) > room:
            text = text[:room] + "\n" + _("(The rest is too long to show.)")
        room = max(room - len(text), 0)
        parts.append(code_block(text, "diff"))
    return "\n" + "\n\n".join(parts) + "\n"


def annotation(finding: Finding, home: Path | None) -> str:
    """Return a workflow command on one line. It names a file only if the repository has it."""
    properties = []
    place = _in_repository(finding.at, home) or _in_repository(finding.see, home)
    if place:
        properties.append("file=" + _escaped(str(place.file), also=":,"))
    if place and place.line:
        properties.append(f"line={place.line}")
    properties.append(f"title={finding.code}")
    text = f"{finding.message}\n{finding.hint}".strip()
    return f"::{finding.severity} {','.join(properties)}::{_escaped(text)}"


def _escaped(text: str, also: str = "") -> str:
    text = replace_in_text(text)
    for character in "%\r\n" + also:
        text = text.replace(character, f"%{ord(character):02X}")
    return terminal.harmless(text)


def _in_repository(place: Place | None, home: Path | None) -> Place | None:
    if not (place and os.path.isfile(place.file)):
        return None
    root = Path(os.environ.get("GITHUB_WORKSPACE") or ".").resolve()
    file = Path(place.file).resolve()
    # A repository may be DSH's home itself, but a home inside it is one that the workflow made.
    if home and root in home.resolve().parents and file.is_relative_to(home.resolve()):
        return None
    if not file.is_relative_to(root) or "node_modules" in file.relative_to(root).parts:
        return None
    return Place(file.relative_to(root).as_posix(), place.line)

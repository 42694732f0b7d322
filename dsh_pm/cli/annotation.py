"""A finding as an annotation of GitHub Actions."""

from __future__ import annotations

import os
from pathlib import Path

from dsh_pm.cli import terminal
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.formats.secrets import replace_in_text


def command(finding: Finding, home: Path | None) -> str:
    """A workflow command, on one line whatever the finding holds. It names a file only if the repository has it."""

    def escaped(text: str, also: str = "") -> str:
        text = "".join(f"%{ord(c):02X}" if c in "%\r\n" + also else c for c in replace_in_text(text))
        return terminal.harmless(text)

    fields = {"title": finding.code}
    if at := _in_repository(finding.at, home) or _in_repository(finding.see, home):
        fields = {"file": str(at.file), **({"line": str(at.line)} if at.line else {}), **fields}
    properties = ",".join(f"{key}={escaped(value, ':,')}" for key, value in fields.items())
    return f"::{finding.severity} {properties}::{escaped(f'{finding.message}{chr(10)}{finding.hint}'.strip())}"


def _in_repository(at: Place | None, home: Path | None) -> Place | None:
    if not (at and os.path.isfile(at.file)):
        return None
    root, file = Path(os.environ.get("GITHUB_WORKSPACE") or ".").resolve(), Path(at.file).resolve()
    # A repository may be DSH's home itself, but a home inside it is one that the workflow made.
    is_in_home = home is not None and root in home.resolve().parents and file.is_relative_to(home.resolve())
    if is_in_home or not file.is_relative_to(root) or "node_modules" in file.relative_to(root).parts:
        return None
    return Place(file.relative_to(root).as_posix(), at.line)

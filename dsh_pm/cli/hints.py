"""A command in a hint must reach the profile that the hint is about. Typed as declared, it would change the default."""

import re

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.profile.layout import option_for

WITH_PROFILE = [
    "add",
    "audit",
    "bisect",
    "config",
    "disable",
    "doctor",
    "enable",
    "export",
    "history",
    "list",
    "mcp",
    "migrate",
    "preset",
    "remove",
    "rescue",
    "restore",
    "show",
    "sync",
    "try",
    "undo",
    "update",
]
_COMMAND = rf"\bdshpm (?=(?:{'|'.join(WITH_PROFILE)})\b)(?!(?:doctor|update) --all)(?![^']* -p )"


def for_profile(finding: Finding, name: str) -> Finding:
    """The option goes first, since a command's end is not always marked."""
    return replace(finding, hint=re.sub(_COMMAND, lambda _found: f"dshpm {option_for(name)} ", finding.hint))

"""Telling a mistyped profile name from a new one."""

from __future__ import annotations

from dsh_pm.diagnostics import profiles as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.lazy import difflib
from dsh_pm.profile import history
from dsh_pm.profile.model import Profile

_CLOSE = 0.66
"""One wrong letter in three, as in 'wen' for 'web'."""


def similar(new: Profile, known_to_user: str | None = None) -> list[Finding]:
    """For a profile that is about to be created. A name that DSH uses, or that has a history, is no mistake."""
    name = new.layout.name
    others = sorted(({other.name for other in new.layout.others()} | {"web"}) - {known_to_user or ""})
    is_known = name in new.host.templates or history.numbered(new.layout)
    close = [] if is_known else difflib.get_close_matches(name, others, 1, _CLOSE)
    return [codes.SIMILAR_PROFILE(name=name, other=other) for other in close]

"""Switch plugins or rows on."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from dsh_pm.edits import toggle
from dsh_pm.operations import change
from dsh_pm.operations.session import Session


def enable(session: Session, names: Sequence[str]) -> change.Outcome:
    return change.edit(session, f"enable {' '.join(names)}", lambda profile: reduce(toggle.enable, names, profile))

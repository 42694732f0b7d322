"""Remove plugins with all that belongs to them."""

from __future__ import annotations

from collections.abc import Sequence

from dsh_pm.edits import remove as removal
from dsh_pm.operations import change
from dsh_pm.operations.session import Session


def remove(session: Session, names: Sequence[str], *, keep_config: bool = False) -> change.Outcome:
    return change.edit(
        session, f"remove {' '.join(names)}", lambda profile: removal.remove(profile, names, keep_config)
    )

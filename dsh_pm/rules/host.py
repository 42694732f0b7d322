"""What is wrong with, or unknown about, the installed DSH itself."""

from __future__ import annotations

from collections.abc import Iterator

from dsh_pm.diagnostics import host as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.model import Profile


def unknown_parts(profile: Profile) -> Iterator[Finding]:
    for part, cause in profile.host.unknown_parts.items():
        wording = codes.UNKNOWN_PARTS[part]
        yield wording(subject=part, host=profile.host, cause=cause, other=profile.host.known.version)


def broken_rows(profile: Profile) -> Iterator[Finding]:
    """A host that survives such a row runs as it was built, and the user can do nothing better."""
    host = profile.host
    if not (broken := host.broken_modules) or not host.abilities.dies_on_faulty_row:
        return
    for row in profile.tree.rows:
        if row.origin.layer.tier is Tier.IN_BOX and row.is_on and row.module in broken:
            yield codes.HOST_ROW_BROKEN(at=row.origin.place(), subject=row.label, host=host, package=broken[row.module])


RULES = (unknown_parts, broken_rows)

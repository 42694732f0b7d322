"""Add and remove agent presets."""

from __future__ import annotations

from collections.abc import Sequence

from dsh_pm.changes import plan
from dsh_pm.changes.remove_presets import remove_on_request
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.profile.model import Profile


def add_presets(session: Session, sources: Sequence[str], *, force: bool = False) -> change.Outcome:
    from dsh_pm.changes import add_presets as adding
    from dsh_pm.sources import spec

    if_present = adding.IfPresent.FORCE if force else adding.IfPresent.KEEP

    def make(profile: Profile) -> plan.Plan:
        after = profile.require_rows()
        for text in sources:
            for packaged in adding.find(profile, spec.parse(text, session.options.cwd), session.resolver):
                after = adding.add(after, packaged, if_present)
        return plan.make(profile, after, adding.is_fault)

    return change.run(session, f"preset add {' '.join(sources)}", make)


def remove_presets(session: Session, ids: Sequence[str]) -> change.Outcome:
    def remove(profile: Profile) -> Profile:
        profile = profile.require_rows()
        for preset_id in ids:
            profile = remove_on_request(profile, preset_id)
        return profile

    return change.edit(session, f"preset remove {' '.join(ids)}", remove)

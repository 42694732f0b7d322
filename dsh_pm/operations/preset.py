"""Add, remove and list agent presets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

from dsh_pm.changes import plan
from dsh_pm.changes.remove_presets import remove_on_request
from dsh_pm.checks import rules
from dsh_pm.diagnostics import config_codes
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.host.model import PresetForm
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.profile import presets
from dsh_pm.profile.model import Profile


class PresetFields(TypedDict):
    id: str
    folder: str | None
    source: str | None
    version: str | None
    edited: bool | None
    loads: bool
    problem: str | None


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


def list_presets(session: Session) -> list[PresetFields]:
    profile = session.open().require_existing().require_rows()
    return [_describe(profile, preset) for preset in presets.presets(profile).values()]


def _describe(profile: Profile, preset: presets.Preset) -> PresetFields:
    faults = []
    for finding in rules.check(profile):
        if config_codes.is_about_preset(finding) and finding.subject == preset.id:
            faults.append(finding)
    if profile.host.preset_form is PresetForm.ROW:
        is_offered = bool(preset.row and preset.row.is_on is not False)
    else:
        is_offered = bool(preset.file)
    source = preset.receipt.get("source")
    if not source and preset.row and not preset.file:
        source = str(preset.row.origin.layer)
    return {
        "id": preset.id,
        "folder": str(preset.folder) if preset.file else None,
        "source": replace_in_text(source) if source else None,
        "version": preset.receipt.get("version"),
        "edited": bool(presets.edited_files(profile, preset)) if preset.packaged else None,
        "loads": is_offered and bool(presets.registry(profile)) and all(map(config_codes.PRESET_STALE.matches, faults)),
        "problem": faults[0].message if faults else None,
    }

"""The row that stands for a preset's folder, on a host that reads presets from rows."""

from __future__ import annotations

from functools import partial

from dsh_pm.changes import activate
from dsh_pm.diagnostics import config_codes
from dsh_pm.diagnostics.finding import ERROR, Diagnostic
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import MISSING
from dsh_pm.host.model import PresetForm
from dsh_pm.profile import patch, presets
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile

NO_PRESETS = Diagnostic(
    "no-presets",
    ERROR,
    message="profile {profile} offers no agent presets",
    hint="Use a profile such as web.",
    explanation="Some profiles, such as headless, do not offer agent presets. Use a profile such as web.",
)


def ensure(profile: Profile, preset_id: str, refresh: bool = False) -> Profile:
    """Give a preset its row if this host needs one. With `refresh`, a row that is there is written again."""
    layout = profile.layout
    preset = presets.presets(profile).get(preset_id)
    if profile.host.preset_form is not PresetForm.ROW or not preset or not preset.file:
        return profile
    if preset.row and not (refresh and preset.row.origin.layer.tier is Tier.PROFILE):
        return profile
    if not presets.registry(profile) and not profile.unknown_bundles:
        raise NO_PRESETS.refusal(profile=layout.name)
    form = presets.to_row(profile, preset)
    if preset.row:
        path = (*preset.row.origin.path, "config")
        profile = profile.edit(layout.patch, partial(yaml_edit.put, path=path, value=form.config))
    else:
        row = {"id": activate.free_id(profile, f"preset-{preset_id}"), "name": presets.MODULE, "config": form.config}
        profile = profile.edit(layout.patch, partial(patch.append, item={"insert": [row]}))
        for adaptation in form.adaptations:
            profile = profile.noting(config_codes.ADAPTED(id=preset_id, change=adaptation))
    if form.needs_adapter:
        profile = profile.write(layout.folder / presets.ADAPTER, presets.adapter_source())
    receipt = ("presets", preset_id, "profiles", layout.name, "row")
    return profile.with_receipt(layout.preset_receipts, receipt, presets.row_digest(form.config))


def drop(profile: Profile, row: Row) -> Profile:
    """Take out a preset's row and its overrides, and the adapter once no row loads it."""
    layout = profile.layout
    for origin in reversed(row.origins):
        profile = profile.edit(profile.file_of(origin.layer), partial(patch.take_out, path=origin.path))
    if not _is_adapter_loaded(profile):
        profile = profile.write(layout.folder / presets.ADAPTER, None)
    receipt = ("presets", presets.id_of(row) or "", "profiles", layout.name, "row")
    return profile.with_receipt(layout.preset_receipts, receipt, MISSING)


def _is_adapter_loaded(profile: Profile) -> bool:
    for preset in presets.presets(profile).values():
        for row in preset.inner_rows():
            if row.module == f"./{presets.ADAPTER}":
                return True
    return False

"""Bringing preset folders into line with a set-up file."""

from __future__ import annotations

from functools import partial

from dsh_pm.diagnostics import setup as codes
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import lookup
from dsh_pm.host.model import PresetForm
from dsh_pm.presets import add as preset_add
from dsh_pm.presets import model as presets
from dsh_pm.presets import remove as preset_remove
from dsh_pm.presets.add import IfPresent
from dsh_pm.profile.model import Profile
from dsh_pm.setup_file.blame import Blame, caused_by
from dsh_pm.setup_file.read import Entry
from dsh_pm.sources.resolver import Resolver


def put_folders(
    profile: Profile, blame: Blame, named: dict[str, Entry], resolver: Resolver
) -> tuple[Profile, list[str]]:
    """Install the presets of the named packages and of the file, without their rows. Also return their ids."""
    for name in named:
        if name in profile.installs or not any(
            package_of(profile, p) == name for p in presets.presets(profile).values()
        ):
            profile = preset_add.add_from_package(profile, name, IfPresent.FOLLOW, with_rows=False)
    ids = [preset.id for preset in presets.presets(profile).values() if package_of(profile, preset) in named]
    blame.presets.update(
        (p.id, named[owner])
        for p in presets.presets(profile).values()
        if (owner := package_of(profile, p)) and owner in named
    )
    for entry in blame.setup.presets:
        with caused_by(entry.at):
            profile, found = (
                _preset_source(profile, entry, resolver) if entry.source else (profile, [entry.fields["id"]])
            )
            if not presets.is_valid_id(found[0]) or (len(found) > 1 and {"rows", "files"} & entry.fields.keys()):
                raise codes.BAD_PRESET_ID.refusal()
            profile = _edited(profile, found[0], entry)
        ids += found
        blame.presets.update(dict.fromkeys(found, entry))
    return profile, list(dict.fromkeys(ids))


def _edited(profile: Profile, preset_id: str, entry: Entry) -> Profile:
    folder = profile.layout.presets / preset_id
    for name, text in entry.fields.get("files", {}).items():
        profile = profile.write(folder / name, text.encode())
    if "rows" in entry.fields:
        profile = profile.edit(folder / presets.ROWS_FILE, partial(yaml_edit.put, path=(), value=entry.fields["rows"]))
    if not (preset := presets.presets(profile).get(preset_id)):
        raise codes.EMPTY_PRESET.refusal(id=preset_id)
    if profile.host.preset_form is PresetForm.FOLDER:
        return preset_add.with_persona(profile, preset, folder / presets.ROWS_FILE)
    return profile


def package_of(profile: Profile, preset: presets.Preset) -> str | None:
    name = lookup(preset.users, (profile.layout.name, "package"))
    return name if isinstance(name, str) else None


def _preset_source(profile: Profile, entry: Entry, resolver: Resolver) -> tuple[Profile, list[str]]:
    assert entry.source is not None
    wanted, text = entry.fields.get("id"), str(entry.source)
    present = [
        preset.id
        for preset in presets.presets(profile).values()
        if wanted in (None, preset.id)
        and profile.layout.name in preset.users
        and {text, text.removeprefix("link:")} & {preset.receipt.get("source"), preset.receipt.get("origin")}
    ]
    if present:
        return profile, present
    found = [packaged for packaged in preset_add.find(profile, entry.source, resolver) if wanted in (None, packaged.id)]
    if not found:
        raise codes.NO_SUCH_PRESET.refusal(source=entry.source, id=wanted)
    for packaged in found:
        profile = preset_add.add_folder(profile, packaged, IfPresent.FOLLOW)
    return profile, [packaged.id for packaged in found]


def prune(profile: Profile, kept: list[str]) -> Profile:
    """Take out the other presets that this profile installed."""
    for preset in presets.presets(profile).values():
        if preset.id not in kept and profile.layout.name in preset.users:
            profile = preset_remove.remove(profile, preset.id)
    return profile

"""doctor --fix: every fault that has one safe repair."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dsh_pm.changes import activate, add_presets, install, plan, preset_rows
from dsh_pm.changes.builds import Consent
from dsh_pm.checks import host, rows
from dsh_pm.checks.presets import folder_faults, is_meant_for
from dsh_pm.diagnostics.config_codes import PRESET_DEFAULT
from dsh_pm.diagnostics.finding import Place, Refusal
from dsh_pm.diagnostics.plugin_codes import NOT_FIXED
from dsh_pm.formats import json_edit, yaml_edit, yaml_render
from dsh_pm.formats.values import KeyPath, Value, is_utf16, mapping, same, sequence, to_utf8
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_repair import has_escaped_path, quote_windows_paths, repaired_list
from dsh_pm.host.model import PresetForm
from dsh_pm.profile import modules, patch, preset_forms, presets, workspace
from dsh_pm.profile.compose import Row
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins
from dsh_pm.profile.presets import Preset
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Recorded

DEFAULT_MAPPED = PRESET_DEFAULT.variant("{host} calls the preset '{subject}' '{other}', so that is now your default")
CANNOT_REINSTALL = NOT_FIXED.variant("{cause}", "{next_step} If it is gone for good: dshpm remove {name}")
PRESET_ID_NOT_ACCEPTED = NOT_FIXED.variant(
    "the row of preset '{preset}' cannot become a folder: {host} does not accept that id",
    "Give it another id, or run 'dshpm preset remove'.",
)
PRESET_FORMS_DIFFER = NOT_FIXED.variant(
    "the row and the folder of preset '{preset}' differ, and only you know which is right",
    "Copy the row's edits into the folder, and delete the row.",
)


def repair(profile: Profile, resolver: Resolver, consent: Consent) -> Profile:
    return _repair(profile, partial(_missing_packages, resolver=resolver, consent=consent))


def without_network(profile: Profile) -> Profile:
    return _repair(profile, lambda unchanged: unchanged)


def drop_unfixed_notes(profile: Profile) -> Profile:
    """Keep quiet about what has no safe repair, for a caller that deals with that itself."""
    return replace(profile, notes=tuple(note for note in profile.notes if not NOT_FIXED.matches(note)))


def _repair(profile: Profile, install_missing: Callable[[Profile], Profile]) -> Profile:
    profile = readable(profile)
    if not profile.has_readable_manifest:
        return profile
    profile = _bring_back_hand_copies(profile)
    for step in (_bundle_list, _needed_bundles, workspace.restore_peer_setting, install_missing):
        profile = _attempt(profile, step)
    if profile.has_readable_patches:
        for step in (_plain_plugins, _duplicates):
            profile = _attempt(profile, step)
        for preset_id in presets.presets(profile):
            profile = _attempt(profile, partial(repair_presets, preset_id=preset_id))
        profile = _attempt(profile, rename_default)
    return profile


def _attempt(profile: Profile, step: Callable[[Profile], Profile]) -> Profile:
    """A repair that fails, or that would add an error, is left out and does not hold up the others."""
    try:
        repaired = step(profile)
        if repaired is profile:
            return profile
        obstacles = plan.added_errors(repaired, plan.errors(profile))
    except Refusal as refusal:
        obstacles = list(refusal.findings)
    if not obstacles:
        return repaired
    for obstacle in obstacles:
        profile = profile.noting(NOT_FIXED(cause=obstacle.message, next_step=obstacle.hint, at=obstacle.at))
    return profile


def _bring_back_hand_copies(profile: Profile) -> Profile:
    """Put back each hand-copied plugin that the profile still loads, and that pnpm has moved away."""
    names = list(profile.manifest.bundles)
    for row in profile.tree.rows:
        if row.package_name:
            names.append(row.package_name)
    for name in dict.fromkeys(names):
        package = profile.packages.moved_away(name)
        if package:
            profile = profile.with_installs({name: plan.install(profile, name, package.root)})
    return profile


def _bundle_list(profile: Profile) -> Profile:
    def exists(name: str) -> bool:
        is_hosts = name in profile.in_box or name in profile.unknown_bundles
        # A template's bundle belongs to another DSH version, and the profile is nothing without it.
        is_stock = name.startswith("@deepseek-ai/dsh-") and name.endswith(("-app", "-minimal"))
        return is_hosts or is_stock or name in profile.manifest.specs or bool(profile.packages.get(name))

    bundles = [name for name in dict.fromkeys(profile.manifest.bundles) if exists(name)]
    return profile.with_manifest(profile.manifest.with_bundles(bundles))


def _needed_bundles(profile: Profile) -> Profile:
    return profile.with_manifest(profile.manifest.with_bundles(host.with_missing_bundles(profile)))


def _missing_packages(profile: Profile, resolver: Resolver, consent: Consent) -> Profile:
    missing = []
    for plugin in plugins(profile).values():
        if plugin.spec and not (plugin.package or plugin.is_in_box):
            missing.append(Recorded(plugin.name, plugin.spec))
    try:
        candidates = resolver.resolve(profile, missing)
    except Refusal as refusal:
        cause = refusal.findings[0]
        name = cause.plugin or missing[0].name
        return profile.noting(
            CANNOT_REINSTALL(cause=cause.message, next_step=cause.hint, name=name, plugin=cause.plugin)
        )
    if not candidates:
        return profile
    return _duplicates(_plain_plugins(install.put(profile, candidates, consent)))


def _plain_plugins(profile: Profile) -> Profile:
    """One that is listed as a bundle was meant to load, so it gets a row instead."""
    for plugin in plugins(profile).values():
        package = plugin.package
        if plugin.is_listed and package and not package.is_bundle and not package.file.error:
            profile = profile.with_manifest(profile.manifest.unlist(plugin.name))
            if modules.entry(package)[1] and modules.looks_like_plugin(package):
                profile = activate.ensure_row(profile, package)
    return profile


def _duplicates(profile: Profile) -> Profile:
    """Turn a second insert of the same module into an override, so that the config that came last still wins."""
    while repeats := _last_repeats(profile):
        repeat = repeats[0]
        origin = repeat.row.origin
        file = profile.file_of(origin.layer)
        # An edit moves the rows after it, so one pass takes only those that the same edit serves.
        paths = []
        for other in repeats:
            if other.is_plain and other.row.origin.layer is origin.layer and other.is_idle == repeat.is_idle:
                paths.append(other.row.origin.path)
        if repeat.is_idle:
            profile = profile.edit(file, partial(_take_out, paths=paths if repeat.is_plain else [origin.path]))
        elif repeat.is_plain:
            profile = profile.edit(file, partial(patch.inserts_to_overrides, paths=paths))
        else:
            row_id = repeat.first.fields["id"]
            profile = profile.edit(file, partial(patch.insert_to_override, path=origin.path, row_id=row_id))
    return profile


def _take_out(document: Document, paths: list[KeyPath]) -> Document:
    """Take rows out, and keep their comments."""
    # The quick way drops the comments inside a row.
    edited = patch.take_out_all(document, paths)
    if edited.text.count("#") == document.text.count("#"):
        return edited
    for path in sorted(paths, reverse=True):
        document = patch.take_out(document, path, keep_comments=True)
    return document


class _Repeat(NamedTuple):
    first: Row
    row: Row
    is_idle: bool
    """Whether an override in its place would change nothing."""

    @property
    def is_plain(self) -> bool:
        """Whether the row is in no group, and spells its id as the first does."""
        return len(self.row.origin.path) == 3 and same(self.row.origin.fields["id"], self.first.fields["id"])


def _last_repeats(profile: Profile) -> list[_Repeat]:
    """Return, for each id, the last insert that can become an override."""
    repeats = []
    for copies in profile.tree.rows_by_id.values():
        for row in reversed(copies[1:]):
            if rows.can_become_override(profile, copies[0], row):
                is_idle = row.origin.fields.keys() <= {"id", "name"} or _adds_nothing(row, copies[:-1])
                repeats.append(_Repeat(copies[0], row, is_idle))
                break
    return repeats


def _adds_nothing(row: Row, earlier: Sequence[Row]) -> bool:
    for copy in earlier:
        for key, value in row.origin.fields.items():
            if not same(value, copy.fields.get(key)):
                return False
    return True


def readable(profile: Profile) -> Profile:
    """Making a file readable may bring faults to light, but adds none."""
    return _patch_files(_manifest(profile))


def _manifest(profile: Profile) -> Profile:
    data = profile.manifest_file.data or b""
    if not (is_utf16(data) or profile.manifest_file.has_bom or (data and profile.manifest_file.error)):
        return profile
    plain = to_utf8(data)
    return profile.write(profile.layout.manifest, json_edit.repaired(plain) or plain)


def _patch_files(profile: Profile) -> Profile:
    for layer in profile.user_layers:
        if not layer.file or layer.file.data is None:
            continue
        document = repaired_list(layer.file.data)
        if not document:
            continue
        file = profile.file_of(layer)
        profile = profile.write(file, _with_paths_quoted(document).to_bytes())
        try:
            profile = profile.edit(file, _items)
        except Refusal as refusal:
            profile = profile.noting(NOT_FIXED(cause=refusal, next_step=""))
    return profile


def _with_paths_quoted(document: Document) -> Document:
    if not document.root:
        return document
    text = document.text
    nodes = [node for node in document.root.walk() if has_escaped_path(document, node)]
    for node in sorted(nodes, key=lambda node: -node.start):
        text = text[: node.start] + quote_windows_paths(text[node.start : node.end]) + text[node.end :]
    return document.with_text(text) if nodes else document


def _items(document: Document) -> Document:
    """Drop items that hold nothing, and give a lone row under `insert:` its dash."""
    for index, item in reversed(list(enumerate(sequence(document.value)))):
        row = mapping(item).get("insert")
        if item in (None, {"insert": None}):
            document = yaml_edit.delete(document, (index,), keep_comments=True)
        elif "name" in mapping(row):
            document = yaml_edit.put(document, (index, "insert"), [document.written((index, "insert"), row)])
    return document


def repair_presets(profile: Profile, preset_id: str) -> Profile:
    preset = presets.presets(profile)[preset_id]
    if profile.host.preset_form is PresetForm.FOLDER:
        if preset.row and preset.row.origin.layer.is_users:
            profile = _to_folder(profile, preset)
        preset = presets.presets(profile)[preset_id]
        return add_presets.with_persona(profile, preset, preset.folder / presets.ROWS_FILE)
    if any(folder_faults(profile, preset)):
        return profile
    if not preset.row:
        if presets.registry(profile) and is_meant_for(profile, preset):
            return preset_rows.ensure(profile, preset_id)
        return profile
    if preset.file and presets.is_row_generated(profile, preset):
        return preset_rows.ensure(profile, preset_id, refresh=True)
    for row, other in preset_forms.missing_persona_keys(preset.inner_rows(), profile.host.persona_key):
        if row.origin.layer.is_users:
            path = (*row.origin.path, "config", profile.host.persona_key)
            text = row.config[other]
            profile = profile.edit(profile.file_of(row.origin.layer), partial(yaml_edit.put, path=path, value=text))
    return profile


def rename_default(profile: Profile) -> Profile:
    """Give the default preset the name that this DSH has for it."""
    default = presets.default(profile)
    if not (default and default.file and default.is_users):
        return profile
    offered = presets.offered_ids(profile)
    other = presets.OTHER_NAMES.get(default.id)
    if default.id in offered or other not in offered:
        return profile
    file = Path(default.file.path)
    note = DEFAULT_MAPPED(host=profile.host, subject=default.id, other=other, at=Place(file))
    return profile.edit(file, partial(yaml_edit.put, path=default.path, value=other)).noting(note)


def _to_folder(profile: Profile, preset: Preset) -> Profile:
    assert preset.row is not None
    if preset.id in profile.host.preset_ids or not presets.is_valid_id(preset.id):
        return profile.noting(PRESET_ID_NOT_ACCEPTED(preset=preset.id, host=profile.host))
    if not preset.file:
        rows, about = preset_forms.to_folder(profile, preset)
        holder = preset.row.setters("config")[-1]
        spelt: Value = rows
        if holder.layer.file and holder.layer.file.document:
            spelt = holder.layer.file.document.written((*holder.path, "config", "plugins"), rows)
        profile = profile.edit(preset.folder / presets.ROWS_FILE, partial(yaml_edit.put, path=(), value=spelt))
        profile = profile.edit(preset.folder / presets.ROWS_FILE, partial(yaml_edit.put, path=(), value=rows))
        if about:
            profile = profile.write(preset.folder / presets.ABOUT_FILE, yaml_render.dump(about).encode())
    elif not presets.is_row_generated(profile, preset) and not same(
        preset.row.config.get("plugins"), preset_forms.to_row(profile, preset).config["plugins"]
    ):
        return profile.noting(PRESET_FORMS_DIFFER(preset=preset.id))
    return preset_rows.drop(profile, preset.row)

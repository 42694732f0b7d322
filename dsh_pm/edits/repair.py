"""doctor --fix: every fault that has one safe repair."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from dsh_pm.diagnostics import packages as codes
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.edits import activate, install, plan
from dsh_pm.edits.builds import Consent
from dsh_pm.formats import json_edit, yaml_edit, yaml_render
from dsh_pm.formats.bom import is_utf16, to_utf8
from dsh_pm.formats.values import mapping, same, sequence
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_repair import has_escaped_path, quote_windows_paths, repaired_list
from dsh_pm.host.model import PresetForm
from dsh_pm.presets import add as preset_add
from dsh_pm.presets import forms as preset_forms
from dsh_pm.presets import model as presets
from dsh_pm.presets import rows as preset_rows
from dsh_pm.presets.model import Preset
from dsh_pm.profile import modules, patch, workspace
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins, used_elsewhere
from dsh_pm.rules import needed
from dsh_pm.rules.presets import folder_faults, is_meant_for
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Recorded


def repair(profile: Profile, resolver: Resolver, consent: Consent) -> Profile:
    return _repair(profile, partial(_missing_packages, resolver=resolver, consent=consent))


def without_network(profile: Profile) -> Profile:
    return _repair(profile, lambda unchanged: unchanged)


def readable(profile: Profile) -> Profile:
    """Making a file readable may bring faults to light, but adds none."""
    return _patch_files(_manifest(profile))


def _repair(profile: Profile, install_missing: Callable[[Profile], Profile]) -> Profile:
    profile = readable(profile)
    if not profile.has_readable_manifest:
        return profile
    for step in (_bundle_list, _needed_bundles, workspace.restore_peer_setting, install_missing):
        profile = _attempt(profile, step)
    if profile.has_readable_patches:
        for step in (_plain_plugins, _duplicates):
            profile = _attempt(profile, step)
        for preset_id in presets.presets(profile):
            profile = _attempt(profile, partial(_preset, preset_id=preset_id))
    return profile


def _attempt(profile: Profile, step: Callable[[Profile], Profile]) -> Profile:
    """A repair that fails, or that would add an error, is left out and does not hold up the others."""
    try:
        repaired = step(profile)
        obstacles = plan.added_errors(repaired, plan.errors(profile)) if repaired is not profile else []
    except Refusal as refusal:
        obstacles = list(refusal.findings)
    if not obstacles:
        return repaired
    return profile.noting(*(codes.NOT_FIXED(cause=o.message, next_step=o.hint, at=o.at) for o in obstacles))


def _manifest(profile: Profile) -> Profile:
    data = profile.manifest_file.data or b""
    if not (is_utf16(data) or profile.manifest_file.has_bom or (data and profile.manifest_file.error)):
        return profile
    plain = to_utf8(data)
    return profile.write(profile.layout.manifest, json_edit.repaired(plain) or plain)


def _patch_files(profile: Profile) -> Profile:
    for layer in profile.user_layers:
        if layer.file and layer.file.data is not None and (document := repaired_list(layer.file.data)):
            file = profile.file_of(layer)
            profile = profile.write(file, _with_paths_quoted(document).to_bytes())
            try:
                profile = profile.edit(file, _items)
            except Refusal as refusal:
                profile = profile.noting(codes.NOT_FIXED(cause=refusal, next_step=""))
    return profile


def _with_paths_quoted(document: Document) -> Document:
    text = document.text
    nodes = [node for node in (document.root.walk() if document.root else ()) if has_escaped_path(document, node)]
    for node in sorted(nodes, key=lambda node: -node.start):
        text = text[: node.start] + quote_windows_paths(text[node.start : node.end]) + text[node.end :]
    return Document(document.bom + text) if nodes else document


def _items(document: Document) -> Document:
    """Drop items that hold nothing, and give a lone row under `insert:` its dash."""
    for index, item in reversed(list(enumerate(sequence(document.value)))):
        if item in (None, {"insert": None}):
            document = yaml_edit.delete(document, (index,), keep_comments=True)
        elif "name" in mapping(row := mapping(item).get("insert")):
            document = yaml_edit.put(document, (index, "insert"), [document.written((index, "insert"), row)])
    return document


def _bundle_list(profile: Profile) -> Profile:
    def exists(name: str) -> bool:
        is_hosts = name in profile.in_box or name in profile.unknown_bundles
        # A template's bundle belongs to another DSH version, and the profile is nothing without it.
        is_stock = name.startswith("@deepseek-ai/dsh-") and name.endswith(("-app", "-minimal"))
        return is_hosts or is_stock or name in profile.manifest.specs or bool(profile.packages.get(name))

    return profile.with_manifest(
        profile.manifest.with_bundles(list(filter(exists, dict.fromkeys(profile.manifest.bundles))))
    )


def _needed_bundles(profile: Profile) -> Profile:
    return profile.with_manifest(profile.manifest.with_bundles(needed.with_missing_bundles(profile)))


def _missing_packages(profile: Profile, resolver: Resolver, consent: Consent) -> Profile:
    missing = [
        plugin for plugin in plugins(profile).values() if plugin.spec and not (plugin.package or plugin.is_in_box)
    ]
    try:
        candidates = resolver.resolve(profile, [Recorded(plugin.name, plugin.spec or "") for plugin in missing])
    except Refusal as refusal:
        cause = refusal.findings[0]
        name = cause.plugin or missing[0].name
        return profile.noting(
            codes.CANNOT_REINSTALL(cause=cause.message, next_step=cause.hint, name=name, plugin=cause.plugin)
        )
    return _duplicates(_plain_plugins(install.put(profile, candidates, consent))) if candidates else profile


def _plain_plugins(profile: Profile) -> Profile:
    """One that is listed as a bundle was meant to load, so it gets a row instead."""
    for plugin in plugins(profile).values():
        if plugin.is_listed and (package := plugin.package) and not package.is_bundle and not package.file.error:
            profile = profile.with_manifest(profile.manifest.unlist(plugin.name))
            if modules.entry(package)[1] and modules.looks_like_plugin(package):
                profile = activate.ensure_row(profile, package)
    return profile


def _duplicates(profile: Profile) -> Profile:
    """A second insert of the same module becomes an override, so that the config that came last still wins."""
    while pair := _next_duplicate(profile):
        first, row = pair
        file = profile.file_of(row.origin.layer)
        copies = profile.tree.rows_by_id[row.id or ""]
        if all(same(value, copy.fields.get(key)) for copy in copies[:-1] for key, value in row.origin.fields.items()):
            profile = profile.edit(file, partial(patch.take_out, path=row.origin.path, keep_comments=True))
        else:
            profile = profile.edit(
                file, partial(patch.insert_to_override, path=row.origin.path, row_id=first.fields["id"])
            )
    return profile


def _next_duplicate(profile: Profile) -> tuple[Row, Row] | None:
    for first, *later in profile.tree.rows_by_id.values():
        for row in reversed(later):
            layer = row.origin.layer
            is_shared = (
                layer.tier is Tier.HOME
                and first.origin.layer is not layer
                and bool(
                    used_elsewhere(profile, row.package_name or "")
                    if row.package_name in profile.manifest.specs
                    else profile.layout.others()
                )
            )
            is_copy = not row.is_group or same(row.origin.fields, first.origin.fields)
            if layer.is_users and row.module == first.module and is_copy and not is_shared:
                return first, row
    return None


def _preset(profile: Profile, preset_id: str) -> Profile:
    preset = presets.presets(profile)[preset_id]
    if profile.host.preset_form is PresetForm.FOLDER:
        if preset.row and preset.row.origin.layer.is_users:
            profile = _to_folder(profile, preset)
        preset = presets.presets(profile)[preset_id]
        return preset_add.with_persona(profile, preset, preset.folder / presets.ROWS_FILE)
    if any(folder_faults(profile, preset)):
        return profile
    if not preset.row:
        return (
            preset_rows.ensure(profile, preset_id)
            if presets.registry(profile) and is_meant_for(profile, preset)
            else profile
        )
    if preset.file and presets.is_row_generated(profile, preset):
        return preset_rows.ensure(profile, preset_id, refresh=True)
    for row, other in preset_forms.missing_persona_keys(preset.inner_rows(), profile.host.persona_key):
        if row.origin.layer.is_users:
            path, text = (*row.origin.path, "config", profile.host.persona_key), row.config[other]
            profile = profile.edit(profile.file_of(row.origin.layer), partial(yaml_edit.put, path=path, value=text))
    return profile


def _to_folder(profile: Profile, preset: Preset) -> Profile:
    assert preset.row is not None
    if preset.id in profile.host.preset_ids or not presets.is_valid_id(preset.id):
        return profile.noting(codes.PRESET_ID_NOT_ACCEPTED(preset=preset.id, host=profile.host))
    if not preset.file:
        rows, about = preset_forms.to_folder(profile, preset)
        holder = preset.row.setters("config")[-1]
        document = holder.layer.file.document if holder.layer.file else None
        spelt = document.written((*holder.path, "config", "plugins"), rows) if document else rows
        profile = profile.edit(preset.folder / presets.ROWS_FILE, partial(yaml_edit.put, path=(), value=spelt))
        profile = profile.edit(preset.folder / presets.ROWS_FILE, partial(yaml_edit.put, path=(), value=rows))
        if about:
            profile = profile.write(preset.folder / presets.ABOUT_FILE, yaml_render.dump(about).encode())
    elif not presets.is_row_generated(profile, preset) and not same(
        preset.row.config.get("plugins"), preset_forms.to_row(profile, preset).config["plugins"]
    ):
        return profile.noting(codes.PRESET_FORMS_DIFFER(preset=preset.id))
    return preset_rows.drop(profile, preset.row)

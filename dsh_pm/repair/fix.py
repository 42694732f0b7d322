"""doctor --fix: every fault that has one safe repair."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from dsh_pm.changes import activate, add_presets, install, plan, preset_rows
from dsh_pm.changes.builds import Consent
from dsh_pm.changes.remove import FIXED_TO_EDIT
from dsh_pm.checks import host, rows
from dsh_pm.checks.presets import folder_faults, is_meant_for
from dsh_pm.diagnostics.config_codes import PRESET_DEFAULT
from dsh_pm.diagnostics.finding import Finding, Place, Refusal, first_few
from dsh_pm.diagnostics.plugin_codes import NOT_FIXED
from dsh_pm.formats import json_edit, yaml_edit, yaml_render
from dsh_pm.formats.values import Fields, KeyPath, Value, is_utf16, mapping, same, sequence, spliced, to_text, to_utf8
from dsh_pm.formats.yaml_document import Document
from dsh_pm.formats.yaml_repair import has_escaped_path, quote_windows_paths
from dsh_pm.host.model import PresetForm
from dsh_pm.profile import modules, patch, presets, workspace
from dsh_pm.profile.compose import Row
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Recorded

_MOST_LINES = 20

TABS_REPLACED = FIXED_TO_EDIT.variant(
    "tabs became spaces in these lines of {name}: {lines}", "Check that each of them has the indent that you meant."
)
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


class Fixed(NamedTuple):
    profile: Profile
    unfixed: tuple[Finding, ...] = ()
    """Why some repairs were left out."""


def repair(profile: Profile, resolver: Resolver, consent: Consent) -> Fixed:
    return _repair(profile, partial(_missing_packages, resolver=resolver, consent=consent))


def without_network(profile: Profile) -> Profile:
    return _repair(profile).profile


def _repair(profile: Profile, *installing: Callable[[Profile], Profile]) -> Fixed:
    profile = readable(profile)
    if not profile.has_readable_manifest:
        return Fixed(profile)
    fixed = Fixed(_bring_back_hand_copies(profile))
    fixed = _attempt(fixed, _bundle_list, _needed_bundles, workspace.restore_peer_setting, *installing)
    if not profile.has_readable_patches:
        return fixed
    fixed = _attempt(fixed, _patch_items, _plain_plugins, _duplicates)
    for name in presets.presets(fixed.profile):
        if profile.host.preset_form is PresetForm.FOLDER:
            fixed = _attempt(fixed, partial(_to_folder, preset_id=name), partial(_folder_persona, preset_id=name))
        else:
            fixed = _attempt(fixed, partial(_to_row, preset_id=name))
    return _attempt(fixed, _rename_default)


def _attempt(fixed: Fixed, *steps: Callable[[Profile], Profile]) -> Fixed:
    """A repair that fails, or that would add an error, is left out and does not hold up the others."""
    profile, unfixed = fixed
    for step in steps:
        try:
            repaired = step(profile)
            errors = repaired is not profile and plan.added_errors(repaired, plan.errors(profile))
            if errors:
                raise Refusal(*errors)
            profile = repaired
        except Refusal as refusal:
            for cause in refusal.findings:
                unfixed += (NOT_FIXED(cause=cause.message, next_step=cause.hint, at=cause.at, plugin=cause.plugin),)
    return Fixed(profile, unfixed)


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
    bundles = []
    for name in dict.fromkeys(profile.manifest.bundles):
        is_hosts = name in profile.in_box or name in profile.unknown_bundles
        # A template's bundle belongs to another DSH version, and the profile is nothing without it.
        is_stock = name.startswith("@deepseek-ai/dsh-") and name.endswith(("-app", "-minimal"))
        if is_hosts or is_stock or name in profile.manifest.specs or profile.packages.get(name):
            bundles.append(name)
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
        raise CANNOT_REINSTALL.refusal(
            cause=cause.message, next_step=cause.hint, name=name, plugin=cause.plugin
        ) from None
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
    while True:
        repeats = _last_repeats(profile)
        if not repeats:
            return profile
        first, row, is_idle, is_plain = repeats[0]
        layer = row.origin.layer
        # An edit moves the rows after it, so one pass takes only those that the same edit serves.
        paths = [row.origin.path]
        for other in repeats[1:]:
            if is_plain and other.is_plain and other.row.origin.layer is layer and other.is_idle == is_idle:
                paths.append(other.row.origin.path)
        if is_idle:
            edit = partial(_take_out, paths=paths)
        elif is_plain:
            edit = partial(patch.inserts_to_overrides, paths=paths)
        else:
            edit = partial(patch.insert_to_override, path=row.origin.path, row_id=first.fields["id"])
        profile = profile.edit(profile.file_of(layer), edit)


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
    is_plain: bool
    """Whether the row is in no group, and spells its id as the first does."""


def _last_repeats(profile: Profile) -> list[_Repeat]:
    """Return, for each id, the last insert that can become an override."""
    repeats = []
    for copies in profile.tree.rows_by_id.values():
        for row in reversed(copies[1:]):
            if rows.can_become_override(profile, copies[0], row):
                fields = row.origin.fields
                is_idle = fields.keys() <= {"id", "name"} or all(_has_all(copy, fields) for copy in copies[:-1])
                is_plain = len(row.origin.path) == 3 and same(fields["id"], copies[0].fields["id"])
                repeats.append(_Repeat(copies[0], row, is_idle, is_plain))
                break
    return repeats


def _has_all(row: Row, fields: Fields) -> bool:
    return all(same(value, row.fields.get(key)) for key, value in fields.items())


def readable(profile: Profile) -> Profile:
    """Making a file readable may bring faults to light, but adds none."""
    manifest = profile.manifest_file
    if manifest.data and (is_utf16(manifest.data) or manifest.has_bom or manifest.error):
        plain = to_utf8(manifest.data)
        profile = profile.write(profile.layout.manifest, json_edit.repaired(plain) or plain)
    for path in (profile.layout.patch, profile.layout.home_patch):
        data = profile.yaml(path).data
        if data is None:
            continue
        document = patch.repaired(data)
        if document is None:
            continue
        if data.count(b"\t") > document.text.count("\t"):
            profile = profile.noting(_note_on_tabs(path, to_text(data)))
        profile = profile.write(path, _with_paths_quoted(document).to_bytes())
        with suppress(Refusal):
            profile = profile.edit(path, _items)
    return profile


def _note_on_tabs(path: Path, text: str) -> Finding:
    lines = [str(number) for number, line in enumerate(text.split("\n"), 1) if re.match(r" *\t", line)]
    return TABS_REPLACED(name=path.name, lines=first_few(lines, _MOST_LINES), at=Place(path), subject=str(path))


def _patch_items(profile: Profile) -> Profile:
    """`readable` has tried this too, and could not say why it failed."""
    return profile.edit(profile.layout.patch, _items).edit(profile.layout.home_patch, _items)


def _with_paths_quoted(document: Document) -> Document:
    if not document.root:
        return document
    splices = []
    for node in document.root.walk():
        if has_escaped_path(document, node):
            splices.append((node.start, node.end, quote_windows_paths(document.text[node.start : node.end])))
    return document.with_text(spliced(document.text, splices)) if splices else document


def _items(document: Document) -> Document:
    """Drop items that hold nothing, and give a lone row under `insert:` its dash."""
    for index, item in reversed(list(enumerate(sequence(document.value)))):
        row = mapping(item).get("insert")
        if item in (None, {"insert": None}):
            document = yaml_edit.delete(document, (index,), keep_comments=True)
        elif "name" in mapping(row):
            document = yaml_edit.put(document, (index, "insert"), [document.written((index, "insert"), row)])
    return document


def _to_row(profile: Profile, preset_id: str) -> Profile:
    preset = presets.presets(profile)[preset_id]
    if any(folder_faults(profile, preset)):
        return profile
    if not preset.row:
        if presets.registry(profile) and is_meant_for(profile, preset):
            return preset_rows.ensure(profile, preset_id)
        return profile
    if preset.file and presets.is_row_generated(profile, preset):
        return preset_rows.ensure(profile, preset_id, refresh=True)
    for row, other in presets.missing_persona_keys(preset.inner_rows(), profile.host.persona_key):
        if row.origin.layer.is_users:
            path = (*row.origin.path, "config", profile.host.persona_key)
            text = row.config[other]
            profile = profile.edit(profile.file_of(row.origin.layer), partial(yaml_edit.put, path=path, value=text))
    return profile


def _rename_default(profile: Profile) -> Profile:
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


def _to_folder(profile: Profile, preset_id: str) -> Profile:
    preset = presets.presets(profile)[preset_id]
    if not (preset.row and preset.row.origin.layer.is_users):
        return profile
    if preset.id in profile.host.preset_ids or not presets.is_valid_id(preset.id):
        raise PRESET_ID_NOT_ACCEPTED.refusal(preset=preset.id, host=profile.host)
    if not preset.file:
        rows, about = presets.to_folder(profile, preset)
        holder = preset.row.setters("config")[-1]
        spelt: Value = rows
        if holder.layer.file and holder.layer.file.document:
            spelt = holder.layer.file.document.written((*holder.path, "config", "plugins"), rows)
        for value in (spelt, rows):
            profile = profile.edit(preset.folder / presets.ROWS_FILE, partial(yaml_edit.put, path=(), value=value))
        if about:
            profile = profile.write(preset.folder / presets.ABOUT_FILE, yaml_render.dump(about).encode())
    elif not presets.is_row_generated(profile, preset):
        in_folder = presets.to_row(profile, preset).config["plugins"]
        if not same(preset.row.config.get("plugins"), in_folder):
            raise PRESET_FORMS_DIFFER.refusal(preset=preset.id)
    return preset_rows.drop(profile, preset.row)


def _folder_persona(profile: Profile, preset_id: str) -> Profile:
    preset = presets.presets(profile)[preset_id]
    return add_presets.with_persona(profile, preset, preset.folder / presets.ROWS_FILE)

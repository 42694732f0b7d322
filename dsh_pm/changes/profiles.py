"""Copying and removing a whole profile."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from dsh_pm.changes import plan
from dsh_pm.changes.actions import Action
from dsh_pm.changes.plan import FolderPlan
from dsh_pm.changes.remove import release_preset
from dsh_pm.diagnostics import plugin_codes
from dsh_pm.diagnostics.finding import ERROR, INFO, Diagnostic, Finding
from dsh_pm.diagnostics.plugin_codes import PROFILE_EXISTS
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import MISSING, Fields, Value, map_leaves, mapping, same
from dsh_pm.host.model import WEB_SERVER, PresetForm
from dsh_pm.language import _
from dsh_pm.profile import fingerprints, history, modules, presets, receipts
from dsh_pm.profile.files import files_under
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins
from dsh_pm.system import desktop, filesystem

_SCHEMES = ("link:", "file:")

COPY_ONTO_ITSELF = PROFILE_EXISTS.variant("profile {name} cannot be copied onto itself", "Choose another name.")
PROFILE_IN_USE = Diagnostic(
    "profile-in-use",
    ERROR,
    message="profile {other} loads {what} from the folder of profile {name}",
    hint="Move those files out of {folder}, or remove it from profile {other} first.",
    explanation="Another profile links to a plugin, or loads a file, in the folder of the profile that you want to "
    "remove. It would break. Move those files, or remove the plugin from the other profile first.",
)
SAME_PORT = plugin_codes.PORT_CLASH.variant(
    "row '{subject}' uses the port {port} in both {source} and {name}, so they cannot run at the same time",
    "To change it: dshpm config set {subject} port NUMBER -p {name}",
)
SAME_DEFAULT_PORT = plugin_codes.PORT_CLASH.variant(
    "{source} and {name} use the same port by default",
    "To run both at the same time, give one another port: dsh --profile {name} --port NUMBER",
    INFO,
)
PROFILE_KEPT = Diagnostic(
    "profile-kept",
    INFO,
    message="the profile's files are kept in {folder}",
    hint="Delete that folder when you no longer need to undo this.",
    explanation="`profile remove` moves the profile's folder away, so that `undo` can bring it back. dshpm never "
    "deletes the moved folder. Delete it yourself to free the space.",
)


def copy(source: Profile, target: Profile) -> FolderPlan:
    """Plan a copy. The two profiles share one `disk`, so that the plan is made again if either changes."""
    old = source.layout
    new = target.layout
    if old == new:
        raise COPY_ONTO_ITSELF.refusal(name=new.name)
    if target.exists:
        raise PROFILE_EXISTS.refusal(name=new.name, folder=new.folder)
    plan.require_free(new)
    source.require_rows()
    before = Profile(new, target.host, target.disk)
    after = _copy_files(source, before)
    after = _copy_records(source, after)
    after = after.noting(*_shared_ports(source, new.name), *plan.remaining_errors(source))
    after = after.noting(*plan.warn_of_similar_name(before, old.name))
    detail = _("a copy of {name}, in {folder}").format(name=old.name, folder=new.folder)
    actions = [Action("create-profile", new.name, detail)]
    for name, plugin in plugins(source).items():
        if plugin.package:
            spec = after.manifest.specs.get(name, _("copied in by hand"))
            actions.append(Action("install", name, spec, plugin.version))
    made = plan.make_folder_plan(before, after, history.Move(True, history.NEW_COPY), actions)
    return replace(made, source=old, tolerated=plan.errors(source))


def _copy_files(source: Profile, target: Profile) -> Profile:
    old = source.layout
    new = target.layout
    for path in (old.manifest, old.patch, old.workspace, old.lock, old.compatibility):
        target = target.write(new.folder / path.name, source.read(path))
    fields = _with_paths_moved(source.manifest.fields, old, new)
    if fields.get("name") == f"dsh-profile-{old.name}":
        fields = {**fields, "name": f"dsh-profile-{new.name}"}
    target = target.with_json(new.manifest, fields)
    # A lock file takes long to parse, and repeats the paths of the other files.
    yaml_files = [new.patch, new.workspace]
    if target.manifest.specs != source.manifest.specs:
        yaml_files.append(new.lock)
    for file in yaml_files:
        value = target.yaml(file).value
        moved = map_leaves(value, partial(_moved_path, old, new))
        if not same(value, moved):
            target = target.edit(file, partial(yaml_edit.put, path=(), value=moved))
    return target


def _copy_records(source: Profile, target: Profile) -> Profile:
    """Copy dshpm's records. Those that an earlier profile of the name left behind go."""
    old = source.layout
    new = target.layout
    old_folder = fingerprints.folder(old)
    new_folder = fingerprints.folder(new)
    for path in sorted([*files_under(old_folder), *files_under(new_folder)]):
        target = target.write(new_folder / path.name, source.read(old_folder / path.name))
    target = target.write(new.receipts, source.read(old.receipts))
    if not source.receipts.error:
        target = target.with_json(new.receipts, _with_paths_moved(source.receipts.fields, old, new))
    for preset_id, use in receipts.preset_uses(source.json(old.preset_receipts), old.name).items():
        if preset_id in presets.presets(source):
            target = target.with_receipt(new.preset_receipts, ("presets", preset_id, "profiles", new.name), use)
    return target


def _with_paths_moved(fields: Fields, old: Layout, new: Layout) -> Fields:
    return mapping(map_leaves(fields, partial(_moved_path, old, new)))


def _moved_path(old: Layout, new: Layout, text: Value) -> Value:
    """Make a path into the source lead into the copy, which then works alone. Any other leads where it did."""
    if not isinstance(text, str):
        return text
    real_folder = old.folder.resolve()
    for folder in (old.folder, real_folder):
        for spell in (Path.as_uri, Path.as_posix, str):
            for scheme in ("", *_SCHEMES):
                rest = text.removeprefix(scheme + spell(folder))
                if rest != text and rest[:1] in ("", "/", os.sep):
                    return scheme + spell(new.folder) + rest
    for scheme in _SCHEMES:
        if not text.startswith((f"{scheme}../", f"{scheme}..\\")):
            continue
        relative = text.removeprefix(scheme)
        path = Path(os.path.normpath(real_folder / relative))
        if path.is_relative_to(real_folder):
            return scheme + path.relative_to(real_folder).as_posix()
        if path != Path(os.path.normpath(new.folder.resolve() / relative)):
            return scheme + path.as_posix()
    return text


def _shared_ports(source: Profile, name: str) -> Iterator[Finding]:
    for row in source.tree.rows:
        port = row.config.get("port")
        host = row.config.get("host")
        # A port beside a `host` of another machine is one that the row connects to.
        is_remote = isinstance(host, str) and host not in ("localhost", "127.0.0.1", "0.0.0.0", "::", "::1")
        is_fixed = type(port) is int or (isinstance(port, str) and port.isdecimal())
        if row.is_on is False or (is_remote and row.module != WEB_SERVER):
            continue
        if is_fixed and int(str(port)):
            yield SAME_PORT(subject=row.label, port=port, source=source.layout.name, name=name)
        elif row.module == WEB_SERVER and not is_fixed:
            yield SAME_DEFAULT_PORT(source=source.layout.name, name=name)


def remove(profile: Profile) -> FolderPlan:
    """Plan the removal of a profile. No rule judges it, so that a broken profile can be removed."""
    layout = profile.layout
    move = history.move_to_free_slot(layout)
    if layout.name == desktop.PROFILE:
        raise plugin_codes.DESKTOP_PROFILE.refusal()
    _require_unused(profile)
    after = _release_presets(profile)
    for path in (layout.receipts, *files_under(fingerprints.folder(layout))):
        after = after.write(path, None)
    after = after.noting(PROFILE_KEPT(folder=move.aside(layout)))
    actions = [Action("remove-profile", layout.name, str(layout.folder))]
    for plugin in plugins(profile).values():
        actions.append(Action("uninstall", plugin.name, plugin.spec or "", plugin.version))
    return plan.make_folder_plan(profile, after, move, actions)


def _require_unused(profile: Profile) -> None:
    layout = profile.layout
    if filesystem.is_link(layout.folder):
        return  # Only the link goes, and its files stay where they are.
    for other in layout.others():
        for what, path in _loaded_paths(Profile(other, profile.host)):
            if path.resolve().is_relative_to(layout.folder.resolve()):
                raise PROFILE_IN_USE.refusal(other=other.name, what=what, name=layout.name, folder=layout.folder)


def _loaded_paths(profile: Profile) -> Iterator[tuple[str, Path]]:
    layout = profile.layout
    yield layout.manifest.name, layout.manifest
    yield layout.patch.name, layout.patch
    for name, plugin in plugins(profile).items():
        if plugin.package:
            yield name, plugin.package.root
    for row in profile.tree.rows:
        if row.origin.layer.is_users and row.is_on is not False and modules.is_path(row.module):
            yield row.module, modules.to_path(row.module, profile.file_of(row.origin.layer).parent)


def _release_presets(profile: Profile) -> Profile:
    layout = profile.layout
    # Such a host gives each preset folder to every profile, whichever installed it.
    is_shared = profile.host.preset_form is PresetForm.FOLDER and bool(layout.others())
    for preset_id in receipts.preset_uses(profile.json(layout.preset_receipts), layout.name):
        if is_shared:
            use = ("presets", preset_id, "profiles", layout.name)
            profile = profile.with_receipt(layout.preset_receipts, use, MISSING)
        else:
            profile = release_preset(profile, preset_id)
    return profile

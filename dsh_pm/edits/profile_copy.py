"""Copying a profile: the files that must differ in the copy, and what the two cannot share."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from dsh_pm import rules
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import history as history_codes
from dsh_pm.diagnostics import profiles as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import Fields, KeyPath, Value, assigned, leaves, lookup
from dsh_pm.host.model import WEB_SERVER
from dsh_pm.language import _
from dsh_pm.planning import folder_plan, plan
from dsh_pm.planning.actions import Action
from dsh_pm.planning.folder_plan import FolderPlan
from dsh_pm.presets import model as presets
from dsh_pm.profile import fingerprints, moves, names, receipts
from dsh_pm.profile.files import files_under
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins

_SCHEMES = ("link:", "file:")


def copy(source: Profile, target: Profile) -> FolderPlan:
    """The two share one `disk`, so that the plan is made again if either changes."""
    old, new = source.layout, target.layout
    if old == new:
        raise codes.COPY_ONTO_ITSELF.refusal(name=new.name)
    if target.exists:
        raise codes.PROFILE_EXISTS.refusal(name=new.name, folder=new.folder)
    folder_plan.require_free(new)
    source.require_rows()
    before = Profile(new, target.host, target.disk)
    after = _with_records(source, _with_files(source, before))
    after = after.noting(*_shared_ports(source, new.name), *_old_errors(source), *names.similar(before, old.name))
    actions = [
        Action("create-profile", new.name, _("a copy of {name}, in {folder}").format(name=old.name, folder=new.folder))
    ]
    actions += [
        Action("install", name, after.manifest.specs.get(name, _("copied in by hand")), each.version)
        for name, each in plugins(source).items()
        if each.package
    ]
    made = folder_plan.make(before, after, moves.Move(True, moves.NEW_COPY), actions)
    return replace(made, source=old, tolerated=plan.errors(source))


def _with_files(source: Profile, target: Profile) -> Profile:
    old, new = source.layout, target.layout
    for path in (old.manifest, old.patch, old.workspace, old.lock, old.compatibility):
        target = target.write(new.folder / path.name, source.read(path))
    fields = _with_paths_moved(source.manifest.fields, old, new)
    if fields.get("name") == f"dsh-profile-{old.name}":
        fields = {**fields, "name": f"dsh-profile-{new.name}"}
    target = target.with_json(new.manifest, fields)
    # A lock file takes long to parse, and repeats the paths of the other files.
    has_moved = target.manifest.specs != source.manifest.specs
    for file in (new.patch, new.workspace, *([new.lock] if has_moved else [])):
        for key, moved in _moved_paths(target.yaml(file).value, old, new):
            target = target.edit(file, partial(yaml_edit.put, path=key, value=moved))
    return target


def _with_records(source: Profile, target: Profile) -> Profile:
    """Records that an earlier profile of the name left behind go."""
    old, new = source.layout, target.layout
    names = {path.name for layout in (old, new) for path in files_under(fingerprints.folder(layout))}
    for name in sorted(names):
        target = target.write(fingerprints.folder(new) / name, source.read(fingerprints.folder(old) / name))
    target = target.write(new.receipts, source.read(old.receipts))
    if not source.receipts.error:
        target = target.with_json(new.receipts, _with_paths_moved(source.receipts.fields, old, new))
    for preset_id, use in receipts.preset_uses(source.json(old.preset_receipts), old.name).items():
        if preset_id in presets.presets(source):
            target = target.with_receipt(new.preset_receipts, ("presets", preset_id, "profiles", new.name), use)
    return target


def _with_paths_moved(fields: Fields, old: Layout, new: Layout) -> Fields:
    for key, path in list(_moved_paths(fields, old, new)):
        fields = assigned(fields, key, path)
    return fields


def _moved_paths(value: Value, old: Layout, new: Layout) -> Iterator[tuple[KeyPath, str]]:
    for key, leaf in leaves(value):
        if isinstance(leaf, str) and (moved := moved_path(leaf, old, new)) != leaf:
            yield key, moved


def moved_path(text: str, old: Layout, new: Layout) -> str:
    """A path into the source leads into the copy, which then works alone. Any other leads where it did."""
    for first, second in ((old.folder, new.folder), (old.folder.resolve(), new.folder)):
        for spell in (Path.as_uri, Path.as_posix, str):
            for scheme in ("", *_SCHEMES):
                rest = text.removeprefix(scheme + spell(first))
                if rest != text and rest[:1] in ("", "/", os.sep):
                    return scheme + spell(second) + rest
    if text.startswith(_SCHEMES) and text[5:].startswith(("../", "..\\")):
        path = Path(os.path.normpath(old.folder.resolve() / text[5:]))
        if path.is_relative_to(old.folder.resolve()):
            return text[:5] + path.relative_to(old.folder.resolve()).as_posix()
        if path != Path(os.path.normpath(new.folder.resolve() / text[5:])):
            return text[:5] + path.as_posix()
    return text


def _shared_ports(source: Profile, name: str) -> Iterator[Finding]:
    """A port beside a `host` of another machine is one that the row connects to."""
    for row in source.tree.rows:
        port, host = (lookup(row.fields, ("config", key)) for key in ("port", "host"))
        is_remote = isinstance(host, str) and host not in ("localhost", "127.0.0.1", "0.0.0.0", "::", "::1")
        is_fixed = type(port) is int or (isinstance(port, str) and port.isdecimal())
        if row.is_on is False or (is_remote and row.module != WEB_SERVER):
            continue
        if is_fixed and int(str(port)):
            yield codes.SAME_PORT(subject=row.label, port=port, source=source.layout.name, name=name)
        elif row.module == WEB_SERVER and not is_fixed:
            yield codes.SAME_DEFAULT_PORT(source=source.layout.name, name=name)


def _old_errors(source: Profile) -> Iterator[Finding]:
    for each in rules.check(source):
        if each.is_error:
            yield history_codes.ERROR_REMAINS(
                code=each.code, cause=each.message, advice=each.hint, at=each.at, plugin=each.plugin
            )

"""A profile's packages, installed anew in the cache from its lock file."""

from __future__ import annotations

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from dsh_pm.diagnostics import source_codes
from dsh_pm.formats import json_edit
from dsh_pm.language import _
from dsh_pm.pnpm import lock_file, run, state
from dsh_pm.pnpm.failure import Failure
from dsh_pm.pnpm.lock_file import relocate
from dsh_pm.pnpm.settings import package_of
from dsh_pm.profile import states, workspace
from dsh_pm.profile.layout import ARCHIVES, WORKSPACE
from dsh_pm.profile.model import Profile
from dsh_pm.system import context, filesystem


def install(
    profile: Profile, names: Collection[str] | None, scratch: Path, scripts: bool, is_new: bool = False
) -> Path:
    """Return the new node_modules. It lacks each dependency that is not among `names`, or is gone from its source.

    With `is_new`, the packages have not been in the profile before.
    """
    layout = profile.layout
    manifest = profile.manifest
    stage = scratch / "project"
    _write_project(profile, stage)
    dropped = {name for name in workspace.missing_sources(profile) if states.is_folder_copy(manifest.specs[name])}
    if names is not None:
        dropped |= manifest.specs.keys() - names
    env = {
        "pnpm_config_prefer_offline": "true",
        "pnpm_config_trust_lockfile": "true",  # The locked packages were accepted once.
        "pnpm_config_node_linker": "hoisted",
        "pnpm_config_allow_unused_patches": "true",
        **state.same_store(layout.node_modules),
        **state.OWN_COPIES,
    }
    state.protect_edits(layout.node_modules, state.names(layout.node_modules))
    if is_new:
        doing = _("Building the plugins")
        fault = _("pnpm could not build the plugins")
    else:
        doing = _("Installing the earlier packages in the cache")
        fault = _("pnpm could not install the earlier packages")
    while True:
        for name in dropped:
            manifest = manifest.drop(name)
        (stage / layout.manifest.name).write_bytes(relocate(json_edit.dump(manifest.fields), layout.folder, stage))
        try:
            with context.step(doing):
                run.install(stage, scripts, env=env)
            return _as_in_profile(profile, stage)
        except Failure as failure:
            blamed = failure.blames(manifest.specs)
            if blamed and failure.cause in (source_codes.NOT_FOUND, source_codes.NO_SUCH_VERSION):
                dropped = {blamed}
            else:
                dropped = manifest.specs.keys() & workspace.missing_sources(profile)
            if is_new or not dropped:
                raise failure.refusal(fault, blamed, built(profile) if scripts else ()) from None


def built(profile: Profile) -> set[str]:
    """Return the packages whose scripts may run."""
    if workspace.settings(profile).all_builds is True:
        return set(lock_file.package_names(profile.read(profile.layout.lock)))
    return {package_of(key) for key, is_allowed in profile.build_decisions.items() if is_allowed}


def _write_project(profile: Profile, stage: Path) -> None:
    layout = profile.layout
    filesystem.delete(stage)
    stage.mkdir()
    paths = {layout.workspace, layout.lock, layout.folder / ".npmrc", *profile.edits}
    for pattern in (".pnpmfile.*", "patches/*", f"{ARCHIVES}/*"):
        paths.update(layout.folder.glob(pattern))
    for path in paths:
        if layout.folder not in path.parents:
            continue
        target = stage / path.relative_to(layout.folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        if path not in profile.edits and states.is_archive(layout, path):
            shutil.copyfile(path, target)
            continue
        data = profile.read(path)
        if not data and path == layout.workspace:
            data = WORKSPACE
        if not data:
            continue
        if path.suffix == ".yaml":
            data = relocate(data, layout.folder, stage)
        target.write_bytes(data)


def _as_in_profile(profile: Profile, stage: Path) -> Path:
    """Rewrite the paths in the stage's node_modules for the profile, and return that folder."""
    layout = profile.layout
    folder = stage / "node_modules"
    # That file holds the project's own path, and only lets pnpm skip a run.
    filesystem.delete(folder / state.SHORTCUT)
    for name in state.STATE_FILES:
        path = folder / name
        if path.is_file():
            filesystem.write(path, relocate(path.read_bytes(), stage, layout.folder))
    for name in state.names(folder):
        link = folder / name
        if not filesystem.is_link(link):
            continue
        target = link.resolve()
        if stage in target.parents:
            target = layout.folder / target.relative_to(stage)
        parent = (layout.node_modules / name).parent.resolve()
        filesystem.delete_file(link)
        filesystem.link_folder(str(target) if os.name == "nt" else os.path.relpath(target, parent), link)
    return folder

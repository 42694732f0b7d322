"""Putting packages in place without pnpm, for a change that brings back an earlier node_modules as it was."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from dsh_pm.planning.plan import Plan
from dsh_pm.pnpm import state
from dsh_pm.system import filesystem
from dsh_pm.transaction import node_modules, writes


def pnpm_files(plan: Plan) -> tuple[str, ...]:
    return node_modules.OWN_FILES if plan.pnpm_files else ()


def survey(plan: Plan) -> node_modules.Survey:
    folder = plan.after.layout.node_modules
    present = [*state.names(folder), *(name for name in pnpm_files(plan) if os.path.lexists(folder / name))]
    replaced = [name for name in present if name in plan.after.installs or name in pnpm_files(plan)]
    return node_modules.Survey(present, replaced, [], [], [], False)


def install(plan: Plan, backup: Path, found: node_modules.Survey) -> None:
    layout, folder = plan.after.layout, plan.after.layout.node_modules
    node_modules.set_aside(folder, backup, found)
    sources = {name: each and each.hand_copy for name, each in plan.after.installs.items()}
    sources |= {name: plan.pnpm_files and plan.pnpm_files / name for name in pnpm_files(plan)}
    for name, source in sources.items():
        if source and os.path.lexists(source):
            copy(source, folder / name)
        else:
            writes.remove_empty_folders((folder / name).parent, layout.folder)


def copy(source: Path, target: Path) -> None:
    """A real copy, so that a later edit of one does not reach the other."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if filesystem.is_link(source):
        filesystem.link_folder(os.readlink(source), target)
    elif source.is_dir():
        shutil.copytree(filesystem.unlimited(source), filesystem.unlimited(target), symlinks=True)
    else:
        shutil.copy2(source, target)

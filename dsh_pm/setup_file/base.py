"""sync --base: the profile that another set-up file gives, put into a scratch home. No script runs."""

from __future__ import annotations

import shutil
from pathlib import Path

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import setup as codes
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.edits.builds import Consent
from dsh_pm.formats.values import MISSING
from dsh_pm.profile.layout import ARCHIVES
from dsh_pm.profile.model import Profile
from dsh_pm.setup_file import read as setup_file
from dsh_pm.setup_file import sync as syncing
from dsh_pm.setup_file.blame import Blame
from dsh_pm.setup_file.read import Setup
from dsh_pm.setup_file.variables import Variables
from dsh_pm.sources.resolver import Resolver
from dsh_pm.system import filesystem

_EMPTY_LOCK = b"lockfileVersion: '9.0'\n"


def read(path: Path, folder: Path, env: Variables) -> tuple[Setup | None, list[Finding]]:
    """Its relative sources start at `folder`, since a base is mostly a copy that git wrote somewhere else."""
    try:
        file = setup_file.parse(path) if path.exists() else None
        if not file or file.value is None or file.value is MISSING:
            return None, [codes.NO_BASE(path=path)]
        return setup_file.interpret(file, folder, env), []
    except Refusal as refusal:
        return None, [_unusable(path, refusal)]


def set_up(new: Profile, setup: Setup | None, resolver: Resolver, consent: Consent, locked: bool) -> list[Finding]:
    """Write `new` with the set-up applied. The change may be the very fix for it, so what fails is left out."""
    profile, notes = new, []
    while setup:
        blame, path = Blame(setup, new.layout), Path(setup.file.path)
        try:
            has_lock = locked and setup_file.lock_beside(path).exists()
            profile = syncing.synced(new, blame, resolver, consent, prune=True, locked=has_lock)
            break
        except Refusal as refusal:
            causes = {finding.at: finding.message for finding in map(blame.place, refusal.findings)}
            failed = [entry for entry in (*setup.plugins, *setup.presets) if entry.at in causes]
            if not failed:
                notes = [_unusable(path, refusal)]
                break
            notes += [codes.BASE_ITEM_LEFT_OUT(place=entry.at, cause=causes[entry.at]) for entry in failed]
            plugins, presets = (
                [each for each in part if each not in failed] for part in (setup.plugins, setup.presets)
            )
            setup = replace(setup, plugins=plugins, presets=presets)
    _write(profile)
    return notes


def _unusable(path: Path, refusal: Refusal) -> Finding:
    return codes.BASE_UNUSABLE(path=path, cause=refusal.findings[0].message)


def _write(profile: Profile) -> None:
    """The packages are those that were fetched to be inspected. A lock file marks them as pnpm's."""
    layout = profile.layout
    for path, data in {layout.lock: _EMPTY_LOCK, **profile.edits}.items():
        if data is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
    for stage in profile.packages.stages:
        shutil.copytree(stage, layout.node_modules, symlinks=True, dirs_exist_ok=True)
    for name, install in profile.installs.items():
        if install and install.package and not install.stage:
            (layout.node_modules / name).parent.mkdir(parents=True, exist_ok=True)
            filesystem.link_folder(str(install.package.real_root), layout.node_modules / name)
        if install and install.archive:
            (layout.folder / ARCHIVES).mkdir(exist_ok=True)
            shutil.copy(install.archive, layout.folder / ARCHIVES)

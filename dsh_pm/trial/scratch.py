"""A throwaway DSH home that holds a copy of a profile."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from dsh_pm import cache
from dsh_pm.pnpm import state
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.text.values import Value, assigned, leaves, mapping


@contextmanager
def copy_of(profile: Profile, with_packages: bool = True) -> Iterator[Layout]:
    """Conversations and credentials are not copied. Files are real copies, since plugins may write to them."""
    real, scratch = profile.layout, cache.scratch("boot")
    # The plain host refuses a profile that is named desktop, and dsh.cmd would read & or % in a name.
    is_usable = real.name != "desktop" and re.fullmatch(r"\w[\w.-]*", real.name)
    copy = Layout(scratch / ".dsh", real.name if is_usable else "trial")
    try:
        copy.folder.mkdir(parents=True)
        if with_packages:
            _copy(real.folder, copy.folder)
            _copy(real.presets, copy.presets)
            for folder in (copy.node_modules, copy.presets, *copy.presets.glob("*")):
                _make_own(folder, copy)
            _overlay_installs(profile, copy)
        yield copy
    finally:
        cache.discard(scratch)


def write_files(profile: Profile, copy: Layout) -> None:
    """Put the profile's files, as planned, into the copy."""
    real = profile.layout
    profile = _kept_apart(profile, copy)
    for path in {real.manifest, real.patch, real.home_patch, *profile.edits}:
        target = _counterpart(path, real, copy)
        _make_own(target.parent, copy)
        if real.records not in path.parents and (data := profile.read(path)) is not None:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(data)
        else:
            target.unlink(missing_ok=True)


def _counterpart(path: Path, real: Layout, copy: Layout) -> Path:
    is_own = path.is_relative_to(real.folder)
    return copy.folder / path.relative_to(real.folder) if is_own else copy.home / path.relative_to(real.home)


def _copy(source: Path, target: Path) -> None:
    if state.is_link(source) and source.is_dir() and not target.exists():
        state.link(os.path.realpath(source), target)
    elif source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for name in os.listdir(source):
            if name not in ("package.json.lock", ".plugin-manager", ".bin"):
                _copy(source / name, target / name)
    elif source.is_file():
        shutil.copy(source, target)


def _make_own(folder: Path, copy: Layout) -> None:
    """Replace each link on the way to a folder with a copy, so that no write reaches what it pointed to."""
    for step in (*reversed(folder.parents), folder):
        if copy.home in step.parents and state.is_link(step):
            source = step.resolve()
            step.unlink()
            _copy(source, step)


def _overlay_installs(profile: Profile, copy: Layout) -> None:
    for name, install in profile.installs.items():
        target = copy.node_modules / name
        _make_own(target.parent, copy)
        if state.is_link(target):
            target.unlink()
        cache.discard(target)
        if not (install and install.package):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if not install.package.is_staged:
            state.link(str(install.package.real_root), target)
            continue
        _copy(install.package.root, target)
        for chain in profile.packages.closure([install.package]):
            needed = chain[-1]
            if chain[1:] and install.stage and needed.root == install.stage / needed.name:
                there = profile.packages.installed(needed.name)
                place = target / "node_modules" if there and there.version != needed.version else copy.node_modules
                if not (place / needed.name).exists():
                    _make_own((place / needed.name).parent, copy)
                    _copy(needed.root, place / needed.name)


def _kept_apart(profile: Profile, copy: Layout) -> Profile:
    """Override each config that would reach the real home, or the port of the DSH that is running."""
    home = profile.user_layers[1].file
    if home and home.data is not None and not patch.loads(home):
        return profile
    for row in profile.tree.rows:
        if not row.id or row.is_group or all(setter.layer.tier is Tier.IN_BOX for setter in row.setters("config")):
            continue
        config = row.fields["config"]
        for path, value in leaves(config):
            # A `name` is a module to load, and the copy may lack it.
            if path[-1:] != ("name",) and (moved := _moved(value, profile.layout, copy)):
                config = assigned(config, path, moved)
        if row.id == "webserver":  # Its config wins over --port.
            config = {**mapping(config), "host": "127.0.0.1", "port": 0}
        if config is not row.fields["config"]:
            override = {"id": row.fields["id"], "config": config}
            profile = profile.edit(profile.layout.home_patch, partial(patch.append, item=override))
    return profile


def _moved(value: Value, real: Layout, copy: Layout) -> str | None:
    """Where a path into the real home leads in the copy. A file goes along; a folder starts empty."""
    if not isinstance(value, str) or not (path := Path(os.path.normpath(value))).is_relative_to(real.home):
        return None
    target = _counterpart(path, real, copy)
    if os.path.exists(path) and not target.exists():
        _make_own(target.parent, copy)
        (target if path.is_dir() else target.parent).mkdir(parents=True, exist_ok=True)
        if path.is_file():
            shutil.copy(path, target)
    return str(target)

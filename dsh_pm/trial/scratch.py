"""A throwaway DSH home that holds a copy of a profile."""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from dsh_pm.checks.config import known_secrets
from dsh_pm.formats import secrets
from dsh_pm.formats.values import MISSING, Fields, TextError, Value, assigned, leaves, lookup
from dsh_pm.formats.yaml_document import Document
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.files import Executable
from dsh_pm.profile.layout import CREDENTIALS, ENV, SETTINGS, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.system import cache, desktop, filesystem

HOME = ".dsh"

STAND_IN = "dshpm-stand-in"
_SHAPE_KEYS = ("version", "kind")
_LOGIN_RECORD = ("records", "client-connection/browser-session")
"""DSH makes this record for itself, and dies on a stand-in for it."""
_ASSIGNMENT = rb"""(?m)^([ \t]*(?:export[ \t]+)?([\w.-]+)[ \t]*=[ \t]*)("[^"]+"|'[^']+'|[^\s#"'][^\r\n]*)"""


@contextmanager
def copy_of(profile: Profile, with_packages: bool = True) -> Iterator[Layout]:
    """Conversations are not copied. Files are real copies, since plugins may write to them."""
    with cache.temporary("boot") as scratch:
        copy = layout_in(scratch, profile.layout.name)
        if with_packages:
            fill(profile, copy)
        yield copy


def layout_in(scratch: Path, name: str) -> Layout:
    # The plain host refuses a profile that is named desktop, and dsh.cmd would read & or % in a name.
    is_usable = name != desktop.PROFILE and re.fullmatch(r"\w[\w.-]*", name)
    copy = Layout(scratch / HOME, name if is_usable else "trial")
    copy.folder.mkdir(parents=True)
    return copy


def fill(profile: Profile, copy: Layout) -> None:
    """Copy the profile's folder and the presets, with the packages as planned."""
    _copy(profile.layout.folder, copy.folder)
    _copy(profile.layout.presets, copy.presets)
    for folder in (copy.node_modules, copy.presets, *copy.presets.glob("*")):
        _make_own(folder, copy)
    overlay_installs(profile, copy)
    _bring_modules(profile, copy)


def write_files(profile: Profile, copy: Layout, stale: Iterable[Path] = ()) -> None:
    """Put the profile's files, as planned, into the copy. `stale` are those that an earlier variant changed."""
    real = profile.layout
    private = real.private_files
    for path in {real.manifest, real.patch, real.home_patch, real.compatibility, *private, *profile.edits, *stale}:
        target = _counterpart(path, real, copy)
        _make_own(target.parent, copy)
        if real.records in path.parents:
            continue
        if target.is_file():
            target.unlink()
        if path.is_dir() and path not in profile.edits:
            target.mkdir(parents=True, exist_ok=True)
        elif (data := profile.read(path)) is not None:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(for_trial(path, data, copy) if path in private else data)
            if isinstance(data, Executable):
                target.chmod(0o755)
            if path in private:
                # DSH refuses a credentials file that others can read.
                target.chmod(path.stat().st_mode & 0o777 if path not in profile.edits else 0o600)


def _counterpart(path: Path, real: Layout, copy: Layout) -> Path:
    is_own = path.is_relative_to(real.folder)
    return copy.folder / path.relative_to(real.folder) if is_own else copy.home / path.relative_to(real.home)


def _copy(source: Path, target: Path) -> None:
    if filesystem.is_link(source) and source.is_dir() and not target.exists():
        filesystem.link_folder(os.path.realpath(source), target)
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
        if copy.home in step.parents and filesystem.is_link(step):
            source = step.resolve()
            step.unlink()
            _copy(source, step)


def overlay_installs(profile: Profile, copy: Layout) -> None:
    for name, install in profile.installs.items():
        target = copy.node_modules / name
        _make_own(target.parent, copy)
        if filesystem.is_link(target):
            target.unlink()
        cache.discard(target)
        if not (install and install.package):
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if not install.package.is_staged:
            filesystem.link_folder(str(install.package.real_root), target)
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


def _bring_modules(profile: Profile, copy: Layout) -> None:
    """Code that rows load from elsewhere in the home: a package above the profile, or a path such as ./mine.mjs."""
    real = profile.layout
    # An older DSH keeps links to its own packages in the second, and makes them again.
    for folder in (real.home / "node_modules", real.folder.parent / "node_modules"):
        for package in (*folder.glob("[!@.]*"), *folder.glob("@*/*")):
            if profile.host.provides(package.relative_to(folder).as_posix()) is not True:
                bring(package, real, copy)
    for row in profile.tree.rows:
        if row.origin.layer.is_users and isinstance(row.module, str) and row.module.startswith(("./", "../")):
            path = Path(os.path.normpath(profile.file_of(row.origin.layer).parent / row.module))
            if path.parent == real.home:
                for sibling in (*real.home.glob("*.*js"), *real.home.glob("*.ts"), *real.home.glob("package.json")):
                    bring(sibling, real, copy)
            elif real.home in path.parents:
                steps = (step for step in (*reversed(path.parents), path) if real.home in step.parents)
                bring(next((step for step in steps if not _counterpart(step, real, copy).exists()), path), real, copy)


def bring(path: Path, real: Layout, copy: Layout) -> None:
    """Copy a file or folder of the real home, unless the copy has it."""
    if path.exists() and not (target := _counterpart(path, real, copy)).exists():
        _make_own(target.parent, copy)
        target.parent.mkdir(parents=True, exist_ok=True)
        _copy(path, target)


def moved_configs(profile: Profile, copy: Layout) -> Iterator[Fields]:
    """An override for each config that would reach into the real home."""
    for row in profile.tree.rows:
        if not row.id or row.is_group or all(setter.layer.tier is Tier.IN_BOX for setter in row.setters("config")):
            continue
        config = row.fields["config"]
        for path, value in leaves(config):
            # A `name` is a module to load, and the copy may lack it.
            if path[-1:] != ("name",) and (moved := _moved(value, profile.layout, copy)):
                config = assigned(config, path, moved)
        if config is not row.fields["config"]:
            yield {"id": row.fields["id"], "config": config}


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


# The files of DSH's home that decide a start and can hold secrets: settings, credentials and `.env`.
#
# A trial gets the shape of the credentials and none of their values. With the real ones a plugin could call the model,
# or renew a login in the copy and so void the user's own.


def for_trial(path: Path, data: bytes, copy: Layout) -> bytes:
    if path.name == CREDENTIALS:
        return _credentials(data)
    if path.name == ENV:
        data = re.sub(_ASSIGNMENT, _variable, data)
    return with_paths_moved(data, path.parent, copy)


def with_paths_moved(data: bytes, home: Path, copy: Layout) -> bytes:
    """A path into the real home leads into the copy."""
    return re.sub(re.escape(bytes(home)) + rb"(?![\w.-])", lambda _: copy.home.as_posix().encode(), data)


def stand_in_names(profile: Profile) -> list[str]:
    """The credentials and variables whose values a trial does not get."""
    home = profile.layout.home
    names = [name for name, _value in known_secrets.env_file(home) if secrets.is_secret_key(name)]
    for path, value in leaves(profile.yaml(home / CREDENTIALS).value):
        if isinstance(value, str) and path and path[:2] != _LOGIN_RECORD:
            names.append(str(path[1] if path[0] == "records" and path[1:] else path[-1]))
    return names


def masked(text: str, profile: Profile) -> str:
    """Without the secrets of any config, or any value of the home's private files, which an error may quote."""
    home = profile.layout.home
    known_secrets.learn_config(profile)
    text = secrets.hide(text, [layer.items for layer in profile.user_layers])
    credentials = profile.yaml(home / CREDENTIALS)
    if credentials.error:
        # The values of a file that does not parse are not among the known secrets.
        content = (credentials.data or b"").decode(errors="replace")
        text = secrets.hide_all(text, re.findall(r""": +['"]?([^\s'"]+)""", content))

    values = {value for _, value in leaves(profile.yaml(home / SETTINGS).value) if type(value) is str}
    for value in sorted(values, key=len, reverse=True):
        if len(value) > 3:
            text = re.sub(rf"(?<![\w@/.-]){re.escape(value)}(?![\w/\\-])", secrets.MASK, text)
    return text


def _variable(found: re.Match[bytes]) -> bytes:
    is_secret = secrets.is_secret_key(found[2].decode())
    return found[1] + STAND_IN.encode() if is_secret else found[0]


def _credentials(data: bytes) -> bytes:
    try:
        value = Document.from_bytes(data).value
    except TextError:
        # The punctuation stays, so that DSH finds the same fault on the same line.
        parts = rb"(?m)^(version: *\d+\s*$| *kind: *[a-z-]{1,9}\s*$| *[\w./-]+:(?=\s))|[A-Za-z0-9\x80-\xff]"
        return re.sub(parts, lambda found: found[1] or b"x", data)
    if value is MISSING:
        return b""
    if lookup(value, _LOGIN_RECORD) is not MISSING:
        value = assigned(value, _LOGIN_RECORD, MISSING)
    return json.dumps(_shape(value), indent=2).encode()


def _shape(value: Value, key: str = "") -> Value:
    if isinstance(value, dict):
        return {name: _shape(item, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_shape(item) for item in value]
    if value is None or isinstance(value, bool) or value == "":
        return value
    if isinstance(value, (int, float)):
        return value if key in _SHAPE_KEYS else 0
    return value if key in _SHAPE_KEYS and isinstance(value, str) else STAND_IN

"""A throwaway DSH home that holds a copy of a profile, and the masking of what DSH prints there.

A trial gets the shape of the credentials and none of their values. With the real ones a plugin could call the model,
or renew a login in the copy and so void the user's own.
"""

from __future__ import annotations

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from dsh_pm.checks.config import home_files, known_secrets
from dsh_pm.formats import secret_memory, secret_spans, secrets
from dsh_pm.formats.values import MISSING, Fields, TextError, Value, assigned, leaves, lookup, to_text
from dsh_pm.formats.yaml_document import Document
from dsh_pm.profile.compose import Tier
from dsh_pm.profile.files import Executable
from dsh_pm.profile.layout import ARCHIVES, CREDENTIALS, ENV, SETTINGS, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.system import context, desktop, filesystem

HOME = ".dsh"

STAND_IN = "dshpm-stand-in"
_NEVER_COPIED = ("package.json.lock", ".plugin-manager", ".bin")
_NOT_FOR_A_START = (*_NEVER_COPIED, "node_modules", ".npmrc", ".git", ARCHIVES)
_SHAPE_KEYS = ("version", "kind")
_LOGIN_RECORD = ("records", "client-connection/browser-session")
"""DSH makes this record for itself, and dies on a stand-in for it."""


def layout_in(scratch: Path, name: str) -> Layout:
    # The plain host refuses a profile that is named desktop, and dsh.cmd would read & or % in a name.
    if name.lower() == desktop.PROFILE or not re.fullmatch(r"\w[\w.-]*", name):
        name = "trial"
    copy = Layout(scratch / HOME, name)
    copy.folder.mkdir(parents=True)
    return copy


def fill(profile: Profile, copy: Layout, is_sealed: bool = False) -> None:
    """Copy the profile's folder and the presets, with the packages as planned.

    A sealed copy gets no preset, and only the packages that its bundles and rows load.
    Conversations are not copied. Files are real copies, since plugins may write to them.
    """
    real = profile.layout
    if is_sealed:
        for path in real.folder.glob("*"):
            if path.name not in _NOT_FOR_A_START and not real.is_private(path):
                _copy(path, copy.folder / path.name)
        for name in _needed_packages(profile) - profile.installs.keys():
            bring(real.node_modules / name, real, copy)
    else:
        _copy(real.folder, copy.folder)
        _copy(real.presets, copy.presets)
        for folder in (copy.node_modules, copy.presets, *copy.presets.glob("*")):
            _make_own(folder, copy)
    overlay_installs(profile, copy)
    _bring_modules(profile, copy)


def _needed_packages(profile: Profile) -> set[str]:
    waiting = [name for name in profile.manifest.bundles if name not in profile.in_box]
    for row in profile.tree.rows:
        if row.package_name and row.origin.layer.tier is not Tier.IN_BOX:
            waiting.append(row.package_name)
    needed = set()
    while waiting:
        name = waiting.pop()
        if name in needed:
            continue
        needed.add(name)
        for package in profile.packages.brought_by([profile.packages.get(name)]):
            needed.add(package.name)
            waiting += package.names("peerDependencies")
    return needed


def write_files(profile: Profile, copy: Layout, stale: Iterable[Path] = ()) -> None:
    """Put the profile's files, as planned, into the copy. `stale` are those that an earlier variant changed."""
    real = profile.layout
    private = real.private_files
    for path in {real.manifest, real.patch, real.home_patch, real.compatibility, *private, *profile.edits, *stale}:
        if real.records in path.parents:
            continue
        target = _counterpart(path, real, copy)
        _make_own(target.parent, copy)
        if target.is_file():
            filesystem.delete_file(target)
        if path.is_dir() and path not in profile.edits:
            target.mkdir(parents=True, exist_ok=True)
            continue
        data = profile.read(path)
        if data is None:
            continue
        filesystem.unlimited(target.parent).mkdir(parents=True, exist_ok=True)
        if path in private:
            filesystem.write(target, for_trial(path, data, copy))
            # DSH refuses a credentials file that others can read.
            target.chmod(0o600 if path in profile.edits else path.stat().st_mode & 0o777)
        else:
            filesystem.write(target, data)
            if isinstance(data, Executable):
                target.chmod(0o755)


def _counterpart(path: Path, real: Layout, copy: Layout) -> Path:
    if path.is_relative_to(real.folder):
        return copy.folder / path.relative_to(real.folder)
    return copy.home / path.relative_to(real.home)


def _copy(source: Path, target: Path) -> None:
    # The copy lies deeper than the profile, so a path that fits there may be too long here.
    source = filesystem.unlimited(source)
    target = filesystem.unlimited(target)
    if filesystem.is_link(source) and source.is_dir() and not target.exists():
        filesystem.link_folder(os.path.realpath(source), target)
    elif source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
        for name in os.listdir(source):
            if name not in _NEVER_COPIED:
                _copy(source / name, target / name)
    elif source.is_file():
        shutil.copy(source, target)


def _make_own(folder: Path, copy: Layout) -> None:
    """Replace each link on the way to a folder with a copy, so that no write reaches what it pointed to."""
    for step in (*reversed(folder.parents), folder):
        if copy.home in step.parents and filesystem.is_link(step):
            source = step.resolve()
            filesystem.delete_file(step)
            _copy(source, step)


def _add(source: Path, target: Path, copy: Layout) -> None:
    """Copy a file or folder to a place in the copy, unless that place is taken."""
    if source.exists() and not target.exists():
        _make_own(target.parent, copy)
        target.parent.mkdir(parents=True, exist_ok=True)
        _copy(source, target)


def bring(path: Path, real: Layout, copy: Layout) -> None:
    """Copy a file or folder of the real home, unless the copy has it."""
    _add(path, _counterpart(path, real, copy), copy)


def overlay_installs(profile: Profile, copy: Layout) -> None:
    for name, install in profile.installs.items():
        folder = copy.node_modules / name
        _make_own(folder.parent, copy)
        filesystem.delete(folder)
        if not (install and install.package):
            continue
        if not install.package.is_staged:
            folder.parent.mkdir(parents=True, exist_ok=True)
            filesystem.link_folder(str(install.package.real_root), folder)
            continue
        _copy(install.package.root, folder)
        for *importers, needed in profile.packages.closure([install.package]):
            if importers and install.stage and needed.root == install.stage / needed.name:
                # A staged dependency is nested in its plugin where the profile has another version.
                installed = profile.packages.installed(needed.name)
                holder = folder if installed and installed.version != needed.version else copy.folder
                _add(needed.root, holder / "node_modules" / needed.name, copy)


def _bring_modules(profile: Profile, copy: Layout) -> None:
    """Copy the code that rows load from elsewhere in the home: a package above the profile, or a path like ./a.mjs."""
    real = profile.layout
    # An older DSH keeps links to its own packages in the second, and makes them again.
    for folder in (real.home / "node_modules", real.folder.parent / "node_modules"):
        for package in (*folder.glob("[!@.]*"), *folder.glob("@*/*")):
            if profile.host.provides(package.relative_to(folder).as_posix()) is not True:
                bring(package, real, copy)
    for row in profile.tree.rows:
        if row.origin.layer.is_users and isinstance(row.module, str) and row.module.startswith(("./", "../")):
            path = os.path.normpath(profile.file_of(row.origin.layer).parent / row.module)
            _bring_with_neighbours(Path(path), real, copy)


def _bring_with_neighbours(module: Path, real: Layout, copy: Layout) -> None:
    """Copy a module with the files that it may import: the scripts beside it, or the first folder the copy lacks."""
    if module.parent == real.home:
        for pattern in ("*.*js", "*.ts", "package.json"):
            for sibling in real.home.glob(pattern):
                bring(sibling, real, copy)
        return
    for step in (*reversed(module.parents), module):
        if real.home in step.parents and not _counterpart(step, real, copy).exists():
            bring(step, real, copy)
            return


def moved_configs(profile: Profile, copy: Layout) -> Iterator[Fields]:
    """Yield an override for each config that would reach into the real home."""
    for row in profile.tree.rows:
        if not row.id or row.is_group or all(setter.layer.tier is Tier.IN_BOX for setter in row.setters("config")):
            continue
        config = row.fields["config"]
        for path, value in leaves(config):
            # A `name` is a module to load, and the copy may lack it.
            if path and path[-1] == "name":
                continue
            moved = _move_into_copy(value, profile.layout, copy)
            if moved:
                config = assigned(config, path, moved)
        if config is not row.fields["config"]:
            yield {"id": row.fields["id"], "config": config}


def _move_into_copy(value: Value, real: Layout, copy: Layout) -> str | None:
    """Return where a path into the real home leads in the copy. A file goes along; a folder starts empty."""
    if not isinstance(value, str):
        return None
    start = re.match(home_pattern(real.home), os.path.normpath(value))
    if not start or start.string[start.end() :][:1] not in ("", os.sep):
        return None
    path = Path(f"{real.home}{start.string[start.end() :]}")
    target = _counterpart(path, real, copy)
    if os.path.isdir(path) and not target.exists():
        _make_own(target.parent, copy)
        target.mkdir(parents=True)
    elif os.path.exists(path):
        _add(path, target, copy)
    return str(target)


def for_trial(path: Path, data: bytes, copy: Layout) -> bytes:
    """Return the settings, the credentials or the .env as a trial gets them."""
    if path.name == CREDENTIALS:
        return _stand_in_credentials(data)
    if path.name == ENV:
        text = data.decode(errors="surrogateescape")
        # A BOM would hide the first assignment from the pattern. It stays, so that DSH reads the copy as the original.
        lines = text.removeprefix("\ufeff")
        text = text.removesuffix(lines) + re.sub(home_files.ENV_ENTRY, _replace_secret_variable, lines)
        data = text.encode(errors="surrogateescape")
    return with_paths_moved(data, path.parent, copy)


def with_paths_moved(data: bytes, home: Path, copy: Layout) -> bytes:
    """Make each path into the real home lead into the copy."""
    text = data.decode(errors="surrogateescape")
    text = re.sub(home_pattern(home), lambda _: copy.home.as_posix(), text)
    return text.encode(errors="surrogateescape")


def home_pattern(home: Path) -> str:
    """Match the home with either slash, with the doubled backslashes of JSON, and in any case if the disk ignores it."""
    spellings = []
    for path in sorted({str(home), os.path.realpath(home)}, key=len, reverse=True):
        parts = re.split(r"[/\\]", path)
        spellings.append(r"(?:/|\\\\?)".join(map(re.escape, parts)))
    in_other_case = str(home).swapcase()
    ignores_case = os.path.exists(in_other_case) and os.path.samefile(in_other_case, home)
    flags = "(?i)" if ignores_case else ""
    return rf"{flags}(?:{'|'.join(spellings)})(?![\w.-])"


def sealed_variables() -> dict[str, str]:
    """Return the variables that a sealed trial gets in place of the user's."""
    variables = {}
    for name, value in context.env().items():
        # A proxy on this machine would carry a connection to another.
        if name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"):
            variables[name] = ""
        elif value and secrets.is_secret_key(name, value):
            variables[name] = STAND_IN
    return variables


def sealed_env_file(profile: Profile) -> bytes:
    """Return the home's .env for a sealed trial. It has no proxy, and only the values that are plainly harmless."""
    lines = []
    for name, value in known_secrets.env_file(profile.layout.home):
        if not profile.host.refuses_in_env_file(name, in_home=False):
            is_harmless = secret_spans.is_harmless(name, value) and not secrets.is_secret_key(name)
            lines.append(f"{name}='{value if is_harmless else STAND_IN}'\n")
    return "".join(lines).encode()


def stand_in_names(profile: Profile, is_sealed: bool) -> list[str]:
    """Return the names of the credentials and variables whose values a trial does not get."""
    home = profile.layout.home
    names = []
    for name, text in known_secrets.env_file(home):
        if secrets.is_secret_key(name) or (is_sealed and not secret_spans.is_harmless(name, text)):
            names.append(name)
    if is_sealed:
        names += [name for name, text in sealed_variables().items() if text]
    for path, value in leaves(profile.yaml(home / CREDENTIALS).value):
        if not isinstance(value, str) or not path or path[:2] == _LOGIN_RECORD:
            continue
        if path[0] == "records" and len(path) > 1:
            names.append(str(path[1]))
        else:
            names.append(str(path[-1]))
    return names


@secret_memory.remembering()
def masked(profile: Profile, *texts: str) -> list[str]:
    """Hide the secrets of any config, and any value of the home's private files, since an error may quote them."""
    known_secrets.learn_config(profile)
    home = profile.layout.home
    configs = [layer.items for layer in profile.user_layers]
    unparsed_values = []
    credentials = profile.yaml(home / CREDENTIALS)
    if credentials.error:
        # The values of a file that does not parse are not among the known secrets.
        content = to_text(credentials.data or b"")
        unparsed_values = re.findall(r""": +['"]?([^\s'"]+)""", content)
    settings = set()
    for _path, value in leaves(profile.yaml(home / SETTINGS).value):
        if type(value) is str and len(value) > 3:
            settings.add(value)

    results = []
    for text in texts:
        text = secrets.hide_all(secrets.hide(text, configs), unparsed_values)
        for value in sorted(settings, key=len, reverse=True):
            text = re.sub(rf"(?<![\w@/.-]){re.escape(value)}(?![\w/\\-])", secrets.MASK, text)
        results.append(text)
    return results


def _replace_secret_variable(entry: re.Match[str]) -> str:
    name, quoted, rest = entry.groups()
    value = quoted[1:-1] if quoted else rest.partition("#")[0].strip()
    if not (value and secrets.is_secret_key(name)):
        return entry[0]
    return entry[0].removesuffix((quoted or "") + rest) + STAND_IN + ("\r" if rest.endswith("\r") else "")


def _stand_in_credentials(data: bytes) -> bytes:
    try:
        value = Document.from_bytes(data).value
    except TextError:
        # The punctuation stays, so that DSH finds the same fault on the same line.
        parts = rb"(?m)^(version: *\d+\s*$| *kind: *[a-z-]{1,9}\s*$| *[\w./-]+:(?=\s))|[A-Za-z0-9\x80-\xff]"
        return re.sub(parts, lambda match: match[1] or b"x", data)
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
    if key in _SHAPE_KEYS and isinstance(value, (str, int, float)):
        return value
    if isinstance(value, (int, float)):
        return 0
    return STAND_IN

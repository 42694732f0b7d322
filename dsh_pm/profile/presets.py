"""Agent presets: folders under the home, rows in the profile, the default one, and the bash that they need.

Of a preset's two forms, the folder is the original, and a row is derived from it.
"""

from __future__ import annotations

import hashlib
import json
import ntpath
import os
import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from dsh_pm.formats.values import MISSING, Fields, KeyPath, Value, assigned, lookup, mapping, sequence, to_json
from dsh_pm.host.model import PRESET_REGISTRIES, PresetForm
from dsh_pm.language import _
from dsh_pm.profile import modules, receipts
from dsh_pm.profile.compose import Layer, Origin, Row, Tier, flatten, rows_in
from dsh_pm.profile.files import Reader, YamlFile, read_or_empty
from dsh_pm.profile.layout import SETTINGS, Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.receipts import PresetReceipt, PresetUse
from dsh_pm.system import filesystem

MODULE = "@deepseek-ai/dsh-agent-preset"
PERSONA = "@deepseek-ai/dsh-persona"
ROWS_FILE = "agent.cordis.yml"
ABOUT_FILE = "preset.yml"
DEFAULT_SETTING = ("agent-presets", "default")
OTHER_NAMES = {"code": "ptc", "ptc": "code"}
"""DSH renamed one of its own presets."""

ADAPTER = "dshpm-shell-adapter.mjs"
_ADAPTER_ROW = "dshpm-shell-adapter"
_PROVIDES_SHELL = rb"""(?:provide\(|super\(\w+,)\s*["']shell["']|extends\s+\w*(?:Shell|Bash)Executor"""
_ABOUT: dict[str, tuple[type, ...]] = {"name": (str,), "description": (str,), "order": (int, float)}
_GIT_FOLDERS = (("PROGRAMFILES", "Git"), ("PROGRAMFILES(X86)", "Git"), ("LOCALAPPDATA", r"Programs\Git"))
_WSL_FOLDERS = ("system32", "sysnative", "syswow64", "windowsapps")


@dataclass(frozen=True, eq=False, repr=False)
class Preset:
    """An agent preset: a folder, a row, or both."""

    id: str
    folder: Path
    file: YamlFile | None
    """The folder's agent.cordis.yml. None if the preset has no folder."""
    row: Row | None
    receipt: PresetReceipt

    @property
    def packaged(self) -> dict[str, str]:
        """The hash of each file as dshpm wrote it."""
        return self.receipt.get("files", {})

    @property
    def users(self) -> dict[str, PresetUse]:
        """The profiles that installed it."""
        return self.receipt.get("profiles", {})

    def folder_rows(self) -> list[Row]:
        if not self.file:
            return []
        layer = Layer(f"preset {self.id}", Tier.BUNDLE, [], self.file)
        rows = []
        for index, item in enumerate(self.file.items):
            if isinstance(item, dict):
                rows.append(Row(Origin(layer, (index,), item)))
        return list(flatten(rows))

    def inner_rows(self) -> list[Row]:
        """Return the rows under `config.plugins` of its row."""
        if not self.row:
            return []
        setter = self.row.setters("config")[-1]
        config = Origin(setter.layer, (*setter.path, "config"), mapping(setter.fields["config"]))
        return list(flatten(rows_in(config, "plugins")))


def is_valid_id(text: str) -> bool:
    return bool(re.fullmatch("[a-z0-9][a-z0-9-]*", text))


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def row_digest(config: Value) -> str:
    return digest(json.dumps(to_json(config), sort_keys=True).encode())


def id_of(row: Row) -> str | None:
    if row.module != MODULE:
        return None
    preset_id = row.config.get("id")
    return preset_id if isinstance(preset_id, str) else None


def folder_names(layout: Layout) -> list[str]:
    try:
        return sorted(os.listdir(layout.presets))
    except (FileNotFoundError, NotADirectoryError):
        return []


@lru_cache(maxsize=2)
def presets(profile: Profile, in_box: bool = False) -> dict[str, Preset]:
    # The profile's edits may give a preset its folder.
    folders = {*folder_names(profile.layout), *filter(None, map(profile.layout.preset_of, profile.edits))}
    files = {}
    for folder in folders:
        file = profile.yaml(profile.layout.presets / folder / ROWS_FILE)
        if file.data is not None or file.error:
            files[folder] = file
    rows: dict[str, Row] = {}
    for row in profile.tree.rows:
        name = id_of(row)
        if name and (in_box or row.origin.layer.tier is not Tier.IN_BOX):
            rows.setdefault(name, row)
    known = receipts.presets(profile.json(profile.layout.preset_receipts))
    by_id = {}
    for name in sorted({*files, *rows}):
        by_id[name] = Preset(name, profile.layout.presets / name, files.get(name), rows.get(name), known.get(name, {}))
    return by_id


def other_users(layout: Layout, preset_id: str, receipt: PresetReceipt, read: Reader) -> list[str]:
    """Return the other profiles that installed the preset, or whose rows load a file from its folder."""
    mention = f"{layout.presets.name}/{preset_id}/".encode()
    installers = receipt.get("profiles", {})
    users = []
    for other in layout.others():
        if other.name in installers or mention in read_or_empty(other.patch, read):
            users.append(other.name)
    return users


def edited_files(profile: Profile, preset: Preset) -> list[str]:
    """Return the packaged files that are gone, or differ from what dshpm wrote."""
    contents = profile.files_under(preset.folder)
    edited = []
    for name, written in preset.packaged.items():
        data = contents.get(name)
        if data is None:
            data = contents.get(filesystem.name_on_disk(preset.folder, name))
        if data is None or digest(data) != written:
            edited.append(name)
    return edited


def is_row_generated(profile: Profile, preset: Preset) -> bool:
    """Tell whether a preset's row is still as dshpm wrote it, so that writing it again loses nothing."""
    written = lookup(preset.users, (profile.layout.name, "row"))
    return preset.row is not None and written == row_digest(preset.row.origin.fields.get("config"))


def registry(profile: Profile) -> Row | None:
    """Return the in-box row that serves presets. Profiles such as headless have none."""
    return profile.tree.row(PRESET_REGISTRIES[profile.host.preset_form])


class Default(NamedTuple):
    """The preset that a new conversation gets, and the place that says so."""

    id: str
    file: YamlFile | None
    path: KeyPath
    layer: Layer | None
    """None if settings.yaml says so."""

    @property
    def is_users(self) -> bool:
        return self.layer is None or self.layer.is_users


def default(profile: Profile) -> Default | None:
    """Return the default preset. None if it is DSH's own choice and unknown, or if an expression gives it."""
    row = registry(profile)
    keys = ["selectedDefault", "default"]
    if profile.host.preset_form is PresetForm.FOLDER:
        keys = ["default"]
        settings = profile.yaml(profile.layout.home / SETTINGS)
        chosen = lookup(settings.value, DEFAULT_SETTING)
        if isinstance(chosen, str):
            return Default(chosen, settings, DEFAULT_SETTING, None)
    if row is None:
        return None
    for key in keys:
        chosen = row.config.get(key)
        if isinstance(chosen, str):
            setter = row.setters("config")[-1]
            return Default(chosen, setter.layer.file, (*setter.path, "config", key), setter.layer)
        if chosen is not None:
            break
    return None


def default_id(profile: Profile) -> str | None:
    chosen = default(profile)
    return chosen.id if chosen else None


def offered_ids(profile: Profile) -> set[str]:
    """Return the ids of the presets that this DSH finds in the profile, its own included."""
    if profile.host.preset_form is PresetForm.FOLDER:
        folders = [preset.id for preset in presets(profile).values() if preset.file]
        return {*profile.host.preset_ids, *folders}
    ids = set()
    for row in profile.tree.rows:
        preset_id = id_of(row)
        if preset_id and row.is_on is not False:
            ids.add(preset_id)
    return ids


class RowForm(NamedTuple):
    config: Fields
    adaptations: tuple[str, ...]
    needs_adapter: bool


def adapter_source() -> bytes:
    return Path(__file__).with_name("shell_adapter.mjs").read_bytes()


def missing_persona_keys(rows: list[Row], wanted: str) -> list[tuple[Row, str]]:
    """Return each persona that lacks the key that this host reads, with the key that it has instead."""
    other = "text" if wanted == "prefix" else "prefix"
    personas = []
    for row in rows:
        if row.module == PERSONA and wanted not in row.config and other in row.config:
            personas.append((row, other))
    return personas


def lacks_execute(profile: Profile, row: Row, base: Path) -> bool:
    """Tell whether a row's file provides a `shell` service of the older kind. `./x` starts from `base`."""
    source = read_or_empty(modules.to_path(str(row.module), base), profile.read)
    if not re.search(_PROVIDES_SHELL, source):
        return False
    return not re.search(rb"(?m)^\s*(?:async\s+)?execute\s*[(:,]", source)


def to_row(profile: Profile, preset: Preset) -> RowForm:
    """Return the `config` of the row that stands for a preset's folder."""
    assert preset.file is not None
    plugins = preset.file.items
    rows = preset.folder_rows()
    adaptations = []
    key = profile.host.persona_key
    for row, other in missing_persona_keys(rows, key):
        plugins = assigned(plugins, (*row.origin.path, "config", key), row.config[other])
        adaptations.append(_("row '{row}' gets '{key}' beside '{other}'").format(row=row.label, key=key, other=other))

    executors = []
    for row in rows:
        if not _is_relative(row.module):
            continue
        # Inside a preset row, a relative name resolves against the profile.
        moved = posixpath.normpath(f"../../.agent-presets/{preset.id}/{row.module}")
        plugins = assigned(plugins, (*row.origin.path, "name"), moved)
        adaptations.append(_("{module} is loaded as {path}").format(module=row.module, path=moved))
        if lacks_execute(profile, row, preset.folder):
            executors.append(row)
    for number, executor in enumerate(executors, 1):
        adapter_id = _ADAPTER_ROW if number == 1 else f"{_ADAPTER_ROW}-{number}"
        plugins = _with_adapter(plugins, executor, adapter_id, adaptations)

    config: Fields = {"id": preset.id}
    about = mapping(profile.yaml(preset.folder / ABOUT_FILE).value)
    for field, types in _ABOUT.items():
        if type(about.get(field)) in types:
            config[field] = about[field]
    config["plugins"] = plugins
    return RowForm(config, tuple(adaptations), bool(executors))


def to_folder(profile: Profile, preset: Preset) -> tuple[list[Value], Fields]:
    """Return the contents of agent.cordis.yml and preset.yml for a preset's row."""
    assert preset.row is not None
    config = preset.row.config
    plugins = sequence(config.get("plugins"))
    for row in reversed(preset.inner_rows()):
        path = row.origin.path[row.origin.path.index("plugins") + 1 :]
        if row.module == f"./{ADAPTER}":
            plugins = assigned(plugins, path, MISSING)
        elif _is_relative(row.module):
            moved = posixpath.relpath(f"/profiles/{profile.layout.name}/{row.module}", f"/.agent-presets/{preset.id}")
            if not moved.startswith("../"):
                moved = f"./{moved}"
            plugins = assigned(plugins, (*path, "name"), moved)
    return plugins, {key: config[key] for key in _ABOUT if key in config}


def _is_relative(module: Value) -> bool:
    return isinstance(module, str) and module.startswith(("./", "../"))


def _with_adapter(plugins: list[Value], executor: Row, adapter_id: str, adaptations: list[str]) -> list[Value]:
    """Put the adapter beside the executor, where it sees the same `shell`."""
    siblings: KeyPath = executor.origin.path[:-1]
    for index, row in enumerate(sequence(lookup(plugins, siblings))):
        config = mapping(row).get("config") or {}
        if not isinstance(config, dict):
            continue  # An expression or a wrong value has no place for a key.
        promotes = config.get("enableRunInBackground") is not False and config.get("promoteOnTimeout") is not False
        if mapping(row).get("name") == "@deepseek-ai/dsh-tool-bash" and promotes:
            # Otherwise the host starts foreground calls as jobs, which would take them past the gate of run().
            plugins = assigned(plugins, (*siblings, index, "config", "promoteOnTimeout"), False)
            adaptations.append(_("a foreground call that times out is ended, not moved to the background"))
    shared: Fields = {key: executor.fields[key] for key in ("disabled", "isolate") if key in executor.fields}
    adapter = {"id": adapter_id, "name": f"./{ADAPTER}", **shared}
    text = _("'{row}' has run() and start() where this DSH calls execute(), so {adapter} joins them")
    adaptations.append(text.format(row=executor.label, adapter=ADAPTER))
    return assigned(plugins, (*siblings, len(sequence(lookup(plugins, siblings)))), adapter)


def find_bash(env: Mapping[str, str], exists: Callable[[str], bool] = os.path.lexists) -> str | None:
    """Return the first bash.exe that is not WSL's launcher or, failing that, the launcher."""
    env = {name.upper(): value for name, value in env.items()}  # Windows ignores the case of a variable's name.
    chosen = env.get("GIT_BASH")
    if chosen and exists(chosen):
        return chosen
    candidates = []
    for variable, folder in _GIT_FOLDERS:
        if env.get(variable):
            candidates.append(ntpath.join(env[variable], folder, "bin", "bash.exe"))
    for folder in env.get("PATH", "").split(";"):
        if folder:
            candidates.append(ntpath.join(folder.strip('"'), "bash.exe"))
    existing = [path for path in candidates if exists(path)]
    return min(existing, key=is_wsl_launcher, default=None)


def is_wsl_launcher(path: str) -> bool:
    return ntpath.basename(ntpath.dirname(path)).lower() in _WSL_FOLDERS

"""Carrying a preset between its two forms. The folder is the original; a row is derived from it."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path
from typing import NamedTuple

from dsh_pm.formats.values import MISSING, Fields, KeyPath, Value, assigned, lookup, mapping, sequence
from dsh_pm.language import _
from dsh_pm.profile.compose import Row
from dsh_pm.profile.model import Profile
from dsh_pm.profile.presets import ABOUT_FILE, PERSONA, Preset

ADAPTER = "dshpm-shell-adapter.mjs"
_ADAPTER_ROW = "dshpm-shell-adapter"
_PROVIDES_SHELL = rb"""(?:provide\(|super\(\w+,)\s*["']shell["']|extends\s+\w*(?:Shell|Bash)Executor"""
_ABOUT: dict[str, tuple[type, ...]] = {"name": (str,), "description": (str,), "order": (int, float)}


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


def lacks_execute(source: bytes | None) -> bool:
    """Tell whether a module provides a `shell` service of the older kind."""
    if not source or not re.search(_PROVIDES_SHELL, source):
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
        if lacks_execute(profile.read(preset.folder / str(row.module))):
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
        config = mapping(mapping(row).get("config"))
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

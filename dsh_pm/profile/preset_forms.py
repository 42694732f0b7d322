"""Carrying a preset between its two forms. The folder is the original; a row is derived from it."""

from __future__ import annotations

import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from dsh_pm.formats.values import MISSING, Fields, KeyPath, Value, assigned, lookup, mapping, sequence
from dsh_pm.language import _
from dsh_pm.profile.compose import Row
from dsh_pm.profile.model import Profile
from dsh_pm.profile.presets import ABOUT_FILE, PERSONA, Preset

ADAPTER = "dshpm-shell-adapter.mjs"
_ADAPTER_ROW = "dshpm-shell-adapter"
_PROVIDES_SHELL = rb"""(?:provide\(|super\(\w+,)\s*["']shell["']|extends\s+\w*(?:Shell|Bash)Executor"""
_ABOUT: dict[str, tuple[type, ...]] = {"name": (str,), "description": (str,), "order": (int, float)}


@dataclass(frozen=True, eq=False)
class RowForm:
    config: Fields
    adaptations: tuple[str, ...]
    needs_adapter: bool


def adapter_source() -> bytes:
    return Path(__file__).with_name("shell_adapter.mjs").read_bytes()


def missing_persona_keys(rows: list[Row], wanted: str) -> list[tuple[Row, str]]:
    """Each persona that lacks the key that this host reads, with the key that it has instead."""
    other = "text" if wanted == "prefix" else "prefix"
    return [(row, other) for row in rows if row.module == PERSONA and wanted not in row.config and other in row.config]


def lacks_execute(source: bytes | None) -> bool:
    """Whether a module provides a `shell` service of the older kind."""
    if not source or not re.search(_PROVIDES_SHELL, source):
        return False
    return not re.search(rb"(?m)^\s*(?:async\s+)?execute\s*[(:,]", source)


def to_row(profile: Profile, preset: Preset) -> RowForm:
    """The `config` of the row that stands for a preset's folder."""
    assert preset.file is not None
    plugins, rows, said = preset.file.items, preset.folder_rows(), []
    for row, other in missing_persona_keys(rows, profile.host.persona_key):
        path = (*row.origin.path, "config", profile.host.persona_key)
        plugins = assigned(plugins, path, row.config[other])
        said.append(_("row '{row}' gets '{key}' beside '{other}'").format(row=row.label, key=path[-1], other=other))
    local = [row for row in rows if isinstance(row.module, str) and row.module.startswith(("./", "../"))]
    for row in local:
        # Inside a preset row, a relative name resolves against the profile.
        moved = posixpath.normpath(f"{_folder_from_profile(preset.id)}/{row.module}")
        plugins = assigned(plugins, (*row.origin.path, "name"), moved)
        said.append(_("{module} is loaded as {path}").format(module=row.module, path=moved))
    executors = [row for row in local if lacks_execute(profile.read(preset.folder / str(row.module)))]
    for index, executor in enumerate(executors):
        plugins = _with_adapter(plugins, executor, f"-{index + 1}" if index else "", said)
    about = mapping(profile.yaml(preset.folder / ABOUT_FILE).value)
    described = {key: about[key] for key, types in _ABOUT.items() if type(about.get(key)) in types}
    return RowForm({"id": preset.id, **described, "plugins": plugins}, tuple(said), bool(executors))


def to_folder(profile: Profile, preset: Preset) -> tuple[list[Value], Fields]:
    """The contents of agent.cordis.yml and preset.yml for a preset's row."""
    assert preset.row is not None
    config = preset.row.config
    plugins = sequence(config.get("plugins"))
    for row in reversed(preset.inner_rows()):
        path = row.origin.path[row.origin.path.index("plugins") + 1 :]
        if row.module == f"./{ADAPTER}":
            plugins = assigned(plugins, path, MISSING)
        elif isinstance(row.module, str) and row.module.startswith(("./", "../")):
            moved = posixpath.relpath(f"/profiles/{profile.layout.name}/{row.module}", f"/.agent-presets/{preset.id}")
            plugins = assigned(plugins, (*path, "name"), moved if moved.startswith("../") else f"./{moved}")
    return plugins, {key: config[key] for key in _ABOUT if key in config}


def _folder_from_profile(preset_id: str) -> str:
    return f"../../.agent-presets/{preset_id}"


def _with_adapter(plugins: list[Value], executor: Row, suffix: str, said: list[str]) -> list[Value]:
    """Put the adapter beside the executor, where it sees the same `shell`."""
    siblings: KeyPath = executor.origin.path[:-1]
    for index, row in enumerate(sequence(lookup(plugins, siblings))):
        config = mapping(mapping(row).get("config"))
        promotes = config.get("enableRunInBackground") is not False and config.get("promoteOnTimeout") is not False
        if mapping(row).get("name") == "@deepseek-ai/dsh-tool-bash" and promotes:
            # Otherwise the host starts foreground calls as jobs, which would take them past the gate of run().
            plugins = assigned(plugins, (*siblings, index, "config", "promoteOnTimeout"), False)
            said.append(_("a foreground call that times out is ended, not moved to the background"))
    shared: Fields = {key: executor.fields[key] for key in ("disabled", "isolate") if key in executor.fields}
    adapter = {"id": _ADAPTER_ROW + suffix, "name": f"./{ADAPTER}", **shared}
    text = _("'{row}' has run() and start() where this DSH calls execute(), so {adapter} joins them")
    said.append(text.format(row=executor.label, adapter=ADAPTER))
    return assigned(plugins, (*siblings, len(sequence(lookup(plugins, siblings)))), adapter)

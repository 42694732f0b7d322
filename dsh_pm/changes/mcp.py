"""Adding and removing MCP servers, and checking what they need from this machine."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from dsh_pm.changes import activate, config, mcp_server
from dsh_pm.changes.mcp_server import CONNECTION_KEYS, Server
from dsh_pm.changes.remove import remove_rows
from dsh_pm.checks.config import known_secrets, rows
from dsh_pm.diagnostics.config_codes import STAYS_OFF, UNKNOWN
from dsh_pm.diagnostics.finding import ERROR, WARNING, Diagnostic, Finding, suggest
from dsh_pm.diagnostics.plugin_codes import NOT_INSTALLED
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import Value, assigned, leaves, lookup, same, sequence
from dsh_pm.formats.yaml_repair import format_key
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Layer, Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import MCP_CLIENT, find_plugin, find_server, server_name, server_rows, servers_by_name
from dsh_pm.system import context

EXISTS = Diagnostic(
    "mcp-exists",
    ERROR,
    message="server '{name}' already exists, with other values for: {keys}",
    hint="To replace it, add --force. To keep both, choose another name.",
    explanation="The profile has an MCP server of this name with other values. `--force` replaces them.",
)
FROM_BUNDLE = Diagnostic(
    "mcp-from-bundle",
    ERROR,
    message="server '{name}' is a part of {plugin}",
    hint="Switch it off with 'dshpm disable {row}', or remove the plugin.",
    explanation="A bundle or a preset brings this MCP server, so it cannot be removed alone. Disable it, or remove "
    "what brings it.",
)
FROM_PRESET = FROM_BUNDLE.variant(
    "server '{name}' is a part of the preset '{preset}'", "Delete its row in the preset, or remove the preset."
)
NOT_THERE = NOT_INSTALLED.variant(UNKNOWN.message, UNKNOWN.hint)
NAME_IS_SHARED = STAYS_OFF.variant(
    "'{name}' is also the name of a plugin or a row", "For enable, disable, config and show, call this server '{row}'."
)
PLACEHOLDER = Diagnostic(
    "mcp-placeholder",
    WARNING,
    message="'{key}' of server '{name}' looks like a placeholder, and not like a real value",
    hint="Set your own value: dshpm config set {row} {key} VALUE",
    explanation="The README of an MCP server often has a text such as `<YOUR_TOKEN>` where your own value belongs. "
    "The server is added with that text, and will probably fail until you replace it.",
)
COMMAND_MISSING = Diagnostic(
    "mcp-command-missing",
    WARNING,
    message="the command of server '{name}' was not found: {command}",
    hint="Install it, put it on PATH, or give its full path.",
    explanation="The command or folder of an MCP server was not found on this machine. DSH starts without the "
    "server's tools until it is there.",
)
ONE_WORD = COMMAND_MISSING.variant(
    "the command of server '{name}' was not found: '{command} ...' is one word with spaces in it",
    "DSH uses no shell. Write the command and each argument as its own word, with no quotes around them all.",
)
FOLDER_MISSING = COMMAND_MISSING.variant("the folder of server '{name}' was not found: {folder}", "Check the path.")
RELATIVE_PATH = COMMAND_MISSING.variant(
    "server '{name}' finds {path} only if DSH starts in this folder", "Give the full path, or add --cwd ."
)
VARIABLE_UNSET = Diagnostic(
    "mcp-variable-unset",
    WARNING,
    message="server '{name}' reads the variable {variable}, which is not set here",
    hint="Set it where DSH starts, or in {file}.",
    explanation="An MCP server gets a value from an environment variable when DSH starts. Set the variable there, or "
    "in `$DSH_HOME/.env`.",
)
VARIABLE_NOT_FOR_FILE = VARIABLE_UNSET.variant(
    VARIABLE_UNSET.message, "Set it where DSH starts. DSH does not start if a .env file sets this name."
)


def add(profile: Profile, servers: Sequence[Server], force: bool = False) -> Profile:
    """Add or replace servers. A patch file is edited for all of them at once, since every edit parses it again."""
    old_rows = servers_by_name(profile)
    existing = [server for server in servers if server.name in old_rows]
    new = [server for server in servers if server.name not in old_rows]
    profile = _replace_configs(profile, existing, force)
    profile = _insert_rows(profile, new)

    loaded = set(profile.tree.rows)
    server_row = servers_by_name(profile)
    switches = []
    notes = []
    for server in existing:
        row = server_row[server.name]
        if force and server.enabled is not None and row in loaded:
            if row.is_on is not server.enabled:
                switches.append((row, server.enabled))
        elif (row.is_on is False or row not in loaded) and server.enabled is not False:
            notes.append(STAYS_OFF(name=row.id or server.name))
    return activate.switch_rows(profile, switches).noting(*notes)


def _insert_rows(profile: Profile, servers: list[Server]) -> Profile:
    if not servers:
        return profile
    items = list(profile.user_layers[0].items)
    taken = set(profile.tree.rows_by_id)
    notes = []
    for server in servers:
        new_id = mcp_server.unused(mcp_server.default_id(server.name), taken)
        taken.add(new_id)
        items.append({"insert": [server.row(new_id)]})
        if find_plugin(profile, server.name) or profile.tree.row(server.name):
            notes.append(NAME_IS_SHARED(name=server.name, row=new_id))
    return profile.noting(*notes).edit(profile.layout.patch, partial(yaml_edit.put, path=(), value=items))


def _replace_configs(profile: Profile, servers: list[Server], force: bool) -> Profile:
    server_row = servers_by_name(profile)
    edited_items: dict[Layer, Value] = {}
    set_elsewhere = {}
    for server in servers:
        row = server_row[server.name]
        old = row.config
        new = server.config
        for key, value in old.items():
            if key not in CONNECTION_KEYS:
                new.setdefault(key, value)
        # An empty value means the same as none.
        different = [key for key in new | old if not same(old.get(key) or None, new.get(key) or None)]
        if not different:
            continue
        setter = (row.setters("config") or row.origins)[-1]
        if not force:
            see = setter.place() if server.at else None
            raise EXISTS.refusal(name=server.name, keys=", ".join(different), at=server.at or setter.place(), see=see)
        layer = activate.layer_to_edit(profile, row)
        if setter.layer is layer:
            edited_items[layer] = assigned(edited_items.get(layer, layer.items), (*setter.path, "config"), new)
        else:
            set_elsewhere[server.name] = new
    for layer, items in edited_items.items():
        profile = profile.edit(profile.file_of(layer), partial(yaml_edit.put, path=(), value=items))
    for name, new in set_elsewhere.items():
        profile = config.set_unchecked(profile, server_row[name].id or name, (), new)
    return profile


def find_rows(profile: Profile, names: Iterable[str]) -> dict[str, list[Row]]:
    """Return, for each name, the servers of that name, or else those with that row id."""
    by_name = defaultdict(list)
    by_id = defaultdict(list)
    for row in server_rows(profile):
        by_name[server_name(row)].append(row)
        by_id[row.id].append(row)
    return {name: by_name[name] or by_id[name] for name in names}


def remove(profile: Profile, *names: str) -> Profile:
    """Take out the user's rows for servers, with their overrides."""
    going: list[Row] = []
    notes = []
    for name, named_rows in find_rows(profile, names).items():
        own_rows = [row for row in named_rows if row.origin.layer.is_users]
        going += own_rows
        if not own_rows:
            _refuse_if_brought(profile, name, named_rows)
            notes.append(NOT_THERE(name=name, suggestion=suggest(name, map(server_name, server_rows(profile)))))
    for layer in profile.user_layers:
        paths = [row.origin.path for row in going if row.origin.layer.tier is layer.tier]
        if paths:
            profile = profile.edit(profile.file_of(layer), partial(patch.take_out_all, paths=paths))

    gone = [row for row in going if row.id and not profile.tree.row(row.id)]
    for layer in profile.user_layers:
        # An override in the home may be for another profile's row, unless the row was in the home too.
        ids = {row.label for row in gone if layer.tier is Tier.PROFILE or row.origin.layer.tier is Tier.HOME}
        profile = remove_rows(profile, layer, None, ids, keep_config=False)
    return profile.noting(*notes)


def _refuse_if_brought(profile: Profile, name: str, bundle_rows: list[Row]) -> None:
    """Refuse to remove a server that is a part of a bundle or a preset."""
    if bundle_rows:
        row = bundle_rows[0]
        raise FROM_BUNDLE.refusal(name=name, row=row.id or name, plugin=row.origin.layer.name)
    for inside in rows.all_rows(profile):
        if inside.preset and inside.row.module == MCP_CLIENT and server_name(inside.row) == name:
            raise FROM_PRESET.refusal(name=name, preset=inside.preset.id)


def check(server: Server, profile: Profile, cwd: Path) -> Iterator[Finding]:
    """Report what a server misses on this machine. DSH may start with another environment, so these only warn."""
    name = server.name
    fields = dict(server.fields)
    command = fields.get("command")
    folder = fields.get("cwd", "")
    if isinstance(command, str) and isinstance(folder, str):
        if not _has_command(command, cwd / folder, lookup(fields, ("env", "PATH"))):
            if " " in command and not os.path.isabs(command):
                yield ONE_WORD(name=name, command=command.split(" ")[0], at=server.at)
            else:
                yield COMMAND_MISSING(name=name, command=command, at=server.at)
        if not os.path.isdir(cwd / folder):
            yield FOLDER_MISSING(name=name, folder=folder, at=server.at)
    if not folder:
        for word in sequence(fields.get("args")):
            if isinstance(word, str) and not os.path.isabs(word) and os.path.isfile(cwd / word):
                yield RELATIVE_PATH(name=name, path=word, at=server.at)
                break
    yield from unset_variables(name, fields, profile, cwd)
    for keys, value in leaves(fields):
        if config.is_placeholder(value):
            yield PLACEHOLDER(name=name, row=_name_for_commands(profile, name), key=format_key(keys), at=server.at)


def _name_for_commands(profile: Profile, name: str) -> str:
    """Return the server's name or, where commands would take that for a plugin or a row, the id of its row."""
    row = find_server(profile, name) if find_plugin(profile, name) or profile.tree.row(name) else None
    return row.label if row else name


def _has_command(command: str, folder: Path, own_path: Value) -> bool:
    if os.path.dirname(command):
        command = str(folder / command)
    path = own_path if isinstance(own_path, str) else None
    return bool(context.which(command, path))


def unset_variables(name: str, config: Value, profile: Profile, cwd: Path) -> Iterator[Finding]:
    # DSH also reads the file .env in the folder where it starts, and the one in its home.
    home = profile.layout.home
    in_files = dict([*known_secrets.env_file(cwd), *known_secrets.env_file(home)])
    for variable in mcp_server.names(config, with_default=False):
        if variable not in context.env() and variable not in in_files:
            if profile.host.refuses_in_env_file(variable, in_home=True):
                yield VARIABLE_NOT_FOR_FILE(name=name, variable=variable)
            else:
                yield VARIABLE_UNSET(name=name, variable=variable, file=home / ".env")

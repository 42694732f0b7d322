"""Reading the JSON or TOML that READMEs and other MCP clients describe servers in."""

from __future__ import annotations

import math
import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from dsh_pm.changes import mcp_server
from dsh_pm.changes.mcp_server import HTTP, KEYS, LONGEST_NAME, STDIO, Server, valid_name
from dsh_pm.diagnostics.config_codes import NO_TARGET, STAYS_OFF
from dsh_pm.diagnostics.finding import WARNING, Diagnostic, Finding, Place, Refusal
from dsh_pm.formats import json_edit, values
from dsh_pm.formats.values import Fields, KeyPath, TextError, Value, js_string, lookup, mapping
from dsh_pm.profile.files import JsonFile
from dsh_pm.system import context

_LISTS: tuple[KeyPath, ...] = (
    ("mcpServers",),
    ("servers",),
    ("mcp", "servers"),
    ("mcp.servers",),
    ("customizations", "vscode", "mcp", "servers"),
    ("mcp_servers",),  # Codex
    ("context_servers",),  # Zed
)
_TARGETS = {"command", "url", "serverUrl", "httpUrl"}
_CODEX_VARIABLES = ("env_vars", "env_http_headers", "bearer_token_env_var")
_SHELL = re.compile(r"(?i)(?:.*[/\\])?(?:sh|bash|zsh|fish|pwsh|powershell)(?:\.exe)?")
_SYNONYMS = {
    "serverUrl": "url",
    "httpUrl": "url",
    "transport": "type",
    "transportType": "type",
    "environment": "env",
    "http_headers": "headers",
}
_TYPES = {"stdio": STDIO, "local": STDIO, "http": HTTP, "streamablehttp": HTTP, "remote": HTTP}
_PLACEHOLDER = re.compile(
    r"\$\{(?:(?P<kind>[a-zA-Z]+):(?!-))?(?P<name>[\w./-]+)(?::-(?P<default>[^{}]*))?\}"
    r"|\{(?P<opencode_kind>env|file):(?P<opencode_name>[^{}]+)\}"
    r"|\$(?P<bare>[A-Za-z_][A-Za-z0-9_]*)|(?<![^;])%(?P<windows>[A-Z_][A-Z0-9_]+)%"
)

WRONG_TYPE = NO_TARGET.variant("'{key}' of server '{name}' has the wrong type", "Write it like this: {example}")
OTHER_TRANSPORT = NO_TARGET.variant(
    "server '{name}' uses the transport '{transport}', and DSH has only stdio and Streamable HTTP",
    "Use its Streamable HTTP address, which often ends in /mcp, or a command that bridges to it.",
)
EDITOR_ONLY = NO_TARGET.variant(
    "server '{name}' uses {placeholder}, which DSH cannot fill in", "Write the value in its place."
)
UNREADABLE = NO_TARGET.variant(
    "the file cannot be read: {cause}", "Fix it, or give only the part with the servers, such as one block of a README."
)
BAD_TOML = NO_TARGET.variant(UNREADABLE.message, "Fix it. A TOML file must be saved as UTF-8.")
NO_SERVERS = NO_TARGET.variant(
    "the file names no MCP servers", 'Write it like this: {{"mcpServers": {{"NAME": {{"command": "..."}}}}}}'
)
NONE_USABLE = NO_TARGET.variant("DSH cannot use any server in the file", "See the warnings above.")
RENAMED = STAYS_OFF.variant("'{name}' is not a valid server name in DSH, so the server is named '{valid}'")
INPUT = STAYS_OFF.variant("DSH cannot ask for {input}, so server '{name}' reads the variable {variable}")
FILLED_IN = STAYS_OFF.variant("in server '{name}', {placeholder} is now {value}")
SKIPPED = Diagnostic(
    "mcp-not-imported",
    WARNING,
    message="not imported: {cause}",
    hint="{advice}",
    explanation="The file has a server or a field that DSH cannot express. All the rest is imported. With `--strict`, "
    "nothing is.",
)
FIELD_LEFT_OUT = SKIPPED.variant(
    "'{key}' of server '{name}' is left out: DSH has no such setting for the transport {transport}",
    "Check that the server works without it: dshpm mcp test {valid}",
)
TIMEOUT = SKIPPED.variant(
    "'{key}' of server '{name}' is left out: some clients mean seconds, and others milliseconds",
    "To limit each tool call: dshpm config set {valid} toolCallTimeoutMs MILLISECONDS",
)
ENV_FILE = SKIPPED.variant(
    "'{key}' of server '{name}' is left out: DSH cannot read a file of variables for one server",
    "Set the variables where DSH starts, and add the server with --env KEY for each.",
)
OTHER_PROJECT = SKIPPED.variant(
    "the servers of the project {folder} are left out: {names}", "To import them, run this command in that folder."
)
NAMED_TWICE = SKIPPED.variant(
    "the file has two servers named '{name}', and the second is left out", "To import both, rename one."
)
KEPT_AS_TEXT = SKIPPED.variant(
    "server '{name}' uses {placeholder}, which stays as it is",
    "If it stands for a value, write the value in its place.",
)
MAYBE_SSE = SKIPPED.variant(
    "the URL of server '{name}' ends in /sse, and DSH does not have the SSE transport", OTHER_TRANSPORT.hint
)


class _TomlFile:
    """A TOML file of servers. tomllib gives no lines, so a place is the line of the server's table."""

    def __init__(self, path: Path | str, text: str) -> None:
        self.path = path
        self.fields: Fields = tomllib.loads(text)
        self._lines: dict[KeyPath, int] = {}
        for number, line in enumerate(text.split("\n"), 1):
            table = re.match(r"""\s*\[mcp_servers\.["']?(.*?)["']?\]""", line)
            if table:
                self._lines["mcp_servers", table[1]] = number

    def place(self, path: KeyPath) -> Place:
        return Place(self.path, self._lines.get(path[:2]))


def read(data: bytes, path: Path | str, cwd: Path) -> tuple[list[Server], list[Finding]]:
    """Return the servers that DSH can express, and a finding for every server or field that it cannot."""
    file = _parse(data, path)
    project = _project_folder(path, cwd)
    project_paths, findings = _project_servers(file, cwd)
    # Claude Code prefers a project's server to the user's of the same name.
    project_names = {key_path[-1] for key_path in project_paths}
    key_paths = [key_path for key_path in _server_paths(file.fields) if key_path[-1] not in project_names]
    key_paths += project_paths
    taken = {str(key_path[-1]) for key_path in key_paths}
    servers: dict[str, Server] = {}
    for key_path in key_paths:
        reader = _Reader(file, key_path, project)
        try:
            server = reader.read_server()
        except Refusal as refusal:
            cause = refusal.findings[0]
            findings.append(SKIPPED(cause=cause.message, advice=cause.hint, at=cause.at, subject=reader.name))
            continue
        if server.name != reader.name:
            server = replace(server, name=mcp_server.unused(server.name, taken, LONGEST_NAME))
            taken.add(server.name)
            findings.append(RENAMED(name=reader.name, valid=server.name, at=server.at))
        if server.name in servers:
            findings.append(NAMED_TWICE(name=server.name, at=server.at))
            continue
        servers[server.name] = server
        findings += reader.findings
    if servers:
        return list(servers.values()), findings
    if findings:
        raise Refusal(*findings, NONE_USABLE(at=Place(path)))
    raise NO_SERVERS.refusal(at=Place(path))


def _project_folder(path: Path | str, cwd: Path) -> Path:
    """Return the folder in which the file's relative paths start."""
    if isinstance(path, Path) and path.parent.name in (".vscode", ".cursor", ".devcontainer"):
        return path.parent.parent
    if Path(path).name == ".mcp.json":
        return Path(path).parent
    return cwd


def _parse(data: bytes, path: Path | str) -> JsonFile | _TomlFile:
    if len(data) > values.MAX_BYTES:
        raise UNREADABLE.refusal(cause=values.too_large(), at=Place(path))
    # Text that was copied from a README may still have its Markdown fence.
    data = re.sub(rb"(?m)^[ \t]*```\w*", b"", values.to_utf8(data))
    if str(path).endswith(".toml") or re.search(rb"(?m)^[ \t]*\[mcp_servers\b", data):
        try:
            return _TomlFile(path, data.decode())
        except ValueError as error:
            raise BAD_TOML.refusal(cause=error, at=Place(path)) from None
        except RecursionError:
            raise UNREADABLE.refusal(cause=values.too_deep(), at=Place(path)) from None
    if json_edit.without_comments(data).lstrip().startswith(b'"'):  # A README often shows only the part to paste.
        data = b"{" + data + b"\n}"
    data = json_edit.without_comments(data)
    try:
        return JsonFile(path, data, json_edit.load(data))
    except TextError as error:
        raise UNREADABLE.refusal(cause=error, at=Place(path, error.line)) from None


def _server_paths(fields: Fields) -> Iterator[KeyPath]:
    has_list = False
    for path in _LISTS:
        servers = lookup(fields, path)
        has_list = has_list or isinstance(servers, dict)
        for name in mapping(servers):
            yield (*path, name)
    # OpenCode names its servers right under `mcp`, where Gemini has settings.
    for name, value in mapping(fields.get("mcp")).items():
        if name != "servers" and isinstance(value, dict):
            yield ("mcp", name)
    if not has_list:
        for name, value in fields.items():
            if mapping(value).keys() & _TARGETS:
                yield (name,)


def _project_servers(file: JsonFile | _TomlFile, cwd: Path) -> tuple[list[KeyPath], list[Finding]]:
    """Return the servers that Claude Code keeps for the current project, and a warning for every other project."""
    projects = {}
    for folder, project in mapping(file.fields.get("projects")).items():
        servers = mapping(mapping(project).get("mcpServers"))
        if servers:
            projects[folder] = servers
    current = max(filter(cwd.is_relative_to, projects), key=len, default=None)
    paths: list[KeyPath] = []
    findings = []
    for folder, servers in projects.items():
        path = ("projects", folder, "mcpServers")
        if folder == current:
            paths += [(*path, name) for name in servers]
        else:
            findings.append(OTHER_PROJECT(names=", ".join(servers), folder=folder, at=file.place(path)))
    return paths, findings


class _Reader:
    """Reads one server of a file, and collects the findings about it."""

    def __init__(self, file: JsonFile | _TomlFile, path: KeyPath, project: Path) -> None:
        self.file = file
        self.path = path
        self.project = project
        self.name = str(path[-1])
        self.given: Fields = {}
        self.findings: list[Finding] = []
        self.is_gemini_file = Path(file.path).parent.name in (".gemini", ".qwen")

    def at(self, *keys: str) -> Place:
        return self.file.place((*self.path, *keys))

    def note(self, diagnostic: Diagnostic, key: str, **details: Any) -> None:
        self.findings.append(diagnostic(name=self.name, key=key, at=self.at(key), **details))

    def read_server(self) -> Server:
        spelled = lookup(self.file.fields, self.path)
        if not isinstance(spelled, dict):
            raise NO_TARGET.refusal(name=self.name, at=self.at())
        self.given = {_SYNONYMS.get(key, key): value for key, value in mapping(spelled).items() if value is not None}
        transport = self.read_transport()
        self.note_left_out(spelled, transport)
        if transport == STDIO:
            self.given |= _command_and_args(self.given)

        fields = {key: self.read_field(key) for key in KEYS[transport] if self.given.get(key)}
        seconds = self.given.get("tool_timeout_sec")
        if isinstance(seconds, (int, float)) and 0 < seconds < math.inf:
            fields["toolCallTimeoutMs"] = round(seconds * 1000)
        for key, passed in self.read_codex_variables().items():
            if passed:
                fields[key] = mapping(fields.get(key)) | passed
        if "type" not in self.given and re.search(r"/sse/?(\?|$)", str(fields.get("url"))):
            self.note(MAYBE_SSE, "url")
        server = Server(valid_name(self.name), fields, self.read_switch(), self.at())
        return server.checked().with_full_paths(self.project)

    def read_codex_variables(self) -> dict[str, Fields]:
        """Return the `env` and `headers` for the variables that Codex names under keys of their own."""
        names = self.given.get("env_vars", [])
        if not isinstance(names, list):
            raise self.wrong_type("env_vars", '["NAME"]')
        env: Fields = {}
        for item in names:
            name = mapping(item).get("name", item)
            env[str(name)] = self.read_variable("env_vars", name)
        headers: Fields = {}
        for header, name in mapping(self.given.get("env_http_headers")).items():
            headers[header] = self.read_variable("env_http_headers", name)
        if "bearer_token_env_var" in self.given:
            token = self.read_variable("bearer_token_env_var", self.given["bearer_token_env_var"])
            headers["Authorization"] = mcp_server.joined(["Bearer ", token])
        return {"env": env, "headers": headers}

    def read_variable(self, key: str, name: Value) -> mcp_server.Text:
        if not isinstance(name, str) or not re.fullmatch(mcp_server.NAME, name):
            raise self.wrong_type(key, '"NAME"')
        return mcp_server.variable(name)

    def note_left_out(self, spelled: Fields, transport: str) -> None:
        # Zed says in `source` where a server came from.
        known = (*KEYS[transport], "type", "disabled", "enabled", "source", *_CODEX_VARIABLES)
        reasons = {"envFile": ENV_FILE, "timeout": TIMEOUT}
        for key, value in spelled.items():
            meant = _SYNONYMS.get(key, key)
            is_time_limit = key == "tool_timeout_sec" and isinstance(value, (int, float))
            if meant not in known and value not in (None, "", [], {}) and not is_time_limit:
                self.note(reasons.get(meant, FIELD_LEFT_OUT), key, transport=transport, valid=valid_name(self.name))

    def read_transport(self) -> str:
        if "type" not in self.given:
            return HTTP if self.given.get("url") and not self.given.get("command") else STDIO
        word = js_string(self.given["type"])
        transport = _TYPES.get(re.sub("[-_]", "", word.lower()))
        if not transport:
            raise OTHER_TRANSPORT.refusal(name=self.name, transport=word, at=self.at("type"))
        return transport

    def read_switch(self) -> bool | None:
        """Return whether the server is on, or None if the file does not say."""
        for key, word_for_on in (("disabled", "false"), ("enabled", "true")):
            if key in self.given:
                word = js_string(self.given[key]).lower()
                if word not in ("true", "false"):
                    raise self.wrong_type(key, "true")
                return word == word_for_on
        return None

    def read_field(self, key: str) -> Value:
        value = self.given[key]
        if key == "args" and isinstance(value, list):
            return [self.read_text(key, item) for item in value]
        if key in ("env", "headers") and isinstance(value, dict):
            return {name: self.read_text(key, item) for name, item in value.items() if item is not None}
        if key in ("command", "cwd", "url"):
            return self.read_text(key, value)
        raise self.wrong_type(key)

    def read_text(self, key: str, value: Value) -> mcp_server.Text:
        if not isinstance(value, (str, int, float)):
            raise self.wrong_type(key)
        return mcp_server.substituted(js_string(value), _PLACEHOLDER, lambda match: self.fill_in(key, match))

    def wrong_type(self, key: str, example: str = '"a"') -> Refusal:
        examples = {"args": '["a", "b"]', "env": '{"KEY": "a"}', "headers": '{"Key": "a"}'}
        return WRONG_TYPE.refusal(name=self.name, key=key, example=examples.get(key, example), at=self.at(key))

    def fill_in(self, key: str, match: re.Match[str]) -> mcp_server.Text:
        placeholder = match[0]
        if match["bare"] and self.is_variable(key, match):
            return mcp_server.variable(match["bare"])
        if match["windows"] and key == "env":
            return mcp_server.variable(match["windows"])
        if match["bare"] or match["windows"]:
            return placeholder

        kind = match["kind"] or match["opencode_kind"]
        name = match["name"] or match["opencode_name"]
        if kind == "input":
            variable = re.sub(r"\W+|(?<=[a-z])(?=[A-Z])|^(?=[0-9])", "_", name, flags=re.ASCII).upper()
            self.note(INPUT, key, input=placeholder, variable=variable)
            return mcp_server.variable(variable)
        is_variable = kind == "env"
        if not kind:
            value = self.editor_values().get(name)
            if value:
                self.note(FILLED_IN, key, placeholder=placeholder, value=value)
                return value
            if self.is_for_the_command(key, name):
                return placeholder
            is_variable = name.isupper() or self.is_gemini_file
        if is_variable and re.fullmatch(mcp_server.NAME, name):
            return mcp_server.variable(name, match["default"] or "")
        if kind:
            raise EDITOR_ONLY.refusal(name=self.name, placeholder=placeholder, at=self.at(key))
        self.note(KEPT_AS_TEXT, key, placeholder=placeholder)
        return placeholder

    def is_for_the_command(self, key: str, name: str) -> bool:
        """mcp-remote and shells fill in what the server's `env` sets. A variable that is only passed on is not set."""
        value = lookup(self.given, ("env", name))
        return key == "args" and isinstance(value, str) and value not in (f"${name}", f"${{{name}}}")

    def is_variable(self, key: str, reference: re.Match[str]) -> bool:
        # Gemini fills in every `$NAME`. In another file it may be a part of a password, or meant for a shell.
        if self.is_for_the_command(key, reference["bare"]):
            return False
        if self.is_gemini_file:
            return True
        if key == "args" and _SHELL.fullmatch(str(self.given.get("command"))):
            return False
        start = reference.start()
        return reference["bare"].isupper() and (start == 0 or reference.string[start - 1] in " =:/")

    def editor_values(self) -> dict[str, str]:
        return {
            "workspaceFolder": str(self.project),
            "workspaceRoot": str(self.project),
            "workspaceFolderBasename": self.project.name,
            "pathSeparator": os.sep,
            "/": os.sep,
            "userHome": str(context.user_home()),
        }


def _command_and_args(given: Fields) -> Fields:
    """Split a `command` that holds its arguments: in one text, as a list, or as the mapping of an older Zed."""
    command = given.get("command")
    args = given.get("args", [])
    if isinstance(command, dict):
        return {"command": command.get("path"), "args": command.get("args"), "env": command.get("env")}
    if isinstance(command, str) and re.fullmatch(r"[\w.-]+ [^'\"]+", command):
        command = command.split()
    if isinstance(command, list) and command and isinstance(args, list):
        return {"command": command[0], "args": [*command[1:], *args]}
    return {}

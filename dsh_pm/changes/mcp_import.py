"""Reading the JSON or TOML that READMEs and other MCP clients describe servers in."""

from __future__ import annotations

import math
import os
import re
import tomllib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dsh_pm.changes import mcp_server
from dsh_pm.changes.mcp_server import CONNECTION_KEYS, HTTP, KEYS, LONGEST_NAME, STDIO, Server, valid_name
from dsh_pm.diagnostics import config_codes
from dsh_pm.diagnostics.config_codes import NO_TARGET, STAYS_OFF
from dsh_pm.diagnostics.finding import WARNING, Diagnostic, Finding, Place, Refusal
from dsh_pm.formats import json_edit
from dsh_pm.formats.values import (
    MAX_BYTES,
    Fields,
    KeyPath,
    TextError,
    Value,
    js_string,
    lookup,
    mapping,
    to_utf8,
    too_deep,
    too_large,
)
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
    r"|\$(?P<bare>[A-Za-z_][A-Za-z0-9_]*)|\A%(?P<windows>[A-Z_][A-Z0-9_]+)%"
)

WRONG_TYPE = NO_TARGET.variant("'{key}' of server '{name}' has the wrong type", "Write it like this: {example}")
OTHER_TRANSPORT = NO_TARGET.variant(
    "server '{name}' uses the transport '{transport}', and DSH has only stdio and Streamable HTTP",
    "Use its Streamable HTTP address, which often ends in /mcp, or a command that bridges to it.",
)
EDITOR_ONLY = NO_TARGET.variant(
    "server '{name}' uses {placeholder}, which DSH cannot fill in", "Write the value in its place."
)
UNREADABLE = NO_TARGET.variant("the file cannot be read: {cause}", "Fix it. Comments and trailing commas are allowed.")
BAD_TOML = NO_TARGET.variant(UNREADABLE.message, "Fix it. A TOML file must be saved as UTF-8.")
TOO_LARGE = NO_TARGET.variant(UNREADABLE.message, "Copy the servers into a file of their own, and import that.")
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
    "'{key}' of server '{name}' is left out: DSH has no such setting",
    "Check that the server works without it: dshpm mcp test {valid}",
)
OTHER_KIND = SKIPPED.variant(
    "'{key}' of server '{name}' is left out: DSH has no such setting for the transport {transport}",
    "A command takes 'args', 'env' and 'cwd'. A URL takes 'headers'.",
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
    """tomllib gives no lines, so a place is the line of the server's table."""

    def __init__(self, path: Path | str, text: str) -> None:
        self.path = path
        self.fields: Fields = tomllib.loads(text)
        self._lines: dict[str, int] = {}
        for number, line in enumerate(text.split("\n"), 1):
            table = re.match(r"""\s*\[mcp_servers\.["']?(.*?)["']?\]""", line)
            if table:
                self._lines[table[1]] = number

    def place(self, path: KeyPath) -> Place:
        return Place(self.path, self._lines.get(str(path[1])) if path[1:] else None)


def read(data: bytes, path: Path | str, cwd: Path) -> tuple[list[Server], list[Finding]]:
    """The servers that DSH can express, and a finding for each server or field that it cannot."""
    file = _parsed(data, path)
    is_in_project = isinstance(path, Path) and path.parent.name in (".vscode", ".cursor", ".devcontainer")
    project = Path(path).parents[1] if is_in_project else Path(path).parent if Path(path).name == ".mcp.json" else cwd
    own_paths, findings = _project_servers(file, cwd)
    # Claude Code prefers a project's server to the user's of the same name.
    own_names = {own[-1] for own in own_paths}
    paths = [shared for shared in _server_paths(file.fields) if shared[-1] not in own_names] + own_paths
    taken = {str(each[-1]) for each in paths}
    servers: dict[str, Server] = {}
    for each in paths:
        reader = _Reader(file, each, project)
        try:
            server = reader.server()
        except Refusal as refusal:
            cause = refusal.findings[0]
            findings.append(SKIPPED(cause=cause.message, advice=cause.hint, at=cause.at, subject=reader.name))
            continue
        if server.name != reader.name:
            server = replace(server, name=_unused(server.name, taken))
            taken.add(server.name)
            findings.append(RENAMED(name=reader.name, valid=server.name, at=server.at))
        if server.name in servers:
            findings.append(NAMED_TWICE(name=server.name, at=server.at))
            continue
        servers[server.name] = server
        findings += reader.findings
    if not servers:
        raise Refusal(*findings, (NONE_USABLE if findings else NO_SERVERS)(at=Place(path)))
    return list(servers.values()), findings


def _parsed(data: bytes, path: Path | str) -> JsonFile | _TomlFile:
    if len(data) > MAX_BYTES:
        raise TOO_LARGE.refusal(cause=too_large(), at=Place(path))
    # Text that was copied from a README may still have its Markdown fence.
    data = re.sub(rb"(?m)^[ \t]*```\w*", b"", to_utf8(data))
    if str(path).endswith(".toml") or re.search(rb"(?m)^[ \t]*\[mcp_servers\b", data):
        try:
            return _TomlFile(path, data.decode())
        except ValueError as error:
            raise BAD_TOML.refusal(cause=error, at=Place(path)) from None
        except RecursionError:
            raise BAD_TOML.refusal(cause=too_deep(), at=Place(path)) from None
    if json_edit.without_comments(data).lstrip().startswith(b'"'):  # A README often shows only the part to paste.
        data = b"{" + data + b"\n}"
    data = json_edit.without_comments(data)
    try:
        return JsonFile(path, data, json_edit.load(data))
    except TextError as error:
        raise UNREADABLE.refusal(cause=error, at=Place(path, error.line)) from None


def _server_paths(fields: Fields) -> Iterator[KeyPath]:
    lists = [path for path in _LISTS if isinstance(lookup(fields, path), dict)]
    for path in lists:
        for name in mapping(lookup(fields, path)):
            yield (*path, name)
    # OpenCode names its servers right under `mcp`, where Gemini has settings.
    for name, value in mapping(fields.get("mcp")).items():
        if name != "servers" and isinstance(value, dict):
            yield ("mcp", name)
    if not lists:
        for name, value in fields.items():
            if mapping(value).keys() & _TARGETS:
                yield (name,)


def _project_servers(file: JsonFile | _TomlFile, cwd: Path) -> tuple[list[KeyPath], list[Finding]]:
    """Claude Code keeps servers for each project. Return those of the current one, and a warning for each other."""
    projects = {}
    for folder, project in mapping(file.fields.get("projects")).items():
        if servers := mapping(mapping(project).get("mcpServers")):
            projects[folder] = servers
    current = max((folder for folder in projects if cwd.is_relative_to(folder)), key=len, default=None)
    paths: list[KeyPath] = []
    findings = []
    for folder, servers in projects.items():
        path = ("projects", folder, "mcpServers")
        if folder == current:
            paths += [(*path, name) for name in servers]
        else:
            findings.append(OTHER_PROJECT(names=", ".join(servers), folder=folder, at=file.place(path)))
    return paths, findings


def _unused(name: str, taken: set[str]) -> str:
    candidate = name
    number = 1
    while candidate in taken:
        number += 1
        suffix = f"-{number}"
        candidate = name[: LONGEST_NAME - len(suffix)] + suffix
    return candidate


class _Reader:
    def __init__(self, file: JsonFile | _TomlFile, path: KeyPath, project: Path) -> None:
        self.file, self.path, self.project = file, path, project
        self.name, self.given = str(path[-1]), lookup(file.fields, path)
        self.findings: list[Finding] = []
        self.is_geminis = Path(file.path).parent.name in (".gemini", ".qwen")

    def at(self, *keys: str) -> Place:
        return self.file.place((*self.path, *keys))

    def server(self) -> Server:
        if not isinstance(self.given, dict):
            raise config_codes.NO_TARGET.refusal(name=self.name, at=self.at())
        spelled = _without_zed_form(self.given) if self.path[0] == "context_servers" else self.given
        given = {_SYNONYMS.get(str(key), str(key)): value for key, value in spelled.items() if value is not None}
        self.given = given
        transport = self.transport(given)
        self.findings += self.left_out(spelled, transport)
        if transport == STDIO:
            given |= _command_and_args(given)
        fields = {key: self.field(key, given[key]) for key in KEYS[transport] if given.get(key)}
        if isinstance(seconds := given.get("tool_timeout_sec"), (int, float)) and 0 < seconds < math.inf:
            fields["toolCallTimeoutMs"] = round(seconds * 1000)
        for key, passed in self.codex_variables(given).items():
            fields[key] = mapping(fields.get(key)) | passed
        if isinstance(cwd := fields.get("cwd"), str) and not re.match(r"[/\\]|[A-Za-z]:", cwd):
            fields["cwd"] = os.path.normpath(self.project / context.expand_user(cwd))
        if "type" not in given and re.search(r"/sse/?(\?|$)", str(fields.get("url"))):
            self.findings.append(MAYBE_SSE(name=self.name, at=self.at("url")))
        return Server(valid_name(self.name), fields, self.is_enabled(given), self.at()).checked()

    def codex_variables(self, given: Fields) -> dict[str, Fields]:
        """Codex names the variables to pass on under keys of their own."""
        names = given.get("env_vars", [])
        if not isinstance(names, list):
            raise WRONG_TYPE.refusal(name=self.name, key="env_vars", example='["NAME"]', at=self.at())
        env: Fields = {}
        for item in names:
            name = mapping(item).get("name", item)
            env[str(name)] = self.variable("env_vars", name)
        headers: Fields = {}
        for header, name in mapping(given.get("env_http_headers")).items():
            headers[header] = self.variable("env_http_headers", name)
        if "bearer_token_env_var" in given:
            token = self.variable("bearer_token_env_var", given["bearer_token_env_var"])
            headers["Authorization"] = mcp_server.joined(["Bearer ", token])
        return {key: passed for key, passed in (("env", env), ("headers", headers)) if passed}

    def variable(self, key: str, name: Value) -> mcp_server.Text:
        if not isinstance(name, str) or not re.fullmatch(mcp_server.NAME, name):
            raise WRONG_TYPE.refusal(name=self.name, key=key, example='"NAME"', at=self.at(key))
        return mcp_server.variable(name)

    def left_out(self, given: Fields, transport: str) -> Iterator[Finding]:
        known, name = (*KEYS[transport], "type", "disabled", "enabled", *_CODEX_VARIABLES), self.name
        for key, value in given.items():
            if (meant := _SYNONYMS.get(key, key)) in known or value in (None, "", [], {}):
                continue
            if key == "tool_timeout_sec" and isinstance(value, (int, float)):
                continue
            if meant in CONNECTION_KEYS:
                yield OTHER_KIND(name=name, key=key, transport=transport, at=self.at(key))
            elif key == "envFile":
                yield ENV_FILE(name=name, key=key, at=self.at(key))
            else:
                code = TIMEOUT if key == "timeout" else FIELD_LEFT_OUT
                yield code(name=name, key=key, valid=valid_name(name), at=self.at(key))

    def transport(self, given: Fields) -> str:
        if "type" not in given:
            return HTTP if given.get("url") and not given.get("command") else STDIO
        if transport := _TYPES.get(re.sub("[-_]", "", js_string(given["type"]).lower())):
            return transport
        raise OTHER_TRANSPORT.refusal(name=self.name, transport=js_string(given["type"]), at=self.at("type"))

    def is_enabled(self, given: Fields) -> bool | None:
        for key in ("disabled", "enabled"):
            if key in given:
                if (word := js_string(given[key]).lower()) not in ("true", "false"):
                    raise WRONG_TYPE.refusal(name=self.name, key=key, example="true", at=self.at(key))
                return (word == "true") == (key == "enabled")
        return None

    def field(self, key: str, value: Value) -> Value:
        if key == "args" and isinstance(value, list):
            return [self.text(key, item) for item in value]
        if key in ("env", "headers") and isinstance(value, dict):
            return {name: self.text(key, item) for name, item in value.items() if item is not None}
        return self.text(key, value if key in ("command", "cwd", "url") else None)

    def text(self, key: str, value: Value) -> mcp_server.Text:
        if not isinstance(value, (str, int, float)):
            example = {"args": '["a", "b"]', "env": '{"KEY": "a"}', "headers": '{"Key": "a"}'}.get(key, '"a"')
            raise WRONG_TYPE.refusal(name=self.name, key=key, example=example, at=self.at(key))
        return mcp_server.substituted(js_string(value), _PLACEHOLDER, lambda found: self.filled(key, found))

    def filled(self, key: str, found: re.Match[str]) -> mcp_server.Text:
        if found["bare"]:
            return mcp_server.variable(found["bare"]) if self.is_variable(key, found) else found[0]
        if found["windows"]:
            return mcp_server.variable(found["windows"]) if key == "env" else found[0]
        kind = found["kind"] or found["opencode_kind"]
        name = found["name"] or found["opencode_name"]
        at = self.at(key)
        if kind == "input":
            variable = re.sub(r"\W+|(?<=[a-z])(?=[A-Z])|^(?=[0-9])", "_", name, flags=re.ASCII).upper()
            self.findings.append(INPUT(name=self.name, input=found[0], variable=variable, at=at))
            return mcp_server.variable(variable)
        if not kind and (value := self.editor_values().get(name)):
            self.findings.append(FILLED_IN(name=self.name, placeholder=found[0], value=value, at=at))
            return value
        if not kind and key == "args" and isinstance(lookup(self.given, ("env", name)), str):
            return found[0]  # The command fills it in from its own environment, as mcp-remote and shells do.
        if re.fullmatch(mcp_server.NAME, name) and (
            kind == "env" or (not kind and (name.isupper() or self.is_geminis))
        ):
            return mcp_server.variable(name, found["default"] or "")
        if kind:
            raise EDITOR_ONLY.refusal(name=self.name, placeholder=found[0], at=at)
        self.findings.append(KEPT_AS_TEXT(name=self.name, placeholder=found[0], at=at))
        return found[0]

    def is_variable(self, key: str, reference: re.Match[str]) -> bool:
        """Gemini fills in every `$NAME`. In another file it may be a part of a password, or meant for a shell."""
        if key == "args" and isinstance(lookup(self.given, ("env", reference["bare"])), str):
            return False
        if self.is_geminis:
            return True
        if key == "args" and _SHELL.fullmatch(str(lookup(self.given, ("command",)))):
            return False
        start = reference.start()
        return reference["bare"].isupper() and (start == 0 or reference.string[start - 1] in " =:/")

    def editor_values(self) -> dict[str, str]:
        return {
            **dict.fromkeys(["workspaceFolder", "workspaceRoot"], str(self.project)),
            **dict.fromkeys(["pathSeparator", "/"], os.sep),
            "workspaceFolderBasename": self.project.name,
            "userHome": str(context.user_home()),
        }


def _without_zed_form(given: Fields) -> Fields:
    """Zed says where a server came from, and once had the arguments and variables inside `command`."""
    fields = {key: value for key, value in given.items() if key != "source"}
    command = fields.get("command")
    if isinstance(command, dict):
        fields |= {"command": command.get("path"), "args": command.get("args"), "env": command.get("env")}
    return fields


def _command_and_args(given: Fields) -> Fields:
    """Some clients take the whole command line as `command`, in one text or as a list."""
    command, args = given.get("command"), given.get("args", [])
    if isinstance(command, str) and re.fullmatch(r"[\w.-]+ [^'\"]+", command):
        command = command.split()
    if isinstance(command, list) and command and isinstance(args, list):
        return {"command": command[0], "args": [*command[1:], *args]}
    return {}

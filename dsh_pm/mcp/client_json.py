"""Reading the JSON that READMEs and other MCP clients describe servers in."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import mcp as codes
from dsh_pm.diagnostics.finding import Finding, Place, Refusal
from dsh_pm.formats import json_edit
from dsh_pm.formats.bom import to_utf8
from dsh_pm.formats.values import Fields, KeyPath, TextError, Value, js_string, lookup
from dsh_pm.mcp import variables
from dsh_pm.mcp.server import CONNECTION_KEYS, HTTP, KEYS, LONGEST_NAME, STDIO, Server, valid_name
from dsh_pm.profile.files import JsonFile
from dsh_pm.system import context

_LISTS: tuple[KeyPath, ...] = (
    ("mcpServers",),
    ("servers",),
    ("mcp", "servers"),
    ("mcp.servers",),
    ("customizations", "vscode", "mcp", "servers"),
)
_SYNONYMS = {"serverUrl": "url", "httpUrl": "url", "transport": "type", "transportType": "type"}
_TYPES = {"stdio": STDIO, "local": STDIO, "http": HTTP, "streamablehttp": HTTP, "remote": HTTP}
_PLACEHOLDER = re.compile(r"\$\{(?:(?P<kind>[a-zA-Z]+):(?!-))?(?P<name>[\w./-]+)(?::-(?P<default>[^{}]*))?\}")


def read(data: bytes, path: Path | str, cwd: Path) -> tuple[list[Server], list[Finding]]:
    """The servers that DSH can express, and a finding for each server or field that it cannot."""
    file = _parsed(data, path)
    is_in_project = isinstance(path, Path) and path.parent.name in (".vscode", ".cursor", ".devcontainer")
    project = Path(path).parents[1] if is_in_project else Path(path).parent if Path(path).name == ".mcp.json" else cwd
    paths = list(_server_paths(file.fields))
    taken = {str(each[-1]) for each in paths}
    servers, findings = list[Server](), list[Finding]()
    for each in paths:
        reader = _Reader(file, each, project)
        try:
            server = reader.server()
        except Refusal as refusal:
            cause = refusal.findings[0]
            findings.append(codes.SKIPPED(cause=cause.message, advice=cause.hint, at=cause.at, subject=reader.name))
            continue
        if server.name != reader.name:
            server = replace(server, name=_unused(server.name, taken))
            taken.add(server.name)
            findings.append(codes.RENAMED(name=reader.name, valid=server.name, at=server.at))
        servers.append(server)
        findings += reader.findings
    if not servers:
        raise Refusal(*findings, (codes.NONE_USABLE if paths else codes.NO_SERVERS)(at=Place(path)))
    return servers, findings


def _parsed(data: bytes, path: Path | str) -> JsonFile:
    # Text that was copied from a README may still have its Markdown fence.
    data = re.sub(rb"(?m)^[ \t]*```\w*", b"", to_utf8(data))
    if json_edit.without_comments(data).lstrip().startswith(b'"'):  # A README often shows only the part to paste.
        data = b"{" + data + b"\n}"
    data = json_edit.without_comments(data)
    try:
        return JsonFile(path, data, json_edit.load(data))
    except TextError as error:
        raise codes.UNREADABLE.refusal(cause=error, at=Place(path, error.line)) from None


def _server_paths(fields: Fields) -> Iterator[KeyPath]:
    lists = {path: found for path in _LISTS if isinstance(found := lookup(fields, path), dict)}
    for path, found in lists.items():
        yield from ((*path, name) for name in found)
    for name, value in () if lists else fields.items():
        if isinstance(value, dict) and value.keys() & {"command", "url", "serverUrl", "httpUrl"}:
            yield (name,)


def _unused(name: str, taken: set[str]) -> str:
    numbered = (f"{name[: LONGEST_NAME - len(str(n)) - 1]}-{n}" for n in range(2, len(taken) + 3))
    return next(each for each in (name, *numbered) if each not in taken)


class _Reader:
    def __init__(self, file: JsonFile, path: KeyPath, project: Path) -> None:
        self.file, self.path, self.project = file, path, project
        self.name, self.given = str(path[-1]), lookup(file.fields, path)
        self.findings: list[Finding] = []

    def at(self, *keys: str) -> Place:
        return self.file.place((*self.path, *keys))

    def server(self) -> Server:
        if not isinstance(self.given, dict):
            raise codes.NO_TARGET.refusal(name=self.name, at=self.at())
        given = {_SYNONYMS.get(str(key), str(key)): value for key, value in self.given.items() if value is not None}
        transport = self.transport(given)
        self.findings += self.left_out(self.given, transport)
        if transport == STDIO:
            given |= _command_and_args(given)
        fields = {key: self.field(key, given[key]) for key in KEYS[transport] if given.get(key)}
        if isinstance(cwd := fields.get("cwd"), str) and not re.match(r"[/\\]|[A-Za-z]:", cwd):
            fields["cwd"] = os.path.normpath(self.project / context.expand_user(cwd))
        if "type" not in given and re.search(r"/sse/?(\?|$)", str(fields.get("url"))):
            self.findings.append(codes.MAYBE_SSE(name=self.name, at=self.at("url")))
        return Server(valid_name(self.name), fields, self.is_enabled(given), self.at()).checked()

    def left_out(self, given: Fields, transport: str) -> Iterator[Finding]:
        known, name = (*KEYS[transport], "type", "disabled", "enabled"), self.name
        for key, value in given.items():
            if (meant := _SYNONYMS.get(key, key)) in known or value in (None, "", [], {}):
                continue
            if meant in CONNECTION_KEYS:
                yield codes.OTHER_KIND(name=name, key=key, transport=transport, at=self.at(key))
            elif key == "envFile":
                yield codes.ENV_FILE(name=name, key=key, at=self.at(key))
            else:
                code = codes.TIMEOUT if key == "timeout" else codes.FIELD_LEFT_OUT
                yield code(name=name, key=key, valid=valid_name(name), at=self.at(key))

    def transport(self, given: Fields) -> str:
        if "type" not in given:
            return HTTP if given.get("url") and not given.get("command") else STDIO
        if transport := _TYPES.get(re.sub("[-_]", "", js_string(given["type"]).lower())):
            return transport
        raise codes.OTHER_TRANSPORT.refusal(name=self.name, transport=js_string(given["type"]), at=self.at("type"))

    def is_enabled(self, given: Fields) -> bool | None:
        for key in ("disabled", "enabled"):
            if key in given:
                if (word := js_string(given[key]).lower()) not in ("true", "false"):
                    raise codes.WRONG_TYPE.refusal(name=self.name, key=key, example="true", at=self.at(key))
                return (word == "true") == (key == "enabled")
        return None

    def field(self, key: str, value: Value) -> Value:
        if key == "args" and isinstance(value, list):
            return [self.text(key, item) for item in value]
        if key in ("env", "headers") and isinstance(value, dict):
            return {name: self.text(key, item) for name, item in value.items() if item is not None}
        return self.text(key, value if key in ("command", "cwd", "url") else None)

    def text(self, key: str, value: Value) -> variables.Text:
        if not isinstance(value, (str, int, float)):
            example = {"args": '["a", "b"]', "env": '{"KEY": "a"}', "headers": '{"Key": "a"}'}.get(key, '"a"')
            raise codes.WRONG_TYPE.refusal(name=self.name, key=key, example=example, at=self.at(key))
        return variables.substituted(js_string(value), _PLACEHOLDER, lambda found: self.filled(key, found))

    def filled(self, key: str, found: re.Match[str]) -> variables.Text:
        kind, name, at = found["kind"], found["name"], self.at(key)
        if kind == "input":
            variable = re.sub(r"\W+|(?<=[a-z])(?=[A-Z])|^(?=[0-9])", "_", name, flags=re.ASCII).upper()
            self.findings.append(codes.INPUT(name=self.name, input=found[0], variable=variable, at=at))
            return variables.variable(variable)
        if not kind and (value := self.editor_values().get(name)):
            self.findings.append(codes.FILLED_IN(name=self.name, placeholder=found[0], value=value, at=at))
            return value
        if not kind and key == "args" and isinstance(lookup(self.given, ("env", name)), str):
            return found[0]  # The command fills it in from its own environment, as mcp-remote and shells do.
        if re.fullmatch(variables.NAME, name) and (kind == "env" or (not kind and name.isupper())):
            return variables.variable(name, found["default"] or "")
        if kind:
            raise codes.EDITOR_ONLY.refusal(name=self.name, placeholder=found[0], at=at)
        self.findings.append(codes.KEPT_AS_TEXT(name=self.name, placeholder=found[0], at=at))
        return found[0]

    def editor_values(self) -> dict[str, str]:
        return {
            **dict.fromkeys(["workspaceFolder", "workspaceRoot"], str(self.project)),
            **dict.fromkeys(["pathSeparator", "/"], os.sep),
            "workspaceFolderBasename": self.project.name,
            "userHome": str(context.user_home()),
        }


def _command_and_args(given: Fields) -> Fields:
    """Some clients take the whole command line as `command`, in one text or as a list."""
    command, args = given.get("command"), given.get("args", [])
    if isinstance(command, str) and re.fullmatch(r"[\w.-]+ [^'\"]+", command):
        command = command.split()
    if isinstance(command, list) and command and isinstance(args, list):
        return {"command": command[0], "args": [*command[1:], *args]}
    return {}

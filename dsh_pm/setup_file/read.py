"""Reading a set-up file. Every mistake is reported with its line, before anything is planned."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

from jsonschema_rs import Draft202012Validator, ValidationError, ValidationErrorKind

from dsh_pm.changes import mcp_server
from dsh_pm.changes.mcp_server import Server
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Finding, Place, Refusal, suggest
from dsh_pm.diagnostics.general import BAD_SETUP, NEWER_FORMAT, NOT_FOUND
from dsh_pm.formats import secret_memory, secret_spans, secrets, yaml_render
from dsh_pm.formats.values import (
    MISSING,
    Fields,
    Js,
    KeyPath,
    TextError,
    Value,
    is_utf16,
    lookup,
    mapping,
    sequence,
    to_json,
)
from dsh_pm.formats.yaml_repair import has_escaped_path, parse_key
from dsh_pm.host.find import npm_version
from dsh_pm.language import _
from dsh_pm.profile import patch
from dsh_pm.profile.files import YamlFile
from dsh_pm.setup_file import servers
from dsh_pm.sources import spec
from dsh_pm.sources.spec import Source

VERSION = 2
"""Format 2 only adds the key `dsh`. With this number, an older dshpm asks to be upgraded, and does not blame the key."""
FIRST_VERSION = 1
_REFERENCE = re.compile(r"(\$?)\$\{env:(\w+)(\|number)?\}", re.ASCII)
SCHEMA = Path(__file__).parent.parent / "dshpm.schema.json"

_FIRST_STAND_IN = 739_104_628_550_000
"""Digits, so that a variable which has to be a number is one too."""
_NAME_KEYS = ("", "plugins", "presets", "source", "ref", "id", "name", "profile", "dsh")

NO_FILE = NOT_FOUND.variant("there is no file {path}", "'dshpm export -o dshpm.yml' writes one.")
NEWER_VERSION = NEWER_FORMAT.variant(
    "the file has format version {version}, and this dshpm reads version {known}", NEWER_FORMAT.hint
)
UNREADABLE = BAD_SETUP.variant("{name} cannot be read: {cause}", "{advice}")
BAD_ENCODING = BAD_SETUP.variant("{name} is not UTF-8 or UTF-16; it may be GBK", "Save it as UTF-8.")
NOT_A_SETUP = BAD_SETUP.variant(
    "the file is not a list of sources, or a mapping with 'plugins'", "'dshpm export' shows what one looks like."
)
UNKNOWN_KEY = BAD_SETUP.variant("'{key}' is not a valid key here", "{suggestion}The keys are: {keys}.")
WRONG_TYPE = BAD_SETUP.variant("'{key}' must be {kind}", "Write {kind}.")
NOT_TEXT = BAD_SETUP.variant("'{key}' must be text", "Put it in quotes.")
NO_SOURCE = BAD_SETUP.variant("this item names no source", "Write '- SOURCE' or '- source: SOURCE'.")
NO_TARGET = BAD_SETUP.variant("this item has no id and no insert", "{suggestion}Give it one of the two.")
BAD_FILE_NAME = BAD_SETUP.variant(
    "'{key}' must be a path inside the preset", "Correct it: write a relative path with / and with no '..'."
)
NO_SUCH_SERVER = BAD_SETUP.variant("there is no server '{name}' under 'mcp'", "Add it there, or delete this item.")
ESCAPED_PATH = BAD_SETUP.variant(
    "in double quotes, the backslashes of this path turn into other characters", "Use single quotes."
)
NOT_A_NUMBER = BAD_SETUP.variant("the environment variable {name} is not a number", "Fix it, or remove '|number'.")


@dataclass(frozen=True, eq=False)
class Entry:
    """One item of `plugins` or `presets`. The fields after `path` are its keys."""

    at: Place
    path: KeyPath
    source: Source | None = None
    ref: str | None = None
    enabled: bool = True
    config: Fields = field(default_factory=dict)
    accept_risk: bool = False
    id: str | None = None
    rows: list[Value] | None = None
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Setup:
    file: YamlFile
    profile: str | None
    dsh: str | None
    plugins: list[Entry]
    presets: list[Entry]
    servers: dict[str, Server]
    patch: list[Fields]
    builds: dict[str, bool]
    release_age_exclude: list[str]


def lock_beside(file: Path) -> Path:
    return file.with_name(f"{file.stem}.lock.yaml")


def reference(variable: str, is_number: bool = False) -> str:
    if is_number:
        return f"${{env:{variable}|number}}"
    return f"${{env:{variable}}}"


def escape(text: str) -> str:
    """Keep text that only looks like a reference from being taken for one."""
    return _REFERENCE.sub(r"$\g<0>", text)


def read(path: Path, variables: Variables) -> Setup:
    return Reader(parse(path), path.absolute().parent, variables).setup()


def parse(path: Path) -> YamlFile:
    file = YamlFile.read(path)
    if file.data is None and not file.error:
        raise NO_FILE.refusal(path=path)
    data = file.data or b""
    try:
        # YAML allows UTF-16, and Windows PowerShell's > writes it. `to_text` would hide damage, which sync would
        # then write into the profile.
        text = data.decode("utf-16" if is_utf16(data) else "utf-8")
    except UnicodeDecodeError as error:
        at = Place(path, data.count(b"\n", 0, error.start) + 1)
        raise BAD_ENCODING.refusal(name=path.name, at=at) from None
    if is_utf16(data):
        file = YamlFile.of(text.encode(), path)
    if file.error:
        advice = file.error.hint or _("Fix that line.")
        raise UNREADABLE.refusal(name=path.name, cause=file.error, advice=advice, at=file.place())
    return file


class Reader:
    """The schema checks the shape of the file. This class checks what the texts in it mean."""

    def __init__(self, file: YamlFile, base: Path, variables: Variables) -> None:
        """Relative sources start at `base`."""
        self.file = file
        self.base = base
        self.variables = variables
        self.errors: list[Finding] = []
        self.unset: dict[str, Place] = {}

    def setup(self) -> Setup:
        version = mapping(self.file.value).get("version")
        if type(version) is int and version > VERSION:
            raise NEWER_VERSION.refusal(version=version, known=VERSION, at=self.file.place(("version",)))
        value = self._expanded(self.file.value, ())
        for name, at in self.unset.items():
            self.errors.append(general.ENV_MISSING(name=name, at=at))
        document = self.file.document
        assert document
        for node in document.walk():
            if has_escaped_path(document, node):
                self.errors.append(ESCAPED_PATH(at=Place(self.file.path, document.line_at(node.start))))
        invalid = _check(self.file, value)
        if invalid:
            raise Refusal(*invalid, *self.errors)

        fields = _given(value)
        plugins = self._entries(value, () if isinstance(value, list) else ("plugins",))
        presets = self._entries(value, ("presets",))
        items = fields.get("patch", [])
        for path, cause, advice in patch.malformed(items):
            self.errors.append(BAD_SETUP(cause=cause, advice=advice, at=self.file.place(("patch", *path))))
        by_name = self._servers(fields.get("mcp", {}), items)
        dsh = None
        if "dsh" in fields:
            with self._reporting(("dsh",)):
                dsh = npm_version(fields["dsh"])
        if self.errors:
            raise Refusal(*self.errors)
        excluded = [str(item) for item in fields.get("release-age-exclude", [])]
        builds = fields.get("builds", {})
        return Setup(self.file, fields.get("profile"), dsh, plugins, presets, by_name, items, builds, excluded)

    @contextmanager
    def _reporting(self, path: KeyPath) -> Iterator[None]:
        """Note a refusal as a mistake at this place in the file, and go on."""
        try:
            yield
        except Refusal as refusal:
            for finding in refusal.findings:
                self.errors.append(BAD_SETUP(cause=finding.message, advice=finding.hint, at=self.file.place(path)))

    def _entries(self, value: Value, list_path: KeyPath) -> list[Entry]:
        entries = []
        for index, item in enumerate(sequence(lookup(value, list_path))):
            path = (*list_path, index)
            fields = _given({"source": item} if isinstance(item, str) else item)
            fields["accept_risk"] = fields.pop("accept-risk", False)
            for key in fields.get("config", {}):
                try:
                    parse_key(key)
                except TextError as error:
                    advice = _("Write a key like this: presets.0.files.0.path")
                    self.errors.append(
                        BAD_SETUP(cause=error, advice=advice, at=self.file.place((*path, "config", key)))
                    )
            with self._reporting(path):
                if "source" in fields:
                    fields["source"] = spec.parse(fields["source"], self.base, bare_folders=False)
                if "ref" in fields:
                    spec.parse(f"github:owner/repo#{fields['ref']}", self.base)
                entries.append(Entry(self.file.place(path), path, **fields))
        return entries

    def _servers(self, entries: dict[str, Fields], items: list[Fields]) -> dict[str, Server]:
        by_name = {}
        for name, entry in entries.items():
            by_name[name] = servers.read(name, _given(entry), self.file.place(("mcp", name)))
            if not self.unset and not self.variables.unset_in(entry):  # Without them, a server cannot be judged.
                with self._reporting(("mcp", name)):
                    by_name[name].checked()
        for index, item in enumerate(items):
            for name in servers.placed_by(item):
                if name not in by_name:
                    self.errors.append(NO_SUCH_SERVER(name=name, at=self.file.place(("patch", index))))
        return by_name

    def _expanded(self, value: Value, path: KeyPath) -> Value:
        """Return a value with its references filled in."""
        if isinstance(value, dict):
            return {key: self._expanded(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self._expanded(item, (*path, index)) for index, item in enumerate(value)]
        fill = partial(self._fill, path)
        if isinstance(value, Js):
            return Js(str(mcp_server.substituted(value.source, _REFERENCE, fill)))
        secret_memory.current().written_out.add((secrets.last_key(path), str(value)))
        if not isinstance(value, str):
            return value
        text = mcp_server.substituted(value, servers.REFERENCE if path[:1] == ("mcp",) else _REFERENCE, fill)
        whole = _REFERENCE.fullmatch(value)
        if whole:
            is_escaped, name, is_number = whole.groups()
            if is_number and not is_escaped:
                return self._number(str(text), name, path)
        return text

    def _fill(self, path: KeyPath, reference: re.Match[str]) -> str | Js:
        is_escaped, name, suffix = reference.groups()
        if is_escaped:
            return reference[0].removeprefix("$")
        if suffix == "|start":
            return mcp_server.variable(name)
        text = self.variables.get(name)
        # CI systems hand over a secret that does not exist as empty text.
        if not text:
            self.unset.setdefault(name, self.file.place(path))
            return "unset"
        _learn(text, name, path)
        return text

    def _number(self, text: str, variable: str, path: KeyPath) -> Value:
        value = yaml_render.resolve(text.strip())
        if type(value) in (int, float):
            _learn(str(value), variable, path)
        elif variable not in self.unset:
            self.errors.append(NOT_A_NUMBER(name=variable, at=self.file.place(path)))
        return value


def _learn(value: str, variable: str, path: KeyPath) -> None:
    """What a variable gives may be a secret under any key. Only the name of a plugin, row or profile is none."""
    key = secrets.last_key(path)
    is_name = "config" not in path and key in _NAME_KEYS
    if not is_name or secret_spans.has_token(value):
        secret = secret_memory.Secret(key, secret_memory.is_unique(value), variable)
        secret_memory.current().learn(value, secret, store=True)


def _given(fields: Value) -> dict[str, Any]:
    """Return a mapping that the schema has checked. A key with nothing under it counts as absent."""
    return {key: value for key, value in mapping(fields).items() if value is not None}


@cache
def schema() -> Fields:
    return mapping(json.loads(SCHEMA.read_bytes()))


def _check(file: YamlFile, value: Value) -> list[Finding]:
    """The library's own messages quote the value, which may be a secret, so none of them is shown."""
    if isinstance(value, dict) and "mcp" in value:  # Only here does the schema tell an expression from a number.
        value = {**value, "mcp": to_json(value["mcp"])}
    findings: list[Finding] = []
    for error in Draft202012Validator(schema()).iter_errors(_as_json(value)):
        findings += _worded(error, file, value)
    return sorted(dict.fromkeys(findings), key=lambda finding: (finding.at and finding.at.line) or 0)


def _as_json(value: Value) -> Value:
    """The validator takes only valid Unicode and finite numbers."""
    if isinstance(value, dict):
        return {_as_json(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if value is MISSING or isinstance(value, Js) or (isinstance(value, float) and not math.isfinite(value)):
        return 0.5
    return value


def _worded(error: ValidationError, file: YamlFile, value: Value) -> Iterator[Finding]:
    path: KeyPath = tuple(error.instance_path)
    at = file.place(path)
    kind = error.kind
    part = mapping(lookup(schema(), tuple(error.schema_path[:-1])))
    defined = mapping(schema()["$defs"])
    if isinstance(kind, ValidationErrorKind.AdditionalProperties):
        keys = list(mapping(part["properties"]))
        for key in kind.unexpected:
            near = suggest(key, keys)
            yield UNKNOWN_KEY(key=key, suggestion=near, keys=", ".join(keys), at=file.place((*path, key)))
    elif isinstance(kind, ValidationErrorKind.PropertyNames):
        yield BAD_FILE_NAME(key=kind.error.instance, at=file.place((*path, str(kind.error.instance))))
    elif isinstance(kind, ValidationErrorKind.Pattern):
        yield general.BAD_PRESET_ID(at=at)
    elif part is defined["item"] and isinstance(kind, ValidationErrorKind.AnyOf):
        near = ""
        for key in mapping(lookup(value, path)):
            near += suggest(key, ["id", "insert", "preset"])
        yield NO_TARGET(suggestion=near, at=at)
    elif part in (defined["plugin"], defined["preset"]):
        mistyped = mapping(lookup(value, path)).keys() - mapping(part["properties"]).keys()
        if not mistyped:  # A mistyped key is the cause, and has its own finding.
            yield NO_SOURCE(at=at)
    elif not path:
        yield NOT_A_SETUP(at=at)
    else:
        name = f"{path[-2]}[{path[-1]}]" if isinstance(path[-1], int) else path[-1]
        wanted = _expected(part)
        is_quotable = wanted == _("text") and not isinstance(lookup(value, path), (dict, list))
        diagnostic = NOT_TEXT if is_quotable else WRONG_TYPE
        yield diagnostic(key=name, kind=wanted, at=at)


def _expected(part: Fields) -> str:
    if "enum" in part:
        return _("the number {number}").format(number=VERSION)
    names = {"string": _("text"), "array": _("a list"), "object": _("a mapping"), "boolean": _("true or false")}
    kind = part["type"]
    if isinstance(kind, list):
        kind = kind[0]
    return names[str(kind)]


class Variables:
    """An environment that has every variable, and remembers which were asked for."""

    def __init__(self, env: Mapping[str, str], stand_ins: bool = True) -> None:
        """Without `stand_ins`, a variable that is not set is empty."""
        self._env = env
        self._stand_ins = stand_ins
        self._used: dict[str, str] = {}

    def get(self, name: str) -> str:
        stand_in = str(_FIRST_STAND_IN + len(self._used)) if self._stand_ins else ""
        return self._used.setdefault(name, self._env.get(name) or stand_in)

    def unset(self) -> list[str]:
        return [name for name in self._used if not self._env.get(name)]

    def unset_in(self, value: Value) -> list[str]:
        return [name for name in self.unset() if self._used[name] in str(value)]

    def hidden(self, value: Value) -> Value:
        """Put references in place of what came from variables, which may be secret under any key."""
        if isinstance(value, Js):
            return Js(str(self.hidden(value.source)))
        for name, text in sorted(self._used.items(), key=lambda item: -len(item[1])):
            if text == str(value) or (len(text) >= secret_memory.SHORTEST_TO_SEARCH_FOR and text in str(value)):
                value = str(value).replace(text, reference(name))
        return value

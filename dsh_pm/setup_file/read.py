"""Reading a set-up file. Every mistake is reported with its line, before anything is planned."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TypedDict, cast

from jsonschema_rs import Draft202012Validator, ValidationError, ValidationErrorKind

from dsh_pm.changes import mcp_server
from dsh_pm.changes.mcp_server import Server
from dsh_pm.diagnostics import general
from dsh_pm.diagnostics.finding import Finding, Place, Refusal, suggest
from dsh_pm.diagnostics.general import BAD_SETUP, NEWER_FORMAT, NOT_FOUND
from dsh_pm.formats import secret_memory, secret_spans, secrets, yaml_render
from dsh_pm.formats.values import Fields, Js, KeyPath, TextError, Value, is_utf16, lookup, mapping, to_json
from dsh_pm.formats.yaml_repair import has_escaped_path, parse_key
from dsh_pm.host.find import npm_version
from dsh_pm.language import _
from dsh_pm.profile import patch
from dsh_pm.profile.files import YamlFile
from dsh_pm.setup_file import servers
from dsh_pm.sources import spec
from dsh_pm.sources.spec import Source
from dsh_pm.system import context

VERSION = 2
"""Format 2 only adds the key `dsh`. With this number, an older dshpm asks to be upgraded, and does not blame the key."""
FIRST_VERSION = 1
_REFERENCE = re.compile(r"(\$?)\$\{env:(\w+)(\|number)?\}", re.ASCII)


EntryFields = TypedDict(
    "EntryFields",
    {
        "source": str,
        "ref": str,
        "enabled": bool,
        "config": Fields,
        "accept-risk": bool,
        "id": str,
        "rows": list[Value],
        "files": dict[str, str],
    },
    total=False,
)
_FileFields = TypedDict(
    "_FileFields",
    {
        "profile": str,
        "dsh": str,
        "plugins": list[str | Fields],
        "presets": list[str | Fields],
        "patch": list[Fields],
        "mcp": dict[str, Fields],
        "builds": dict[str, bool],
        "release-age-exclude": list[Value],
    },
    total=False,
)
"""What the schema lets through."""

SCHEMA = Path(__file__).parent.parent / "dshpm.schema.json"

_FIRST_STAND_IN = 739_104_628_550_000
"""Digits, so that a variable which has to be a number is one too."""
_SHORTEST_TO_SEARCH_FOR = 4
_NAME_KEYS = ("", "plugins", "presets", "source", "ref", "id", "name", "profile", "dsh")

NO_FILE = NOT_FOUND.variant("there is no file {path}", "'dshpm export -o dshpm.yml' writes one.")
NEWER_VERSION = NEWER_FORMAT.variant(
    "the file has format version {version}, and this dshpm reads version {known}", NEWER_FORMAT.hint
)
OLDER_VERSION = NEWER_FORMAT.variant(NEWER_VERSION.message, "Write 'version: {known}'.")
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
BAD_CONFIG_KEY = BAD_SETUP.variant("{cause}", "Write a key like this: presets.0.files.0.path")
ESCAPED_PATH = BAD_SETUP.variant(
    "in double quotes, the backslashes of this path turn into other characters", "Use single quotes."
)
NOT_A_NUMBER = BAD_SETUP.variant("the environment variable {name} is not a number", "Fix it, or remove '|number'.")


@dataclass(frozen=True, eq=False)
class Entry:
    """One item of `plugins` or `presets`."""

    source: Source | None
    fields: EntryFields
    at: Place
    path: KeyPath
    """Where it is in the file."""


@dataclass(frozen=True, eq=False)
class Setup:
    file: YamlFile
    profile: str | None
    plugins: list[Entry]
    presets: list[Entry]
    patch: list[Fields]
    builds: dict[str, bool]
    release_age_exclude: list[str]
    servers: dict[str, Server] = field(default_factory=dict)
    dsh: str | None = None


def lock_beside(file: Path) -> Path:
    return file.with_name(f"{file.stem}.lock.yaml")


def reference(variable: str, is_number: bool = False) -> str:
    if is_number:
        return f"${{env:{variable}|number}}"
    return f"${{env:{variable}}}"


def escape(text: str) -> str:
    """Keep text that only looks like a reference from being taken for one."""
    return _REFERENCE.sub(r"$\g<0>", text)


def read(path: Path, env: Variables | None = None) -> Setup:
    return interpret(parse(path), path.absolute().parent, env)


def interpret(file: YamlFile, folder: Path, env: Variables | None) -> Setup:
    """Relative sources start at `folder`. `env` takes the place of the environment."""
    return _Reader(file, folder, env).setup()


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


class _Reader:
    def __init__(self, file: YamlFile, base: Path, given: Variables | None) -> None:
        self.file = file
        self.base = base
        self.given = given
        self.env = context.env() if given is None else given
        self.errors: list[Finding] = []
        self.unset: dict[str, Place] = {}

    def setup(self) -> Setup:
        version = mapping(self.file.value).get("version")
        if type(version) is int and not FIRST_VERSION <= version <= VERSION:
            code = NEWER_VERSION if version > VERSION else OLDER_VERSION
            raise code.refusal(version=version, known=VERSION, at=self.file.place(("version",)))
        if not isinstance(self.file.value, (dict, list)):
            raise NOT_A_SETUP.refusal(at=self.file.place())
        value = self.expanded(self.file.value, ())
        for name, at in self.unset.items():
            self.errors.append(general.ENV_MISSING(name=name, at=at))
        self.check_paths()
        invalid = check(self.file, value)
        if invalid:
            raise Refusal(*invalid, *self.errors)
        fields = cast(_FileFields, _given(mapping(value)))
        if isinstance(value, list):
            plugins = self.entries(value, ())
        else:
            plugins = self.entries(fields.get("plugins", []), ("plugins",))
        presets = self.entries(fields.get("presets", []), ("presets",))
        items = fields.get("patch", [])
        for path, cause, advice in patch.malformed(items):
            self.errors.append(general.BAD_SETUP(cause=cause, advice=advice, at=self.file.place(("patch", *path))))
        servers = self.servers(fields.get("mcp", {}), items)
        dsh = self.dsh_version(fields.get("dsh"))
        if self.errors:
            raise Refusal(*self.errors)
        excluded = [str(item) for item in fields.get("release-age-exclude", [])]
        builds = fields.get("builds", {})
        return Setup(self.file, fields.get("profile"), plugins, presets, items, builds, excluded, servers, dsh)

    def dsh_version(self, text: str | None) -> str | None:
        if text is None:
            return None
        try:
            return npm_version(text)
        except Refusal as refusal:
            for finding in refusal.findings:
                self.errors.append(BAD_SETUP(cause=finding.message, advice=finding.hint, at=self.file.place(("dsh",))))
            return None

    def servers(self, entries: dict[str, Fields], items: list[Fields]) -> dict[str, Server]:
        by_name = {}
        for name, entry in entries.items():
            by_name[name] = servers.read(name, _given(entry), self.file.place(("mcp", name)))
            if self.unset or (self.given is not None and self.given.unset_in(entry)):
                continue  # Without its variables, a server cannot be judged.
            try:
                by_name[name].checked()
            except Refusal as refusal:
                for finding in refusal.findings:
                    self.errors.append(BAD_SETUP(cause=finding.message, advice=finding.hint, at=finding.at))
        for index, item in enumerate(items):
            for name in servers.placed_by(item):
                if name not in by_name:
                    self.errors.append(NO_SUCH_SERVER(name=name, at=self.file.place(("patch", index))))
        return by_name

    def expanded(self, value: Value, path: KeyPath) -> Value:
        """Return a value with its references filled in."""

        def substitute(match: re.Match[str]) -> str:
            return self.substitute(match, path)

        if isinstance(value, dict):
            return {key: self.expanded(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expanded(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, Js):
            return Js(_REFERENCE.sub(substitute, value.source))
        secret_memory.current().written_out.add((secrets.last_key(path), str(value)))
        if not isinstance(value, str):
            return value
        whole = _REFERENCE.fullmatch(value)
        if whole:
            is_escaped, name, is_number = whole.groups()
            if is_number and not is_escaped:
                return self.number(substitute(whole), name, path)
        if path[:1] == ("mcp",):
            return mcp_server.substituted(value, servers.REFERENCE, lambda match: self.in_server(match, path))
        return _REFERENCE.sub(substitute, value)

    def substitute(self, match: re.Match[str], path: KeyPath) -> str:
        is_escaped, name, _suffix = match.groups()
        if is_escaped:
            return match[0].removeprefix("$")
        # CI systems hand over a secret that does not exist as empty text.
        if not self.env.get(name):
            self.unset.setdefault(name, self.file.place(path))
            return "unset"
        _learn(self.env[name], name, path)
        return self.env[name]

    def in_server(self, match: re.Match[str], path: KeyPath) -> str | Js:
        is_escaped, name, suffix = match.groups()
        if suffix == "|start" and not is_escaped:
            return mcp_server.variable(name)
        return self.substitute(match, path)

    def number(self, text: str, variable: str, path: KeyPath) -> Value:
        value = yaml_render.resolve(text.strip())
        if variable in self.unset:
            return value
        if type(value) in (int, float):
            _learn(str(value), variable, path)
        else:
            self.errors.append(NOT_A_NUMBER(name=variable, at=self.file.place(path)))
        return value

    def entries(self, items: list[str | Fields], path: KeyPath) -> list[Entry]:
        entries = []
        for index, item in enumerate(items):
            if isinstance(item, str):
                item = {"source": item}
            fields = cast(EntryFields, _given(item))
            at = self.file.place((*path, index))
            for key in fields.get("config", {}):
                try:
                    parse_key(key)
                except TextError as error:
                    self.errors.append(BAD_CONFIG_KEY(cause=error, at=self.file.place((*path, index, "config", key))))
            try:
                source = None
                if "source" in fields:
                    source = spec.parse(fields["source"], self.base, bare_folders=False)
                if "ref" in fields:
                    spec.parse(f"github:owner/repo#{fields['ref']}", self.base)
                entries.append(Entry(source, fields, at, (*path, index)))
            except Refusal as refusal:
                for finding in refusal.findings:
                    self.errors.append(BAD_SETUP(cause=finding.message, advice=finding.hint, at=at))
        return entries

    def check_paths(self) -> None:
        document = self.file.document
        if not document or not document.root:
            return
        for node in document.root.walk():
            if has_escaped_path(document, node):
                at = Place(self.file.path, document.line_at(node.start))
                self.errors.append(ESCAPED_PATH(at=at))


def _learn(value: str, variable: str, path: KeyPath) -> None:
    """What a variable gives may be a secret under any key. Only the name of a plugin, row or profile is none."""
    key = secrets.last_key(path)
    is_name = "config" not in path and key in _NAME_KEYS
    if not is_name or secret_spans.has_token(value):
        secret = secret_memory.Secret(key, secret_memory.is_unique(value), variable)
        secret_memory.current().learn(value, secret, store=True)


def _given(fields: Fields) -> Fields:
    """A key with nothing under it counts as absent."""
    return {key: value for key, value in fields.items() if value is not None}


@cache
def schema() -> Fields:
    return mapping(json.loads(SCHEMA.read_bytes()))


def check(file: YamlFile, value: Value) -> list[Finding]:
    """The library's own messages quote the value, which may be a secret, so none of them is shown."""
    if isinstance(value, dict) and "mcp" in value:  # Only here does the schema tell an expression from a number.
        value = {**value, "mcp": to_json(value["mcp"])}
    findings: list[Finding] = []
    for error in Draft202012Validator(schema()).iter_errors(_as_json(value)):
        findings += _worded(error, file, value)
    return sorted(dict.fromkeys(findings), key=_line)


def _line(finding: Finding) -> int:
    if not finding.at:
        return 0
    return finding.at.line or 0


def _as_json(value: Value) -> Value:
    """The validator takes only valid Unicode and finite numbers."""
    if isinstance(value, dict):
        return {_as_json(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_as_json(item) for item in value]
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, Js) or (isinstance(value, float) and not math.isfinite(value)):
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
        return str(VERSION)
    names = {"string": _("text"), "array": _("a list"), "object": _("a mapping"), "boolean": _("true or false")}
    kind = part["type"]
    if isinstance(kind, list):
        kind = kind[0]
    return names[str(kind)]


class Variables(Mapping[str, str]):
    """An environment that has every variable, and remembers which were asked for."""

    def __init__(self, env: Mapping[str, str], stand_ins: bool = True) -> None:
        """Without `stand_ins`, a variable that is not set is empty."""
        self._env = env
        self._stand_ins = stand_ins
        self._used: dict[str, str] = {}

    def __getitem__(self, name: str) -> str:
        stand_in = str(_FIRST_STAND_IN + len(self._used)) if self._stand_ins else ""
        return self._used.setdefault(name, self._env.get(name) or stand_in)

    def __iter__(self) -> Iterator[str]:
        return iter(self._used)

    def __len__(self) -> int:
        return len(self._used)

    def unset(self) -> list[str]:
        return [name for name in self._used if not self._env.get(name)]

    def unset_in(self, value: Value) -> list[str]:
        return [name for name in self.unset() if self._used[name] in str(value)]

    def hidden(self, value: Value) -> Value:
        """Put references in place of what came from variables, which may be secret under any key."""
        if isinstance(value, Js):
            return Js(str(self.hidden(value.source)))
        for name, text in sorted(self._used.items(), key=lambda item: -len(item[1])):
            if text == str(value) or (len(text) >= _SHORTEST_TO_SEARCH_FOR and text in str(value)):
                value = str(value).replace(text, reference(name))
        return value

"""Reading a set-up file. Every mistake is reported with its line, before anything is planned."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, cast

from dsh_pm.dataclasses import dataclass, field
from dsh_pm.diagnostics import setup as codes
from dsh_pm.diagnostics.finding import Finding, Place, Refusal
from dsh_pm.formats import scalars, secret_memory, secret_spans, secrets
from dsh_pm.formats.arguments import parse_key
from dsh_pm.formats.bom import is_utf16
from dsh_pm.formats.values import Fields, Js, KeyPath, TextError, Value, mapping
from dsh_pm.formats.yaml_repair import has_escaped_path
from dsh_pm.language import _
from dsh_pm.mcp import variables
from dsh_pm.mcp.server import Server
from dsh_pm.profile import patch
from dsh_pm.profile.files import YamlFile
from dsh_pm.setup_file import schema as setup_schema
from dsh_pm.setup_file import servers as setup_servers
from dsh_pm.sources import spec
from dsh_pm.sources.spec import Source
from dsh_pm.system import context

if TYPE_CHECKING:
    from dsh_pm.setup_file.variables import Variables

VERSION = 1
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


def lock_beside(file: Path) -> Path:
    return file.with_name(f"{file.stem}.lock.yaml")


def reference(variable: str, is_number: bool = False) -> str:
    return f"${{env:{variable}|number}}" if is_number else f"${{env:{variable}}}"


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
        raise codes.NO_FILE.refusal(path=path)
    data = file.data or b""
    try:
        # YAML allows UTF-16, and Windows PowerShell's > writes it.
        text = data.decode("utf-16" if is_utf16(data) else "utf-8")
    except UnicodeDecodeError as error:
        at = Place(path, data.count(b"\n", 0, error.start) + 1)
        raise codes.BAD_ENCODING.refusal(name=path.name, at=at) from None
    if is_utf16(data):
        file = YamlFile.of(text.encode(), path)
    if file.error:
        advice = file.error.hint or _("Fix that line.")
        raise codes.UNREADABLE.refusal(name=path.name, cause=file.error, advice=advice, at=file.place())
    return file


class _Reader:
    def __init__(self, file: YamlFile, base: Path, given: Variables | None) -> None:
        self.file, self.base, self.given = file, base, given
        self.env = context.env() if given is None else given
        self.errors: list[Finding] = []
        self.unset: dict[str, Place] = {}

    def setup(self) -> Setup:
        version = mapping(self.file.value).get("version")
        if type(version) is int and version != VERSION:
            code = codes.NEWER_VERSION if version > VERSION else codes.OLDER_VERSION
            raise code.refusal(version=version, known=VERSION, at=self.file.place(("version",)))
        if not isinstance(self.file.value, (dict, list)):
            raise codes.NOT_A_SETUP.refusal(at=self.file.place())
        value = self.expanded(self.file.value, ())
        self.errors += [codes.ENV_MISSING(name=name, at=at) for name, at in self.unset.items()]
        self.check_paths()
        if invalid := setup_schema.check(self.file, value):
            raise Refusal(*invalid, *self.errors)
        is_list = isinstance(value, list)
        fields = cast(_FileFields, {"plugins": value} if is_list else _given(mapping(value)))
        plugins = self.entries(fields.get("plugins", []), () if is_list else ("plugins",))
        presets = self.entries(fields.get("presets", []), ("presets",))
        items = fields.get("patch", [])
        for path, cause, advice in patch.malformed(items):
            self.errors.append(codes.BAD_SETUP(cause=cause, advice=advice, at=self.file.place(("patch", *path))))
        servers = self.servers(fields.get("mcp", {}), items)
        if self.errors:
            raise Refusal(*self.errors)
        excluded = [str(item) for item in fields.get("release-age-exclude", [])]
        builds = fields.get("builds", {})
        return Setup(self.file, fields.get("profile"), plugins, presets, items, builds, excluded, servers)

    def servers(self, entries: dict[str, Fields], items: list[Fields]) -> dict[str, Server]:
        found = {
            name: setup_servers.read(name, _given(entry), self.file.place(("mcp", name)))
            for name, entry in entries.items()
        }
        known = (found[name] for name in found if self.given is None or not self.given.unset_in(entries[name]))
        for server in () if self.unset else known:
            try:
                server.checked()
            except Refusal as refusal:
                self.errors += [codes.BAD_SETUP(cause=f.message, advice=f.hint, at=f.at) for f in refusal.findings]
        for index, item in enumerate(items):
            unknown = (name for name in setup_servers.placed_by(item) if name not in found)
            self.errors += [codes.NO_SUCH_SERVER(name=name, at=self.file.place(("patch", index))) for name in unknown]
        return found

    def expanded(self, value: Value, path: KeyPath) -> Value:
        def substitute(found: re.Match[str]) -> str:
            if found[1]:
                return found[0][1:]
            # CI systems hand over a secret that does not exist as empty text.
            if not self.env.get(found[2]):
                self.unset.setdefault(found[2], self.file.place(path))
                return "unset"
            _learn(self.env[found[2]], found[2], path)
            return self.env[found[2]]

        if isinstance(value, dict):
            return {key: self.expanded(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.expanded(item, (*path, index)) for index, item in enumerate(value)]
        if isinstance(value, Js):
            return Js(_REFERENCE.sub(substitute, value.source))
        secret_memory.current().written_out.add((secrets.last_key(path), str(value)))
        if not isinstance(value, str):
            return value
        if (whole := _REFERENCE.fullmatch(value)) and whole[3] and not whole[1]:
            return self.number(substitute(whole), whole[2], path)
        if path[:1] != ("mcp",):
            return _REFERENCE.sub(substitute, value)
        return variables.substituted(
            value,
            setup_servers.REFERENCE,
            lambda found: variables.variable(found[2]) if found[3] == "|start" and not found[1] else substitute(found),
        )

    def number(self, text: str, variable: str, path: KeyPath) -> Value:
        if type(value := scalars.resolve(text.strip())) not in (int, float) and variable not in self.unset:
            self.errors.append(codes.NOT_A_NUMBER(name=variable, at=self.file.place(path)))
        elif variable not in self.unset:
            _learn(str(value), variable, path)
        return value

    def entries(self, items: list[str | Fields], path: KeyPath) -> list[Entry]:
        found = []
        for index, item in enumerate(items):
            fields = cast(EntryFields, {"source": item} if isinstance(item, str) else _given(item))
            at = self.file.place((*path, index))
            for key in fields.get("config", {}):
                try:
                    parse_key(key)
                except TextError as error:
                    self.errors.append(
                        codes.BAD_CONFIG_KEY(cause=error, at=self.file.place((*path, index, "config", key)))
                    )
            try:
                source = spec.parse(fields["source"], self.base, bare_folders=False) if "source" in fields else None
                if "ref" in fields:
                    spec.parse(f"github:owner/repo#{fields['ref']}", self.base)
                found.append(Entry(source, fields, at, (*path, index)))
            except Refusal as refusal:
                self.errors += [codes.BAD_SETUP(cause=f.message, advice=f.hint, at=at) for f in refusal.findings]
        return found

    def check_paths(self) -> None:
        document = self.file.document
        for node in document.root.walk() if document and document.root else ():
            if document and has_escaped_path(document, node):
                at = Place(self.file.path, document.line_at(node.start))
                self.errors.append(codes.ESCAPED_PATH(at=at))


def _learn(value: str, variable: str, path: KeyPath) -> None:
    """What a variable gives may be a secret under any key. Only the name of a plugin, row or profile is none."""
    key = secrets.last_key(path)
    is_name = "config" not in path and key in ("", "plugins", "presets", "source", "ref", "id", "name", "profile")
    if not is_name or secret_spans.has_token(value):
        secret = secret_memory.Secret(key, secret_memory.is_unique(value), variable)
        secret_memory.current().learn(value, secret, store=True)


def _given(fields: Fields) -> Fields:
    """A key with nothing under it counts as absent."""
    return {key: value for key, value in fields.items() if value is not None}

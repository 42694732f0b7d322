"""The differences between two outlines. Values are compared as they are, and masked only to be shown."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, NotRequired, TypedDict

from dsh_pm.changes import config, install, mcp_server
from dsh_pm.checks.rules import State, states
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats import ranges, secrets
from dsh_pm.formats.values import (
    MISSING,
    Fields,
    Js,
    KeyPath,
    TextError,
    Value,
    assigned,
    js_string,
    leaves,
    lookup,
    map_leaves,
    mapping,
    same,
    truthy,
)
from dsh_pm.formats.yaml_repair import format_key, parse_key
from dsh_pm.host.model import Host
from dsh_pm.profile import presets
from dsh_pm.profile.compose import Row, Tier, inserted_in
from dsh_pm.profile.layout import ARCHIVES
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.profile.plugins import CLIENT, Plugin, plugins
from dsh_pm.setup_file.read import Entry, Setup, Variables
from dsh_pm.sources.spec import Archive, Folder, Git, Npm, Source

Kind = Literal["plugin", "version", "source", "state", "order", "preset", "mcp", "row", "config"]
_OFF = (State.DISABLED, State.INACTIVE)

IN_BOX, NPM, HAND_COPIED = "in-box", "npm", "copied in by hand"


class Difference(TypedDict):
    kind: Kind
    name: str
    key: str | None
    a: NotRequired[Value]
    """Absent where that side does not have it, since null is a value."""
    b: NotRequired[Value]


class Comparison:
    def __init__(self, a: Outline, b: Outline, variables: Variables) -> None:
        self.a, self.b, self.variables = a, b, variables
        self.unset: list[str] = []
        """The variables for lack of which some value could not be compared."""
        self.differences = [*self._plugins(), *self._order(), *self._presets(), *self._servers(), *self._rows()]

    def _difference(self, kind: Kind, name: str, a: Value, b: Value, key: str | None = None) -> Difference:
        found = Difference(kind=kind, name=secrets.replace_in_text(str(self.variables.hidden(name))), key=key)
        if a is not MISSING:
            found["a"] = self._masked(a)
        if b is not MISSING:
            found["b"] = self._masked(b)
        return found

    def _masked(self, value: Value) -> Value:
        return secrets.mask(map_leaves(value, self.variables.hidden))

    def _differs(self, a: Value, b: Value) -> bool:
        if a is MISSING or b is MISSING:
            return a is not b
        if same(a, b) or same(_within(a, self.a), _within(b, self.b)):
            return False
        self.unset += (unset := self.variables.unset_in(a) + self.variables.unset_in(b))
        return not unset

    def _plugins(self) -> Iterator[Difference]:
        for name in self.a.plugins | self.b.plugins:
            a, b = self.a.plugins.get(name), self.b.plugins.get(name)
            if not (a and b):
                yield self._difference("plugin", name, _summary(a), _summary(b))
                continue
            if self._differs(a.version, b.version):
                yield self._difference("version", name, a.version, b.version)
            if self._differs(a.source, b.source):
                yield self._difference("source", name, a.source, b.source)
            # A file has one word for a plugin that is off and for one that no row loads.
            has_file = None in (self.a.folder, self.b.folder)
            if a.state != b.state and not (has_file and a.state in _OFF and b.state in _OFF):
                yield self._difference("state", name, str(a.state), str(b.state))

    def _order(self) -> Iterator[Difference]:
        """Of the bundles that are on, since the later one wins where two set the same row."""
        sides = (self.a, self.b)
        by_rows = {
            fields.get("name") for side in sides for fields in side.rows.values() if isinstance(fields.get("name"), str)
        }
        on = [[name for name, each in side.plugins.items() if each.state == State.ENABLED] for side in sides]
        common = set(on[0]) & set(on[1]) - by_rows
        a, b = (", ".join(name for name in names if name in common) for names in on)
        if a != b:
            yield self._difference("order", "bundles", a, b)

    def _presets(self) -> Iterator[Difference]:
        if (a := self.a.presets) is not None and (b := self.b.presets) is not None:
            for name in sorted(set(a) ^ set(b)):
                yield self._difference("preset", name, name in a or MISSING, name in b or MISSING)

    def _servers(self) -> Iterator[Difference]:
        for name in self.a.servers | self.b.servers:
            a, b = self.a.servers.get(name), self.b.servers.get(name)
            if a and b:
                for path, first, second in self._keys(a, b):
                    yield self._difference("mcp", name, first, second, format_key(path))
            else:
                yield self._difference("mcp", name, self._target(a), self._target(b))

    def _target(self, server: Fields | None) -> Value:
        if not server:
            return MISSING
        return mapping(self._masked(server)).get("url" if "url" in server else "command")

    def _rows(self) -> Iterator[Difference]:
        for label in self.a.rows | self.b.rows:
            for path, a, b in self._keys(self._comparable(self.a, label), self._comparable(self.b, label)):
                kind, key = _kind_and_key(path)
                yield self._difference(kind, label, a, b, key)

    def _keys(self, a: Fields, b: Fields) -> Iterator[tuple[KeyPath, Value, Value]]:
        """Each side is masked as a whole, since a secret is known by the key or the flag before it."""
        masked = [self._masked(fields) for fields in (a, b)]
        flat = [dict(leaves(fields)) if fields else {} for fields in (a, b)]
        for path in flat[0] | flat[1]:
            if self._differs(*(each.get(path, MISSING) for each in flat)):
                first, second = (lookup(masked[side], path) if path in flat[side] else MISSING for side in (0, 1))
                if secrets.MASK in (first, second):  # What stands in the place of a secret is likely one too.
                    first, second = (value if value is MISSING else secrets.MASK for value in (first, second))
                yield path, first, second

    def _comparable(self, side: Outline, label: str) -> Fields:
        """Without what means nothing, and without what the line of its plugin tells."""
        fields, owner = side.row(label), self.a.owners.get(label) or self.b.owners.get(label) or ""
        is_off = any(each.plugins[owner].state in _OFF for each in (self.a, self.b) if owner in each.plugins)
        idle = {
            "id": True,
            "name": (owner in self.a.plugins) != (owner in self.b.plugins),
            "disabled": is_off or fields.get("disabled") in (False, None),
            "config": fields.get("config") in ({}, None),
        }
        return {key: value for key, value in fields.items() if not idle.get(key)}


def _kind_and_key(path: KeyPath) -> tuple[Kind, str]:
    return ("config", format_key(path[1:])) if path[0] == "config" and path[1:] else ("row", format_key(path))


def _within(value: Value, side: Outline) -> Value:
    """Two paths are the same if each leads to the same place in its own profile."""
    if not (side.folder and isinstance(value, str)):
        return value
    return value.replace(side.folder, "\0").replace(side.folder.replace(os.sep, "/"), "\0")


def _summary(item: Item | None) -> Value:
    return f"{item.version or item.source or '-'} ({item.state})" if item else MISSING


# What a profile has, or what a set-up file asks for, in one shape. Nothing is fetched.


class Item(NamedTuple):
    """A plugin, or a bundle of DSH itself."""

    version: str | None
    source: str | None
    state: str


@dataclass
class Outline:
    plugins: dict[str, Item] = field(default_factory=dict)
    """In load order."""
    rows: dict[str, Fields] = field(default_factory=dict)
    """What the user's own patch items set, by row."""
    defaults: dict[str, Fields] = field(default_factory=dict)
    """What the bundles set."""
    owners: dict[str, str] = field(default_factory=dict)
    """The plugin of each row that has one."""
    servers: dict[str, Fields] = field(default_factory=dict)
    """The MCP servers that the user inserts, by name, since the ids of their rows mean nothing."""
    presets: list[str] | None = None
    """None for a file, since only its sources know the presets in them."""
    folder: str | None = None

    def row(self, label: str) -> Fields:
        return {**self.defaults.get(label, {}), **self.rows.get(label, {})}


def of_profile(profile: Profile) -> Outline:
    known, state = plugins(profile.require_rows()), states(profile)
    found = {name: Item(None, IN_BOX, State.ENABLED) for name in profile.manifest.bundles}
    found |= {name: Item(each.version, _source(profile, each), state[name]) for name, each in known.items()}
    own = [each for each in presets.presets(profile).values() if each.row or profile.layout.name in each.users]
    generated = {each.row.label for each in own if each.row and presets.is_row_generated(profile, each)}
    rows = {label: fields for label, fields in _set_by(profile.user_layers[0].items).items() if label not in generated}
    dormant = [row for each in known.values() for row in each.dormant_rows]
    defaults = {row.label: _from_bundles(row) for row in (*dormant, *profile.tree.rows)}
    owners = {row.label: name for name, each in known.items() for row in (*each.rows, *each.dormant_rows)}
    servers = _take_servers(rows)
    return Outline(found, rows, defaults, owners, servers, [each.id for each in own], str(profile.layout.folder))


def _take_servers(rows: dict[str, Fields]) -> dict[str, Fields]:
    """Move them out of `rows`. A second row for one name stays a row."""
    servers: dict[str, Fields] = {}
    for label, fields in list(rows.items()):
        config = dict(mapping(fields.get("config")))
        name = config.pop("serverName", None)
        if fields.get("name") == CLIENT and isinstance(name, str) and name not in servers:
            others = {key: value for key, value in rows.pop(label).items() if key not in ("id", "name", "config")}
            servers[name] = config | others | {"disabled": others.get("disabled") or False}
    return servers


def _from_bundles(row: Row) -> Fields:
    return {key: value for origin in row.origins if not origin.layer.is_users for key, value in origin.fields.items()}


def _source(profile: Profile, plugin: Plugin) -> str | None:
    match source := install.recorded_source(profile, plugin.name):
        case Npm():
            return NPM
        case Git():
            return str(replace(source, ref=install.installed_commit(profile, plugin.name) or source.ref))
        case Archive() | Folder() if not (plugin.spec or "").startswith(f"file:{ARCHIVES}/"):
            return str(source)
    return IN_BOX if plugin.is_in_box else plugin.spec or (HAND_COPIED if plugin.package else None)


def _set_by(items: Sequence[Value]) -> dict[str, Fields]:
    rows: dict[str, Fields] = {}
    for row in inserted_in(items):
        label = row.label
        while label in rows:  # Rows with no id are known by their module, which several may share.
            label += "'"
        rows[label] = {key: value for key, value in row.fields.items() if not (row.is_group and key == "config")}
    for item in map(mapping, items):
        if "id" in item and not truthy(item.get("insert")):
            rows.setdefault(js_string(item["id"]), {}).update({key: item[key] for key in item if key != "name"})
    return rows


def of_setup(setup: Setup, host: Host, other: Profile | None) -> Outline:
    """What only a package knows, such as its name and rows, is taken from the profile that it is compared with."""
    theirs = of_profile(other) if other else Outline()
    template = host.template(setup.profile or (other.layout.name if other else "web"))
    if other and not setup.profile:
        template = [name for name in other.manifest.bundles if name not in plugins(other)]
    servers = [each.row(each.id or mcp_server.default_id(name)) for name, each in setup.servers.items()]
    rows = _set_by([{"insert": servers}, *setup.patch])
    found = Outline({name: Item(None, IN_BOX, State.ENABLED) for name in template}, rows, servers=_take_servers(rows))
    found.defaults, found.owners = theirs.defaults, theirs.owners
    for entry in setup.plugins:
        assert entry.source
        name, item = _identified(entry.source, host, other, theirs)
        _add_rows(found, name, entry, other)
        found.plugins[name] = item._replace(state=_state(found, name, entry))
        if name in template and not entry.fields.get("enabled", True):
            del found.plugins[name]
    return found


def _identified(source: Source, host: Host, other: Profile | None, theirs: Outline) -> tuple[str, Item]:
    if isinstance(source, Npm):
        if source.name in host.known.bundles:
            return source.name, Item(None, IN_BOX, "")
        have = theirs.plugins.get(source.name)
        if have and _is_satisfied(source, have):
            return source.name, have
        return source.name, Item(source.wanted, NPM, "")
    if other and (name := install.installed_as(other, source)):
        return name, theirs.plugins[name]
    package = Package.at(source.path, "") if isinstance(source, Folder) else None
    if package and isinstance(own := package.fields.get("name"), str):
        return own, Item(package.version, str(source), "")
    for name in other.manifest.specs if other and isinstance(source, Git) else ():
        known = other and install.recorded_source(other, name)
        if isinstance(known, Git) and isinstance(source, Git) and replace(known, ref=None) == replace(source, ref=None):
            return name, theirs.plugins[name]._replace(source=str(source))
    return str(source), Item(None, str(source), "")


def _is_satisfied(source: Npm, have: Item) -> bool:
    """A tag is not, since only the registry knows its version."""
    wanted = source.wanted or "*"
    is_npm = have.source == NPM
    return is_npm and ranges.is_range(wanted) and (not source.wanted or ranges.satisfies(have.version or "", wanted))


def _add_rows(found: Outline, name: str, entry: Entry, other: Profile | None) -> None:
    """The row that `sync` would add for a plain plugin, and the entry's `config`."""
    label = next((label for label, fields in found.rows.items() if fields.get("name") == name), None)
    if other and label is None:
        with suppress(Refusal):
            row = config.find(other, name).row
            label = row.label
            if row.origin.layer.tier is Tier.PROFILE:
                found.rows[label] = {"name": row.module, **found.rows.get(label, {})}
    for key, value in entry.fields.get("config", {}).items():
        with suppress(TextError):  # `sync` refuses a key that leads into a single value.
            whole = assigned(found.row(label or name).get("config"), parse_key(key), value)
            found.rows.setdefault(label or name, {})["config"] = whole


def _state(found: Outline, name: str, entry: Entry) -> str:
    rows = [found.row(label) for label, owner in found.owners.items() if owner == name]
    switches = [row.get("disabled") for row in rows if not truthy(row.get("group"))] or [False]
    if not entry.fields.get("enabled", True):
        return State.DISABLED
    if not all(map(truthy, switches)):
        return State.ENABLED
    return State.UNKNOWN if any(isinstance(each, Js) for each in switches) else State.DISABLED

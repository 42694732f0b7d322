"""Comparing profiles and set-up files: each is put into one shape, an outline, and nothing is fetched.

Values are compared as they are, and masked only to be shown. A preview shares `differing_paths` with this module, but
not the outline: it tells each edit of one profile with its line, while here only the effect of the files counts.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, NotRequired, TypedDict

from dsh_pm.changes import config, install, mcp_server
from dsh_pm.checks.rules import State, states
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.formats import ranges, secrets, values
from dsh_pm.formats.values import MISSING, Fields, Js, KeyPath, TextError, Value, lookup, mapping, same, truthy
from dsh_pm.formats.yaml_repair import format_key, parse_key
from dsh_pm.host.model import Host
from dsh_pm.profile import presets
from dsh_pm.profile.compose import Row, Tier
from dsh_pm.profile.layout import ARCHIVES
from dsh_pm.profile.model import Profile
from dsh_pm.profile.package import Package
from dsh_pm.profile.plugins import MCP_CLIENT, Plugin, plugins
from dsh_pm.setup_file import export
from dsh_pm.setup_file.patch import rows_set_by
from dsh_pm.setup_file.read import Entry, Setup, Variables
from dsh_pm.sources.spec import Folder, Git, Npm, Source

Kind = Literal["plugin", "version", "source", "state", "order", "preset", "mcp", "row", "config"]
_OFF = (State.DISABLED, State.INACTIVE)

IN_BOX = "in-box"
NPM = "npm"
HAND_COPIED = "copied in by hand"


class Difference(TypedDict):
    kind: Kind
    name: str
    key: str | None
    a: NotRequired[Value]
    """Absent where that side does not have it, since null is a value."""
    b: NotRequired[Value]


class Comparison:
    def __init__(self, a: Outline, b: Outline, variables: Variables) -> None:
        self.a = a
        self.b = b
        self.variables = variables
        self.unset: list[str] = []
        """The variables for lack of which some value could not be compared."""
        self.differences: list[Difference] = []
        self._plugins()
        self._order()
        if a.presets is not None and b.presets is not None:
            for name in sorted(a.presets | b.presets):
                self._compare("preset", name, a.presets.get(name, MISSING), b.presets.get(name, MISSING))
        self._servers()
        self._rows()

    def _compare(self, kind: Kind, name: str, a: Value, b: Value) -> None:
        if self._differs(a, b):
            self._add(kind, name, a, b)

    def _add(self, kind: Kind, name: str, a: Value, b: Value, key: KeyPath = ()) -> None:
        name = secrets.replace_in_text(str(self.variables.hidden(name)))
        difference = Difference(kind=kind, name=name, key=format_key(key) if key else None)
        if a is not MISSING:
            difference["a"] = self._masked(a)
        if b is not MISSING:
            difference["b"] = self._masked(b)
        self.differences.append(difference)

    def _masked(self, value: Value) -> Value:
        return secrets.mask(values.map_leaves(value, self.variables.hidden))

    def _differs(self, a: Value, b: Value) -> bool:
        if a is MISSING or b is MISSING:
            return a is not b
        if same(a, b) or same(_within(a, self.a), _within(b, self.b)):
            return False
        unset = self.variables.unset_in(a) + self.variables.unset_in(b)
        self.unset += unset
        return not unset

    def _plugins(self) -> None:
        # A file has one word for a plugin that is off and for one that no row loads.
        has_file = None in (self.a.folder, self.b.folder)
        for name in self.a.plugins | self.b.plugins:
            a = self.a.plugins.get(name)
            b = self.b.plugins.get(name)
            if not (a and b):
                self._add("plugin", name, _summary(a), _summary(b))
                continue
            self._compare("version", name, a.version, b.version)
            self._compare("source", name, a.source, b.source)
            if not (has_file and a.state in _OFF and b.state in _OFF):
                self._compare("state", name, str(a.state), str(b.state))

    def _order(self) -> None:
        """Compare the order of the bundles that are on, since the later one wins where two set the same row."""
        first = self.a.enabled_bundles()
        second = self.b.enabled_bundles()
        common = set(first) & set(second)
        a = ", ".join(name for name in first if name in common)
        b = ", ".join(name for name in second if name in common)
        self._compare("order", "bundles", a, b)

    def _servers(self) -> None:
        for name in self.a.servers | self.b.servers:
            a = self.a.servers.get(name)
            b = self.b.servers.get(name)
            if a and b:
                for path, first, second in self._keys(a, b):
                    self._add("mcp", name, first, second, path)
            else:
                self._add("mcp", name, self._target(a), self._target(b))

    def _target(self, server: Fields | None) -> Value:
        if not server:
            return MISSING
        return mapping(self._masked(server)).get("url" if "url" in server else "command")

    def _rows(self) -> None:
        for label in self.a.rows | self.b.rows:
            for path, a, b in self._keys(self._comparable(self.a, label), self._comparable(self.b, label)):
                if path[0] == "config" and len(path) > 1:
                    self._add("config", label, a, b, path[1:])
                else:
                    self._add("row", label, a, b, path)

    def _keys(self, a: Fields, b: Fields) -> Iterator[tuple[KeyPath, Value, Value]]:
        """Yield each key that differs. A side is masked whole, as a secret is known by the key or flag before it."""
        masked_a = self._masked(a)
        masked_b = self._masked(b)
        for path in values.differing_paths(a, b):
            if self._differs(lookup(a, path), lookup(b, path)):
                first = lookup(masked_a, path)
                second = lookup(masked_b, path)
                # What stands in the place of a secret is likely one too.
                if secrets.MASK in (first, second) and MISSING not in (first, second):
                    first = second = secrets.MASK
                yield path, first, second

    def _comparable(self, side: Outline, label: str) -> Fields:
        """Return a row without what means nothing, and without what the line of its plugin tells."""
        fields = side.row(label)
        owner = self.a.owners.get(label) or self.b.owners.get(label) or ""
        is_off = self.a.is_off(owner) or self.b.is_off(owner)
        idle = {
            "id": True,
            "name": (owner in self.a.plugins) != (owner in self.b.plugins),
            "disabled": is_off or fields.get("disabled") in (False, None),
            "config": fields.get("config") in ({}, None),
        }
        return {key: value for key, value in fields.items() if not idle.get(key)}


def _within(value: Value, side: Outline) -> Value:
    """Two paths are the same if each leads to the same place in its own profile."""
    if not (side.folder and isinstance(value, str)):
        return value
    return value.replace(side.folder, "\0").replace(side.folder.replace(os.sep, "/"), "\0")


def _summary(item: Item | None) -> Value:
    return f"{item.version or item.source or '-'} ({item.state})" if item else MISSING


class Item(NamedTuple):
    """A plugin, or a bundle of DSH itself."""

    version: str | None
    source: str | None
    state: str


@dataclass
class Outline:
    """What a profile has, or what a set-up file asks for."""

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
    presets: dict[str, bool] | None = None
    """None for a file, since only its sources know the presets in them."""
    folder: str | None = None

    def row(self, label: str) -> Fields:
        return {**self.defaults.get(label, {}), **self.rows.get(label, {})}

    def is_off(self, name: str) -> bool:
        return name in self.plugins and self.plugins[name].state in _OFF

    def enabled_bundles(self) -> list[str]:
        """List the plugins that are on, without those that a row of the user's loads."""
        by_rows = {str(fields.get("name")) for fields in self.rows.values() if "name" in fields}
        return [name for name, item in self.plugins.items() if item.state == State.ENABLED and name not in by_rows]


def of_profile(profile: Profile) -> Outline:
    known = plugins(profile.require_rows())
    state = states(profile)
    outline = Outline(folder=str(profile.layout.folder))
    outline.plugins = dict.fromkeys(profile.manifest.bundles, Item(None, IN_BOX, State.ENABLED))
    for name, plugin in known.items():
        outline.plugins[name] = Item(plugin.version, _source(profile, plugin), state[name])
        for row in (*plugin.rows, *plugin.dormant_rows):
            outline.owners[row.label] = name
        for row in plugin.dormant_rows:
            outline.defaults[row.label] = _from_bundles(row)
    for row in profile.tree.rows:
        outline.defaults[row.label] = _from_bundles(row)
    outline.rows = rows_set_by(profile.user_layers[0].items)
    outline.presets = {}
    for preset in presets.presets(profile).values():
        if preset.row or profile.layout.name in preset.users:
            outline.presets[preset.id] = True
        if preset.row and presets.is_row_generated(profile, preset):
            outline.rows.pop(preset.row.label, None)
    outline.servers = _take_servers(outline.rows)
    return outline


def _take_servers(rows: dict[str, Fields]) -> dict[str, Fields]:
    """Move the MCP servers out of `rows`. A second row for one name stays a row."""
    servers: dict[str, Fields] = {}
    for label, fields in list(rows.items()):
        config = dict(mapping(fields.get("config")))
        name = config.get("serverName")  # It stays, since masking tells a server by it.
        if fields.get("name") == MCP_CLIENT and isinstance(name, str) and name not in servers:
            for key, value in rows.pop(label).items():
                if key not in ("id", "name", "config"):
                    config[key] = value
            config["disabled"] = fields.get("disabled") or False
            servers[name] = config
    return servers


def _from_bundles(row: Row) -> Fields:
    fields: Fields = {}
    for origin in row.origins:
        if not origin.layer.is_users:
            fields.update(origin.fields)
    return fields


def _source(profile: Profile, plugin: Plugin) -> str | None:
    source = export.pinned_source(profile, plugin.name)
    if isinstance(source, Npm):
        return NPM
    if source and not (plugin.spec or "").startswith(f"file:{ARCHIVES}/"):
        return str(source)
    if plugin.is_in_box:
        return IN_BOX
    if plugin.spec:
        return plugin.spec
    return HAND_COPIED if plugin.package else None


def of_setup(setup: Setup, host: Host, other: Profile | None) -> Outline:
    """What only a package knows, such as its name and rows, is taken from the profile that it is compared with."""
    theirs = of_profile(other) if other else Outline()
    template = host.template(setup.profile or "web")
    if other and not setup.profile:
        template = [name for name in other.manifest.bundles if name not in plugins(other)]
    servers = []
    for name, server in setup.servers.items():
        servers.append(server.row(server.id or mcp_server.default_id(name)))
    outline = Outline(defaults=theirs.defaults, owners=theirs.owners)
    outline.plugins = dict.fromkeys(template, Item(None, IN_BOX, State.ENABLED))
    outline.rows = rows_set_by([{"insert": servers}, *setup.patch])
    outline.servers = _take_servers(outline.rows)
    for entry in setup.plugins:
        assert entry.source
        name, item = _identify(entry.source, host, other, theirs)
        _add_rows(outline, name, entry, other)
        outline.plugins[name] = item._replace(state=_state(outline, name, entry))
        if name in template and not entry.enabled:
            del outline.plugins[name]
    return outline


def _identify(source: Source, host: Host, other: Profile | None, theirs: Outline) -> tuple[str, Item]:
    """Return the name of the plugin behind a source, and its version and source as far as they are known."""
    if isinstance(source, Npm):
        if source.name in host.known.bundles:
            return source.name, Item(None, IN_BOX, "")
        have = theirs.plugins.get(source.name)
        # A tag is never satisfied, since only the registry knows its version.
        if have and have.source == NPM and (not source.wanted or ranges.satisfies(have.version or "", source.wanted)):
            return source.name, have
        return source.name, Item(source.wanted, NPM, "")
    name = install.installed_as(other, source) if other else None
    if name:
        return name, theirs.plugins[name]
    if isinstance(source, Folder):
        package = Package.at(source.path, "")
        if package and isinstance(package.fields.get("name"), str):
            return str(package.fields["name"]), Item(package.version, str(source), "")
    if other and isinstance(source, Git):
        for name in other.manifest.specs:
            known = install.recorded_source(other, name)
            if isinstance(known, Git) and replace(known, ref=None) == replace(source, ref=None):
                return name, theirs.plugins[name]._replace(source=str(source))
    return str(source), Item(None, str(source), "")


def _add_rows(outline: Outline, name: str, entry: Entry, other: Profile | None) -> None:
    """Add the row that `sync` would add for a plain plugin, and the entry's `config`."""
    label = next((label for label, fields in outline.rows.items() if fields.get("name") == name), None)
    if other and label is None:
        with suppress(Refusal):
            row = config.find(other, name).row
            label = row.label
            if row.origin.layer.tier is Tier.PROFILE:
                outline.rows[label] = {"name": row.module, **outline.rows.get(label, {})}
    label = label or name
    for key, value in entry.config.items():
        with suppress(TextError):  # `sync` refuses a key that leads into a single value.
            whole = values.assigned(outline.row(label).get("config"), parse_key(key), value)
            outline.rows.setdefault(label, {})["config"] = whole


def _state(outline: Outline, name: str, entry: Entry) -> str:
    if not entry.enabled:
        return State.DISABLED
    switches = []
    for label, owner in outline.owners.items():
        if owner == name and not truthy(outline.row(label).get("group")):
            switches.append(outline.row(label).get("disabled"))
    if not switches or not all(map(truthy, switches)):
        return State.ENABLED
    if any(isinstance(switch, Js) for switch in switches):
        return State.UNKNOWN
    return State.DISABLED

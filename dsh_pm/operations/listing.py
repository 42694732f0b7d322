"""List a profile's plugins, MCP servers and presets, and find or describe one by its name."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, NamedTuple, TypedDict

from dsh_pm.checks import rules
from dsh_pm.checks.rules import State, states
from dsh_pm.diagnostics import config_codes, plugin_codes
from dsh_pm.diagnostics.finding import ERROR, WARNING, Diagnostic, Finding, suggest
from dsh_pm.formats.secrets import mask, replace_in_text
from dsh_pm.formats.values import Fields, js_string, lookup, map_leaves, mapping
from dsh_pm.host.model import PresetForm
from dsh_pm.language import _
from dsh_pm.operations.session import Session
from dsh_pm.profile import presets
from dsh_pm.profile.compose import Layer, Row, Tier, inserted_by
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import MCP_CLIENT, find_plugin, find_server, owner, plugins, server_name, server_rows
from dsh_pm.system import process

if TYPE_CHECKING:
    from dsh_pm.changes import config

_STATE_OF_SWITCH = {True: State.ENABLED, False: State.DISABLED, None: State.UNKNOWN}

HAS_ERRORS = Diagnostic(
    "has-errors",
    WARNING,
    message="the profile has {count} errors",
    hint="Run 'dshpm doctor'.",
    explanation="`list` found errors in the profile. Run `dshpm doctor` to see them.",
)
HAS_ONE_ERROR = HAS_ERRORS.variant("the profile has 1 error", HAS_ERRORS.hint)
AMBIGUOUS_KIND = Diagnostic(
    "ambiguous-kind",
    ERROR,
    message="'{name}' is the name of more than one thing",
    hint="Write one of these in its place: {names}",
    explanation="A plugin or row, an MCP server and a preset can have the same name. To choose, write `plugin:NAME`, "
    "`mcp:NAME` or `preset:NAME`.",
)
NO_SUCH_PRESET = plugin_codes.UNKNOWN_NAME.variant(
    "there is no preset '{id}'", "{suggestion}'dshpm list' shows the presets."
)


@dataclass(frozen=True, kw_only=True)
class Plugin:
    name: str
    version: str | None
    source: str | None
    state: str
    kind: str
    rows: list[str]


class RowFields(TypedDict):
    id: str
    module: str
    state: str
    layer: str
    """The bundle that inserts it, or `profile` or `home` for the user's patch files."""


class BundleFields(TypedDict):
    name: str
    state: str
    rows: list[str]


class ServerFields(TypedDict):
    name: str
    transport: str | None
    target: str
    enabled: bool | None
    """None if a `!!js` condition decides."""
    id: str | None
    source: str


class PresetFields(TypedDict):
    id: str
    folder: str | None
    source: str | None
    version: str | None
    edited: bool | None
    enabled: bool
    loads: bool
    problem: str | None


class Contents(NamedTuple):
    plugins: list[Plugin]
    servers: list[ServerFields]
    presets: list[PresetFields]
    findings: list[Finding]


def describe(profile: Profile) -> dict[str, Plugin]:
    """Describe each plugin, in load order."""
    described: dict[str, Plugin] = {}
    for name, state in states(profile).items():
        plugin = plugins(profile)[name]
        source = plugin.spec or None
        version = plugin.version
        if plugin.is_in_box:
            source = "in-box"
            version = profile.host.version
        elif plugin.package and not source:
            source = _("copied in by hand")
        kind = "bundle" if plugin.is_bundle else "plugin"
        source = source and replace_in_text(source)
        described[name] = Plugin(
            name=name, version=version, source=source, state=state.value, kind=kind, rows=plugin.row_ids
        )
    return described


def list_plugins(session: Session) -> Contents:
    profile = _open(session)
    count = sum(finding.is_error for finding in rules.check_without_config(profile))
    warnings = []
    if count == 1:
        warnings.append(HAS_ONE_ERROR())
    elif count:
        warnings.append(HAS_ERRORS(count=count))
    servers = list(describe_servers(profile).values())
    return Contents(list(describe(profile).values()), servers, _describe_presets(profile), warnings)


def list_the_rest(session: Session) -> tuple[list[RowFields], list[BundleFields]]:
    """List what else `enable`, `disable` and `config` accept: the rows of no plugin, and DSH's optional bundles."""
    profile = _open(session)
    rows = []
    for row in profile.tree.rows:
        if row.id and not owner(profile, row):
            module = str(mask(js_string(row.module)))
            state = _STATE_OF_SWITCH[row.is_on]
            rows.append(RowFields(id=row.id, module=module, state=state.value, layer=row.origin.layer.name))
    bundles = []
    for name, items in sorted(profile.host.known.bundles.items()):
        if name not in profile.host.template_bundles:
            state = _STATE_OF_SWITCH[name in profile.manifest.bundles]
            row_ids = [row.id for row in inserted_by(Layer(name, Tier.IN_BOX, items)) if row.id]
            bundles.append(BundleFields(name=name, state=state.value, rows=row_ids))
    return rows, bundles


def list_outdated(session: Session) -> tuple[list[Fields], list[Finding]]:
    """Return the plugins that have a newer version, and the look-ups that failed. `changes` is a page of commits."""
    from dsh_pm.changes import update

    profile = _open(session)
    known = describe(profile)
    installed = [plugin for plugin in plugins(profile).values() if plugin.spec]
    behind = []
    failures = []
    for status in update.look_up(profile, installed, session.resolver):
        if status.target or status.is_held_back:
            behind.append(status)
        if status.failure:
            failures.append(status.failure)
    links = process.side_by_side(lambda status: status.link_to(status.newest), behind)
    outdated: list[Fields] = []
    for status, link in zip(behind, links, strict=True):
        versions = {"installed": status.installed, "compatible": status.compatible, "newest": status.newest}
        outdated.append({**vars(known[status.name]), **versions, "reason": status.reason, "changes": link})
    return outdated, failures


def _open(session: Session) -> Profile:
    profile = session.open().require_existing()
    profile.require_readable()
    return profile


def list_servers(session: Session) -> list[ServerFields]:
    return list(describe_servers(_open(session).require_rows()).values())


def describe_servers(profile: Profile) -> dict[Row, ServerFields]:
    loaded = set(profile.tree.rows)
    servers = {}
    for row in server_rows(profile):
        servers[row] = _describe_server(row, row in loaded and row.is_on, row.origin.layer.name)
    if presets.presets(profile):
        from dsh_pm.checks.config import rows

        for inner in rows.all_rows(profile):
            if inner.preset and inner.row.module == MCP_CLIENT:
                servers[inner.row] = _describe_server(inner.row, inner.is_on, f"preset {inner.preset.id}")
    return servers


def _describe_server(row: Row, is_on: bool | None, source: str) -> ServerFields:
    from dsh_pm.changes import mcp_server

    config = mapping(mask(map_leaves({"serverName": "", **row.config}, mcp_server.shown)))
    if "url" in config:
        words = [config["url"]]
    else:
        words = [config.get("command", "")]
        args = config.get("args")
        if isinstance(args, list):
            words += args
        elif row.config.get("args"):
            words.append(args)
    return {
        "name": server_name(row),
        "transport": str(config["transport"]) if "transport" in config else None,
        "target": " ".join(f'"{word}"' if " " in word else word for word in map(str, words)),
        "enabled": is_on,
        "id": row.id,
        "source": source,
    }


def list_presets(session: Session) -> list[PresetFields]:
    return _describe_presets(_open(session).require_rows())


def _describe_presets(profile: Profile) -> list[PresetFields]:
    return [_describe_preset(profile, preset) for preset in presets.presets(profile).values()]


def _describe_preset(profile: Profile, preset: presets.Preset) -> PresetFields:
    faults = [finding for finding in rules.check(profile) if finding.preset == preset.id]
    is_enabled = not preset.row or preset.row.is_on is not False
    is_offered = bool(preset.file)
    if profile.host.preset_form is PresetForm.ROW:
        is_offered = bool(preset.row) and is_enabled
    source = preset.receipt.get("source")
    if not source and preset.row and not preset.file:
        source = str(preset.row.origin.layer)
    return {
        "id": preset.id,
        "folder": str(preset.folder) if preset.file else None,
        "source": replace_in_text(source) if source else None,
        "version": preset.receipt.get("version"),
        "edited": bool(presets.edited_files(profile, preset)) if preset.packaged else None,
        "enabled": is_enabled,
        "loads": is_offered and bool(presets.registry(profile)) and all(map(config_codes.PRESET_STALE.matches, faults)),
        "problem": faults[0].message if faults else None,
    }


class Kind(StrEnum):
    """What a name stands for. Written before the name, as in `mcp:notes`, it chooses among things of one name."""

    PLUGIN = "plugin"
    """A plugin, or any row."""
    SERVER = "mcp"
    PRESET = "preset"


def resolve(session: Session, profile: Profile, text: str, *, own_rows: bool = True) -> tuple[Kind, str]:
    """Return the kind and the bare name that a word stands for. An unknown name counts as a plugin's.

    Without `own_rows`, a row of DSH itself gives way to a server or a preset of its name.
    """
    prefix, _colon, name = text.partition(":")
    if name and prefix in list(Kind) and not profile.tree.row(text):
        return Kind(prefix), name
    kinds = _kinds_named(profile, text, own_rows)
    if not kinds:
        return Kind.PLUGIN, text
    if len(kinds) == 1:
        return kinds[0], text
    answers = {f"{kind}:{text}": kind for kind in kinds}
    if not session.options.choose:
        raise AMBIGUOUS_KIND.refusal(name=text, names=", ".join(answers))
    question = _("'{name}' is the name of more than one thing.").format(name=text)
    return answers[session.options.choose(question, tuple(answers))], text


def _kinds_named(profile: Profile, name: str, own_rows: bool) -> list[Kind]:
    """A server or a preset is not counted beside the plugin that brought it, or beside its own row."""
    plugin = find_plugin(profile, name)
    row = profile.tree.row(name)
    if row and not own_rows and row.origin.layer.tier is Tier.IN_BOX:
        row = None
    covered = {row}
    if plugin:
        covered.update(plugin.rows, plugin.dormant_rows)

    kinds = []
    if plugin or row:
        kinds.append(Kind.PLUGIN)
    server = find_server(profile, name)
    if server and server not in covered:
        kinds.append(Kind.SERVER)
    preset = presets.presets(profile).get(name)
    if preset:
        package = lookup(preset.users, (profile.layout.name, "package"))
        is_covered = (preset.row and preset.row in covered) or (plugin and plugin.name == package)
        if not is_covered:
            kinds.append(Kind.PRESET)
    if not kinds and name in map(server_name, describe_servers(profile)):
        kinds.append(Kind.SERVER)  # It is inside a preset.
    return kinds


def require_preset(profile: Profile, preset_id: str) -> presets.Preset:
    known = presets.presets(profile)
    if preset_id not in known:
        raise NO_SUCH_PRESET.refusal(id=preset_id, suggestion=suggest(preset_id, known))
    return known[preset_id]


def require_server(profile: Profile, name: str) -> Row:
    """Return the row of a server. One inside a preset is taken only if the profile has no other of that name."""
    server = find_server(profile, name)
    if server:
        return server
    known = describe_servers(profile)
    for row in known:
        if name in (row.id, server_name(row)):
            return row
    raise config_codes.UNKNOWN.refusal(name=name, suggestion=suggest(name, map(server_name, known)))


class Details(NamedTuple):
    """A row that belongs to no plugin, server or preset has only `rows`."""

    rows: list[config.Listing]
    plugin: Plugin | None = None
    server: ServerFields | None = None
    preset: PresetFields | None = None


def show(session: Session, text: str, *, reveal: bool = False) -> Details:
    from dsh_pm.changes import activate, config

    profile = session.open().require_existing().require_rows()
    kind, name = resolve(session, profile, text)
    if kind is Kind.PRESET:
        return Details([], preset=_describe_preset(profile, require_preset(profile, name)))
    if kind is Kind.SERVER:
        row = require_server(profile, name)
        targets = [config.find(profile, row.id or name)] if row in server_rows(profile) else []
        return Details(config.listings(targets, reveal), server=describe_servers(profile)[row])
    plugin = find_plugin(profile, name)
    if not plugin:
        target = config.find(profile, name)
        return Details(config.listings([target], reveal), server=describe_servers(profile).get(target.row))
    view = profile
    if plugin.dormant_rows:
        view = activate.list_bundles(profile, [plugin.name])
    rows = plugins(view)[plugin.name].rows or plugin.dormant_rows
    targets = [config.Target(view, row, is_dormant=bool(plugin.dormant_rows)) for row in rows]
    return Details(config.listings(targets, reveal), plugin=describe(profile)[plugin.name])

"""List a profile's plugins, or describe one."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple, TypedDict

from dsh_pm.checks import rules
from dsh_pm.checks.rules import State, states
from dsh_pm.diagnostics.finding import WARNING, Diagnostic, Finding
from dsh_pm.formats.secrets import mask, replace_in_text
from dsh_pm.formats.values import js_string
from dsh_pm.language import _
from dsh_pm.operations.session import Session
from dsh_pm.profile.compose import Layer, Tier, inserted_by
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import find_plugin, owner, plugins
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


class PluginFields(TypedDict):
    name: str
    version: str | None
    source: str | None
    state: str
    kind: str
    rows: list[str]


class OutdatedFields(PluginFields):
    installed: str | None
    compatible: str | None
    newest: str | None
    reason: str
    changes: str | None
    """The web page that shows what changed up to the newest version."""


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


class PluginList(NamedTuple):
    plugins: list[PluginFields]
    findings: list[Finding]


def describe(profile: Profile) -> dict[str, PluginFields]:
    """Describe each plugin, in load order."""
    described: dict[str, PluginFields] = {}
    for name, state in states(profile).items():
        plugin = plugins(profile)[name]
        source = plugin.spec or None
        version = plugin.version
        if plugin.is_in_box:
            source = "in-box"
            version = profile.host.version
        elif plugin.package and not source:
            source = _("copied in by hand")
        described[name] = {
            "name": name,
            "version": version,
            "source": source and replace_in_text(source),
            "state": state.value,
            "kind": "bundle" if plugin.is_bundle else "plugin",
            "rows": plugin.row_ids,
        }
    return described


def list_plugins(session: Session) -> PluginList:
    profile = _open(session)
    count = sum(finding.is_error for finding in rules.check_without_config(profile))
    warnings = []
    if count == 1:
        warnings.append(HAS_ONE_ERROR())
    elif count:
        warnings.append(HAS_ERRORS(count=count))
    return PluginList(list(describe(profile).values()), warnings)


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


def list_outdated(session: Session) -> tuple[list[OutdatedFields], list[Finding]]:
    """Return the plugins that have a newer version, and the look-ups that failed."""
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
    outdated = []
    for status, link in zip(behind, links, strict=True):
        fields: OutdatedFields = {
            **known[status.name],
            "installed": status.installed,
            "compatible": status.compatible,
            "newest": status.newest,
            "reason": status.reason,
            "changes": link,
        }
        outdated.append(fields)
    return outdated, failures


def _open(session: Session) -> Profile:
    profile = session.open().require_existing()
    profile.require_readable()
    return profile


class Details(NamedTuple):
    plugin: PluginFields | None
    """None for a row that belongs to no plugin."""
    rows: list[tuple[config.Target, config.Listing]]


def show(session: Session, name: str, *, reveal: bool = False) -> Details:
    from dsh_pm.changes import activate, config

    profile = session.open().require_existing().require_rows()
    plugin = find_plugin(profile, name)
    if plugin:
        view = profile
        if plugin.dormant_rows:
            view = activate.list_bundles(profile, [plugin.name])
        rows = plugins(view)[plugin.name].rows or plugin.dormant_rows
        targets = [config.Target(view, row, is_dormant=bool(plugin.dormant_rows)) for row in rows]
        fields = describe(profile)[plugin.name]
    else:
        targets = [config.find(profile, name)]
        fields = None
    return Details(fields, list(zip(targets, config.listings(targets, reveal), strict=True)))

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
    """In load order."""
    found: dict[str, PluginFields] = {}
    for name, state in states(profile).items():
        plugin = plugins(profile)[name]
        source = "in-box" if plugin.is_in_box else plugin.spec or (_("copied in by hand") if plugin.package else None)
        found[name] = {
            "name": name,
            "version": profile.host.version if plugin.is_in_box else plugin.version,
            "source": source and replace_in_text(source),
            "state": state.value,
            "kind": "bundle" if plugin.is_bundle else "plugin",
            "rows": plugin.row_ids,
        }
    return found


def list_plugins(session: Session) -> PluginList:
    profile = _open(session)
    count = sum(finding.is_error for finding in rules.check_without_config(profile))
    warnings = [HAS_ONE_ERROR() if count == 1 else HAS_ERRORS(count=count)] if count else []
    return PluginList(list(describe(profile).values()), warnings)


def list_the_rest(session: Session) -> tuple[list[RowFields], list[BundleFields]]:
    """What else `enable`, `disable` and `config` accept: the rows of no plugin, and DSH's optional bundles."""
    profile = _open(session)
    host, names = profile.host, {True: State.ENABLED, False: State.DISABLED, None: State.UNKNOWN}
    rows = [
        RowFields(
            id=row.id,
            module=str(mask(js_string(row.module))),
            state=names[row.is_on].value,
            layer=row.origin.layer.name,
        )
        for row in profile.tree.rows
        if row.id and not owner(profile, row)
    ]
    bundles = [
        BundleFields(
            name=name,
            state=names[name in profile.manifest.bundles].value,
            rows=[row.id for row in inserted_by(Layer(name, Tier.IN_BOX, items)) if row.id],
        )
        for name, items in sorted(host.known.bundles.items())
        if name not in host.template_bundles
    ]
    return rows, bundles


def list_outdated(session: Session) -> tuple[list[OutdatedFields], list[Finding]]:
    """The plugins that have a newer version, and the look-ups that failed."""
    from dsh_pm.changes import update

    profile = _open(session)
    known = describe(profile)
    found = update.look_up(profile, [plugin for plugin in plugins(profile).values() if plugin.spec], session.resolver)
    behind = [each for each in found if each.target or each.is_held_back]
    links = process.side_by_side(lambda each: each.link_to(each.newest), behind)
    listed: list[OutdatedFields] = [
        {
            **known[each.name],
            "installed": each.installed,
            "compatible": each.compatible,
            "newest": each.newest,
            "reason": each.reason,
            "changes": link,
        }
        for each, link in zip(behind, links, strict=True)
    ]
    return listed, [each.failure for each in found if each.failure]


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
    if plugin := find_plugin(profile, name):
        view = activate.list_bundles(profile, [plugin.name]) if plugin.dormant_rows else profile
        rows = plugins(view)[plugin.name].rows or plugin.dormant_rows
        targets = [config.Target(view, row, is_dormant=bool(plugin.dormant_rows)) for row in rows]
    else:
        targets = [config.find(profile, name)]
    fields = describe(profile)[plugin.name] if plugin else None
    return Details(fields, list(zip(targets, config.listings(targets, reveal), strict=True)))

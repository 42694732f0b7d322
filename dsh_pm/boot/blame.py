"""From what a start complained of to the plugin, the line or the file that is at fault."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from dsh_pm.boot import excuses, home_files
from dsh_pm.boot.boot_log import Complaint, Kind
from dsh_pm.diagnostics import boot as codes
from dsh_pm.diagnostics.declaration import Diagnostic
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.edits import toggle
from dsh_pm.language import _
from dsh_pm.profile import modules
from dsh_pm.profile.compose import Origin, Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner, plugins

_BAD_CONFIG = "invalid config"


def running(profile: Profile) -> list[str]:
    return [name for name, plugin in plugins(profile).items() if toggle.is_running(plugin)]


def row_of(profile: Profile, complaint: Complaint) -> Row | None:
    """A row with no id has a random one in the log, and an older host names only the module of a row that waits."""
    by_module = (
        row for row in reversed(profile.tree.rows) if row.module == complaint.module and row.is_on is not False
    )
    return profile.tree.row(complaint.row) or next(by_module, None)


def config_of(profile: Profile, complaint: Complaint) -> Origin | None:
    """Who gave the config of a row that failed, unless that is DSH."""
    row = row_of(profile, complaint)
    setters = row.setters("config") if row and complaint.kind is Kind.FAILED else []
    return setters[-1] if setters and setters[-1].layer.tier is not Tier.IN_BOX else None


def has_bad_config(complaint: Complaint) -> bool:
    return _BAD_CONFIG in complaint.cause


def file_of(profile: Profile, complaint: Complaint) -> Path | None:
    """The file of the user's that DSH itself names."""
    layout = profile.layout
    files = [*home_files.paths(layout), layout.patch, layout.home_patch, layout.manifest]
    named = (file for file in files if str(file) in complaint.cause)
    row = row_of(profile, complaint)
    is_dshs_own = not plugin_of(profile, complaint) and (row is None or row.origin.layer.tier is Tier.IN_BOX)
    return next(named, None) if is_dshs_own else None


def plugin_of(profile: Profile, complaint: Complaint) -> str | None:
    row, config = row_of(profile, complaint), config_of(profile, complaint)
    names = [
        config.layer.name if config and not config.layer.is_users and has_bad_config(complaint) else None,
        owner(profile, row) if row else None,
        modules.package_name(complaint.module),
    ]
    return next((name for name in names if name in plugins(profile)), None)


def essential(profile: Profile, found: Sequence[Complaint]) -> list[Complaint]:
    """Rows that only wait for one that fell, or for one of DSH's own, would drown it out."""
    failed = [each for each in found if not each.is_waiting]
    own = [each for each in found if each.is_waiting and not plugin_of(profile, each)]
    if any(each.is_fatal for each in failed):
        return failed
    if not own:
        return list(found)
    if own[0].is_fatal:
        return [own[0], *failed]
    return failed if any(each.kind is not Kind.SKIPPED for each in failed) else [own[0], *failed]


def is_clear(profile: Profile, complaint: Complaint) -> bool:
    """Whether the log alone shows what is at fault, so that no search is needed."""
    if plugin_of(profile, complaint):
        return not complaint.is_clash
    config = config_of(profile, complaint)
    return bool(file_of(profile, complaint) or (config and config.layer.is_users and not complaint.is_clash))


def cause_of(complaint: Complaint) -> str:
    if complaint.row:
        return _("row '{row}': {cause}").format(row=complaint.row, cause=complaint.cause)
    return complaint.cause


def finding(profile: Profile, complaint: Complaint, group: Sequence[str] = ()) -> Finding:
    """`group` is a smallest set of plugins that shows the fault, if one was searched for."""
    plugin = plugin_of(profile, complaint) or (group[-1] if group else None)
    others = [name for name in group if name != plugin] if plugin in group else []
    row, config, file = row_of(profile, complaint), config_of(profile, complaint), file_of(profile, complaint)
    is_users = config and config.layer.is_users and (has_bad_config(complaint) or not plugin)
    at: Place | None
    if file:
        at, hint = Place(file), _("Fix that file, or run 'dshpm rescue'.")
    elif config and is_users:
        at, hint = config.place("config"), _("Fix that config, or run 'dshpm rescue'.")
    else:
        at, hint = row.origin.place() if row and row.origin.layer.file else None, _advice(profile, plugin)
    return _wording(complaint, plugin, others)(
        at=at,
        plugin=plugin,
        subject=complaint.key,
        host=profile.host,
        others=", ".join(others),
        cause=cause_of(complaint),
        advice=(plugin and not has_bad_config(complaint) and excuses.hint(complaint)) or hint,
    )


def _advice(profile: Profile, plugin: str | None) -> str:
    if plugin is None:
        return _("'dshpm doctor' may find the cause in a file, and 'dshpm rescue' makes DSH start again.")
    if plugin in profile.installs:
        return _("Use another version of it, or tell its author.")
    return _("To switch it off: dshpm disable {plugin}").format(plugin=plugin)


def _wording(complaint: Complaint, plugin: str | None, others: Sequence[str]) -> Diagnostic:
    if others:
        return codes.PLUGINS_CLASH
    if plugin:
        return codes.BOOT_FAILED if complaint.is_fatal else codes.PLUGIN_FAILS
    return codes.HOST_DIES if complaint.is_fatal else codes.ROW_FAILS

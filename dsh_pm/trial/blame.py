"""Find the plugin, the line or the file that caused a fault in a start of DSH."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from dsh_pm.changes import activate
from dsh_pm.diagnostics.boot_codes import BOOT_FAILED, TRIAL_UNKNOWN
from dsh_pm.diagnostics.finding import Finding, Place, format_hint
from dsh_pm.language import _
from dsh_pm.profile import modules
from dsh_pm.profile.compose import Origin, Row, Tier
from dsh_pm.profile.layout import CREDENTIALS
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner, plugins
from dsh_pm.trial.boot_log import Fault, Kind, is_up

_ENV_FILE = re.compile(r'(?:^|: )((?:[A-Za-z]:)?[/\\][^:]*\.env) sets "')

PLUGINS_CLASH = BOOT_FAILED.variant("in a trial, {plugin} breaks the start together with {others}: {cause}", "{advice}")
PLUGIN_FAILS = BOOT_FAILED.variant("in a trial, {plugin} causes a fault at the start: {cause}", "{advice}")
HOST_DIES = BOOT_FAILED.variant("in a trial, {host} does not start: {cause}", "{advice}")
ROW_FAILS = BOOT_FAILED.variant("in a trial, {host} does not start cleanly: {cause}", "{advice}")
START_UNKNOWN = TRIAL_UNKNOWN.variant(
    "the real start could not tell, because {reason}. It saw: {cause}",
    "Remove that cause and run 'dshpm rescue' again, or start DSH yourself.",
)


def running(profile: Profile) -> list[str]:
    return [name for name, plugin in plugins(profile).items() if activate.is_running(plugin)]


def switched_off(before: Profile, after: Profile) -> list[str]:
    still_running = set(running(after))
    return [name for name in running(before) if name not in still_running]


def row_of(profile: Profile, fault: Fault) -> Row | None:
    """Return the row that the fault is about."""
    named = profile.tree.row(fault.row)
    if named:
        return named
    # A row with no id has a random one in the log, and an older host names only the module of a row that waits.
    rows = []
    for row in reversed(profile.tree.rows):
        if row.is_on is not False and fault.module in (row.module, file_loaded_by(row)):
            rows.append(row)
    return min(rows, key=lambda row: row.id is not None, default=None)


def file_loaded_by(row: Row) -> str | None:
    """Return the full path of a row's module, if the row names a file. A newer DSH prints that in its place."""
    patch_file = row.origin.layer.file
    if patch_file and modules.is_path(row.module):
        return str(modules.to_path(row.module, Path(patch_file.path).parent))
    return None


def config_of(profile: Profile, fault: Fault) -> Origin | None:
    """Return who gave the config of a row that failed, unless that is DSH."""
    row = row_of(profile, fault)
    setters = row and row.setters("config")
    if fault.kind is not Kind.FAILED or not setters or setters[-1].layer.tier is Tier.IN_BOX:
        return None
    return setters[-1]


def has_bad_config(fault: Fault) -> bool:
    return "invalid config" in fault.cause


def is_dshs_own(profile: Profile, fault: Fault) -> bool:
    """Whether DSH's own code failed, and not that of a plugin or of the user."""
    row = row_of(profile, fault)
    return not plugin_of(profile, fault) and (row is None or row.origin.layer.tier is Tier.IN_BOX)


def file_of(profile: Profile, fault: Fault) -> Path | None:
    """Return the file of the user's that DSH itself names."""
    if not is_dshs_own(profile, fault):
        return None
    # DSH also reads the .env of the current folder. Its error may then name the home's file too, as advice.
    env_file = _ENV_FILE.search(fault.cause)
    if env_file:
        return Path(env_file[1])
    layout = profile.layout
    for file in (*layout.private_files, layout.patch, layout.home_patch, layout.manifest):
        if str(file) in fault.cause:
            return file
    if "credential record" in fault.cause:
        return layout.home / CREDENTIALS
    return None


def plugin_of(profile: Profile, fault: Fault) -> str | None:
    """Return the plugin that gave the bad config, or else the one that owns the row or its module."""
    installed = plugins(profile)
    config = config_of(profile, fault)
    if config and not config.layer.is_users and has_bad_config(fault) and config.layer.name in installed:
        return config.layer.name
    row = row_of(profile, fault)
    if row and owner(profile, row) in installed:
        return owner(profile, row)
    package = modules.package_name(fault.module)
    return package if package in installed else None


def essential(profile: Profile, faults: Sequence[Fault]) -> list[Fault]:
    """Leave out the rows that only wait for one that failed, or for one of DSH's own. They would hide the cause."""
    failed = []
    waiting_in_dsh = []
    for fault in faults:
        if not fault.is_waiting:
            failed.append(fault)
        elif not plugin_of(profile, fault):
            waiting_in_dsh.append(fault)
    if not is_up(failed):
        return failed
    if not waiting_in_dsh:
        return list(faults)
    first_waiting = waiting_in_dsh[0]
    if first_waiting.is_fatal or all(fault.kind is Kind.SKIPPED for fault in failed):
        return [first_waiting, *failed]
    return failed


def is_clear(profile: Profile, fault: Fault) -> bool:
    """Whether the log alone shows what is at fault, so that no search is needed."""
    if plugin_of(profile, fault):
        return not fault.is_clash
    config = config_of(profile, fault)
    return bool(file_of(profile, fault) or (config and config.layer.is_users and not fault.is_clash))


def cause_of(fault: Fault) -> str:
    if fault.row:
        return _("row '{row}': {cause}").format(row=fault.row, cause=fault.cause)
    return fault.cause


def testimony(fault: Fault) -> str:
    """Return the cause, and say whether a trial or a real start showed it."""
    if fault.is_real:
        return _("in a real start, {cause}").format(cause=cause_of(fault))
    return _("in a trial, {cause}").format(cause=cause_of(fault))


def unknown(fault: Fault) -> Finding:
    """Describe a fault that has a doubt. The finding names no plugin and no place as the culprit."""
    assert fault.doubt
    wording = START_UNKNOWN if fault.is_real else TRIAL_UNKNOWN
    return wording(cause=cause_of(fault), reason=fault.doubt.reason, subject=fault.key)


def finding(profile: Profile, fault: Fault, group: Sequence[str] = ()) -> Finding:
    """Describe a fault. `group` is a smallest set of plugins that shows it, if one was searched for."""
    plugin = plugin_of(profile, fault)
    if not plugin and group:
        plugin = group[-1]
    if not plugin:
        wording = HOST_DIES if fault.is_fatal else ROW_FAILS
    elif plugin in group and len(group) > 1:
        wording = PLUGINS_CLASH
    else:
        wording = BOOT_FAILED if fault.is_fatal else PLUGIN_FAILS
    others = ", ".join(name for name in group if name != plugin)
    at, advice = _place_and_advice(profile, fault, plugin)
    cause = cause_of(fault)
    return wording(
        at=at, plugin=plugin, subject=fault.key, host=profile.host, others=others, cause=cause, advice=advice
    )


def _place_and_advice(profile: Profile, fault: Fault, plugin: str | None) -> tuple[Place | None, str]:
    file = file_of(profile, fault)
    if file:
        return Place(file), format_hint(_("Fix that file, or run 'dshpm rescue'."))
    config = config_of(profile, fault)
    if config and config.layer.is_users and (has_bad_config(fault) or not plugin):
        return config.place("config"), format_hint(_("Fix that config, or run 'dshpm rescue'."))
    row = row_of(profile, fault)
    at = row.origin.place() if row and row.origin.layer.file else None
    if plugin is None:
        advice = _("'dshpm doctor' may find the cause in a file, and 'dshpm rescue' makes DSH start again.")
    # A change whose trial fails is not made, so a plugin that it would switch on is still off.
    elif plugin in profile.installs or plugin not in running(Profile(profile.layout, profile.host, profile.disk)):
        advice = _("Use another version of it, or tell its author.")
    else:
        advice = _("To switch it off: dshpm disable {plugin}")
    return at, format_hint(advice, plugin=plugin)

"""From what a start complained of to the plugin, the line or the file that is at fault."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from dsh_pm.changes import activate
from dsh_pm.diagnostics import boot_codes
from dsh_pm.diagnostics.boot_codes import BOOT_FAILED
from dsh_pm.diagnostics.finding import Diagnostic, Finding, Place, format_hint
from dsh_pm.language import _
from dsh_pm.profile import modules
from dsh_pm.profile.compose import Origin, Row, Tier
from dsh_pm.profile.layout import CREDENTIALS
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import owner, plugins
from dsh_pm.trial.boot_log import Fault, Kind

_BAD_CONFIG = "invalid config"
_ENV_FILE = re.compile(r'(?:^|: )((?:[A-Za-z]:)?[/\\][^:]*\.env) sets "')

PLUGINS_CLASH = BOOT_FAILED.variant("in a trial, {plugin} breaks the start together with {others}: {cause}", "{advice}")
PLUGIN_FAILS = BOOT_FAILED.variant("in a trial, {plugin} causes a fault at the start: {cause}", "{advice}")
HOST_DIES = BOOT_FAILED.variant("in a trial, {host} does not start: {cause}", "{advice}")
ROW_FAILS = BOOT_FAILED.variant("in a trial, {host} does not start cleanly: {cause}", "{advice}")


def running(profile: Profile) -> list[str]:
    return [name for name, plugin in plugins(profile).items() if activate.is_running(plugin)]


def row_of(profile: Profile, fault: Fault) -> Row | None:
    """A row with no id has a random one in the log, and an older host names only the module of a row that waits."""
    by_module = (row for row in reversed(profile.tree.rows) if row.module == fault.module and row.is_on is not False)
    return profile.tree.row(fault.row) or next(by_module, None)


def config_of(profile: Profile, fault: Fault) -> Origin | None:
    """Who gave the config of a row that failed, unless that is DSH."""
    row = row_of(profile, fault)
    setters = row.setters("config") if row and fault.kind is Kind.FAILED else []
    return setters[-1] if setters and setters[-1].layer.tier is not Tier.IN_BOX else None


def has_bad_config(fault: Fault) -> bool:
    return _BAD_CONFIG in fault.cause


def is_dshs_own(profile: Profile, fault: Fault) -> bool:
    """Whether DSH's own code failed, and not that of a plugin or of the user."""
    row = row_of(profile, fault)
    return not plugin_of(profile, fault) and (row is None or row.origin.layer.tier is Tier.IN_BOX)


def file_of(profile: Profile, fault: Fault) -> Path | None:
    """The file of the user's that DSH itself names."""
    if not is_dshs_own(profile, fault):
        return None
    # DSH also reads the .env of the current folder. Its error may then name the home's file too, as advice.
    if env_file := _ENV_FILE.search(fault.cause):
        return Path(env_file[1])
    layout = profile.layout
    for file in (*layout.private_files, layout.patch, layout.home_patch, layout.manifest):
        if str(file) in fault.cause:
            return file
    return layout.home / CREDENTIALS if "credential record" in fault.cause else None


def plugin_of(profile: Profile, fault: Fault) -> str | None:
    row, config = row_of(profile, fault), config_of(profile, fault)
    names = [
        config.layer.name if config and not config.layer.is_users and has_bad_config(fault) else None,
        owner(profile, row) if row else None,
        modules.package_name(fault.module),
    ]
    return next((name for name in names if name in plugins(profile)), None)


def essential(profile: Profile, found: Sequence[Fault]) -> list[Fault]:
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
    """The cause, with the witness that saw it."""
    if fault.is_real:
        return _("in a real start, {cause}").format(cause=cause_of(fault))
    return _("in a trial, {cause}").format(cause=cause_of(fault))


def finding(profile: Profile, fault: Fault, group: Sequence[str] = ()) -> Finding:
    """`group` is a smallest set of plugins that shows the fault, if one was searched for."""
    plugin = plugin_of(profile, fault) or (group[-1] if group else None)
    others = [name for name in group if name != plugin] if plugin in group else []
    row, config, file = row_of(profile, fault), config_of(profile, fault), file_of(profile, fault)
    is_users = config and config.layer.is_users and (has_bad_config(fault) or not plugin)
    at: Place | None
    hint: str
    if file:
        at, hint = Place(file), format_hint(_("Fix that file, or run 'dshpm rescue'."))
    elif config and is_users:
        at, hint = config.place("config"), format_hint(_("Fix that config, or run 'dshpm rescue'."))
    else:
        at, hint = row.origin.place() if row and row.origin.layer.file else None, _advice(profile, plugin)
    return _wording(fault, plugin, others)(
        at=at,
        plugin=plugin,
        subject=fault.key,
        host=profile.host,
        others=", ".join(others),
        cause=cause_of(fault),
        advice=hint,
    )


def _advice(profile: Profile, plugin: str | None) -> str:
    if plugin is None:
        return format_hint(_("'dshpm doctor' may find the cause in a file, and 'dshpm rescue' makes DSH start again."))
    # A change whose trial fails is not made, so a plugin that it would switch on is still off.
    on_disk = plugins(Profile(profile.layout, profile.host, profile.disk)).get(plugin)
    if plugin in profile.installs or not (on_disk and activate.is_running(on_disk)):
        return _("Use another version of it, or tell its author.")
    return format_hint(_("To switch it off: dshpm disable {plugin}"), plugin=plugin)


def _wording(fault: Fault, plugin: str | None, others: Sequence[str]) -> Diagnostic:
    if others:
        return PLUGINS_CLASH
    if plugin:
        return boot_codes.BOOT_FAILED if fault.is_fatal else PLUGIN_FAILS
    return HOST_DIES if fault.is_fatal else ROW_FAILS

"""enable and disable."""

from __future__ import annotations

from functools import partial, reduce

from dsh_pm.diagnostics import packages
from dsh_pm.diagnostics import plugins as codes
from dsh_pm.edits import activate
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import Js, truthy
from dsh_pm.profile import modules, patch
from dsh_pm.profile.compose import Origin, Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import Plugin, find_plugin, is_hand_copied_bundle, plugins, unknown_name
from dsh_pm.profile.servers import find_server


def disable(profile: Profile, name: str) -> Profile:
    """Switch a plugin or a row off, and keep it installed."""
    profile.require_readable()
    target = _target(profile, name)
    if isinstance(target, Row):
        return switch_row(profile, target, on=False)
    if target.is_bundle:
        profile = activate.unlist_bundle(profile, target.name)
    return _switch_rows(profile, target.name, on=False)


def disable_all(profile: Profile) -> Profile:
    """Every plugin, and each row of the user's that loads a file of their own."""
    profile.require_readable()
    profile = reduce(disable, [name for name, plugin in plugins(profile).items() if is_running(plugin)], profile)
    for index in range(len(profile.tree.rows)):
        row = profile.tree.rows[index]
        if row.origin.layer.is_users and row.is_on is not False and modules.is_path(str(row.module)):
            profile = switch_row(profile, row, on=False)
    return profile


def enable(profile: Profile, name: str) -> Profile:
    target = _target(profile.require_rows(), name)
    if isinstance(target, Row):
        return switch_row(profile, target, on=True)
    if not (target.package or target.is_in_box):
        raise packages.PACKAGE_MISSING.refusal(plugin=target.name)
    if target.package and target.is_bundle:
        profile = activate.list_bundles(activate.adopt_rows(profile, target.package), [target.name])
    elif target.spec or target.is_in_box:
        profile = activate.ensure_loaded(profile, [target.name])
    was_off = target.is_bundle and not target.is_listed
    if was_off and name == target.name and is_running(plugins(profile)[target.name]):
        return profile  # Rows that were switched off one by one stay so.
    if name != target.name and (row := profile.tree.row(name)):
        return switch_row(profile, row, on=True)
    return _switch_rows(profile, target.name, on=True)


def is_running(plugin: Plugin) -> bool:
    rows = [row for row in plugin.rows if not row.is_group]
    return any(row.is_on is not False for row in rows) if rows else plugin.is_listed


def _target(profile: Profile, name: str) -> Plugin | Row:
    """A row id stands for its plugin if the plugin has no other row, or is off."""
    plugin, row = find_plugin(profile, name), profile.tree.row(name)
    if plugin and (plugin.name == name or not row or (plugin.is_bundle and len(plugin.rows) == 1)):
        return plugin
    if row:
        return row
    if name in profile.host.in_box([*profile.manifest.bundles, name]):
        if name not in profile.manifest.bundles:
            return Plugin(name, None, None, False, True, (), ())
        raise codes.IN_BOX.refusal(name=name)
    if is_hand_copied_bundle(profile, name):
        return Plugin(name, None, profile.packages.get(name), False, False, (), ())
    if server := find_server(profile, name):
        return _target(profile, server.id) if server.id and server not in profile.tree.rows else server
    raise unknown_name(profile, name)


def _switch_rows(profile: Profile, name: str, on: bool) -> Profile:
    """Enabling leaves alone what the bundle itself ships switched off, unless that is all of it."""
    plugin = plugins(profile).get(name)
    for index in range(len(plugin.rows) if plugin else 0):
        row = plugins(profile)[name].rows[index]
        is_shipped_off = not any(setter.layer.is_users for setter in row.setters("disabled"))
        if not (on and is_shipped_off and is_running(plugins(profile)[name])):
            profile = switch_row(profile, row, on)
    return profile


def switch_row(profile: Profile, row: Row, on: bool) -> Profile:
    tier = Tier.HOME if row.origin.layer.tier is Tier.HOME else Tier.PROFILE
    file = profile.layout.home_patch if tier is Tier.HOME else profile.layout.patch
    setters = [setter for setter in row.setters("disabled") if tier is Tier.HOME or setter.layer.tier is not Tier.HOME]
    profile = _note_masks(profile, row, on, row.setters("disabled")[len(setters) :])
    # Taking the user's own switch away uncovers what was there before it, such as a !!js condition.
    while setters and setters[-1].layer.tier is tier and _is_off(setters[-1]) == on and not _is_js(setters[-1]):
        profile = profile.edit(file, partial(patch.unset, path=setters.pop().path, key="disabled"))
    if setters and _is_js(setters[-1]):
        if on:
            return profile.noting(codes.CONDITION_DECIDES(row=row.label))
    elif bool(setters and _is_off(setters[-1])) != on:
        return profile
    if row.origin.layer.tier is tier and not setters:
        return profile.edit(file, partial(yaml_edit.put, path=(*row.origin.path, "disabled"), value=not on))
    if row.id is None:
        raise codes.ROW_WITHOUT_ID.refusal(module=row.module, at=row.origin.place())
    return profile.edit(file, partial(patch.append, item={"id": row.fields["id"], "disabled": not on}))


def _note_masks(profile: Profile, row: Row, on: bool, later: list[Origin]) -> Profile:
    if later and _is_off(later[-1]) == on:
        diagnostic = codes.KEPT_OFF if on else codes.KEPT_ON
        profile = profile.noting(diagnostic(row=row.label, at=later[-1].place("disabled")))
    if on and row.parent and row.parent.is_on is False:
        profile = profile.noting(codes.GROUP_IS_OFF(row=row.label, group=row.parent.label))
    return profile


def _is_js(setter: Origin) -> bool:
    return isinstance(setter.fields["disabled"], Js)


def _is_off(setter: Origin) -> bool:
    return truthy(setter.fields["disabled"])

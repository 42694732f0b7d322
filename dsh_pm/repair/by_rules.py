"""Ending the faults that the rules prove.

A finding's place, subject and plugin suggest edits, and the rules judge each one. So a new rule needs no code here.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from dsh_pm.changes import activate
from dsh_pm.checks import config_check, config_values, rules
from dsh_pm.diagnostics import boot_codes, config_codes, general, plugin_codes
from dsh_pm.diagnostics.boot_codes import CONFIG_OUT, PLUGIN_OFF
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import mapping
from dsh_pm.pnpm import state
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Origin, Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import CLIENT, owner, plugins
from dsh_pm.repair import files, fix, remedies
from dsh_pm.repair.remedies import Remedy
from dsh_pm.trial import blame

_MAX_KEYS = 8
_MAX_STEPS = 1000
_SHARED_FAULTS = (
    plugin_codes.DUPLICATE_ID.code,
    plugin_codes.SERVICE_CLASH.code,
    plugin_codes.SERVICE_MISSING.code,
    config_codes.MCP_NAME_CLASH.code,
)

NOT_INSTALLED = PLUGIN_OFF.variant(
    "{plugin} is now off: it was listed as a bundle, but is not installed or is not a plugin",
    "To get it back, install it: '{command}'.",
)
BUNDLE_UNLISTED = PLUGIN_OFF.variant(
    "{plugin} is no longer listed as a bundle, and the home patch file still loads it: {cause}",
    "To list it again, delete its row from the home patch file, and run 'dshpm enable {plugin}'.",
)
COPY_OUT = CONFIG_OUT.variant(
    "the profile's own copy of {subject} is taken out, and plugins now get the one in DSH: {cause}",
    "'dshpm undo' puts it back.",
)


def proven(profile: Profile) -> list[Finding]:
    """The errors, and the warnings that are no errors only because this DSH starts without the row."""

    def fails(finding: Finding) -> bool:
        row = _row_named(profile, finding)
        return config_values.is_refused(profile, finding) and bool(row and row.is_on)

    return [finding for finding in rules.check(profile) if finding.is_error or fails(finding)]


def readable(profile: Profile) -> Profile:
    """package.json and both patch files come first, since nothing else can be judged without them."""
    profile, layout = fix.readable(profile), profile.layout
    for path in (layout.manifest, layout.patch, layout.home_patch):
        if is_broken(profile, path):
            faults = (each for each in rules.check(profile) if each.is_error and each.at and each.at.file == path)
            profile = next((after for fault in faults for after in _replacements(profile, fault)), profile)
    return profile


def is_broken(profile: Profile, path: Path) -> bool:
    if path == profile.layout.manifest:
        return not profile.has_readable_manifest
    file = profile.yaml(path)
    return bool(file.error) or (file.data is not None and not patch.loads(file))


def repair(profile: Profile, is_wanted: Callable[[Finding], bool] | None = None) -> Profile:
    """End the wanted faults that the rules prove. The home's private files are left alone: only DSH judges them."""

    def may_fix(finding: Finding) -> bool:
        if finding.at and profile.layout.is_private(Path(finding.at.file)):
            return False
        return is_wanted is None or is_wanted(finding)

    if not any(map(may_fix, proven(config_check.for_doctor(profile)))):
        return profile
    may_have_lost_switch = is_broken(profile, profile.layout.patch) or is_broken(profile, profile.layout.home_patch)
    profile = readable(profile)
    config_check.for_doctor(profile.require_rows())

    # A DSH that cannot start by itself is left alone, unless its row's switch may have been in a broken file.
    for finding in filter(general.HOST_ROW_BROKEN.matches, proven(profile)):
        row = _row_named(profile, finding)
        if not (may_have_lost_switch and row):
            raise boot_codes.HOST_ROW_FAILS.refusal(host=profile.host, subject=finding.subject, cause=finding.message)
        profile = remedies.row_off(profile, row, finding.message)

    listed = [name for name in blame.running(profile) if name in profile.manifest.bundles]
    profile = fix.without_network(restore_presets(profile))
    # What has no safe repair is dealt with below, so the user need not hear of it.
    profile = replace(profile, notes=tuple(note for note in profile.notes if not plugin_codes.NOT_FIXED.matches(note)))
    running = blame.running(profile)
    for name in listed:
        if name not in running:
            profile = profile.noting(NOT_INSTALLED(plugin=name, command=profile.layout.command("add", name)))
    return settle(profile, may_fix)


def is_about(names: Collection[str | None], finding: Finding) -> bool:
    """Whether the finding is about one of these plugins or rows."""
    return finding.plugin in names or finding.row in names or finding.subject in names


def settle(profile: Profile, is_wanted: Callable[[Finding], bool] | None = None) -> Profile:
    """One fault at a time, since ending one can end others, or bring new ones to light."""
    profile = _end_in_bulk(profile, list(filter(is_wanted, proven(profile))))
    unfixable: set[str] = set()
    for _ in range(_MAX_STEPS):
        todo = [finding for finding in filter(is_wanted, proven(profile)) if finding.key not in unfixable]
        if not todo:
            break
        finding = min(todo, key=partial(_rank, profile))
        if after := next(fixes(profile, finding), None):
            profile = after
        else:
            unfixable.add(finding.key)
    return profile


def _end_in_bulk(profile: Profile, findings: list[Finding]) -> Profile:
    """End the faults that have one obvious edit in one pass. One at a time, each would cost a check of all rows."""
    failing: dict[Row, remedies.RowFault] = {}
    wrong_keys: dict[Row, remedies.RowFault] = {}
    for finding in findings:
        row = _row_named(profile, finding)
        # These faults involve a second row, and may end when that one is fixed.
        if row is None or finding.code in _SHARED_FAULTS:
            continue
        fault = remedies.RowFault(row, finding.message, finding.at)
        if config_values.is_refused(profile, finding) and row.module != CLIENT:
            wrong_keys.setdefault(row, fault._replace(key=_key_at(row, finding)))
        elif remedies.has_only_a_switch(row):
            failing.setdefault(row, fault)

    choices: list[Remedy] = []
    if len(bundles := _faulty_bundles(profile, findings)) > 1:
        choices.append(partial(_bundles_off, profile, bundles))
    if len(wrong_keys) > 1:
        choices.append(partial(remedies.keys_reset, profile, list(wrong_keys.values())))
    if len(failing) > 1:
        choices.append(partial(remedies.rows_off, profile, list(failing.values())))
    keys = {finding.key for finding in proven(profile)}
    wanted = {finding.key for finding in findings}
    for after in remedies.possible(choices):
        left = proven(after)
        if len(left) < len(keys) and all(finding.key in keys for finding in left):
            return _end_in_bulk(after, [finding for finding in left if finding.key in wanted])
    return profile


def _faulty_bundles(profile: Profile, findings: list[Finding]) -> dict[str, Finding]:
    """The bundles whose own code is at fault, each with its first finding."""
    patch_files = {layer.file.path for layer in profile.tree.layers if layer.file}
    bundles: dict[str, Finding] = {}
    for finding in findings:
        plugin = plugins(profile).get(finding.plugin or "")
        if not (plugin and plugin.is_listed and finding.at) or finding.at.file in patch_files:
            continue
        has_users_row = any(row.origin.layer.is_users for row in plugin.rows)
        if not has_users_row and finding.code not in (*_SHARED_FAULTS, plugin_codes.HOST_COPY.code):
            bundles.setdefault(plugin.name, finding)
    return bundles


def _bundles_off(profile: Profile, bundles: dict[str, Finding]) -> Profile:
    for name, finding in bundles.items():
        profile = remedies.plugin_off(profile, name, finding.message, finding.at)
    return profile


def _key_at(row: Row, finding: Finding) -> str | None:
    """The key of the row's config that holds the finding's line, if that is certain."""
    setters = row.setters("config")
    line = finding.at.line if finding.at else None
    if not setters or not line:
        return None
    lines = {key: setters[-1].place("config", key).line or 0 for key in row.config}
    above = [start for start in lines.values() if start <= line]
    keys = [key for key, start in lines.items() if above and start == max(above)]
    return keys[0] if len(keys) == 1 else None


def fixes(profile: Profile, finding: Finding) -> Iterator[Profile]:
    """The profiles in which the rules no longer find this fault, with the least loss first."""
    # The rules name only the first fault of a settings or credentials file, so each step counts.
    if finding.at and profile.layout.is_private(Path(finding.at.file)):
        yield from _replacements(profile, finding)
    for after in remedies.possible(_remedies(profile, finding)):
        if _count(after, finding) < _count(profile, finding):
            yield after


def restore_presets(profile: Profile) -> Profile:
    """A broken preset does not stop DSH, so it is only put back where the history has a good copy."""
    for finding in filter(config_codes.PRESET_BROKEN.matches, rules.check(profile)):
        if finding.at and profile.layout.presets in Path(finding.at.file).parents:
            profile = next(iter(_replacements(profile, finding)), profile)
    return profile


def _replacements(profile: Profile, finding: Finding) -> list[Profile]:
    return files.replacements(profile, finding.at, finding.message) if finding.at else []


def _rank(profile: Profile, finding: Finding) -> tuple[bool, bool]:
    """A plugin that waits may be fixed along with another fault, and the user's own lines cost least."""
    return plugin_codes.SERVICE_MISSING.matches(finding), not _origins(profile, finding)


def _count(profile: Profile, finding: Finding) -> int:
    return sum(each.key == finding.key for each in rules.check(profile))


def _remedies(profile: Profile, finding: Finding) -> Iterator[Remedy]:
    cause, at = finding.message, finding.at
    if plugin_codes.HOST_COPY.matches(finding):
        yield partial(_without_copy, profile, finding)
    for row, origin in _origins(profile, finding)[:1]:
        yield from _for_users_lines(profile, finding, row, origin)
    for row in _users_rows(profile, finding):
        yield partial(remedies.row_off, profile, row, cause, at)
    # The bundle whose patch file holds the line comes first, since the row may be another plugin's.
    layers = [layer for layer in profile.tree.layers if layer.file and at and layer.file.path == at.file]
    for name in dict.fromkeys([*(layer.name for layer in layers if not layer.is_users), finding.plugin]):
        if name and name in plugins(profile):
            yield partial(remedies.plugin_off, profile, name, cause, at, _rival(profile, finding))


def _for_users_lines(profile: Profile, finding: Finding, row: Row, origin: Origin) -> Iterator[Remedy]:
    cause, line = finding.message, finding.at.line or 0 if finding.at else 0
    if plugin_codes.DUPLICATE_ID.matches(finding):
        # Switching a row off does not free its id.
        is_copy = any(other is not row and other.module == row.module for other in profile.tree.rows_by_id[row.label])
        if is_copy and origin.layer.tier is Tier.HOME and finding.plugin:
            yield partial(_bundle_off, profile, finding)
        if not is_copy:
            yield partial(remedies.renamed, profile, row, cause)
        yield partial(remedies.without_item, profile, origin, cause)
        return
    if "config" in origin.fields and not row.is_group:
        keys = sorted(mapping(origin.fields["config"]), key=lambda key: _distance(origin, key, line))
        for reset in remedies.key_resets(profile, row, origin, keys[:_MAX_KEYS], cause):
            # A key may be the cause of one fault, and its absence that of another.
            if any(len(proven(after)) < len(proven(profile)) for after in remedies.possible([reset])):
                yield reset
    yield from remedies.field_removals(profile, row, origin, cause)
    if origin is row.origin:
        yield partial(remedies.row_off, profile, row, cause, finding.at)
        yield partial(remedies.without_item, profile, origin, cause)


def _distance(origin: Origin, key: str, line: int) -> tuple[bool, int]:
    start = origin.place("config", key).line or 0
    return start > line, abs(line - start)


def _origins(profile: Profile, finding: Finding) -> list[tuple[Row, Origin]]:
    """The user's rows and overrides that may hold the finding's line, the likeliest first."""
    if not finding.at:
        return []
    line, named = finding.at.line or 0, _row_named(profile, finding)
    found = [
        (row, origin)
        for row in profile.tree.rows
        for origin in row.origins
        if origin.layer.is_users
        and profile.file_of(origin.layer) == finding.at.file
        and (origin.place().line or 0) <= line
    ]
    return sorted(found, key=lambda pair: (pair[1].place().line or 0, pair[0] is named))[::-1]


def _row_named(profile: Profile, finding: Finding) -> Row | None:
    return profile.tree.row(finding.row or finding.subject or "")


def _users_rows(profile: Profile, finding: Finding) -> list[Row]:
    """For a fault in the code that the user's row loads. If the row has no id, `see` gives it."""
    named = _row_named(profile, finding)
    users = (row for row in profile.tree.rows if row.origin.layer.is_users)
    return [row for row in users if row is named or (not named and row.origin.place() == finding.see)]


def _rival(profile: Profile, finding: Finding) -> str | None:
    """The other plugin of a pair that cannot both be on."""
    if not (plugin_codes.DUPLICATE_ID.matches(finding) or plugin_codes.SERVICE_CLASH.matches(finding)):
        return None
    owners = (owner(profile, row) for row in profile.tree.rows if row.origin.place() == finding.see)
    return next((name for name in owners if name != finding.plugin), None)


def _bundle_off(profile: Profile, finding: Finding) -> Profile:
    """The home patch file loads the module for every profile, so this profile's own listing of it goes."""
    name = finding.plugin or ""
    return activate.unlist_bundle(profile, name).noting(BUNDLE_UNLISTED(plugin=name, cause=finding.message))


def _without_copy(profile: Profile, finding: Finding) -> Profile:
    """A copy of DSH's own package shadows the real one even when the plugin that brought it is off."""
    name = finding.subject or ""
    after = profile.with_manifest(profile.manifest.drop(name))
    if finding.plugin != name:
        # To pnpm, '-' means: do not install it.
        after = after.edit(profile.layout.workspace, partial(yaml_edit.put, path=("overrides", name), value="-"))
    after = after.with_installs({name: None})
    # What only that copy needed stays in node_modules, where DSH's other packages would shadow the real ones too.
    owned = filter(profile.host.owns, state.names(profile.layout.node_modules))
    orphans = [other for other in owned if profile.packages.get(other) and not after.packages.get(other)]
    return after.with_installs(dict.fromkeys(orphans)).noting(COPY_OUT(subject=name, cause=finding.message))

"""Ending the faults that the rules prove.

A finding's place, subject and plugin suggest edits, and the rules judge each one. So a new rule needs no code here.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path

from dsh_pm.changes import activate
from dsh_pm.checks import rules
from dsh_pm.diagnostics import boot_codes, config_codes, general, plugin_codes
from dsh_pm.diagnostics.boot_codes import CONFIG_OUT, PLUGIN_OFF
from dsh_pm.diagnostics.finding import Finding, Place
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import js_string, mapping
from dsh_pm.pnpm import state
from dsh_pm.profile import patch
from dsh_pm.profile.compose import Origin, Row, Tier
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import MCP_CLIENT, owner, plugins
from dsh_pm.repair import files, fix, remedies
from dsh_pm.repair.remedies import Remedy
from dsh_pm.trial import blame

_MAX_KEYS = 8
_MAX_STEPS = 1000
_SHARED_FAULTS = (
    plugin_codes.DUPLICATE_ID.code,
    plugin_codes.SERVICE_CLASH.code,
    plugin_codes.SERVICE_MISSING.code,
    plugin_codes.CLIENT_SERVICE_MISSING.code,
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


def proven(profile: Profile, may_import: bool = False) -> list[Finding]:
    """Return the errors, and the warnings that are no errors only because this DSH starts without the row."""
    faults = []
    for finding in rules.blocking(profile, may_import):
        row = _row_named(profile, finding)
        if finding.is_error or (row and row.is_on):
            faults.append(finding)
    return faults


def readable(profile: Profile) -> Profile:
    """Make package.json and both patch files readable, since nothing else can be judged without them."""
    profile = fix.readable(profile)
    layout = profile.layout
    for path in (layout.manifest, layout.patch, layout.home_patch):
        if not is_broken(profile, path):
            continue
        for finding in rules.check(profile):
            if finding.is_error and finding.at and finding.at.file == path:
                choices = _replacements(profile, finding)
                if choices:
                    profile = choices[0]
                    break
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

    if not any(map(may_fix, proven(profile, may_import=True))):
        return profile
    may_have_lost_switch = is_broken(profile, profile.layout.patch) or is_broken(profile, profile.layout.home_patch)
    profile = readable(profile).require_rows()

    # A DSH that cannot start by itself is left alone, unless its row's switch may have been in a broken file.
    for finding in filter(general.HOST_ROW_BROKEN.matches, proven(profile, may_import=True)):
        row = _row_named(profile, finding)
        if not (may_have_lost_switch and row):
            raise boot_codes.HOST_ROW_FAILS.refusal(host=profile.host, subject=finding.subject, cause=finding.message)
        profile = remedies.row_off(profile, row, finding.message)

    listed = [name for name in blame.running(profile) if name in profile.manifest.bundles]
    profile = fix.drop_unfixed_notes(fix.without_network(restore_presets(profile)))
    running = blame.running(profile)
    for name in listed:
        if name not in running:
            profile = profile.noting(NOT_INSTALLED(plugin=name, command=profile.layout.command("add", name)))
    return settle(profile, may_fix)


def is_about(names: Collection[str | None], finding: Finding) -> bool:
    """Whether the finding is about one of these plugins or rows."""
    return finding.plugin in names or finding.row in names


def settle(profile: Profile, is_wanted: Callable[[Finding], bool] | None = None) -> Profile:
    """End one fault at a time, since ending one can end others, or bring new ones to light."""
    profile = _end_in_bulk(profile, list(filter(is_wanted, proven(profile))))
    unfixable: set[str] = set()
    for _ in range(_MAX_STEPS):
        todo = [finding for finding in filter(is_wanted, proven(profile)) if finding.key not in unfixable]
        if not todo:
            break
        finding = min(todo, key=partial(_rank, profile))
        after = next(fixes(profile, finding), None)
        if after:
            profile = after
        else:
            unfixable.add(finding.key)
    return profile


def _end_in_bulk(profile: Profile, findings: list[Finding]) -> Profile:
    """End the faults that have one obvious edit in one pass. One at a time, each would cost a check of all rows."""
    keys = {finding.key for finding in proven(profile)}
    wanted = {finding.key for finding in findings}
    for after in remedies.possible(_bulk_remedies(profile, findings)):
        left = proven(after)
        if len(left) < len(keys) and all(finding.key in keys for finding in left):
            return _end_in_bulk(after, [finding for finding in left if finding.key in wanted])
    return profile


def _bulk_remedies(profile: Profile, findings: list[Finding]) -> list[Remedy]:
    failing: dict[Row, remedies.RowFault] = {}
    wrong_keys: dict[Row, remedies.RowFault] = {}
    for finding in findings:
        row = _row_named(profile, finding)
        # These faults involve a second row, and may end when that one is fixed.
        if row is None or finding.code in _SHARED_FAULTS:
            continue
        fault = remedies.RowFault(row, finding.message, finding.at)
        if config_codes.INVALID.matches(finding) and row.module != MCP_CLIENT:
            wrong_keys.setdefault(row, fault._replace(key=_key_at(row, finding)))
        elif remedies.has_only_a_switch(row):
            failing.setdefault(row, fault)

    choices: list[Remedy] = []
    bundles = _faulty_bundles(profile, findings)
    if len(bundles) > 1:
        choices.append(partial(remedies.bundles_off, profile, bundles))
    if len(wrong_keys) > 1:
        choices.append(partial(remedies.keys_reset, profile, list(wrong_keys.values())))
    if len(failing) > 1:
        choices.append(partial(remedies.rows_off, profile, list(failing.values())))
    rows_to_rename, bundles_with_taken_ids = _id_clashes(profile, findings)
    if len(rows_to_rename) > 1:
        choices.append(partial(remedies.rename_rows, profile, rows_to_rename))
    if len(bundles_with_taken_ids) > 1:
        choices.append(partial(remedies.bundles_off, profile, bundles_with_taken_ids))
    return choices


def _faulty_bundles(profile: Profile, findings: list[Finding]) -> list[remedies.BundleFault]:
    """Return the bundles whose own code is at fault, each with its first finding."""
    # A patch file that can be read holds rows, and a fault in one of those may have a cheaper fix.
    patch_files = {layer.file.path for layer in profile.tree.layers if layer.file and not layer.file.error}
    patch_files.update((profile.layout.patch, profile.layout.home_patch))
    bundles: dict[str, remedies.BundleFault] = {}
    for finding in findings:
        if not finding.at or finding.at.file in patch_files:
            continue
        if finding.code in (*_SHARED_FAULTS, plugin_codes.HOST_COPY.code):
            continue
        name = finding.plugin
        if name and _is_only_listed(profile, name):
            bundles.setdefault(name, remedies.BundleFault(name, finding.message, finding.at))
    return list(bundles.values())


def _is_only_listed(profile: Profile, name: str) -> bool:
    """Whether the list of bundles is all that loads this plugin."""
    plugin = plugins(profile).get(name)
    if not (plugin and plugin.is_listed and plugin.is_bundle):
        return False
    return not any(row.origin.layer.is_users for row in plugin.rows)


def _id_clashes(
    profile: Profile, findings: list[Finding]
) -> tuple[list[remedies.RowFault], list[remedies.BundleFault]]:
    """Return the user's rows and the bundles that take the id of an earlier row, and can be fixed on their own."""
    clashes = {finding.at: finding for finding in findings if plugin_codes.DUPLICATE_ID.matches(finding)}
    at_fault = {finding.plugin for finding in findings}
    rows = []
    bundles: dict[str, remedies.BundleFault] = {}
    for first, *later in profile.tree.rows_by_id.values():
        if not later:
            continue
        rival = owner(profile, first)
        # If the first row's plugin goes off for a fault of its own, the id is free.
        if rival and rival in at_fault:
            continue
        modules = Counter(js_string(row.module) for row in (first, *later))
        has_users_row = any(row.origin.layer.is_users for row in (first, *later))
        for row in later:
            finding = clashes.get(row.origin.place())
            if finding is None:
                continue
            name = row.origin.layer.name
            if row.origin.layer.is_users and modules[js_string(row.module)] == 1:
                rows.append(remedies.RowFault(row, finding.message))
            elif not has_users_row and name == finding.plugin and _is_only_listed(profile, name):
                bundles.setdefault(name, remedies.BundleFault(name, finding.message, finding.at, rival))
    return rows, list(bundles.values())


def _key_at(row: Row, finding: Finding) -> str | None:
    """Return the key of the row's config that holds the finding's line, if that is certain."""
    setters = row.setters("config")
    if not (setters and finding.at and finding.at.line):
        return None
    keys_by_line: dict[int, list[str]] = {}
    for key in row.config:
        start = setters[-1].place("config", key).line or 0
        if start <= finding.at.line:
            keys_by_line.setdefault(start, []).append(key)
    if not keys_by_line:
        return None
    keys = keys_by_line[max(keys_by_line)]
    return keys[0] if len(keys) == 1 else None


def fixes(profile: Profile, finding: Finding) -> Iterator[Profile]:
    """Yield the profiles in which the rules no longer find this fault, with the least loss first."""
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
    if not finding.at:
        return []
    return files.replacements(profile, finding.at, finding.message)


def _rank(profile: Profile, finding: Finding) -> tuple[bool, bool]:
    """A plugin that waits may be fixed along with another fault, and the user's own lines cost least."""
    return plugin_codes.SERVICE_MISSING.matches(finding), not _origins(profile, finding)


def _count(profile: Profile, finding: Finding) -> int:
    return sum(other.key == finding.key for other in rules.check(profile))


def _remedies(profile: Profile, finding: Finding) -> Iterator[Remedy]:
    cause = finding.message
    at = finding.at
    if plugin_codes.HOST_COPY.matches(finding):
        yield partial(_without_copy, profile, finding)
    for row, origin in _origins(profile, finding)[:1]:
        yield from _for_users_lines(profile, finding, row, origin)
    for row in _users_rows(profile, finding):
        yield partial(remedies.row_off, profile, row, cause, at)
    # The bundle whose patch file holds the line comes first, since the row may be another plugin's.
    names: list[str | None] = []
    for layer in profile.tree.layers:
        if at and layer.file and layer.file.path == at.file and not layer.is_users:
            names.append(layer.name)
    for name in dict.fromkeys([*names, finding.plugin]):
        if name and name in plugins(profile):
            yield partial(remedies.plugin_off, profile, name, cause, at, _rival(profile, finding))


def _for_users_lines(profile: Profile, finding: Finding, row: Row, origin: Origin) -> Iterator[Remedy]:
    cause = finding.message
    line = _line_of(finding.at)
    if plugin_codes.DUPLICATE_ID.matches(finding):
        # Switching a row off does not free its id.
        is_copy = any(other is not row and other.module == row.module for other in profile.tree.rows_by_id[row.label])
        if is_copy and origin.layer.tier is Tier.HOME and finding.plugin:
            yield partial(_bundle_off, profile, finding)
        if not is_copy:
            yield partial(remedies.rename_rows, profile, [remedies.RowFault(row, cause)])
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


def _line_of(place: Place | None) -> int:
    return place.line if place and place.line else 0


def _distance(origin: Origin, key: str, line: int) -> tuple[bool, int]:
    start = _line_of(origin.place("config", key))
    return start > line, abs(line - start)


def _origins(profile: Profile, finding: Finding) -> list[tuple[Row, Origin]]:
    """Return the user's rows and overrides that may hold the finding's line, the likeliest first."""
    if not finding.at:
        return []
    named = _row_named(profile, finding)
    above = []
    for row in profile.tree.rows:
        for origin in row.origins:
            is_in_file = origin.layer.is_users and profile.file_of(origin.layer) == finding.at.file
            if is_in_file and _line_of(origin.place()) <= _line_of(finding.at):
                above.append((row, origin))
    above.sort(key=lambda pair: (_line_of(pair[1].place()), pair[0] is named))
    above.reverse()
    return above


def _row_named(profile: Profile, finding: Finding) -> Row | None:
    return profile.tree.row(finding.row or "")


def _users_rows(profile: Profile, finding: Finding) -> list[Row]:
    """Return the user's rows that load the faulty code. If a row has no id, `see` gives it."""
    named = _row_named(profile, finding)
    if named:
        return [named] if named.origin.layer.is_users else []
    return [row for row in profile.tree.rows if row.origin.layer.is_users and row.origin.place() == finding.see]


def _rival(profile: Profile, finding: Finding) -> str | None:
    """Return the other plugin of a pair that cannot both be on."""
    if not (plugin_codes.DUPLICATE_ID.matches(finding) or plugin_codes.SERVICE_CLASH.matches(finding)):
        return None
    for row in profile.tree.rows:
        if row.origin.place() == finding.see:
            name = owner(profile, row)
            if name != finding.plugin:
                return name
    return None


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
    orphans = []
    for other in state.names(profile.layout.node_modules):
        if profile.host.owns(other) and profile.packages.get(other) and not after.packages.get(other):
            orphans.append(other)
    return after.with_installs(dict.fromkeys(orphans)).noting(COPY_OUT(subject=name, cause=finding.message))

"""Ending the faults that the rules prove.

A finding's place, row and plugin suggest edits, and the rules judge each one. So a new rule needs no code here.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from dsh_pm.changes import activate, plan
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
from dsh_pm.repair.remedies import Culprit, Remedy, WrongKey
from dsh_pm.trial import blame

_MAX_KEYS = 8
_MAX_STEPS = 1000
_SHARED_FAULTS = (
    plugin_codes.DUPLICATE_ID.code,
    plugin_codes.SERVICE_CLASH.code,
    plugin_codes.SERVICE_MISSING.code,
    plugin_codes.CLIENT_SERVICE_MISSING.code,
    plugin_codes.HOST_COPY.code,
    config_codes.MCP_NAME_CLASH.code,
)
"""These faults involve a second row or package, and may end when that one is fixed."""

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
    broken = _broken_patch_files(profile)
    if not profile.has_readable_manifest:
        broken.insert(0, profile.layout.manifest)
    for path in broken:
        for finding in rules.errors(profile):
            if finding.at and finding.at.file == path:
                profile = next(files.replacements(profile, finding.at, finding.message), profile)
                break
    return profile


def _broken_patch_files(profile: Profile) -> list[Path]:
    broken = []
    for path in (profile.layout.patch, profile.layout.home_patch):
        file = profile.yaml(path)
        if file.error or (file.data is not None and not patch.loads(file)):
            broken.append(path)
    return broken


def repair(profile: Profile, is_wanted: Callable[[Finding], bool] | None = None) -> Profile:
    """End the wanted faults that the rules prove. The home's private files are left alone: only DSH judges them."""

    def may_fix(finding: Finding) -> bool:
        return not _is_in_private_file(profile, finding) and (is_wanted is None or is_wanted(finding))

    if not any(map(may_fix, proven(profile, may_import=True))):
        return profile
    may_have_lost_switch = bool(_broken_patch_files(profile))
    after = readable(profile).require_rows()

    # A DSH that cannot start by itself is left alone, unless its row's switch may have been in a broken file.
    for finding in proven(after, may_import=True):
        if general.HOST_ROW_BROKEN.matches(finding) and not may_have_lost_switch:
            raise boot_codes.HOST_ROW_FAILS.refusal(host=after.host, subject=finding.row, cause=finding.message)
    after = without_broken_rows(after)

    # A broken preset does not stop DSH, so it is only put back where the history has a good copy.
    for finding in filter(config_codes.PRESET_BROKEN.matches, rules.check(after)):
        if finding.at and after.layout.presets in Path(finding.at.file).parents:
            after = next(files.replacements(after, finding.at, finding.message), after)

    fixed = fix.without_network(after)
    for name in blame.switched_off(after, fixed):
        if name in after.manifest.bundles:
            fixed = fixed.noting(NOT_INSTALLED(plugin=name, command=fixed.layout.command("add", name)))
    return settle(fixed, may_fix)


def without_broken_rows(profile: Profile) -> Profile:
    """Some builds of DSH start only with one of their own rows off."""
    for finding in filter(general.HOST_ROW_BROKEN.matches, rules.check(profile)):
        row = _row_named(profile, finding)
        if row:
            profile = remedies.switch_off(profile, Culprit(row, finding.message))
    return profile


def settle(profile: Profile, is_wanted: Callable[[Finding], bool] | None = None) -> Profile:
    """End one fault at a time, since ending one can end others, or bring new ones to light."""
    profile = _end_in_bulk(profile, is_wanted)
    unfixable: set[str] = set()
    for _ in range(_MAX_STEPS):
        todo = [finding for finding in filter(is_wanted, proven(profile)) if finding.key not in unfixable]
        if not todo:
            break
        finding = min(todo, key=partial(_rank, profile))
        after = first_fix(profile, finding)
        if after:
            profile = after
        else:
            unfixable.add(finding.key)
    return profile


def _end_in_bulk(profile: Profile, is_wanted: Callable[[Finding], bool] | None) -> Profile:
    """End the faults that have one obvious edit in one pass. One at a time, each would cost a check of all rows."""
    findings = proven(profile)
    for after in remedies.possible(_bulk_remedies(profile, list(filter(is_wanted, findings)))):
        left = proven(after)
        if len(left) < len(findings) and not plan.new_findings(left, plan.errors(profile)):
            return _end_in_bulk(after, is_wanted)
    return profile


def _bulk_remedies(profile: Profile, findings: list[Finding]) -> Iterator[Remedy]:
    # A patch file that can be read holds rows, and a fault in one of those may have a cheaper fix than its bundle.
    patch_files = {layer.file.path for layer in profile.tree.layers if layer.file and not layer.file.error}
    patch_files.update((profile.layout.patch, profile.layout.home_patch))
    culprits: dict[str | Row, Culprit] = {}
    wrong_keys: dict[Row, WrongKey] = {}
    for finding in findings:
        if finding.code in _SHARED_FAULTS:
            continue
        row = _row_named(profile, finding)
        name = finding.plugin
        if name and finding.at and finding.at.file not in patch_files and _is_only_listed(profile, name):
            culprits.setdefault(name, Culprit(name, finding.message, finding.at))
        if row and config_codes.INVALID.matches(finding) and row.module != MCP_CLIENT:
            wrong_key = _wrong_key(row, finding)
            if wrong_key:
                wrong_keys.setdefault(row, wrong_key)
        elif row and remedies.has_only_a_switch(row):
            culprits.setdefault(row, Culprit(row, finding.message, finding.at))
    if len(culprits) > 1:
        yield partial(remedies.switch_off, profile, *culprits.values())
    if len(wrong_keys) > 1:
        yield partial(remedies.reset_keys, profile, *wrong_keys.values())
    yield from _for_taken_ids(profile, findings)


def _for_taken_ids(profile: Profile, findings: list[Finding]) -> Iterator[Remedy]:
    """Rename the user's rows, and switch off the bundles, that take the id of an earlier row."""
    clashes = {}
    at_fault = set()
    for finding in findings:
        at_fault.add(finding.plugin)
        if plugin_codes.DUPLICATE_ID.matches(finding):
            clashes[finding.at] = finding
    rows = {}
    bundles: dict[str, Culprit] = {}
    for copies in profile.tree.rows_by_id.values():
        rival = owner(profile, copies[0])
        # If the first row's plugin goes off for a fault of its own, the id is free.
        if len(copies) == 1 or (rival and rival in at_fault):
            continue
        modules = Counter(js_string(row.module) for row in copies)
        # The copies come in the order of their layers, so the user's come last.
        has_users_row = copies[-1].origin.layer.is_users
        for row in copies[1:]:
            clash = clashes.get(row.origin.place())
            name = row.origin.layer.name
            if clash and row.origin.layer.is_users and modules[js_string(row.module)] == 1:
                rows[row] = clash.message
            elif clash and not has_users_row and name == clash.plugin and _is_only_listed(profile, name):
                bundles.setdefault(name, Culprit(name, clash.message, clash.at, rival))
    if len(rows) > 1:
        yield partial(remedies.rename_rows, profile, rows)
    if len(bundles) > 1:
        yield partial(remedies.switch_off, profile, *bundles.values())


def _is_only_listed(profile: Profile, name: str) -> bool:
    """Whether the list of bundles is all that loads this plugin."""
    plugin = plugins(profile).get(name)
    if not (plugin and plugin.is_listed and plugin.is_bundle):
        return False
    return not any(row.origin.layer.is_users for row in plugin.rows)


def _wrong_key(row: Row, finding: Finding) -> WrongKey | None:
    """Return the key of the user's config that holds the finding's line, if that is certain."""
    setters = row.setters("config")
    if not (row.config and setters[-1].layer.is_users):
        return None
    lines = _keys_near(setters[-1], finding)
    key = next(iter(lines))
    if lines[key] > _line_of(finding.at) or list(lines.values()).count(lines[key]) > 1:
        return None
    return WrongKey(row, setters[-1], key, finding.message)


def first_fix(profile: Profile, finding: Finding) -> Profile | None:
    """Return the profile with the least loss in which the rules no longer find this fault."""
    # The rules name only the first fault of a settings or credentials file, so each step counts.
    if finding.at and _is_in_private_file(profile, finding):
        for after in files.replacements(profile, finding.at, finding.message):
            return after
    for after in remedies.possible(_remedies(profile, finding)):
        if _count(after, finding) < _count(profile, finding):
            return after
    return None


def _is_in_private_file(profile: Profile, finding: Finding) -> bool:
    return finding.at is not None and profile.layout.is_private(Path(finding.at.file))


def _rank(profile: Profile, finding: Finding) -> tuple[bool, bool]:
    """A plugin that waits may be fixed along with another fault, and the user's own lines cost least."""
    return plugin_codes.SERVICE_MISSING.matches(finding), _users_line(profile, finding) is None


def _count(profile: Profile, finding: Finding) -> int:
    return sum(other.key == finding.key for other in rules.check(profile))


def _remedies(profile: Profile, finding: Finding) -> Iterator[Remedy]:
    cause = finding.message
    at = finding.at
    if finding.host_package:
        yield partial(_without_copy, profile, finding.host_package, finding)
    line = _users_line(profile, finding)
    if line:
        yield from _for_users_line(profile, finding, *line)

    # `see` gives the other row of a clash, or else the row that loads the faulty code, which may have no id.
    named = _row_named(profile, finding)
    is_clash = plugin_codes.DUPLICATE_ID.matches(finding) or plugin_codes.SERVICE_CLASH.matches(finding)
    rival = None
    for row in profile.tree.rows:
        is_seen = row.origin.place() == finding.see
        if row.origin.layer.is_users and (row is named or (is_seen and not named)):
            yield partial(remedies.switch_off, profile, Culprit(row, cause, at))
        if is_clash and is_seen and owner(profile, row) != finding.plugin:
            rival = rival or owner(profile, row)

    # The bundle whose patch file holds the line comes first, since the row may be another plugin's.
    names: list[str | None] = []
    for layer in profile.tree.layers:
        if at and layer.file and layer.file.path == at.file and not layer.is_users:
            names.append(layer.name)
    for name in dict.fromkeys([*names, finding.plugin]):
        if name and name in plugins(profile):
            yield partial(remedies.switch_off, profile, Culprit(name, cause, at, rival))


def _for_users_line(profile: Profile, finding: Finding, row: Row, origin: Origin) -> Iterator[Remedy]:
    cause = finding.message
    if plugin_codes.DUPLICATE_ID.matches(finding):
        # Switching a row off does not free its id.
        is_copy = any(other is not row and other.module == row.module for other in profile.tree.rows_by_id[row.label])
        if not is_copy:
            yield partial(remedies.rename_rows, profile, {row: cause})
        elif origin.layer.tier is Tier.HOME and finding.plugin:
            yield partial(_bundle_off, profile, finding.plugin, cause)
        yield partial(remedies.take_out, profile, origin, cause)
        return
    keys = list(_keys_near(origin, finding))[:_MAX_KEYS]
    for reset in remedies.key_resets(profile, row, origin, keys, cause):
        # A key may be the cause of one fault, and its absence that of another.
        after = next(remedies.possible([reset]), profile)
        if len(proven(after)) < len(proven(profile)):
            yield reset
    yield from remedies.removals(profile, row, origin, cause, finding.at)


def _keys_near(origin: Origin, finding: Finding) -> dict[str, int]:
    """Return the line of each key of a config. First come those at or above the finding's line, the nearest first."""
    line = _line_of(finding.at)
    starts = {}
    for key in mapping(origin.fields.get("config")):
        starts[key] = _line_of(origin.place("config", key))
    return dict(sorted(starts.items(), key=lambda item: (item[1] > line, abs(item[1] - line))))


def _line_of(place: Place | None) -> int:
    return place.line if place and place.line else 0


def _users_line(profile: Profile, finding: Finding) -> tuple[Row, Origin] | None:
    """Return the user's row or override that holds the finding's line: the last one that starts at or above it."""
    named = _row_named(profile, finding)
    nearest = None
    nearest_rank = (0, False)
    for row in profile.tree.rows:
        for origin in row.origins:
            if finding.at and origin.layer.is_users and profile.file_of(origin.layer) == finding.at.file:
                rank = (_line_of(origin.place()), row is named)
                if nearest_rank <= rank <= (_line_of(finding.at), True):
                    nearest = (row, origin)
                    nearest_rank = rank
    return nearest


def _row_named(profile: Profile, finding: Finding) -> Row | None:
    return profile.tree.row(finding.row or "")


def _bundle_off(profile: Profile, name: str, cause: str) -> Profile:
    """The home patch file loads the module for every profile, so this profile's own listing of it goes."""
    return activate.unlist_bundle(profile, name).noting(BUNDLE_UNLISTED(plugin=name, cause=cause))


def _without_copy(profile: Profile, name: str, finding: Finding) -> Profile:
    """A copy of DSH's own package shadows the real one even when the plugin that brought it is off."""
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

"""Bringing a profile into line with a set-up file in one change.

A finding points at the item of the file that caused it, since that is the file to edit.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from dsh_pm.changes import activate, add_presets, config, install, plan, preset_rows, remove
from dsh_pm.changes.add_presets import IfPresent
from dsh_pm.changes.builds import Consent, ask_last
from dsh_pm.changes.mcp_server import default_id
from dsh_pm.diagnostics import config_codes, general
from dsh_pm.diagnostics.config_codes import NO_PRESET
from dsh_pm.diagnostics.finding import Finding, Place, Refusal
from dsh_pm.diagnostics.general import BAD_SETUP
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.values import MISSING, KeyPath, Value, js_string, leaves, lookup, same, sequence, truthy
from dsh_pm.formats.yaml_repair import format_key, parse_key
from dsh_pm.host.model import PresetForm
from dsh_pm.language import _
from dsh_pm.profile import modules, presets
from dsh_pm.profile.compose import inserted_in
from dsh_pm.profile.layout import Layout
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins
from dsh_pm.setup_file import lock, patch, servers
from dsh_pm.setup_file.read import Entry, Setup
from dsh_pm.sources import trees
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Git, Npm
from dsh_pm.system import process

EMPTY_PRESET = BAD_SETUP.variant("nothing provides the preset '{id}'", "Give it a source or rows.")
NO_SUCH_PRESET = NO_PRESET.variant("{source} has no preset '{id}'", "Check the id.")
NAMED_TWICE = BAD_SETUP.variant("{name} is named twice", "Keep this item or the one at line {line}.")


def sync(profile: Profile, blame: Blame, resolver: Resolver, consent: Consent, prune: bool, locked: bool) -> plan.Plan:
    """Apply `blame.setup`. On the way, `blame` learns which item each name belongs to."""

    def make(consent: Consent) -> plan.Plan:
        after = synced(profile, blame, resolver, consent, prune, locked)
        return plan.make(profile, after, partial(_is_fault, after))

    return ask_last(consent, make)


def synced(profile: Profile, blame: Blame, resolver: Resolver, consent: Consent, prune: bool, locked: bool) -> Profile:
    """Return the profile as the file wants it, not yet checked by the rules."""
    start = profile.require_rows()
    setup = blame.setup
    how = _("Decide in the set-up file, under builds: write '{name}: true' or '{name}: false'.")
    consent = Consent({**setup.builds, **consent.given}, consent.ask, how)
    profile, named = _packages(profile, blame, resolver, consent, prune, locked)
    blame.plugins.update(named)
    if prune:
        unwanted = []
        for name, plugin in plugins(profile).items():
            # No set-up file can name a hand-copied plugin, not even the profile's own export.
            is_hand_copied = plugin.package and not plugin.spec and not plugin.is_in_box
            if name not in named and (plugin.spec or plugin.is_listed) and not is_hand_copied:
                unwanted.append(name)
        profile = remove.remove(profile, unwanted)
    profile, preset_ids = _put_folders(profile, blame, named, resolver)
    layout = profile.layout
    if prune:
        for preset in presets.presets(profile).values():
            if preset.id not in preset_ids and layout.name in preset.users:
                profile = remove.remove_preset(profile, preset.id)
        # What the file alone would give, fitted onto the text that is there.
        bare = _rows(profile.write(layout.patch, b"[]\n"), setup, named, preset_ids)
        fit = partial(patch.replace_items, wanted=bare.user_layers[0].items)
        profile = bare.write(layout.patch, profile.read(layout.patch)).edit(layout.patch, fit)
    else:
        profile = _rows(profile, setup, named, preset_ids)
    if same(profile.user_layers[0].items, start.user_layers[0].items):
        profile = profile.write(layout.patch, start.read(layout.patch))
    return start if profile.is_same_as(start) else profile


def _is_fault(profile: Profile, finding: Finding) -> bool:
    """A preset that a plugin brings is judged as `add` judges it, and any other as `preset add` does."""
    if finding.code not in (config_codes.PRESET_BROKEN.code, config_codes.PRESET_ID.code):
        return False
    preset = presets.presets(profile).get(finding.preset or "")
    is_a_bundles = preset and preset.row and not preset.row.origin.layer.is_users
    return not (is_a_bundles or (preset and _package_of(profile, preset)))


def _packages(
    profile: Profile, blame: Blame, resolver: Resolver, consent: Consent, prune: bool, locked: bool
) -> tuple[Profile, dict[str, Entry]]:
    layout = profile.layout
    setup = blame.setup
    excluded = sequence(lookup(profile.yaml(layout.workspace).value, ("minimumReleaseAgeExclude",)))
    absent = [item for item in setup.release_age_exclude if item not in excluded]
    if absent:
        profile = profile.edit(
            layout.workspace, partial(yaml_edit.put, path=("minimumReleaseAgeExclude",), value=[*excluded, *absent])
        )
    _learn_names(profile, blame, resolver, fetches=not locked)
    if locked:
        profile, names = lock.ensure(profile, setup, resolver, consent, prune)
    else:
        sources = [entry.source for entry in setup.plugins if entry.source]
        profile, names = install.ensure(profile, sources, resolver, consent, accepts_risk=True)
    named: dict[str, Entry] = {}
    for name, entry in zip(names, setup.plugins, strict=True):
        if named.setdefault(name, entry) is not entry:
            raise NAMED_TWICE.refusal(name=name, line=named[name].at.line, at=entry.at)
        if isinstance(entry.source, Git) and entry.ref is not None:
            profile = _following(profile, name, entry.source, entry.ref)
        if entry.accept_risk:
            profile = install.accept_risk(profile, name)
    return profile, named


def _learn_names(profile: Profile, blame: Blame, resolver: Resolver, fetches: bool) -> None:
    """Fetch each source under its own item. The resolver keeps what it fetched, for the install."""

    def fetch(entry: Entry) -> None:
        assert entry.source and not isinstance(entry.source, Npm)
        with _caused_by(entry.at):
            _tree, package = trees.find_plugin(resolver.tree(entry.source))
            blame.plugins[package.name] = entry

    missing = {}
    for entry in blame.setup.plugins:
        if entry.source and not isinstance(entry.source, Npm):
            name = install.installed_as(profile, entry.source)
            if name:
                blame.plugins[name] = entry
            elif fetches:
                missing[entry.source] = entry
    if missing:
        process.side_by_side(fetch, list(missing.values()))


def _following(profile: Profile, name: str, source: Git, ref: str) -> Profile:
    """Record the ref that `update` is to follow."""
    origin = install.origin_source(profile, name)
    wanted = replace(source, ref=None if ref == "HEAD" else ref)
    if isinstance(origin, Git) and origin.ref == wanted.ref:
        return profile
    return profile.with_origin(name, str(wanted))


def _rows(profile: Profile, setup: Setup, named: dict[str, Entry], preset_ids: list[str]) -> Profile:
    """Apply everything that lives in the patch file or the list of bundles."""
    on = [name for name, entry in named.items() if entry.enabled]
    bundles = []
    need_rows = []
    for name in named:
        package = profile.packages.get(name)
        if not package or package.is_bundle:
            bundles.append(name)
        elif name in on or modules.looks_like_plugin(package):
            need_rows.append(name)
    profile = activate.ensure_loaded(profile, [name for name in on if name in bundles])
    profile = patch.apply_items(profile, servers.with_rows(profile, setup.patch, setup.servers))
    profile = activate.ensure_loaded(profile, need_rows)
    for preset_id in preset_ids:
        preset = presets.presets(profile)[preset_id]
        profile = preset_rows.ensure(profile, preset_id, refresh=presets.is_row_generated(profile, preset))
    for name, entry in named.items():
        for key, value in entry.config.items():
            with _caused_by(entry.at):
                profile = config.set_key(profile, name, parse_key(key), value)
    switched = _switched_ids(setup)
    for name, entry in named.items():
        with _caused_by(entry.at):
            profile = _switch_on(profile, name, switched) if name in on else _switch_off(profile, name)
    return _in_order(profile, bundles)


def _switch_on(profile: Profile, name: str, switched: set[str]) -> Profile:
    plugin = plugins(profile).get(name)
    if not (plugin and plugin.rows) or activate.is_running(plugin) or switched & set(plugin.row_ids):
        return profile
    for row in plugin.rows:
        for setter in row.setters("disabled"):
            if setter.layer.is_users:
                return activate.enable(profile, name)
    return profile


def _switch_off(profile: Profile, name: str) -> Profile:
    if name in plugins(profile):
        return activate.disable(profile, name)
    return profile.with_manifest(profile.manifest.unlist(name))  # A bundle of one of DSH's templates.


def _switched_ids(setup: Setup) -> set[str]:
    """Return the rows whose switch the file's own `patch` sets."""
    ids = set()
    for path, _value in leaves(setup.patch):
        if path[-1:] == ("disabled",):
            ids.add(js_string(lookup(setup.patch, (*path[:-1], "id"))))
    return ids


def _in_order(profile: Profile, bundles: list[str]) -> Profile:
    """The named bundles take the file's order, within the places that they hold."""
    order = activate.load_order(profile)
    order += [name for name in bundles if name not in order]
    wanted = iter(bundles)
    for index, name in enumerate(order):
        if name in bundles:
            order[index] = next(wanted)
    listed = [name for name in order if name in profile.manifest.bundles]
    return activate.remember_order(profile.with_manifest(profile.manifest.with_bundles(listed)), order)


def _put_folders(
    profile: Profile, blame: Blame, named: dict[str, Entry], resolver: Resolver
) -> tuple[Profile, list[str]]:
    """Install the presets of the named packages and of the file, without their rows. Also return their ids."""
    for name in named:
        owners = [_package_of(profile, preset) for preset in presets.presets(profile).values()]
        if name in profile.installs or name not in owners:
            profile = add_presets.add_from_package(profile, name, IfPresent.FOLLOW, with_rows=False)
    causes = {}
    for preset in presets.presets(profile).values():
        owner = _package_of(profile, preset)
        if owner and owner in named:
            causes[preset.id] = named[owner]
    blame.presets.update(causes)
    ids = list(causes)
    for entry in blame.setup.presets:
        with _caused_by(entry.at):
            if entry.source:
                profile, entry_ids = _preset_source(profile, entry, resolver)
            else:
                entry_ids = [str(entry.id)]
            has_edits = entry.rows is not None or entry.files
            if not presets.is_valid_id(entry_ids[0]) or (len(entry_ids) > 1 and has_edits):
                raise general.BAD_PRESET_ID.refusal()
            profile = _edited(profile, entry_ids[0], entry)
        ids += entry_ids
        blame.presets.update(dict.fromkeys(entry_ids, entry))
    return profile, list(dict.fromkeys(ids))


def _edited(profile: Profile, preset_id: str, entry: Entry) -> Profile:
    folder = profile.layout.presets / preset_id
    for name, text in entry.files.items():
        profile = profile.write(folder / name, text.encode(errors="replace"))
    if entry.rows is not None:
        profile = profile.edit(folder / presets.ROWS_FILE, partial(yaml_edit.put, path=(), value=entry.rows))
    preset = presets.presets(profile).get(preset_id)
    if not preset:
        raise EMPTY_PRESET.refusal(id=preset_id)
    if profile.host.preset_form is PresetForm.FOLDER:
        return add_presets.with_persona(profile, preset, folder / presets.ROWS_FILE)
    return profile


def _package_of(profile: Profile, preset: presets.Preset) -> str | None:
    name = lookup(preset.users, (profile.layout.name, "package"))
    return name if isinstance(name, str) else None


def _preset_source(profile: Profile, entry: Entry, resolver: Resolver) -> tuple[Profile, list[str]]:
    """Install the presets of an entry's source, unless the profile has them. Also return their ids."""
    assert entry.source is not None
    spellings = {str(entry.source), str(entry.source).removeprefix("link:")}
    ids = []
    for preset in presets.presets(profile).values():
        is_wanted = entry.id in (None, preset.id) and profile.layout.name in preset.users
        if is_wanted and spellings & {preset.receipt.get("source"), preset.receipt.get("origin")}:
            ids.append(preset.id)
    if ids:
        return profile, ids
    for packaged in add_presets.find(profile, entry.source, resolver):
        if entry.id in (None, packaged.id):
            profile = add_presets.add_folder(profile, packaged, IfPresent.FOLLOW)
            ids.append(packaged.id)
    if not ids:
        raise NO_SUCH_PRESET.refusal(source=entry.source, id=entry.id)
    return profile, ids


@contextmanager
def _caused_by(at: Place) -> Iterator[None]:
    """A refusal of the work inside belongs to this item."""
    try:
        yield
    except Refusal as refusal:
        raise Refusal(*(_moved(finding, at) for finding in refusal.findings)) from None


class Blame:
    """The items of a set-up file, by the names that findings carry. It learns names as sources are resolved."""

    def __init__(self, setup: Setup, layout: Layout) -> None:
        self.setup = setup
        self.layout = layout
        self.presets: dict[str, Entry] = {}
        self.plugins: dict[str, Entry] = {}
        for entry in setup.plugins:
            if isinstance(entry.source, Npm):
                self.plugins[entry.source.name] = entry

    @cached_property
    def _rows(self) -> dict[str, KeyPath]:
        """An insert is preferred to an override of the same row. An `id` inside a config is neither."""
        paths: dict[str, KeyPath] = {}
        for index, item in enumerate(self.setup.patch):
            if truthy(item.get("id")):
                paths[js_string(item["id"])] = (index,)
        for row in inserted_in(self.setup.patch):
            paths[row.label] = row.origin.path
        return paths

    def place(self, finding: Finding) -> Finding:
        at = self._cause(finding)
        return _moved(finding, at) if at else finding

    def _cause(self, finding: Finding) -> Place | None:
        for place in (finding.at, finding.see):
            if place and Path(place.file) == self.layout.patch:
                cause = self._config_value(finding) or self._row_or_server(finding.row or "")
                if cause:
                    return cause
        entry = self.plugins.get(finding.plugin or "") or self.presets.get(finding.preset or "")
        return entry.at if entry else None

    def _row_or_server(self, row: str) -> Place | None:
        if row in self._rows:
            return self.setup.file.place(("patch", *self._rows[row], "id"))
        for server in self.setup.servers.values():
            if row == (server.id or default_id(server.name)):
                return server.at
        return None

    def _config_value(self, finding: Finding) -> Place | None:
        """Return where the file writes the config value that a finding is about."""
        if finding.config_path is None:
            return None
        # Each config that the file gives the row: its path in the file, the key that it sets, and its value.
        configs: list[tuple[KeyPath, KeyPath, Value]] = []
        entry = self.plugins.get(finding.plugin or "")
        if entry:
            for key, value in entry.config.items():
                configs.append(((*entry.path, "config", key), parse_key(key), value))
        if finding.row in self._rows:
            path = (*self._rows[finding.row], "config")
            configs.append((("patch", *path), (), lookup(self.setup.patch, path)))
        for path, key_path, value in configs:
            outer = finding.config_path[: len(key_path)]
            inner = finding.config_path[len(key_path) :]
            if format_key(outer) == format_key(key_path) and lookup(value, inner) is not MISSING:
                return self.setup.file.place((*path, *inner))
        return None


def _moved(finding: Finding, at: Place) -> Finding:
    if finding.at and finding.at.file == at.file:
        return finding
    return replace(finding, at=at, see=finding.see or finding.at)

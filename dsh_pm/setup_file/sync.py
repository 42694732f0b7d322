"""sync: one change that brings a profile into line with a set-up file."""

from __future__ import annotations

from functools import partial

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import presets as preset_codes
from dsh_pm.diagnostics import setup as codes
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.edits import activate, config, install, remove, toggle
from dsh_pm.edits.builds import Consent, ask_last
from dsh_pm.formats import yaml_edit
from dsh_pm.formats.arguments import parse_key
from dsh_pm.formats.values import js_string, leaves, lookup, same, sequence
from dsh_pm.language import _
from dsh_pm.planning import plan
from dsh_pm.presets import model as presets
from dsh_pm.presets import rows as preset_rows
from dsh_pm.profile import modules
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins
from dsh_pm.setup_file import lock as sync_lock
from dsh_pm.setup_file import patch as sync_patch
from dsh_pm.setup_file import presets as sync_presets
from dsh_pm.setup_file import servers as sync_servers
from dsh_pm.setup_file.blame import Blame, caused_by
from dsh_pm.setup_file.read import Entry, Setup
from dsh_pm.sources import trees
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Git, Npm
from dsh_pm.system import process


def sync(
    profile: Profile, blame: Blame, resolver: Resolver, consent: Consent, prune: bool = False, locked: bool = False
) -> plan.Plan:
    """Apply `blame.setup`. On the way, `blame` learns which item each name belongs to."""

    def make(consent: Consent) -> plan.Plan:
        after = synced(profile, blame, resolver, consent, prune, locked)
        return plan.make(profile, after, partial(is_fault, after))

    return ask_last(consent, make)


def synced(profile: Profile, blame: Blame, resolver: Resolver, consent: Consent, prune: bool, locked: bool) -> Profile:
    """The profile as the file wants it, not yet checked by the rules."""
    start, setup = profile.require_rows(), blame.setup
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
    profile, preset_ids = sync_presets.put_folders(profile, blame, named, resolver)
    layout = profile.layout
    if prune:
        profile = sync_presets.prune(profile, preset_ids)
        # What the file alone would give, fitted onto the text that is there.
        bare = _rows(profile.write(layout.patch, b"[]\n"), setup, named, preset_ids)
        fit = partial(sync_patch.replace_items, wanted=bare.user_layers[0].items)
        profile = bare.write(layout.patch, profile.read(layout.patch)).edit(layout.patch, fit)
    else:
        profile = _rows(profile, setup, named, preset_ids)
    if same(profile.user_layers[0].items, start.user_layers[0].items):
        profile = profile.write(layout.patch, start.read(layout.patch))
    return start if profile.is_same_as(start) else profile


def is_fault(profile: Profile, finding: Finding) -> bool:
    """A preset that a plugin brings is judged as `add` judges it, and any other as `preset add` does."""
    if finding.code not in (preset_codes.PRESET_BROKEN.code, preset_codes.PRESET_ID.code):
        return False
    preset = presets.presets(profile).get(finding.subject or "")
    is_a_bundles = preset and preset.row and not preset.row.origin.layer.is_users
    return not (is_a_bundles or (preset and sync_presets.package_of(profile, preset)))


def _packages(
    profile: Profile, blame: Blame, resolver: Resolver, consent: Consent, prune: bool, locked: bool
) -> tuple[Profile, dict[str, Entry]]:
    layout, setup = profile.layout, blame.setup
    excluded = sequence(lookup(profile.yaml(layout.workspace).value, ("minimumReleaseAgeExclude",)))
    if absent := [item for item in setup.release_age_exclude if item not in excluded]:
        profile = profile.edit(
            layout.workspace, partial(yaml_edit.put, path=("minimumReleaseAgeExclude",), value=[*excluded, *absent])
        )
    _learn_names(profile, blame, resolver, fetches=not locked)
    if locked:
        profile, names = sync_lock.ensure(profile, setup, resolver, consent, prune)
    else:
        sources = [entry.source for entry in setup.plugins if entry.source]
        profile, names = install.ensure(profile, sources, resolver, consent, accepts_risk=True)
    named: dict[str, Entry] = {}
    for name, entry in zip(names, setup.plugins, strict=True):
        if named.setdefault(name, entry) is not entry:
            raise codes.NAMED_TWICE.refusal(name=name, line=named[name].at.line, at=entry.at)
        if isinstance(entry.source, Git) and "ref" in entry.fields:
            profile = _following(profile, name, entry.source, entry.fields["ref"])
        if entry.fields.get("accept-risk"):
            profile = install.accept_risk(profile, name)
    return profile, named


def _learn_names(profile: Profile, blame: Blame, resolver: Resolver, fetches: bool) -> None:
    """Fetch each source under its own item. The resolver keeps what it fetched, for the install."""

    def fetch(entry: Entry) -> None:
        assert entry.source and not isinstance(entry.source, Npm)
        with caused_by(entry.at):
            blame.plugins[trees.find_plugin(resolver.tree(entry.source))[1].name] = entry

    missing = {}
    for entry in blame.setup.plugins:
        if entry.source and not isinstance(entry.source, Npm):
            if name := install.installed_as(profile, entry.source):
                blame.plugins[name] = entry
            elif fetches:
                missing[entry.source] = entry
    if missing:
        process.side_by_side(fetch, list(missing.values()))


def _following(profile: Profile, name: str, source: Git, ref: str) -> Profile:
    """Record the ref that `update` is to follow."""
    origin, wanted = install.origin_source(profile, name), replace(source, ref=None if ref == "HEAD" else ref)
    is_so = isinstance(origin, Git) and origin.ref == wanted.ref
    return profile if is_so else profile.with_origin(name, str(wanted))


def _rows(profile: Profile, setup: Setup, named: dict[str, Entry], preset_ids: list[str]) -> Profile:
    """Everything that lives in the patch file or the list of bundles."""
    on = [name for name, entry in named.items() if entry.fields.get("enabled", True)]
    bundles = [name for name in named if not (package := profile.packages.get(name)) or package.is_bundle]
    profile = activate.ensure_loaded(profile, [name for name in on if name in bundles])
    profile = sync_patch.apply_items(profile, sync_servers.with_rows(profile, setup.patch, setup.servers))
    is_library = partial(_is_library, profile)
    profile = activate.ensure_loaded(
        profile, [name for name in named if name not in bundles and (name in on or not is_library(name))]
    )
    for preset_id in preset_ids:
        preset = presets.presets(profile)[preset_id]
        profile = preset_rows.ensure(profile, preset_id, refresh=presets.is_row_generated(profile, preset))
    for name, entry in named.items():
        for key, value in entry.fields.get("config", {}).items():
            with caused_by(entry.at):
                profile = config.set_key(profile, name, parse_key(key), value)
    switched = _switched_ids(setup)
    for name, entry in named.items():
        with caused_by(entry.at):
            profile = _switched_on(profile, name, switched) if name in on else _switched_off(profile, name)
    return _in_order(profile, bundles)


def _switched_on(profile: Profile, name: str, switched: set[str]) -> Profile:
    plugin = plugins(profile).get(name)
    if not (plugin and plugin.rows) or toggle.is_running(plugin) or switched & set(plugin.row_ids):
        return profile
    is_users = any(setter.layer.is_users for row in plugin.rows for setter in row.setters("disabled"))
    return toggle.enable(profile, name) if is_users else profile


def _switched_off(profile: Profile, name: str) -> Profile:
    if name in plugins(profile):
        return toggle.disable(profile, name)
    return profile.with_manifest(profile.manifest.unlist(name))  # A bundle of one of DSH's templates.


def _is_library(profile: Profile, name: str) -> bool:
    package = profile.packages.get(name)
    return package is not None and not modules.looks_like_plugin(package)


def _switched_ids(setup: Setup) -> set[str]:
    """The rows whose switch the file's own `patch` sets."""
    paths = (path for path, _value in leaves(setup.patch) if path[-1:] == ("disabled",))
    return {js_string(lookup(setup.patch, (*path[:-1], "id"))) for path in paths}


def _in_order(profile: Profile, bundles: list[str]) -> Profile:
    """The named bundles take the file's order, within the places that they hold."""
    order = activate.load_order(profile)
    order += [name for name in bundles if name not in order]
    wanted = iter(bundles)
    order = [next(wanted) if name in bundles else name for name in order]
    listed = [name for name in order if name in profile.manifest.bundles]
    return activate.remember_order(profile.with_manifest(profile.manifest.with_bundles(listed)), order)

"""doctor --fix: every fault that has one safe repair."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from dsh_pm.diagnostics import packages as codes
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.edits import activate, install, repair_files
from dsh_pm.edits.builds import Consent
from dsh_pm.formats.values import same
from dsh_pm.planning import exact, plan
from dsh_pm.presets import model as presets
from dsh_pm.presets import repair as preset_repair
from dsh_pm.profile import modules, patch, workspace
from dsh_pm.profile.compose import Row
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins
from dsh_pm.rules import needed, rows
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Recorded


def repair(profile: Profile, resolver: Resolver, consent: Consent) -> Profile:
    return _repair(profile, partial(_missing_packages, resolver=resolver, consent=consent))


def without_network(profile: Profile) -> Profile:
    return _repair(profile, lambda unchanged: unchanged)


def _repair(profile: Profile, install_missing: Callable[[Profile], Profile]) -> Profile:
    profile = repair_files.readable(profile)
    if not profile.has_readable_manifest:
        return profile
    profile = _bring_back_hand_copies(profile)
    for step in (_bundle_list, _needed_bundles, workspace.restore_peer_setting, install_missing):
        profile = _attempt(profile, step)
    if profile.has_readable_patches:
        for step in (_plain_plugins, _duplicates):
            profile = _attempt(profile, step)
        for preset_id in presets.presets(profile):
            profile = _attempt(profile, partial(preset_repair.repair, preset_id=preset_id))
        profile = _attempt(profile, preset_repair.rename_default)
    return profile


def _attempt(profile: Profile, step: Callable[[Profile], Profile]) -> Profile:
    """A repair that fails, or that would add an error, is left out and does not hold up the others."""
    try:
        repaired = step(profile)
        obstacles = plan.added_errors(repaired, plan.errors(profile)) if repaired is not profile else []
    except Refusal as refusal:
        obstacles = list(refusal.findings)
    if not obstacles:
        return repaired
    return profile.noting(*(codes.NOT_FIXED(cause=o.message, next_step=o.hint, at=o.at) for o in obstacles))


def _bring_back_hand_copies(profile: Profile) -> Profile:
    """Put back each hand-copied plugin that the profile still loads, and that pnpm has moved away."""
    names = [*profile.manifest.bundles, *(row.package_name for row in profile.tree.rows if row.package_name)]
    for name in dict.fromkeys(names):
        package = profile.packages.moved_away(name)
        if package:
            profile = profile.with_installs({name: exact.install(profile, name, package.root)})
    return profile


def _bundle_list(profile: Profile) -> Profile:
    def exists(name: str) -> bool:
        is_hosts = name in profile.in_box or name in profile.unknown_bundles
        # A template's bundle belongs to another DSH version, and the profile is nothing without it.
        is_stock = name.startswith("@deepseek-ai/dsh-") and name.endswith(("-app", "-minimal"))
        return is_hosts or is_stock or name in profile.manifest.specs or bool(profile.packages.get(name))

    return profile.with_manifest(
        profile.manifest.with_bundles(list(filter(exists, dict.fromkeys(profile.manifest.bundles))))
    )


def _needed_bundles(profile: Profile) -> Profile:
    return profile.with_manifest(profile.manifest.with_bundles(needed.with_missing_bundles(profile)))


def _missing_packages(profile: Profile, resolver: Resolver, consent: Consent) -> Profile:
    missing = [
        plugin for plugin in plugins(profile).values() if plugin.spec and not (plugin.package or plugin.is_in_box)
    ]
    try:
        candidates = resolver.resolve(profile, [Recorded(plugin.name, plugin.spec or "") for plugin in missing])
    except Refusal as refusal:
        cause = refusal.findings[0]
        name = cause.plugin or missing[0].name
        return profile.noting(
            codes.CANNOT_REINSTALL(cause=cause.message, next_step=cause.hint, name=name, plugin=cause.plugin)
        )
    return _duplicates(_plain_plugins(install.put(profile, candidates, consent))) if candidates else profile


def _plain_plugins(profile: Profile) -> Profile:
    """One that is listed as a bundle was meant to load, so it gets a row instead."""
    for plugin in plugins(profile).values():
        if plugin.is_listed and (package := plugin.package) and not package.is_bundle and not package.file.error:
            profile = profile.with_manifest(profile.manifest.unlist(plugin.name))
            if modules.entry(package)[1] and modules.looks_like_plugin(package):
                profile = activate.ensure_row(profile, package)
    return profile


def _duplicates(profile: Profile) -> Profile:
    """A second insert of the same module becomes an override, so that the config that came last still wins."""
    while pair := _next_duplicate(profile):
        first, row = pair
        file = profile.file_of(row.origin.layer)
        copies = profile.tree.rows_by_id[row.id or ""]
        if all(same(value, copy.fields.get(key)) for copy in copies[:-1] for key, value in row.origin.fields.items()):
            profile = profile.edit(file, partial(patch.take_out, path=row.origin.path, keep_comments=True))
        else:
            profile = profile.edit(
                file, partial(patch.insert_to_override, path=row.origin.path, row_id=first.fields["id"])
            )
    return profile


def _next_duplicate(profile: Profile) -> tuple[Row, Row] | None:
    for first, *later in profile.tree.rows_by_id.values():
        for row in reversed(later):
            if rows.can_become_override(profile, first, row):
                return first, row
    return None

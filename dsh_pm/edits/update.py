"""update: moving plugins to newer versions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import packages as codes
from dsh_pm.diagnostics import versions as version_codes
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.edits import activate, install, outdated, toggle
from dsh_pm.edits.builds import Consent
from dsh_pm.edits.outdated import UpdateStatus
from dsh_pm.formats import ranges
from dsh_pm.formats.values import MISSING, mapping, same
from dsh_pm.pnpm.settings import package_of
from dsh_pm.presets import add as preset_add
from dsh_pm.profile import workspace
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import Plugin, plugins, require_plugin
from dsh_pm.sources.resolver import Candidate, Resolver, load_errors
from dsh_pm.sources.spec import Git, aliased
from dsh_pm.system import process


def update(
    profile: Profile,
    names: Sequence[str],
    resolver: Resolver,
    consent: Consent,
    latest: bool,
    accept_risk: bool = False,
) -> Profile:
    profile.require_rows()
    named = {plugin.name: plugin for plugin in map(partial(require_plugin, profile), names)}
    chosen = list(named.values()) or [plugin for plugin in plugins(profile).values() if plugin.spec]
    found = outdated.look_up(profile, chosen, resolver, latest) if chosen else []
    failures = [status.failure for status in found if status.failure]
    if failures and (named or not any(status.newest for status in found)):
        raise Refusal(*failures)
    profile = profile.noting(*(failure.as_warning() for failure in failures))
    moving = [status for status in found if status.target]
    candidates = resolver.resolve(profile, [status.target for status in moving if status.target], not accept_risk)
    fresh = []
    for status, candidate in zip(moving, candidates, strict=True):
        if not (
            obstacle := _load_obstacle(profile, status, candidate, bool(named), accept_risk)
            or _obstacle(profile, status, candidate)
        ):
            fresh.append(candidate if isinstance(status.target, Git) else _in_range(profile, candidate, status))
        elif obstacle.is_error and named:
            raise Refusal(obstacle)
        else:
            profile = profile.noting(obstacle.as_warning() if obstacle.is_error else obstacle)
    held_back = [status for status in found if status.is_held_back or (named and not status.newest)]
    profile = profile.noting(*(codes.HELD_BACK(name=status.name, reason=status.reason) for status in held_back))
    return move(profile.noting(*_links(moving, fresh)), fresh, consent, accept_risk)


def move(before: Profile, candidates: Sequence[Candidate], consent: Consent, accept_risk: bool = False) -> Profile:
    """Put other versions in the place of installed plugins. Their rows and presets follow."""
    profile = install.put(before, candidates, consent)
    for name in (candidate.package.name for candidate in candidates):
        profile = _follow_kind(install.accept_risk(profile, name) if accept_risk else profile, plugins(before)[name])
        profile = preset_add.add_from_package(profile, name, preset_add.IfPresent.FOLLOW)
        profile = profile.noting(*_changed_defaults(before, profile, name))
    return profile


def _links(statuses: Sequence[UpdateStatus], taken: Sequence[Candidate]) -> list[Finding]:
    versions = {candidate.package.name: candidate.package.version for candidate in taken}
    moved = [status for status in statuses if status.name in versions]
    links = process.side_by_side(lambda status: status.link_to(versions[status.name]), moved)
    return [
        version_codes.WHAT_CHANGED(plugin=status.name, url=url) for status, url in zip(moved, links, strict=True) if url
    ]


def _load_obstacle(
    profile: Profile, status: UpdateStatus, candidate: Candidate, is_named: bool, accept_risk: bool
) -> Finding | None:
    """One plugin whose update does not load must not stop the others. For a named one, the rules refuse."""
    fault = candidate.passed_fault if candidate.package.version == status.installed else None
    if not (fault or is_named or accept_risk):
        fault = next(iter(load_errors(profile, candidate)), None)
    return fault and version_codes.UPDATE_DOES_NOT_LOAD(
        plugin=status.name, host=profile.host, cause=fault.message, at=fault.at
    )


def _obstacle(profile: Profile, status: UpdateStatus, candidate: Candidate) -> Finding | None:
    """Why the plugin stays as it is after all."""
    if candidate.package.name != status.name:
        return install.renamed(status.name, candidate)
    if isinstance(status.target, Git) or candidate.package.version != status.installed:
        return None
    is_overridden = status.name in map(package_of, workspace.settings(profile).table("overrides"))
    return (codes.OVERRIDDEN if is_overridden else codes.NEWER_TOO_NEW)(name=status.name)


def _in_range(profile: Profile, candidate: Candidate, status: UpdateStatus) -> Candidate:
    version = candidate.package.version or ""
    old_spec = profile.manifest.specs[status.name]
    others = [other for other in status.versions if other != version]
    if alias := aliased(status.name, old_spec):
        return replace(candidate, spec=f"npm:{alias.name}@{_range_of_only(version, alias.wanted or '', others)}")
    spec = ranges.moved_to(old_spec, version)
    is_pinned = any(ranges.satisfies(other, spec) for other in others)
    install = replace(candidate.install, is_pinned=is_pinned)
    return replace(candidate, spec=spec, install=install, origin=profile.origin(status.name))


def _range_of_only(version: str, old_range: str, others: list[str]) -> str:
    """A range from which pnpm can pick only this version. An alias needs one, since a pin would drop its real name."""
    for wanted in (ranges.moved_to(old_range, version), f"^{version}", f"~{version}"):
        if not any(ranges.satisfies(other, wanted) for other in others):
            return wanted
    return version


def _follow_kind(profile: Profile, old: Plugin) -> Profile:
    """A new version may have turned from a plain plugin into a bundle, or back."""
    package = profile.packages.get(old.name)
    if not package or package.is_bundle == old.is_bundle:
        return profile
    profile = activate.ensure_loaded(profile, [old.name])
    return profile if toggle.is_running(old) else toggle.disable(profile, old.name)


def _changed_defaults(before: Profile, after: Profile, name: str) -> Iterator[Finding]:
    for row in plugins(after)[name].rows:
        old_row, setters = before.tree.row(row.id or ""), row.setters("config")
        if not old_row or not setters or not setters[-1].layer.is_users or row.origin.layer.is_users:
            continue
        old, new = (mapping(each.origin.fields.get("config")) for each in (old_row, row))
        for key, mine in mapping(setters[-1].fields["config"]).items():
            if key in old and not same(old[key], new.get(key, MISSING)) and not same(mine, new.get(key, MISSING)):
                code = codes.OLD_DEFAULT_KEPT if same(mine, old[key]) else codes.DEFAULT_CHANGED
                yield code(key=key, row=row.id, at=setters[-1].place("config", key), plugin=name)

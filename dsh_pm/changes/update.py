"""Which newer versions of the plugins there are, and moving to them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dsh_pm.changes import activate, add_presets, install
from dsh_pm.changes.builds import Consent
from dsh_pm.diagnostics import plugin_codes
from dsh_pm.diagnostics.finding import INFO, WARNING, Diagnostic, Finding, Refusal
from dsh_pm.diagnostics.plugin_codes import HELD_BACK
from dsh_pm.formats import ranges
from dsh_pm.formats.values import MISSING, mapping, same
from dsh_pm.language import _, plural
from dsh_pm.pnpm.settings import package_of
from dsh_pm.profile import workspace
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import Plugin, plugins, require_plugin
from dsh_pm.sources import registry
from dsh_pm.sources.resolver import Candidate, Resolver, load_errors
from dsh_pm.sources.spec import Git, Npm, aliased, is_commit
from dsh_pm.system import context, process

UPDATE_DOES_NOT_LOAD = plugin_codes.HELD_BACK.variant(
    "{plugin} stays as it is, since its update does not load on {host}: {cause}",
    "To take it anyway, run 'dshpm update {plugin} --accept-risk'.",
    WARNING,
)
WHAT_CHANGED = Diagnostic(
    "what-changed",
    INFO,
    message="what changed in {plugin}: {url}",
    hint="",
    explanation="The page shows the commits between the installed version and the new one. If the package does not "
    "record its commits, it shows those between the days of the two releases, or only the repository.",
)
NEWER_TOO_NEW = HELD_BACK.variant("{name}: the newer versions are younger than pnpm's minimumReleaseAge")
OVERRIDDEN = HELD_BACK.variant("{name}: 'overrides' in pnpm-workspace.yaml decides its version")
DEFAULT_CHANGED = Diagnostic(
    "default-changed",
    WARNING,
    message="{plugin} changed its default for {key}, and your override of row '{row}' sets its own value",
    hint="'dshpm config unset {row} {key}' takes the new default.",
    explanation="The new version has another default for a key that you override. Unset the key to use the new one.",
)
OLD_DEFAULT_KEPT = DEFAULT_CHANGED.variant(
    "{plugin} changed its default for {key}, and your override of row '{row}' repeats the old one", DEFAULT_CHANGED.hint
)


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
    found = look_up(profile, chosen, resolver, latest) if chosen else []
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
    profile = profile.noting(*(plugin_codes.HELD_BACK(name=status.name, reason=status.reason) for status in held_back))
    return move(profile.noting(*_links(moving, fresh)), fresh, consent, accept_risk)


def move(before: Profile, candidates: Sequence[Candidate], consent: Consent, accept_risk: bool = False) -> Profile:
    """Put other versions in the place of installed plugins. Their rows and presets follow."""
    profile = install.put(before, candidates, consent)
    for name in (candidate.package.name for candidate in candidates):
        profile = _follow_kind(install.accept_risk(profile, name) if accept_risk else profile, plugins(before)[name])
        profile = add_presets.add_from_package(profile, name, add_presets.IfPresent.FOLLOW)
        profile = profile.noting(*_changed_defaults(before, profile, name))
    return profile


def _links(statuses: Sequence[UpdateStatus], taken: Sequence[Candidate]) -> list[Finding]:
    versions = {candidate.package.name: candidate.package.version for candidate in taken}
    moved = [status for status in statuses if status.name in versions]
    links = process.side_by_side(lambda status: status.link_to(versions[status.name]), moved)
    return [WHAT_CHANGED(plugin=status.name, url=url) for status, url in zip(moved, links, strict=True) if url]


def _load_obstacle(
    profile: Profile, status: UpdateStatus, candidate: Candidate, is_named: bool, accept_risk: bool
) -> Finding | None:
    """One plugin whose update does not load must not stop the others. For a named one, the rules refuse."""
    fault = candidate.passed_fault if candidate.package.version == status.installed else None
    if not (fault or is_named or accept_risk):
        fault = next(iter(load_errors(profile, candidate)), None)
    return fault and UPDATE_DOES_NOT_LOAD(plugin=status.name, host=profile.host, cause=fault.message, at=fault.at)


def _obstacle(profile: Profile, status: UpdateStatus, candidate: Candidate) -> Finding | None:
    """Why the plugin stays as it is after all."""
    if candidate.package.name != status.name:
        return install.renamed(status.name, candidate)
    if isinstance(status.target, Git) or candidate.package.version != status.installed:
        return None
    is_overridden = status.name in map(package_of, workspace.settings(profile).table("overrides"))
    return (OVERRIDDEN if is_overridden else NEWER_TOO_NEW)(name=status.name)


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
    return profile if activate.is_running(old) else activate.disable(profile, old.name)


def _changed_defaults(before: Profile, after: Profile, name: str) -> Iterator[Finding]:
    for row in plugins(after)[name].rows:
        old_row, setters = before.tree.row(row.id or ""), row.setters("config")
        if not old_row or not setters or not setters[-1].layer.is_users or row.origin.layer.is_users:
            continue
        old, new = (mapping(each.origin.fields.get("config")) for each in (old_row, row))
        for key, mine in mapping(setters[-1].fields["config"]).items():
            if key in old and not same(old[key], new.get(key, MISSING)) and not same(mine, new.get(key, MISSING)):
                code = OLD_DEFAULT_KEPT if same(mine, old[key]) else DEFAULT_CHANGED
                yield code(key=key, row=row.id, at=setters[-1].place("config", key), plugin=name)


@dataclass(frozen=True)
class UpdateStatus:
    """The versions that a plugin could move to."""

    name: str
    installed: str | None
    compatible: str | None = None
    newest: str | None = None
    reason: str = ""
    target: Npm | Git | None = None
    """Where `update` would go."""
    is_held_back: bool = False
    """It would stop short of the newest."""
    failure: Finding | None = None
    versions: tuple[str, ...] = ()
    """All that the registry has."""
    releases: registry.Releases | None = None
    comparison: str | None = None
    """For a git source, the page that compares the installed commit or tag with the newest."""

    def link_to(self, version: str | None) -> str | None:
        """The page that shows what changed. It may ask the registry."""
        return registry.between_versions(self.releases, self.installed, version) if self.releases else self.comparison


def look_up(profile: Profile, chosen: Sequence[Plugin], resolver: Resolver, latest: bool = False) -> list[UpdateStatus]:
    folder = resolver.project(profile)
    step = plural("Looking up {count} plugin", "Looking up {count} plugins", len(chosen))
    with context.step(step.format(count=len(chosen))):
        return process.side_by_side(partial(_check_update, profile, folder, latest), chosen)


def _check_update(profile: Profile, folder: Path, latest: bool, plugin: Plugin) -> UpdateStatus:
    try:
        match aliased(plugin.name, plugin.spec or "") or install.recorded_source(profile, plugin.name):
            case Npm() as source:
                return _from_npm(profile, plugin, source, folder, latest)
            case Git() as source:
                return _from_git(profile, plugin, source, folder, latest)
            case None if plugin.spec:
                reason = _(
                    "not checked, as only pnpm can follow '{spec}'; run: dsh plugin --profile {profile} update {name}"
                )
                reason = reason.format(spec=plugin.spec, profile=profile.layout.name, name=plugin.name)
                return UpdateStatus(plugin.name, plugin.version, reason=reason, is_held_back=True)
    except Refusal as refusal:
        return UpdateStatus(plugin.name, plugin.version, reason=_("the look-up failed"), failure=refusal.findings[0])
    return UpdateStatus(plugin.name, plugin.version, reason=_("it has no registry or repository to ask"))


def _from_npm(profile: Profile, plugin: Plugin, source: Npm, folder: Path, latest: bool) -> UpdateStatus:
    host = profile.host
    installed = plugin.version or "0.0.0"
    releases = registry.Releases.of(source.name, folder, plugin.version)
    origin = source if source.alias else install.origin_source(profile, plugin.name)
    followed = releases.tagged(origin.wanted or "") if isinstance(origin, Npm) else None
    newest = followed or releases.default_version(host.version) or installed

    floor = ranges.parse_version(installed) or ranges.Version((0, 0, 0), True, ())
    is_unfit = bool(plugin.package and profile.excludes_host(plugin.package))
    versions = [text for text in releases.up_to(newest) if is_unfit or (ranges.parse_version(text) or floor) >= floor]
    compatible = releases.first_compatible(host.version, versions, keep=installed)
    wanted = source.wanted if source.wanted and ranges.is_range(source.wanted) and not latest else None
    allowed = [text for text in versions if not wanted or ranges.satisfies(text, wanted)]
    best = compatible
    if compatible and compatible not in allowed:
        best = releases.first_compatible(host.version, allowed, keep=installed)

    reasons = []
    if versions and (words := releases.manifest(newest).get("deprecated")):
        reasons.append(_("{version} is deprecated: {reason}").format(version=newest, reason=words))
    elif versions and compatible != newest:
        reasons.append(_("{version} excludes {host}").format(version=newest, host=host))
    if best != compatible:
        reasons.append(_("{version} is outside {range}; --latest takes it").format(version=compatible, range=wanted))

    target = None
    if best and best != plugin.version:
        if source.alias:
            # pnpm would keep the locked version of an alias if that were among the choices.
            allowed = [version for version in allowed if version != installed]
        target = Npm(source.name, registry.as_choice(allowed, best), alias=source.alias)
    reason = "; ".join([_("update takes {version}").format(version=best), *reasons] if target else reasons)
    return UpdateStatus(
        plugin.name,
        plugin.version,
        compatible,
        newest,
        reason,
        target,
        bool(reasons),
        None,
        tuple(releases.up_to("", ">=0.0.0")),
        releases,
    )


def _from_git(profile: Profile, plugin: Plugin, source: Git, folder: Path, latest: bool) -> UpdateStatus:
    from dsh_pm.sources import git

    origin, installed = (
        install.origin_source(profile, plugin.name),
        install.installed_commit(profile, plugin.name) or "",
    )
    ref = origin.ref if isinstance(origin, Git) else source.ref
    is_pinned = bool(ref and len(ref) >= 7 and installed.startswith(ref.lower())) or is_commit(ref)
    followed = replace(source, ref=None if is_pinned else ref)
    found = git.locate(followed, folder)
    newest, where = found.commit, followed.ref or _("the default branch")
    if not found.is_branch and (tag := _later_tag(where, found.tags)):
        reason = _("pinned to a tag; --latest takes {tag}").format(tag=tag)
        target = replace(source, ref=tag) if latest else None
        link = registry.between_refs(source.url, where, tag)
        return UpdateStatus(plugin.name, where, None, tag, reason, target, is_held_back=not latest, comparison=link)
    if newest == installed:
        return UpdateStatus(plugin.name, installed[:7], newest[:7], newest[:7])
    link = registry.between_refs(source.url, installed, newest)
    if is_pinned and not latest:
        reason = _("pinned to a commit; --latest follows {ref}").format(ref=where)
        return UpdateStatus(plugin.name, installed[:7], None, newest[:7], reason, is_held_back=True, comparison=link)
    reason = _("{ref} has moved; update checks if it fits").format(ref=where)
    return UpdateStatus(plugin.name, installed[:7], None, newest[:7], reason, followed, comparison=link)


def _later_tag(tag: str, tags: Sequence[str]) -> str | None:
    """The newest release among the tags that are spelt like this one, as v1.2.0 or my-plugin@1.2.0."""
    prefix = re.split(r"\d+\.\d+\.\d+", tag)[0]
    own = ranges.parse_version(tag.removeprefix(prefix))
    versions = {each: ranges.parse_version(each.removeprefix(prefix)) for each in tags if each.startswith(prefix)}
    later = {each: v for each, v in versions.items() if own and v and v > own and (v.is_release or not own.is_release)}
    return max(later, key=later.__getitem__, default=None)

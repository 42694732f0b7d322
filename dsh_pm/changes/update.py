"""Looking up the newer versions of the plugins, and moving to them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from dsh_pm.changes import activate, add_presets, install
from dsh_pm.changes.builds import Consent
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

UPDATE_DOES_NOT_LOAD = HELD_BACK.variant(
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
    profile: Profile, names: Sequence[str], resolver: Resolver, consent: Consent, latest: bool, accept_risk: bool
) -> Profile:
    """Update the named plugins, or all. Without names, one plugin that cannot move does not stop the others."""
    profile.require_rows()
    chosen = [plugin for plugin in plugins(profile).values() if plugin.spec]
    if names:
        chosen = list(dict.fromkeys(require_plugin(profile, name) for name in names))
    statuses = look_up(profile, chosen, resolver, latest) if chosen else []
    failures = [status.failure for status in statuses if status.failure]
    if failures and (names or not any(status.newest for status in statuses)):
        raise Refusal(*failures)
    notes = [failure.as_warning() for failure in failures]

    moving = [status for status in statuses if status.target]
    candidates = resolver.resolve(profile, [status.target for status in moving if status.target], not accept_risk)
    taken = []
    for status, candidate in zip(moving, candidates, strict=True):
        # For a named plugin that does not load, the rules refuse.
        obstacle = _find_obstacle(profile, status, candidate, check_loading=not names and not accept_risk)
        if obstacle and obstacle.is_error and names:
            raise Refusal(obstacle)
        if obstacle:
            notes.append(obstacle.as_warning() if obstacle.is_error else obstacle)
        elif status.releases:
            taken.append(_keep_range_style(profile, candidate, status.releases))
        else:
            taken.append(candidate)
    for status in statuses:
        if status.is_held_back or (names and not status.newest):
            notes.append(HELD_BACK(name=status.name, reason=status.reason))
    notes += _link_to_changes(moving, taken)
    return move(profile.noting(*notes), taken, consent, accept_risk)


def move(before: Profile, candidates: Sequence[Candidate], consent: Consent, accept_risk: bool = False) -> Profile:
    """Put other versions in the place of installed plugins. Their rows and presets follow."""
    profile = install.put(before, candidates, consent)
    for candidate in candidates:
        name = candidate.package.name
        if accept_risk:
            profile = install.accept_risk(profile, name)
        profile = _follow_kind(profile, plugins(before)[name])
        profile = add_presets.add_from_package(profile, name, add_presets.IfPresent.FOLLOW)
        profile = profile.noting(*_changed_defaults(before, profile, name))
    return profile


def _link_to_changes(statuses: Sequence[UpdateStatus], taken: Sequence[Candidate]) -> Iterator[Finding]:
    by_name = {status.name: status for status in statuses}
    links = process.side_by_side(lambda new: by_name[new.package.name].link_to(new.package.version), taken)
    for candidate, url in zip(taken, links, strict=True):
        if url:
            yield WHAT_CHANGED(plugin=candidate.package.name, url=url)


def _find_obstacle(profile: Profile, status: UpdateStatus, candidate: Candidate, check_loading: bool) -> Finding | None:
    """Return why the plugin stays as it is after all."""
    is_same_version = candidate.package.version == status.installed
    faults = []
    if is_same_version and candidate.passed_fault:
        faults = [candidate.passed_fault]
    elif check_loading:
        faults = load_errors(profile, candidate)
    if faults:
        return UPDATE_DOES_NOT_LOAD(plugin=status.name, host=profile.host, cause=faults[0].message, at=faults[0].at)
    if candidate.package.name != status.name:
        return install.renamed(status.name, candidate)
    if isinstance(status.target, Git) or not is_same_version:
        return None
    if status.name in map(package_of, workspace.settings(profile).table("overrides")):
        return OVERRIDDEN(name=status.name)
    return NEWER_TOO_NEW(name=status.name)


def _keep_range_style(profile: Profile, candidate: Candidate, releases: registry.Releases) -> Candidate:
    name = candidate.package.name
    version = candidate.package.version or ""
    old_spec = profile.manifest.specs[name]
    others = set(releases.up_to("", ">=0.0.0")) - {version}
    alias = aliased(name, old_spec)
    if alias:
        return replace(candidate, spec=f"npm:{alias.name}@{_range_of_only(version, alias.wanted or '', others)}")
    spec = ranges.moved_to(old_spec, version)
    is_pinned = any(ranges.satisfies(other, spec) for other in others)
    install = replace(candidate.install, is_pinned=is_pinned)
    return replace(candidate, spec=spec, install=install, origin=profile.origin(name))


def _range_of_only(version: str, old_range: str, others: set[str]) -> str:
    """Return a range in which pnpm can pick only this version. An alias needs one: a pin would drop its real name."""
    for wanted in (ranges.moved_to(old_range, version), f"^{version}", f"~{version}"):
        if not any(ranges.satisfies(other, wanted) for other in others):
            return wanted
    return version


def _follow_kind(profile: Profile, old: Plugin) -> Profile:
    """Load a new version that has turned from a plain plugin into a bundle, or back, in its new way."""
    package = profile.packages.get(old.name)
    if not package or package.is_bundle == old.is_bundle:
        return profile
    profile = activate.ensure_loaded(profile, [old.name])
    if not activate.is_running(old):
        profile = activate.disable(profile, old.name)
    return profile


def _changed_defaults(before: Profile, after: Profile, name: str) -> Iterator[Finding]:
    for row in plugins(after)[name].rows:
        old_row = before.tree.row(row.id or "")
        setters = row.setters("config")
        if not old_row or not setters or not setters[-1].layer.is_users or row.origin.layer.is_users:
            continue
        old_defaults = mapping(old_row.origin.fields.get("config"))
        new_defaults = mapping(row.origin.fields.get("config"))
        for key, value in mapping(setters[-1].fields["config"]).items():
            new_default = new_defaults.get(key, MISSING)
            if key not in old_defaults or same(old_defaults[key], new_default) or same(value, new_default):
                continue
            diagnostic = OLD_DEFAULT_KEPT if same(value, old_defaults[key]) else DEFAULT_CHANGED
            yield diagnostic(key=key, row=row.id, at=setters[-1].place("config", key), plugin=name)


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
    """Whether it would stop short of the newest."""
    failure: Finding | None = None
    releases: registry.Releases | None = None
    comparison: str | None = None
    """For a git source, the page that compares the installed commit or tag with the newest."""

    def link_to(self, version: str | None) -> str | None:
        """Return the page that shows what changed. This may ask the registry."""
        if self.releases:
            return registry.between_versions(self.releases, self.installed, version)
        return self.comparison


def look_up(profile: Profile, chosen: Sequence[Plugin], resolver: Resolver, latest: bool = False) -> list[UpdateStatus]:
    folder = resolver.project(profile)
    step = plural("Looking up {count} plugin", "Looking up {count} plugins", len(chosen))
    with context.step(step.format(count=len(chosen))):
        return process.side_by_side(partial(_look_up_plugin, profile, folder, latest), chosen)


def _look_up_plugin(profile: Profile, folder: Path, latest: bool, plugin: Plugin) -> UpdateStatus:
    try:
        match aliased(plugin.name, plugin.spec or "") or install.recorded_source(profile, plugin.name):
            case Npm() as source:
                return _look_up_npm(profile, plugin, source, folder, latest)
            case Git() as source:
                return _look_up_git(profile, plugin, source, folder, latest)
            case None if plugin.spec:
                reason = _(
                    "not checked, as only pnpm can follow '{spec}'; run: dsh plugin --profile {profile} update {name}"
                )
                reason = reason.format(spec=plugin.spec, profile=profile.layout.name, name=plugin.name)
                return UpdateStatus(plugin.name, plugin.version, reason=reason, is_held_back=True)
    except Refusal as refusal:
        return UpdateStatus(plugin.name, plugin.version, reason=_("the look-up failed"), failure=refusal.findings[0])
    return UpdateStatus(plugin.name, plugin.version, reason=_("it has no registry or repository to ask"))


def _look_up_npm(profile: Profile, plugin: Plugin, source: Npm, folder: Path, latest: bool) -> UpdateStatus:
    host = profile.host
    installed = plugin.version or "0.0.0"
    releases = registry.Releases.of(source.name, folder, plugin.version)
    origin = source if source.alias else install.origin_source(profile, plugin.name)
    followed = releases.tagged(origin.wanted or "") if isinstance(origin, Npm) else None
    newest = followed or releases.default_version(host.version) or installed

    versions = list(releases.up_to(newest))
    # Only a plugin that excludes this DSH may move to an older version.
    if not (plugin.package and profile.excludes_host(plugin.package)):
        versions = [version for version in versions if registry.rank(version) >= registry.rank(installed)]
    compatible = releases.first_compatible(host.version, versions, keep=installed)
    allowed = versions
    if source.wanted and ranges.is_range(source.wanted) and not latest:
        allowed = [version for version in versions if ranges.satisfies(version, source.wanted)]
    best = compatible
    if compatible and compatible not in allowed:
        best = releases.first_compatible(host.version, allowed, keep=installed)

    reasons = []
    if versions:
        deprecation = releases.manifest(newest).get("deprecated")
        if deprecation:
            reasons.append(_("{version} is deprecated: {reason}").format(version=newest, reason=deprecation))
        elif compatible != newest:
            reasons.append(_("{version} excludes {host}").format(version=newest, host=host))
    if best != compatible:
        reason = _("{version} is outside {range}; --latest takes it")
        reasons.append(reason.format(version=compatible, range=source.wanted))
    is_held_back = bool(reasons)

    target = None
    if best and best != plugin.version:
        if source.alias:
            # pnpm would keep the locked version of an alias if that were among the choices.
            allowed = [version for version in allowed if version != installed]
        target = Npm(source.name, registry.as_choice(allowed, best), alias=source.alias)
        reasons.insert(0, _("update takes {version}").format(version=best))
    reason = "; ".join(reasons)
    return UpdateStatus(
        plugin.name, plugin.version, compatible, newest, reason, target, is_held_back, releases=releases
    )


def _look_up_git(profile: Profile, plugin: Plugin, source: Git, folder: Path, latest: bool) -> UpdateStatus:
    from dsh_pm.sources import git

    origin = install.origin_source(profile, plugin.name)
    installed = install.installed_commit(profile, plugin.name) or ""
    ref = origin.ref if isinstance(origin, Git) else source.ref
    is_pinned = bool(ref and len(ref) >= 7 and installed.startswith(ref.lower())) or is_commit(ref)
    followed = replace(source, ref=None if is_pinned else ref)
    located = git.locate(followed, folder)
    newest = located.commit
    where = followed.ref or _("the default branch")
    tag = _later_tag(where, located.tags)
    if tag and not located.is_branch:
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
    """Return the newest release among the tags that are spelt like this one, as v1.2.0 or my-plugin@1.2.0."""
    prefix = re.split(r"\d+\.\d+\.\d+", tag)[0]
    own = ranges.parse_version(tag.removeprefix(prefix))
    if not own:
        return None
    newest = own
    newest_tag = None
    for other in tags:
        version = ranges.parse_version(other.removeprefix(prefix))
        if other.startswith(prefix) and version and version > newest and (version.is_release or not own.is_release):
            newest = version
            newest_tag = other
    return newest_tag

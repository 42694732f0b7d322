"""Which newer versions of the installed plugins there are."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from dsh_pm.dataclasses import dataclass, replace
from dsh_pm.diagnostics.finding import Finding, Refusal
from dsh_pm.edits import install
from dsh_pm.formats import ranges
from dsh_pm.language import _, plural
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import Plugin
from dsh_pm.sources import changes, git, registry
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Git, Npm, aliased, is_commit
from dsh_pm.system import process, progress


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
        return changes.between_versions(self.releases, self.installed, version) if self.releases else self.comparison


def look_up(profile: Profile, chosen: Sequence[Plugin], resolver: Resolver, latest: bool = False) -> list[UpdateStatus]:
    folder = resolver.project(profile)
    step = plural("Looking up {count} plugin", "Looking up {count} plugins", len(chosen))
    with progress.step(step.format(count=len(chosen))):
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
        link = changes.between_refs(source.url, where, tag)
        return UpdateStatus(plugin.name, where, None, tag, reason, target, is_held_back=not latest, comparison=link)
    if newest == installed:
        return UpdateStatus(plugin.name, installed[:7], newest[:7], newest[:7])
    link = changes.between_refs(source.url, installed, newest)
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

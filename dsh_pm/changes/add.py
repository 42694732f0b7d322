"""Adding plugins: installing them, and switching them on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dsh_pm.changes import activate, add_presets, config, install, plan
from dsh_pm.changes.builds import Consent
from dsh_pm.checks import rules
from dsh_pm.diagnostics import general, plugin_codes
from dsh_pm.diagnostics.finding import Refusal, Severity
from dsh_pm.formats.values import KeyPath, Value
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import Plugin, plugins
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Source

CONFIG_NEEDS_ONE_PLUGIN = general.BAD_KEY.variant(
    "--config needs exactly one plugin", "Add the plugins, then run 'dshpm config set'."
)
ALREADY_INSTALLED = general.UNCHANGED.variant(
    "{package} is already installed ({spec})", "'dshpm update {plugin}' looks for a newer one; --force reinstalls it."
)


@dataclass(frozen=True)
class AddOptions:
    consent: Consent = field(default_factory=Consent)
    force: bool = False
    accept_risk: bool = False
    config: Sequence[tuple[KeyPath, Value]] = ()


def _add(
    profile: Profile, sources: Sequence[Source], resolver: Resolver, options: AddOptions
) -> tuple[Profile, list[str]]:
    """Return the profile with the plugins, and the names of those that were installed already and stay as they are."""
    start = profile
    profile.require_readable()
    profile, names = install.ensure(profile, sources, resolver, options.consent, options.force, options.accept_risk)
    names = list(dict.fromkeys(names))
    old_plugins = plugins(start.require_rows())
    if options.config and len(names) > 1:
        raise CONFIG_NEEDS_ONE_PLUGIN.refusal()
    if options.accept_risk:
        for name in names:
            profile = install.accept_risk(profile, name)
    profile = activate.ensure_loaded(profile, names)
    already_installed = []
    for name in names:
        old = old_plugins.get(name)
        profile = _switch_on(profile, name, old, options.force)
        if old and old.package and name not in profile.installs:
            already_installed.append(name)
            profile = profile.noting(ALREADY_INSTALLED(package=old.package, spec=old.spec, plugin=name))
    for key, value in options.config:
        profile = config.set_key(profile, names[0], key, value)
    return profile, already_installed


def plan_add(profile: Profile, sources: Sequence[Source], resolver: Resolver, options: AddOptions) -> plan.Plan:
    """Plan an `add`. It is the only command that can accept a second copy of one of DSH's packages."""
    after, already_installed = _add(profile, sources, resolver, options)
    tolerated = []
    if options.accept_risk:
        for finding in rules.check(after):
            if finding.is_error and plugin_codes.HOST_COPY.matches(finding):
                tolerated.append(finding.key)
                after = after.noting(replace(finding, severity=Severity.WARNING, hint=""))
    try:
        return replace(plan.make(profile, after, tolerated=tolerated), already_installed=tuple(already_installed))
    except Refusal as refusal:
        errors = []
        for error in refusal.findings:
            errors.append(plan.offering_override(error) if plugin_codes.HOST_COPY.matches(error) else error)
        raise Refusal(*errors) from None


def _switch_on(profile: Profile, name: str, old: Plugin | None, force: bool) -> Profile:
    if old and old.spec and name in plugins(profile) and not activate.is_running(plugins(profile)[name]):
        profile = activate.enable(profile, name)
    is_replaced = old is not None and name in profile.installs
    if force:
        if_present = add_presets.IfPresent.FORCE
    elif is_replaced:
        if_present = add_presets.IfPresent.FOLLOW
    else:
        if_present = add_presets.IfPresent.KEEP
    return add_presets.add_from_package(profile, name, if_present)

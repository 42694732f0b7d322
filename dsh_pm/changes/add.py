"""Adding plugins: installing them, and switching them on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dsh_pm.changes import activate, add_presets, config, install, plan
from dsh_pm.changes.builds import Consent
from dsh_pm.diagnostics import general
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


def plan_add(start: Profile, sources: Sequence[Source], resolver: Resolver, options: AddOptions) -> plan.Plan:
    start.require_readable()
    profile, names = install.ensure(start, sources, resolver, options.consent, options.force, options.accept_risk)
    names = list(dict.fromkeys(names))
    old_plugins = plugins(start.require_rows())
    if options.config and len(names) > 1:
        raise CONFIG_NEEDS_ONE_PLUGIN.refusal()
    on_trial = []
    if options.accept_risk:
        for name in names:
            profile = install.accept_risk(profile, name)
    else:
        on_trial = _ask_to_try(profile, names, options.consent)
        for name in on_trial:
            profile = install.accept_range(profile, name)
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
    return replace(plan.make(start, profile), already_installed=tuple(already_installed), must_start=bool(on_trial))


def _ask_to_try(profile: Profile, names: Sequence[str], consent: Consent) -> list[str]:
    """Return the plugins that only their range keeps out, if the user wants to try them all the same."""
    if not consent.ask_to_try:
        return []
    excluded = {}
    for name in names:
        package = profile.packages.get(name)
        if not package or not profile.is_refused_by_host(package):
            continue
        if profile.packages.is_pending(name) or not install.does_not_load(profile, package):
            excluded[name] = str(package)
    if excluded and consent.ask_to_try(tuple(excluded.values())):
        return list(excluded)
    return []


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

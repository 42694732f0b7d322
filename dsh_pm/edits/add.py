"""add: install, and switch on."""

from __future__ import annotations

from collections.abc import Sequence

from dsh_pm import rules
from dsh_pm.dataclasses import dataclass, replace
from dsh_pm.diagnostics import packages as codes
from dsh_pm.diagnostics.finding import Refusal, Severity
from dsh_pm.edits import activate, config, install, toggle
from dsh_pm.edits.builds import Consent
from dsh_pm.formats.values import KeyPath, Value
from dsh_pm.planning import plan, risks
from dsh_pm.presets import add as preset_add
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import Plugin, plugins
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Source


@dataclass(frozen=True)
class AddOptions:
    consent: Consent = Consent()
    force: bool = False
    accept_risk: bool = False
    config: Sequence[tuple[KeyPath, Value]] = ()


def add(profile: Profile, sources: Sequence[Source], resolver: Resolver, options: AddOptions) -> Profile:
    start = profile
    profile.require_readable()
    profile, names = install.ensure(profile, sources, resolver, options.consent, options.force, options.accept_risk)
    names, before = list(dict.fromkeys(names)), plugins(start.require_rows())
    if options.config and len(names) > 1:
        raise codes.CONFIG_NEEDS_ONE_PLUGIN.refusal()
    for name in names if options.accept_risk else ():
        profile = install.accept_risk(profile, name)
    profile = activate.ensure_loaded(profile, names)
    for name in names:
        profile = _switch_on(profile, name, before.get(name), options.force)
    for key, value in options.config:
        profile = config.set_key(profile, names[0], key, value)
    return profile


def plan_add(profile: Profile, sources: Sequence[Source], resolver: Resolver, options: AddOptions) -> plan.Plan:
    after = add(profile, sources, resolver, options)
    found = rules.check(after) if options.accept_risk else ()
    accepted = [each for each in found if each.is_error and codes.HOST_COPY.matches(each)]
    after = after.noting(*(replace(each, severity=Severity.WARNING, hint="") for each in accepted))
    try:
        return plan.make(profile, after, tolerated=[each.key for each in accepted])
    except Refusal as refusal:
        # Only `add` can accept a second copy of one of DSH's packages.
        errors = [
            risks.offering_override(error) if codes.HOST_COPY.matches(error) else error for error in refusal.findings
        ]
        raise Refusal(*errors) from None


def _switch_on(profile: Profile, name: str, old: Plugin | None, force: bool) -> Profile:
    if old and old.spec and name in plugins(profile) and not toggle.is_running(plugins(profile)[name]):
        profile = toggle.enable(profile, name)
    is_replaced = old is not None and name in profile.installs
    if_present = preset_add.IfPresent.FOLLOW if is_replaced else preset_add.IfPresent.KEEP
    profile = preset_add.add_from_package(profile, name, preset_add.IfPresent.FORCE if force else if_present)
    if old and old.package and not is_replaced:
        profile = profile.noting(codes.ALREADY_INSTALLED(package=old.package, spec=old.spec, plugin=name))
    return profile

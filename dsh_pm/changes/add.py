"""add: install, and switch on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from dsh_pm.changes import install
from dsh_pm.changes.builds import Consent
from dsh_pm.findings import Note, refuse
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import plugins
from dsh_pm.sources.resolver import Resolver
from dsh_pm.sources.spec import Source
from dsh_pm.text.values import KeyPath, Value


@dataclass(frozen=True, eq=False)
class Choices:
    consent: Consent = field(default_factory=Consent)
    force: bool = False
    accept_risk: bool = False
    config: Sequence[tuple[KeyPath, Value]] = ()


def add(profile: Profile, sources: Sequence[Source], resolver: Resolver, choices: Choices) -> Profile:
    start = profile
    profile.require_readable()
    profile, names = install.ensure(profile, sources, resolver, choices.consent, choices.force, choices.accept_risk)
    # Imported here so that pnpm starts sooner; they load while it fills the stage.
    from dsh_pm.changes import preset_add, toggle, wiring
    from dsh_pm.changes.preset_add import IfPresent

    names, before = list(dict.fromkeys(names)), plugins(start.require_rows())
    if choices.config and len(names) > 1:
        raise refuse("bad-key", "--config needs exactly one plugin", "Add the plugins, then run 'dshpm config set'.")
    for name in names if choices.accept_risk else ():
        profile = install.accept_risk(profile, name)
    profile = wiring.wire(profile, names)
    for name in names:
        if (
            name in before
            and before[name].spec
            and name in plugins(profile)
            and not toggle.is_running(plugins(profile)[name])
        ):
            profile = toggle.enable(profile, name)
        is_replaced = name in before and name in profile.installs
        if_present = IfPresent.FORCE if choices.force else IfPresent.FOLLOW if is_replaced else IfPresent.KEEP
        profile = preset_add.add_from_package(profile, name, if_present)
        if name in before and name not in profile.installs and (package := before[name].package):
            hint = f"'dshpm update {name}' looks for a newer one; --force reinstalls it."
            message = f"{package} is already installed ({before[name].spec})"
            profile = profile.noting(Note("unchanged", message, hint, plugin=name))
    for key, value in choices.config:
        from dsh_pm.changes import config

        profile = config.set_key(profile, names[0], key, value)
    return profile

"""The steps of a migration, and what became of each plugin."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypedDict

from dsh_pm import rules
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import host, packages
from dsh_pm.diagnostics import migrate as codes
from dsh_pm.diagnostics import rescue as rescue_codes
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.edits import repair, repair_files, toggle
from dsh_pm.edits.builds import Consent
from dsh_pm.fit import verdict
from dsh_pm.fit.verdict import Fit, Verdict
from dsh_pm.formats.secrets import replace_in_text
from dsh_pm.language import _
from dsh_pm.migrate import overrides, versions
from dsh_pm.migrate.versions import Choice
from dsh_pm.planning import config_check
from dsh_pm.presets import model as presets
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import Plugin, plugins
from dsh_pm.rescue import by_rules, remedies
from dsh_pm.sources.resolver import Resolver


class PluginFields(TypedDict):
    name: str
    outcome: Literal["kept", "updated", "disabled"]
    version: str | None
    reason: str
    previous: str | None
    """The version before the change."""
    verdict: str
    """Whether `version` loads on that DSH."""
    range_only: bool
    """Only its declared range kept the previous version out."""


class Migration(NamedTuple):
    profile: Profile
    plugins: list[PluginFields]


def migrate(profile: Profile, resolver: Resolver, consent: Consent, accept_risk: bool) -> Migration:
    """To `profile.host`. It refuses if the rules still find an error in the result."""
    start = config_check.for_doctor(repair_files.readable(profile).require_rows())
    _require_app(start)
    choices = versions.choose(start, resolver, accept_risk)
    after = repair.repair(versions.apply(start, choices, consent, accept_risk), resolver, consent)
    # What has no safe repair is dealt with below.
    after = replace(after, notes=tuple(note for note in after.notes if not packages.NOT_FIXED.matches(note)))
    if profile.host.is_recorded:
        after = overrides.settle(after)
    # Where another version's table stands in, an error is only a guess.
    if profile.host.is_recorded or profile.host.command:
        after = by_rules.settle(_without_broken_rows(after))
        if errors := [finding for finding in rules.check(after) if finding.is_error]:
            raise Refusal(*errors, codes.CANNOT_MIGRATE(host=profile.host))
    # To a DSH that reads presets from folders, the module of a preset's row looks like a missing plugin.
    listed = (plugin for name, plugin in plugins(start).items() if name != presets.MODULE)
    return Migration(after, [_outcome(after, plugin, choices.get(plugin.name)) for plugin in listed])


def _require_app(profile: Profile) -> None:
    """Without its app a profile would start, and be of no use."""
    lacking = [
        name for name, plugin in plugins(profile).items() if not (plugin.package or plugin.is_in_box or plugin.spec)
    ]
    for other in verdict.known_hosts() if lacking else ():
        for name in (bundles[-1] for bundles in other.templates.values() if bundles[-1] in lacking):
            raise codes.APP_MISSING.refusal(host=profile.host, subject=name, other=other)


def _without_broken_rows(profile: Profile) -> Profile:
    """Some builds of DSH start only with one of their own rows off."""
    for finding in filter(host.HOST_ROW_BROKEN.matches, rules.check(profile)):
        if row := profile.tree.row(finding.subject or ""):
            profile = remedies.row_off(profile, row, finding.message)
    return profile


def _outcome(after: Profile, old: Plugin, choice: Choice | None) -> PluginFields:
    new = plugins(after).get(old.name)
    was_on, is_on = toggle.is_running(old), bool(new and toggle.is_running(new))
    fit = _final_fit(after, new, choice) if new else None
    fields: PluginFields = {
        "name": old.name,
        "outcome": "kept",
        "version": new.version if new else old.version,
        "reason": "",
        "previous": old.version,
        "verdict": fit.verdict if fit else Verdict.LOADS if is_on else Verdict.FAILS,
        "range_only": bool(choice and choice.fit.is_range_only),
    }
    if was_on and not is_on:
        fields["outcome"], fields["verdict"], reason = "disabled", Verdict.FAILS, _why_off(after, old, choice)
    elif choice and choice.other:
        fields["outcome"], reason = "updated", _why_moved(choice.fit, choice.other.package.version)
    else:
        reason = _why_kept(fit, choice, was_on, after.layout.command("enable", old.name))
    return {**fields, "reason": replace_in_text(reason)}


def _final_fit(after: Profile, plugin: Plugin, choice: Choice | None) -> Fit | None:
    """The change may have settled what was in doubt, such as a service of another plugin."""
    if choice and not choice.other and (choice.fit.verdict is Verdict.LOADS or not toggle.is_running(plugin)):
        return choice.fit
    will_build = bool(choice and choice.other and choice.other.builds)
    return verdict.of_installed(after, plugin.package, will_build) if plugin.package else None


def _why_off(after: Profile, old: Plugin, choice: Choice | None) -> str:
    if choice and choice.fit.verdict is Verdict.FAILS and not choice.other:
        return choice.fit.reason
    notes = (note for note in after.notes if rescue_codes.PLUGIN_OFF.matches(note) and note.plugin == old.name)
    absent = _("it is not installed, and does not come with {host}").format(host=after.host)
    return next((note.message for note in notes), absent)


def _why_moved(old: Fit, version: str | None) -> str:
    if versions.is_older(version, old.package.version):
        return _("an older version, since {version} does not load: {cause}").format(
            version=old.package.version, cause=old.reason
        )
    return _("{version} does not load: {cause}").format(version=old.package.version, cause=old.reason)


def _why_kept(fit: Fit | None, choice: Choice | None, was_on: bool, enable: str) -> str:
    if not was_on:
        if fit and fit.verdict is Verdict.LOADS:
            return _("it is off, and would load: {command}").format(command=enable)
        return _("it is off; {cause}").format(cause=fit.reason) if fit else _("it is off")
    if choice and choice.fit.is_range_only:
        return _("exempted at your own risk: {cause}").format(cause=choice.fit.reason)
    if fit and fit.verdict is Verdict.UNKNOWN:
        return _("it may load: {cause}").format(cause=fit.reason)
    return (fit and fit.reason) or _("it loads")

"""Add plugins and presets, and update plugins. Remove, enable and disable plugins, MCP servers and presets."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from dsh_pm.changes import activate, plan
from dsh_pm.changes.builds import Consent, ask_last
from dsh_pm.changes.plan import Plan
from dsh_pm.diagnostics import general, plugin_codes
from dsh_pm.diagnostics.finding import Command, Finding, Hint, Refusal
from dsh_pm.host.model import PresetForm
from dsh_pm.language import _
from dsh_pm.operations import change, listing
from dsh_pm.operations.listing import Kind
from dsh_pm.operations.session import Session
from dsh_pm.profile import presets
from dsh_pm.profile.layout import profile_names
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import find_plugin, find_server, server_rows

if TYPE_CHECKING:
    from dsh_pm.audit import report

IN_NO_PROFILE = plugin_codes.UNKNOWN_NAME.variant(
    "no profile has a plugin '{name}'", "'dshpm list -p NAME' shows what is installed."
)
PRESET_HAS_NO_SWITCH = general.CANNOT_EDIT.variant(
    "{host} offers every preset in its home, and cannot switch '{id}' off",
    "To take it out, run 'dshpm remove preset:{id}'.",
)
SHARED_PRESET_HAS_NO_SWITCH = PRESET_HAS_NO_SWITCH.variant(
    PRESET_HAS_NO_SWITCH.message, "To take it out, remove it from each profile that uses it:{commands}"
)
SERVER_IN_PRESET = general.CANNOT_EDIT.variant(
    "server '{name}' is a part of a preset", "Switch the whole preset, or edit the server's row in it."
)


def add(
    session: Session,
    sources: Sequence[str],
    settings: Sequence[tuple[str, object]] = (),
    *,
    force: bool = False,
    accept_risk: bool = False,
    on_audit: Callable[[list[report.Audit]], None] | None = None,
) -> change.Outcome:
    """With `on_audit`, the plugins are audited first, and it gets the audits whether or not they stop the change."""
    with planning(session, sources, settings, force, accept_risk, on_audit, may_ask_to_try=True) as make:
        return change.run(session, change.summary_of("add", *sources), make, tries_new_code=True)


@contextmanager
def planning(
    session: Session,
    sources: Sequence[str],
    settings: Sequence[tuple[str, object]],
    force: bool,
    accept_risk: bool,
    on_audit: Callable[[list[report.Audit]], None] | None,
    may_ask_to_try: bool = False,
) -> Iterator[Callable[[Profile], Plan]]:
    """Yield the function that plans the add. A name that is not found inside the block gets suggestions."""
    from dsh_pm.changes.install import plan_add
    from dsh_pm.sources import spec

    values = []
    if settings:
        from dsh_pm.operations import config

        values = [(config.parse_key(key), config.checked_value(value)) for key, value in settings]
    parsed = [spec.parse(text, session.options.cwd) for text in sources]

    def audit(plan: Plan) -> None:
        if not on_audit:
            return
        from dsh_pm.audit import report

        audits = report.of_plan(plan, session.resolver)
        on_audit(audits)
        blockers = []
        for result in audits:
            blockers += result.blockers()
        if blockers:
            raise Refusal(*blockers)

    def make(profile: Profile) -> Plan:
        def with_consent(consent: Consent) -> Plan:
            return plan_add(profile, parsed, session.resolver, consent, force, accept_risk, values)

        consent = _with_question_to_try(session) if may_ask_to_try else session.consent
        return ask_last(consent, with_consent, audit)

    try:
        yield make
    except Refusal as refusal:
        from dsh_pm.operations.search import with_suggestions

        raise with_suggestions(refusal, "add", parsed) from None


def _with_question_to_try(session: Session) -> Consent:
    """Offer to try plugins with a stale range, where somebody can answer and a trial will judge them."""
    options = session.options
    ask = options.ask
    has_trial = session.host.command and (options.boot or not change.skips_default_trial(session))
    if not ask or not has_trial or options.dry_run:
        return session.consent

    def ask_to_try(packages: tuple[str, ...]) -> bool:
        text = _(
            "{packages}: the declared version range excludes {host}, but dshpm found no certain fault in the code."
        )
        question = _("Start it in a trial, and keep it if it starts?")
        return ask(text.format(packages=", ".join(packages), host=session.host), question)

    return replace(session.consent, ask_to_try=ask_to_try)


def remove(session: Session, names: Sequence[str], *, keep_config: bool = False) -> change.Outcome:
    from dsh_pm.changes import remove as removal

    def make(before: Profile) -> Plan:
        before.require_existing()
        named = dict.fromkeys(listing.resolve(session, before, text, own_rows=False) for text in names)
        after = removal.remove(before, [name for kind, name in named if kind is Kind.PLUGIN], keep_config)
        # A server or a preset may have gone already, with the plugin that brought it.
        for kind, name in named:
            if kind is Kind.SERVER and (find_server(after, name) or not find_server(before, name)):
                from dsh_pm.changes import mcp

                after = mcp.remove(after.require_rows(), name)
            elif kind is Kind.PRESET and (name in presets.presets(after) or name not in presets.presets(before)):
                after = removal.remove_named_preset(after.require_rows(), name)
        # What comes to light in a patch file that had to be fixed is not the removal's doing.
        is_fixed = after.has_readable_patches and not before.has_readable_patches
        return plan.make(before, after, tolerated=plan.errors(after) if is_fixed else ())

    return change.run(session, change.summary_of("remove", *names), make)


def update(
    session: Session, names: Sequence[str], *, latest: bool = False, accept_risk: bool = False
) -> change.Outcome:
    from dsh_pm.audit import report
    from dsh_pm.changes import update as updates

    def make(profile: Profile) -> plan.Plan:
        def with_consent(consent: Consent) -> plan.Plan:
            after = updates.update(profile.require_existing(), names, session.resolver, consent, latest, accept_risk)
            return plan.make(profile, after)

        made = ask_last(session.consent, with_consent)
        return change.add_findings(made, *report.gains(made))

    return change.run(session, " ".join(["update", *names]), make, tries_new_code=True)


def names_by_profile(session: Session, names: Sequence[str]) -> dict[str, list[str]]:
    """Return the named plugins that each profile has. An unreadable one gets all, so that its update says why."""
    by_profile = {}
    seen: set[str] = set()
    for profile_name in profile_names(session.home):
        try:
            profile = session.of_profile(profile_name).open().require_rows()
            present = [name for name in names if find_plugin(profile, name)]
        except (Refusal, OSError):
            present = list(names)
        if present:
            by_profile[profile_name] = present
            seen.update(present)
    for name in names:
        if name not in seen:
            raise IN_NO_PROFILE.refusal(name=name)
    return by_profile


def enable(session: Session, names: Sequence[str]) -> change.Outcome:
    def switch_on(profile: Profile) -> Profile:
        for name in names:
            profile = _switch(session, profile, name, on=True)
        return profile

    return change.edit(session, change.summary_of("enable", *names), switch_on, tries_new_code=True)


def disable(
    session: Session, names: Sequence[str], *, everything: bool = False, accept_risk: bool = False
) -> change.Outcome:
    def blocks(finding: Finding) -> bool:
        return plugin_codes.NEEDED_ROW_OFF.matches(finding) and not accept_risk

    def make(profile: Profile) -> plan.Plan:
        after = profile.require_existing()
        for name in names:
            after = _switch(session, after, name, on=False)
        if everything:
            after = activate.disable_all(after)
        return plan.make(profile, after, blocks)

    words = ["disable", *names]
    if everything:
        words.append("--all")
    return change.run(session, change.summary_of(*words), make)


def _switch(session: Session, profile: Profile, text: str, on: bool) -> Profile:
    kind, name = listing.resolve(session, profile, text)
    if kind is Kind.PRESET:
        return _switch_preset(profile.require_rows(), name, on)
    if kind is Kind.SERVER:
        row = listing.require_server(profile, name)
        if row in profile.tree.rows:
            return activate.switch_row(profile.require_rows(), row, on)
        if row not in server_rows(profile):
            raise SERVER_IN_PRESET.refusal(name=name)
        name = row.id or name  # Its bundle is off, and is found by the row.
    return activate.enable(profile, name) if on else activate.disable(profile, name)


def _switch_preset(profile: Profile, preset_id: str, on: bool) -> Profile:
    from dsh_pm.changes import preset_rows
    from dsh_pm.changes.remove import IS_DEFAULT

    preset = listing.require_preset(profile, preset_id)
    if profile.host.preset_form is PresetForm.FOLDER and preset.file:
        if on:
            return profile
        raise _cannot_switch_off(profile, preset)
    if not on and presets.default_id(profile) == preset_id:
        raise IS_DEFAULT.refusal(id=preset_id)
    if preset.row:
        return activate.switch_row(profile, preset.row, on)
    return preset_rows.ensure(profile, preset_id) if on else profile


def _cannot_switch_off(profile: Profile, preset: presets.Preset) -> Refusal:
    """Name the way to take the folder out instead. It goes only with the last profile that uses it."""
    from dsh_pm.changes.remove import other_users

    others = other_users(profile, preset)
    if not others:
        return PRESET_HAS_NO_SWITCH.refusal(host=profile.host, id=preset.id)
    users = [profile.layout.name, *others] if profile.layout.name in preset.users else others
    lines: list[str | Command] = []
    for name in users:
        lines += ["\n  ", Command(("remove", f"preset:{preset.id}", "-p", name))]
    return SHARED_PRESET_HAS_NO_SWITCH.refusal(host=profile.host, id=preset.id, commands=Hint.of(lines))


def add_presets(session: Session, sources: Sequence[str], *, force: bool = False) -> change.Outcome:
    from dsh_pm.changes import add_presets as adding
    from dsh_pm.sources import spec

    if_present = adding.IfPresent.FORCE if force else adding.IfPresent.KEEP

    def make(profile: Profile) -> plan.Plan:
        after = profile.require_rows()
        for text in sources:
            for packaged in adding.find(profile, spec.parse(text, session.options.cwd), session.resolver):
                after = adding.add(after, packaged, if_present)
        return plan.make(profile, after, adding.is_fault)

    return change.run(session, change.summary_of("preset", "add", *sources), make)


def remove_presets(session: Session, ids: Sequence[str]) -> change.Outcome:
    from dsh_pm.changes.remove import remove_named_preset

    def take_out(profile: Profile) -> Profile:
        for preset_id in ids:
            profile = remove_named_preset(profile.require_rows(), preset_id)
        return profile

    return change.edit(session, change.summary_of("preset", "remove", *ids), take_out)

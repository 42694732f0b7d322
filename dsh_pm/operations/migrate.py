"""Make a profile work on another DSH."""

from __future__ import annotations

from typing import NamedTuple

from dsh_pm.audit import report as audits
from dsh_pm.dataclasses import replace
from dsh_pm.diagnostics import migrate as codes
from dsh_pm.diagnostics.finding import Severity
from dsh_pm.edits.builds import Consent, ask_last
from dsh_pm.language import _
from dsh_pm.migrate import fetch, run
from dsh_pm.operations import change
from dsh_pm.operations.session import Session
from dsh_pm.planning import plan
from dsh_pm.profile.model import Profile


class Migrated(NamedTuple):
    outcome: change.Outcome
    plugins: list[run.PluginFields]


def migrate(session: Session, *, accept_risk: bool = False, may_fetch: bool = False) -> Migrated:
    session.has_compared_hosts = True
    _know_host(session, may_fetch)
    attempts: list[run.Migration] = []

    def make(profile: Profile) -> plan.Plan:
        def with_consent(consent: Consent) -> plan.Plan:
            attempts.append(run.migrate(profile.require_existing(), session.resolver, consent, accept_risk))
            return plan.make(profile, attempts[-1].profile)

        made = ask_last(session.consent, with_consent)
        return replace(made, findings=(*made.findings, *audits.gains(made)))

    outcome = change.run(session, f"migrate to {session.host}", make)
    return Migrated(outcome, attempts[-1].plugins)


def _know_host(session: Session, may_fetch: bool) -> None:
    """A dry run can go on without a table, and then says what it does not know."""
    host, ask = session.host, session.options.ask
    if not host.version:
        raise codes.NO_HOST.refusal()
    if host.command or host.is_recorded:
        return
    offer = _(
        "dshpm has no record of {host}.\nIt can download it from your registry into its cache, with no install scripts, "
        "and start it in a scratch home to measure it."
    )
    if may_fetch or (ask and ask(offer.format(host=host), _("Fetch it?"))):
        session.host = fetch.measured(host.version, session.resolver.project(Profile(session.layout, host)))
    elif session.options.dry_run:
        session.notices.append(codes.NOT_MEASURED(version=host.version, severity=Severity.WARNING))
    else:
        raise codes.NOT_MEASURED.refusal(version=host.version)

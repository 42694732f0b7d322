"""Install plugins and switch them on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from dsh_pm.audit import report as audits
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.edits.add import AddOptions, plan_add
from dsh_pm.edits.builds import Consent, ask_last
from dsh_pm.operations import change, config
from dsh_pm.operations.session import Session
from dsh_pm.operations.suggest import suggestions
from dsh_pm.planning.plan import Plan
from dsh_pm.profile.model import Profile
from dsh_pm.sources import spec


def add(
    session: Session,
    sources: Sequence[str],
    settings: Sequence[tuple[str, object]] = (),
    *,
    force: bool = False,
    accept_risk: bool = False,
    on_audit: Callable[[list[audits.Audit]], None] | None = None,
) -> change.Outcome:
    """With `on_audit`, the plugins are audited first, and it gets the audits whether or not they stop the change."""
    with planning(session, sources, settings, force, accept_risk, on_audit) as make:
        return change.run(session, f"add {' '.join(sources)}", make)


@contextmanager
def planning(
    session: Session,
    sources: Sequence[str],
    settings: Sequence[tuple[str, object]],
    force: bool,
    accept_risk: bool,
    on_audit: Callable[[list[audits.Audit]], None] | None,
) -> Iterator[Callable[[Profile], Plan]]:
    """The function that plans the add. A name that is not found inside the block gets suggestions."""
    values = [(config.parse_key(key), config.checked_value(value)) for key, value in settings]
    parsed = [spec.parse(text, session.options.cwd) for text in sources]

    def audit(plan: Plan) -> None:
        if on_audit:
            on_audit(done := audits.of_plan(plan, session.resolver))
            if problems := [finding for each in done for finding in each.blockers()]:
                raise Refusal(*problems)

    def make(profile: Profile) -> Plan:
        def with_consent(consent: Consent) -> Plan:
            return plan_add(profile, parsed, session.resolver, AddOptions(consent, force, accept_risk, values))

        return ask_last(session.consent, with_consent, audit)

    with suggestions("add", parsed):
        yield make

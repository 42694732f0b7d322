"""dshpm rescue."""

from dsh_pm.cli.command import command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import CHANGES
from dsh_pm.language import plural
from dsh_pm.operations import rescue as operation


@command(shared=CHANGES)
def main(cli: Invocation) -> None:
    """Make DSH start again, with the least loss.

    It repairs what it can, and switches off what it must. It starts DSH on a copy of the profile, which runs plugin
    code. It needs no network, and 'dshpm undo' takes it back.

    \b
    Examples:
      dshpm rescue
      dshpm rescue --dry-run
    """
    outcome, disabled, boots = operation.rescue(cli.session)
    cli.report.result.update(disabled=disabled, boots=boots)
    cli.show_change(outcome)
    if not boots:
        return
    if outcome.plan.changed:
        proof = plural(
            "{host} started with the result ({count} boot).", "{host} started with the result ({count} boots).", boots
        )
    else:
        proof = plural("{host} started ({count} boot).", "{host} started ({count} boots).", boots)
    cli.report.say(proof.format(host=cli.session.host, count=boots))

"""dshpm bisect."""

from dsh_pm.cli.command import command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import READS
from dsh_pm.language import _, plural
from dsh_pm.operations import bisect as operation


@command(shared=READS)
def main(cli: Invocation) -> None:
    """Find the smallest set of plugins that breaks the start.

    It starts DSH several times on a copy of the profile, which runs plugin code. It changes nothing.

    \b
    Example:
      dshpm bisect
    """
    report, found = cli.report, operation.bisect(cli.session)
    report.result.update(found)
    cli.heading()
    for each in found["groups"]:
        sentence = plural("{plugins} breaks the start", "{plugins} break the start together", len(each["plugins"]))
        report.say((sentence.format(plugins=" + ".join(each["plugins"])), "bold"))
        report.say(f"  {each['cause']}")
    if found["groups"]:
        report.say(_("Found in {boots} boots. To start again: {remedy}").format_map(found))
    else:
        report.say(_("DSH starts with all plugins on."))

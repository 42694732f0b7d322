"""dshpm preset."""

from collections.abc import Sequence

from dsh_pm.cli import complete
from dsh_pm.cli.command import Group, argument, option
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import CHANGES, READS
from dsh_pm.language import _
from dsh_pm.operations import preset as operation

main = Group(
    "Install, remove and list agent presets.\n\n\b\nExample:\n  dshpm preset add @icelily/dsh-gitbash-preset",
)


@main.command(
    "add",
    argument("sources", many=True, metavar="SOURCE...", help="Whatever add takes, or a plain folder."),
    option("--force", help="Rewrite the packaged files; extra files stay."),
    shared=CHANGES,
)
def add_presets(cli: Invocation, sources: Sequence[str], force: bool) -> None:
    """Install the presets in a source, without its plugin.

    \b
    Examples:
      dshpm preset add @icelily/dsh-gitbash-preset
      dshpm preset add ./my-preset --force
    """
    cli.show_change(operation.add_presets(cli.session, sources, force=force))


@main.command(
    "remove",
    argument("ids", many=True, metavar="ID...", help="As preset list shows.", complete=complete.presets),
    shared=CHANGES,
)
def remove_presets(cli: Invocation, ids: Sequence[str]) -> None:
    """Remove presets. A copy of each edited file is kept.

    \b
    Example:
      dshpm preset remove minimal-gitbash
    """
    cli.show_change(operation.remove_presets(cli.session, ids))


@main.command("list", shared=READS)
def list_presets(cli: Invocation) -> None:
    """List the added presets, and whether this DSH loads them.

    \b
    Example:
      dshpm preset list
    """
    report, found = cli.report, operation.list_presets(cli.session)
    report.result["presets"] = found
    cli.heading()
    for each in found:
        state = (_("loads"), "green") if each["loads"] else (_("does not load"), "red")
        edited = _(", edited") if each["edited"] else ""
        report.say((each["id"], "bold"), f"  {each['version'] or '-'}  ", state, edited)
        details = {_("source"): each["source"], _("folder"): each["folder"], _("problem"): each["problem"]}
        report.table([[f"  {label}", text] for label, text in details.items() if text])
    if not found:
        report.say(_("No presets were added. To install one, run 'dshpm preset add SOURCE'."))

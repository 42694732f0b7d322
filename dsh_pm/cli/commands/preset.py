"""dshpm preset."""

from typing import Annotated

from typer import Argument, Option

from dsh_pm.cli import tables
from dsh_pm.cli.command import Group
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import CHANGES, READS, complete_presets
from dsh_pm.language import _
from dsh_pm.operations import listing, plugins

commands = Group()
preset = commands.group(
    "preset", "Install, remove and list agent presets.\n\n\b\nExample:\n  dshpm preset add @icelily/dsh-gitbash-preset"
)


@preset.command("add", CHANGES)
def add_presets(
    cli: Invocation,
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help="Whatever add takes, or a plain folder.")],
    force: Annotated[bool, Option("--force", help="Rewrite the packaged files; extra files stay.")] = False,
) -> None:
    """Install the presets in a source, without its plugin.

    \b
    Examples:
      dshpm preset add @icelily/dsh-gitbash-preset
      dshpm preset add ./my-preset --force
    """
    cli.show_change(plugins.add_presets(cli.session, sources, force=force))


@preset.command("remove", CHANGES)
def remove_presets(
    cli: Invocation,
    ids: Annotated[list[str], Argument(metavar="ID...", help="As preset list shows.", autocompletion=complete_presets)],
) -> None:
    """Remove presets. A copy of each edited file is kept.

    \b
    Example:
      dshpm preset remove minimal-gitbash
    """
    cli.show_change(plugins.remove_presets(cli.session, ids))


@preset.command("list", READS)
def list_presets(cli: Invocation) -> None:
    """List the added presets, and whether this DSH loads them.

    \b
    Example:
      dshpm preset list
    """
    report = cli.report
    presets = listing.list_presets(cli.session)
    report.result["presets"] = presets
    cli.heading()
    for fields in presets:
        tables.show_preset(report, fields)
    if not presets:
        report.say(_("No presets were added. To install one, run 'dshpm preset add SOURCE'."))

"""dshpm migrate."""

from dsh_pm.cli.command import command, option
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import INSTALLS
from dsh_pm.cli.report import Cell
from dsh_pm.language import _
from dsh_pm.migrate.run import PluginFields
from dsh_pm.operations import migrate as operation


@command(
    option("--accept-risk", help="Keep plugins that are excluded only by their declared range."),
    option("--fetch", help="If dshpm does not know that DSH, download it and measure it."),
    shared=INSTALLS,
)
def main(cli: Invocation, accept_risk: bool, fetch: bool) -> None:
    """Make the profile work on another DSH, newer or older.

    Each plugin is kept if it loads there, moved to the newest version that does, or switched off. Presets and
    overrides follow. Without --dsh or --dsh-version, it migrates to the installed DSH.

    \b
    Examples:
      dshpm migrate --dsh-version 0.2.1-rc.2 --dry-run
      dshpm migrate
    """
    outcome, plugins = operation.migrate(cli.session, accept_risk=accept_risk, may_fetch=fetch)
    cli.report.result["plugins"] = plugins
    heading: list[Cell] = [(text, "bold") for text in (_("plugin"), _("version"), _("outcome"), _("why"))]
    cli.show_change(outcome, table=[heading, *map(_line, plugins)] if plugins else ())


def _line(plugin: PluginFields) -> list[Cell]:
    outcomes = {
        "kept": (_("kept"), "yellow" if plugin["verdict"] == "unknown" else "green"),
        "updated": (_("updated"), "yellow"),
        "disabled": (_("disabled"), "red"),
    }
    old, new = plugin["previous"], plugin["version"] or "-"
    return [
        plugin["name"],
        f"{old} -> {new}" if old and old != new else new,
        outcomes[plugin["outcome"]],
        plugin["reason"],
    ]

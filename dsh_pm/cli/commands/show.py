"""dshpm show."""

from dsh_pm.cli import complete, key_table, terminal
from dsh_pm.cli.arguments import REVEAL
from dsh_pm.cli.command import argument, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import READS
from dsh_pm.cli.report import Report
from dsh_pm.config import rows as config_rows
from dsh_pm.edits import config, config_keys
from dsh_pm.formats import secrets, yaml_render
from dsh_pm.formats.values import MISSING
from dsh_pm.language import _, term
from dsh_pm.operations import show as operation
from dsh_pm.operations.results import place_fields


@command(argument("name", help="A package name or row id.", complete=complete.rows), REVEAL, shared=READS)
def main(cli: Invocation, name: str, reveal: bool) -> None:
    """Show a plugin's source, state, rows and config.

    \b
    Examples:
      dshpm show dsh-mnemon
      dshpm show webserver
    """
    plugin, rows = operation.show(cli.session, name, reveal=reveal)
    cli.heading()
    if plugin:
        cli.report.result.update(plugin)
        cli.report.table(
            [
                [_("name"), plugin["name"]],
                [_("version"), plugin["version"] or "-"],
                [_("source"), plugin["source"] or "-"],
                [_("kind"), term(plugin["kind"])],
                [_("state"), term(plugin["state"])],
            ]
        )
    cli.report.result["rows"] = [_show_row(cli.report, target, listing, reveal) for target, listing in rows]


def _show_row(
    report: Report, target: "config.Target", listing: "config_keys.Listing", reveal: bool
) -> dict[str, object]:
    row = target.row
    setter = None if row.is_group else next(reversed(row.setters("config")), None)
    values = None if listing.config is MISSING else listing.config
    is_on = False if target.is_dormant else row.is_on
    switch = {True: _("on"), False: _("off"), None: _("on if its !!js condition allows")}[is_on]
    report.say()
    report.say((_("row {id}").format(id=row.label), "bold"), f"  {row.module}  {switch}")
    where = f"  {row.origin.place()}" if row.origin.layer.file else ""
    report.say("  ", _("inserted by {layer}").format(layer=row.origin.layer), (where, "dim"))
    if setter:
        where = f"  {setter.place('config')}" if setter.layer.file else ""
        report.say("  ", _("config set by {layer}").format(layer=setter.layer), (where, "dim"))
        if report.is_talking:  # Past the report, which would mask what --reveal is to show.
            lines = (
                yaml_render.block(values)
                if config_rows.is_config_known(target.view, row)
                else [_("unknown without DSH")]
            )
            terminal.say("\n".join(yaml_render.indent(lines, 4)))
    if listing.has_schema:
        key_table.show(report, listing.keys, indent="  ")
    return {
        "id": row.id,
        "module": row.module if reveal else secrets.mask(row.module),
        "enabled": is_on,
        "inserted_by": {"layer": row.origin.layer.name, **place_fields(row.origin.place())},
        "config": values,
        "keys": [config_keys.as_fields(key) for key in listing.keys] if listing.has_schema else None,
        "config_set_by": {"layer": setter.layer.name, **place_fields(setter.place("config"))} if setter else None,
    }

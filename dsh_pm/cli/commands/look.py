"""list and show."""

from typing import Annotated

import typer

from dsh_pm import rules
from dsh_pm.cli import complete, key_table, terminal
from dsh_pm.cli.command import READS, command
from dsh_pm.cli.report import located
from dsh_pm.cli.session import Session
from dsh_pm.diagnostics import files as codes
from dsh_pm.edits import activate, config, config_keys, update
from dsh_pm.formats import secrets, yaml_render
from dsh_pm.formats.values import MISSING, Value
from dsh_pm.language import _
from dsh_pm.profile.model import Profile
from dsh_pm.profile.plugins import Plugin, find_plugin, plugins
from dsh_pm.rules.states import State, states

_COLOURS = {State.ENABLED: "green", State.DISABLED: "dim", State.INACTIVE: "dim", State.UNKNOWN: "yellow"}


def _summary(profile: Profile, plugin: Plugin, state: State) -> dict[str, Value]:
    source = "in-box" if plugin.is_in_box else plugin.spec or ("copied in by hand" if plugin.package else None)
    return {
        "name": plugin.name,
        "version": profile.host.version if plugin.is_in_box else plugin.version,
        "source": source and secrets.replace_in_text(source),
        "state": state,
        "kind": "bundle" if plugin.is_bundle else "plugin",
        "rows": plugin.row_ids,
    }


@command(READS)
def list_plugins(
    session: Session,
    outdated: Annotated[bool, typer.Option("--outdated", help="Look up newer versions, and show only those.")] = False,
) -> None:
    """List the plugins, in load order, with their true state.

    \b
    Examples:
      dshpm list
      dshpm list --outdated -p headless
    """
    profile, report = session.open().require_existing(), session.report
    profile.require_readable()
    found = [_summary(profile, plugins(profile)[name], state) for name, state in states(profile).items()]
    session.heading()
    if outdated:
        _outdated(session, profile, found)
        return
    report.result["plugins"] = found
    rows = [
        [p["name"], p["version"] or "-", (p["state"], _COLOURS.get(p["state"], "red")), p["source"] or ""]
        for p in found
    ]
    report.table(rows or [[_("No plugins yet. To find some, run 'dshpm search WORDS'.")]])
    if count := sum(finding.is_error for finding in rules.check(profile)):
        report.tell([codes.HAS_ONE_ERROR() if count == 1 else codes.HAS_ERRORS(count=count)])


def _outdated(session: Session, profile: Profile, summaries: list[dict[str, Value]]) -> None:
    found = update.outlooks(profile, [plugin for plugin in plugins(profile).values() if plugin.spec], session.resolver)
    behind = {outlook.name: outlook for outlook in found if outlook.target or outlook.is_held_back}
    session.report.result["plugins"] = [
        {**summary, "installed": o.installed, "compatible": o.compatible, "newest": o.newest, "reason": o.reason}
        for summary in summaries
        if (o := behind.get(summary["name"]))
    ]
    rows = [[o.name, o.installed or "-", o.compatible or "-", o.newest or "-", o.reason] for o in behind.values()]
    failures = [outlook.failure for outlook in found if outlook.failure]
    if rows:
        session.report.table(
            [[(title, "dim") for title in (_("name"), _("installed"), _("compatible"), _("newest"), _("why"))], *rows]
        )
    elif not failures:
        session.report.say(_("Everything is up to date."))
    session.report.tell(failures)
    session.status = 1 if failures else 0


@command(READS)
def show(
    session: Session,
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A package name or row id.", autocompletion=complete.rows)
    ],
    reveal: Annotated[bool, typer.Option("--reveal", help="Do not mask secrets.")] = False,
) -> None:
    """Show a plugin's source, state, rows and config.

    \b
    Examples:
      dshpm show dsh-mnemon
      dshpm show webserver
    """
    profile, report = session.open().require_existing().require_rows(), session.report
    session.heading()
    if plugin := find_plugin(profile, name):
        report.result.update(summary := _summary(profile, plugin, states(profile)[plugin.name]))
        report.table([[key, str(summary[key] or "-")] for key in ("name", "version", "source", "kind", "state")])
        view = activate.list_bundles(profile, [plugin.name]) if plugin.dormant_rows else profile
        rows = plugins(view)[plugin.name].rows or plugin.dormant_rows
        targets = [config.Target(view, row, is_dormant=bool(plugin.dormant_rows)) for row in rows]
    else:
        targets = [config.find(profile, name)]
    listings = zip(targets, config_keys.listings(targets, reveal), strict=True)
    report.result["rows"] = [_show_row(session, target, listing, reveal) for target, listing in listings]


def _show_row(
    session: Session, target: "config.Target", listing: "config_keys.Listing", reveal: bool
) -> dict[str, Value]:
    row, is_known = target.row, config.is_known(target.view, target.row)
    report, setters = session.report, [] if row.is_group else row.setters("config")
    values = None if listing.config is MISSING else listing.config
    is_on = False if target.is_dormant else row.is_on
    switch = {True: _("on"), False: _("off"), None: _("on if its !!js condition allows")}[is_on]
    report.say()
    report.say((_("row {id}").format(id=row.label), "bold"), f"  {row.module}  {switch}")
    where = f"  {row.origin.place()}" if row.origin.layer.file else ""
    report.say("  ", _("inserted by {layer}").format(layer=row.origin.layer), (where, "dim"))
    if setters:
        layer = setters[-1].layer
        where = f"  {setters[-1].place('config')}" if layer.file else ""
        report.say("  ", _("config set by {layer}").format(layer=layer), (where, "dim"))
        if not report.as_json:  # Past the report, which would mask what --reveal is to show.
            lines = yaml_render.block(values) if is_known else [_("unknown without DSH")]
            terminal.say("\n".join(yaml_render.indent(lines, 4)))
    if listing.has_schema:
        key_table.show(report, listing.keys, indent="  ")
    return {
        "id": row.id,
        "module": row.module if reveal else secrets.mask(row.module),
        "enabled": is_on,
        "inserted_by": {"layer": row.origin.layer.name, **located(row.origin.place())},
        "config": values,
        "keys": [config_keys.as_fields(key) for key in listing.keys] if listing.has_schema else None,
        "config_set_by": {"layer": setters[-1].layer.name, **located(setters[-1].place("config"))} if setters else None,
    }

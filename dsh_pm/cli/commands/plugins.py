"""The commands for plugins and presets, and `dshpm plugin`, which spells four of them as DSH does."""

from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from dsh_pm.cli import options, tables, terminal
from dsh_pm.cli.command import Group, is_known_option, is_option, needs_value
from dsh_pm.cli.invocation import FAILED, Invocation
from dsh_pm.cli.options import CHANGES, INSTALLS, READS, UsageError
from dsh_pm.cli.report import Report
from dsh_pm.cli.tables import coloured
from dsh_pm.cli.terminal import Line
from dsh_pm.formats import secrets, yaml_render
from dsh_pm.formats.values import MISSING, Fields
from dsh_pm.language import _, term
from dsh_pm.operations import listing
from dsh_pm.profile.compose import Origin

if TYPE_CHECKING:
    from dsh_pm.changes.config import Listing

commands = Group()

_NAMES_HELP = "Plugins, MCP servers, presets or row ids."
Names = Annotated[list[str], Argument(metavar="NAME...", help=_NAMES_HELP, autocompletion=options.complete_names)]


@commands.command("add", INSTALLS)
def add(
    cli: Invocation,
    sources: options.Sources,
    force: Annotated[bool, Option("--force", help="Reinstall, and rewrite its presets' packaged files.")] = False,
    config: options.Settings = None,
    accept_risk: options.AcceptRisk = False,
    audit: options.AuditFirst = False,
) -> None:
    """Install plugins and switch them on.

    It installs all of them, or none. It is also called install.

    $ dshpm add @icelily/dsh-gitbash-preset
    $ dshpm add github:owner/repo#v1.2.0 --dry-run
    $ dshpm add ./my-plugin ./toolkit-v1.zip -p desktop
    $ dshpm add dsh-reminder --config thresholdMinutes=5
    """
    from dsh_pm.operations import plugins

    settings = [options.parse_setting(text) for text in config or []]
    on_audit = partial(tables.show_audits, cli.report) if audit else None
    outcome = plugins.add(cli.session, sources, settings, force=force, accept_risk=accept_risk, on_audit=on_audit)
    cli.show_change(outcome)


@commands.command("remove", CHANGES)
def remove(
    cli: Invocation,
    names: Names,
    keep_config: Annotated[bool, Option("--keep-config", help="Keep its overrides for a later add.")] = False,
) -> None:
    """Remove plugins, MCP servers or presets.

    A plugin goes with its rows, overrides and presets. It works on a broken profile too. It is also called rm and uninstall.

    $ dshpm remove dsh-mnemon --dry-run
    """
    from dsh_pm.operations import plugins

    cli.show_change(plugins.remove(cli.session, names, keep_config=keep_config))


@commands.command("update", INSTALLS)
def update(
    cli: Invocation,
    names: Annotated[
        list[str] | None,
        Argument(metavar="[NAME...]", help="All plugins by default.", autocompletion=options.complete_plugins),
    ] = None,
    latest: Annotated[bool, Option("--latest", "-L", help="Go beyond the recorded range or pinned commit.")] = False,
    accept_risk: Annotated[bool, Option("--accept-risk", help="Take a version that may not work on this DSH.")] = False,
    for_all: options.EveryProfile = False,
) -> None:
    """Update plugins to the newest version that works on this DSH.

    It is also called upgrade.

    $ dshpm update --dry-run
    $ dshpm update dsh-mnemon --latest
    $ dshpm update --all
    """
    from dsh_pm.operations import plugins

    def update_profile(one: Invocation, chosen: list[str]) -> None:
        one.show_change(plugins.update(one.session, chosen, latest=latest, accept_risk=accept_risk))

    if not for_all:
        update_profile(cli, names or [])
    elif names:
        owned = plugins.names_by_profile(cli.session, names)
        cli.for_every_profile(lambda one: update_profile(one, owned[one.session.profile_name]), only=owned)
    else:
        cli.for_every_profile(lambda one: update_profile(one, []))


@commands.command("enable", CHANGES)
def enable(cli: Invocation, names: Names) -> None:
    """Switch plugins, servers, presets or rows on.

    $ dshpm enable dsh-mnemon
    """
    from dsh_pm.operations import plugins

    cli.show_change(plugins.enable(cli.session, names))


@commands.command("disable", CHANGES)
def disable(
    cli: Invocation,
    names: Annotated[
        list[str] | None, Argument(metavar="[NAME...]", help=_NAMES_HELP, autocompletion=options.complete_names)
    ] = None,
    everything: Annotated[bool, Option("--all", help="Safe mode: switch every plugin off.")] = False,
    accept_risk: Annotated[
        bool, Option("--accept-risk", help="Switch off a row that DSH's own rows wait for.")
    ] = False,
) -> None:
    """Switch plugins, servers, presets or rows off.

    $ dshpm disable dsh-mnemon
    $ dshpm disable --all
    """
    from dsh_pm.operations import plugins

    if not (names or everything):
        raise UsageError(_("name a plugin or a row, or give --all."))
    if names and everything:  # After `update` and `doctor`, --all means every profile.
        raise UsageError(_("--all switches every plugin off, so it takes no names."))
    cli.show_change(plugins.disable(cli.session, names or [], everything=everything, accept_risk=accept_risk))


@commands.command("list", READS)
def list_plugins(
    cli: Invocation,
    outdated: Annotated[bool, Option("--outdated", help="Look up newer versions, and show only those.")] = False,
    everything: Annotated[bool, Option("--all", help="Also show DSH's own rows and optional bundles.")] = False,
) -> None:
    """List the plugins, MCP servers and presets.

    Plugins come in load order, with their true state. It is also called ls.

    $ dshpm list
    $ dshpm list --all
    $ dshpm list --outdated -p headless
    """
    report = cli.report
    if outdated and everything:
        raise UsageError(_("--all cannot be used with --outdated."))
    if outdated:
        _list_outdated(cli)
        return
    plugins, servers, presets, findings = listing.list_plugins(cli.session)
    cli.heading()
    report.result.update(plugins=plugins, servers=servers, presets=presets)
    lines: list[Line] = []
    for plugin in plugins:
        lines.append([plugin.name, plugin.version or "-", coloured(plugin.state), plugin.source or ""])
    report.table(lines)
    if not plugins:
        report.say(_("No plugins yet. To find some, run 'dshpm search WORDS'."))
    report.section(_("MCP servers"), [tables.server_row(server) for server in servers])
    lines = [[preset["id"], preset["version"] or "-", tables.preset_state(preset)] for preset in presets]
    report.section(_("Presets"), lines)
    if everything:
        rows, bundles = listing.list_the_rest(cli.session)
        report.result.update(rows=rows, bundles=bundles)
        lines = [[row["id"], coloured(row["state"]), row["module"]] for row in rows]
        report.section(_("Other rows"), lines, _("(for enable, disable and config)"))
        lines = [[bundle["name"], coloured(bundle["state"])] for bundle in bundles]
        report.section(_("Optional bundles of DSH"), lines, _("(for enable and disable)"))
    report.tell(findings)


def _list_outdated(cli: Invocation) -> None:
    report = cli.report
    plugins, failures = listing.list_outdated(cli.session)
    cli.heading()
    report.result["plugins"] = plugins
    rows = [tables.titles("dim", _("name"), _("installed"), _("compatible"), _("newest"), _("why"))]
    links = []
    for plugin in plugins:
        versions = [str(plugin[key] or "-") for key in ("installed", "compatible", "newest")]
        rows.append([str(plugin["name"]), *versions, str(plugin["reason"])])
        if plugin["changes"]:
            links.append([f"  {plugin['name']}", str(plugin["changes"])])
    if plugins:
        report.table(rows)
    elif not failures:
        report.say(_("Everything is up to date."))
    if links:
        report.say(_("What changed:"))
        report.table(links)
    report.tell(failures)
    if failures:
        cli.status = FAILED


@commands.command("show", READS)
def show(
    cli: Invocation,
    name: Annotated[
        str,
        Argument(
            metavar="NAME",
            help="A plugin, MCP server, preset or row id.",
            autocompletion=options.complete_names_and_rows,
        ),
    ],
    reveal: options.Reveal = False,
) -> None:
    """Show a plugin, server, preset or row, with its config.

    $ dshpm show dsh-mnemon
    $ dshpm show webserver
    """
    report = cli.report
    rows, plugin, server, preset = listing.show(cli.session, name, reveal=reveal)
    cli.heading()
    if server:
        report.result["server"] = server
        report.table([tables.server_row(server)])
    if preset:
        report.result["preset"] = preset
        tables.show_preset(report, preset)
    if plugin:
        report.result.update(vars(plugin))
        labels = [_("name"), _("version"), _("source"), _("kind"), _("state")]
        texts = [plugin.name, plugin.version or "-", plugin.source or "-", term(plugin.kind), term(plugin.state)]
        report.table(list(zip(labels, texts, strict=True)))
    report.result["rows"] = [_show_row(report, row, reveal) for row in rows]


def _show_row(report: Report, listed: "Listing", reveal: bool) -> Fields:
    """Print a row, and return its fields for the JSON."""
    from dsh_pm.changes import config
    from dsh_pm.checks.config.rows import is_config_known

    target = listed.target
    row = target.row
    values = None if listed.config is MISSING else listed.config
    is_on = False if target.is_dormant else row.is_on
    switch = {True: _("on"), False: _("off"), None: _("on if its !!js condition allows")}[is_on]
    report.say()
    report.say((_("row {id}").format(id=row.label), "bold"), f"  {row.module}  {switch}")
    fields: Fields = {
        "id": row.id,
        "module": row.module if reveal else secrets.mask(row.module),
        "enabled": is_on,
        "inserted_by": _show_origin(report, _("inserted by {layer}"), row.origin),
        "config": values,
        "keys": None,
        "config_set_by": None,
    }
    setters = row.setters("config")
    if setters and not row.is_group:
        fields["config_set_by"] = _show_origin(report, _("config set by {layer}"), setters[-1], "config")
        if report.is_talking:
            lines = yaml_render.block(values) if is_config_known(target.view, row) else [_("unknown without DSH")]
            # These lines go past the report, which would mask what --reveal is to show.
            terminal.say("\n".join(yaml_render.indent(lines, 4)))
    if listed.has_schema:
        fields["keys"] = [config.as_fields(key) for key in listed.keys]
        tables.show_keys(report, listed.keys, indent="  ")
    return fields


def _show_origin(report: Report, text: str, origin: Origin, *keys: str) -> Fields:
    from dsh_pm.operations.results import location

    where = f"  {origin.place(*keys)}" if origin.layer.file else ""
    report.say("  ", text.format(layer=origin.layer), (where, "dim"))
    return {"layer": origin.layer.name, **vars(location(origin.place(*keys)))}


preset = commands.group(
    "preset", "Install, remove and list agent presets.", "dshpm preset add @icelily/dsh-gitbash-preset"
)


@preset.command("add", CHANGES)
def add_presets(
    cli: Invocation,
    sources: Annotated[list[str], Argument(metavar="SOURCE...", help="Whatever add takes, or a plain folder.")],
    force: Annotated[bool, Option("--force", help="Rewrite the packaged files; extra files stay.")] = False,
) -> None:
    """Install the presets in a source, without its plugin.

    $ dshpm preset add @icelily/dsh-gitbash-preset
    $ dshpm preset add ./my-preset --force
    """
    from dsh_pm.operations import plugins

    cli.show_change(plugins.add_presets(cli.session, sources, force=force))


@preset.command("remove", CHANGES)
def remove_presets(
    cli: Invocation,
    ids: Annotated[
        list[str], Argument(metavar="ID...", help="As preset list shows.", autocompletion=options.complete_presets)
    ],
) -> None:
    """Remove presets. A copy of each edited file is kept.

    $ dshpm preset remove minimal-gitbash
    """
    from dsh_pm.operations import plugins

    cli.show_change(plugins.remove_presets(cli.session, ids))


@preset.command("list", READS)
def list_presets(cli: Invocation) -> None:
    """List the added presets, and whether this DSH loads them.

    $ dshpm preset list
    """
    report = cli.report
    presets = listing.list_presets(cli.session)
    report.result["presets"] = presets
    cli.heading()
    for fields in presets:
        tables.show_preset(report, fields)
    if not presets:
        report.say(_("No presets were added. To install one, run 'dshpm preset add SOURCE'."))


# `dsh plugin` hands its words to pnpm, so the pages of plugins use pnpm's commands and flags.

_PNPM_COMMANDS = {
    "add": ("add", "install", "i"),
    "remove": ("remove", "rm", "uninstall", "un"),
    "update": ("update", "up", "upgrade"),
    "list": ("list", "ls"),
}
_ALWAYS_SO = (
    *("-w", "--workspace-root", "--ignore-workspace-root-check", "-P", "--save-prod", "-S", "--save"),
    *("--depth=0", "--config.auto-install-peers=false"),
)
"""These flags ask for what dshpm does anyway."""
_PNPM_SWITCHES = {
    "-E": "save_exact",
    "--save-exact": "save_exact",
    "--ignore-scripts": "ignore_scripts",
    "--offline": "offline",
    "--prefer-offline": "prefer_offline",
}
_PNPM_SETTINGS = {
    "--registry": "registry",
    "--config.registry": "registry",
    "--config.minimumReleaseAge": "minimum_release_age",
    "--config.minimum-release-age": "minimum_release_age",
}


@commands.command("plugin", ("profile",))
def plugin_command(
    cli: Invocation,
    words: Annotated[list[str], Argument(metavar="COMMAND...", help="add, remove, update or list, as for pnpm.")],
) -> None:
    """Run the 'dsh plugin' line from a plugin's page.

    Write dshpm in place of dsh. It takes add, remove, update and list, with dshpm's own options and the usual flags of
    pnpm.

    $ dshpm plugin --profile web add dsh-mnemon
    $ dshpm plugin --profile web add -w dsh-mnemon@latest --dry-run
    """
    # `translate_dsh_plugin` has turned the four commands into dshpm's own, so this is another one.
    raise UsageError(_("only add, remove, update and list work here. For any other pnpm command, use 'dsh plugin'."))


def translate_dsh_plugin(words: list[str]) -> tuple[list[str], dict[str, str]]:
    """Return dshpm's own line for the words after `dsh plugin`, and the variables that hand settings to pnpm."""
    flags, arguments, variables = _read_pnpm_words(words)
    if not arguments:
        return ["plugin", *flags], {}
    typed, *arguments = arguments
    name = next((name for name, spellings in _PNPM_COMMANDS.items() if typed in spellings), None)
    if name is None or (name == "add" and typed != "add" and not arguments):
        return ["plugin", "--", typed], {}
    if name == "remove":
        arguments = [f"plugin:{argument}" for argument in arguments]
    if name == "update" and arguments and all(argument.endswith("@latest") for argument in arguments):
        arguments = [argument.removesuffix("@latest") for argument in arguments]
        flags.append("--latest")
    if name == "update" and any("@" in argument[1:] for argument in arguments):
        raise UsageError(_("update takes only names. To get one version, use add NAME@VERSION."))
    if any(map(is_option, arguments)):
        flags.append("--")
    return [name, *flags, *arguments], variables


def _read_pnpm_words(words: list[str]) -> tuple[list[str], list[str], dict[str, str]]:
    """Sort the words into dshpm's own options, the arguments, and pnpm's settings."""
    flags: list[str] = []
    arguments: list[str] = []
    variables = {}
    rest = iter(words)
    for word in rest:
        flag, sign, value = word.partition("=")
        if not sign and flag in (*_PNPM_SETTINGS, "--depth"):
            value = next(rest, "")
        if word == "--":
            arguments.extend(rest)
        elif not is_option(word):
            arguments.append(word)
        elif word in _ALWAYS_SO or f"{flag}={value}" in _ALWAYS_SO:
            continue
        elif word in _PNPM_SWITCHES:
            variables[f"pnpm_config_{_PNPM_SWITCHES[word]}"] = "true"
        elif flag in _PNPM_SETTINGS:
            variables[f"pnpm_config_{_PNPM_SETTINGS[flag]}"] = _require_value(flag, value)
        elif is_known_option(commands, word):
            flags.append(word)
            if needs_value(commands, word):
                flags.extend(islice(rest, 1))
        else:
            cause = _("dshpm does not take pnpm's option {name}. Leave it out, or use 'dsh plugin'.")
            raise UsageError(cause.format(name=flag))
    return flags, arguments, variables


def _require_value(flag: str, value: str) -> str:
    if not value or is_option(value):
        raise UsageError(_("{name} needs a value.").format(name=flag))
    return value

"""dshpm mcp."""

import re
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dsh_pm.cli import tables
from dsh_pm.cli.command import Command, Context, Group, is_option, with_values
from dsh_pm.cli.invocation import FAILED, Invocation
from dsh_pm.cli.options import CHANGES, READS, UsageError, complete_servers
from dsh_pm.cli.terminal import read_input, wrapped
from dsh_pm.diagnostics.general import NEEDS_DASHES
from dsh_pm.language import _, plural
from dsh_pm.operations import listing
from dsh_pm.operations import mcp as operation

commands = Group()
mcp = commands.group(
    "mcp",
    "Add, import, test and remove MCP servers.",
    "dshpm mcp add memory -- npx -y @modelcontextprotocol/server-memory",
)

_WIDEST_DESCRIPTION = 73
Force = Annotated[bool, Option("--force", help="Replace a server that has the same name and other values.")]


class _AddCommand(Command):
    """Once the server's command has begun without --, nobody can tell whose an option is."""

    def arrange(self, ctx: Context, words: list[str]) -> list[str]:
        arguments = 0
        for word, *_value in with_values(self, words):
            if not is_option(word) and word != "--":
                arguments += 1
            elif arguments > 1 and not ctx.resilient_parsing and word != "--help":
                cause = _("an option follows the server's command, and it is unclear whose option it is.")
                raise UsageError(cause, NEEDS_DASHES)
        return words


@mcp.command("add", CHANGES, cls=_AddCommand)
def add_server(
    cli: Invocation,
    name: Annotated[str, Argument(metavar="NAME", help="Up to 32 letters, digits, '_' and '-'.")],
    words: Annotated[
        list[str] | None, Argument(metavar="[-- COMMAND...]", help="The command that starts the server.")
    ] = None,
    url: Annotated[str | None, Option("--url", metavar="URL", help="A Streamable HTTP server.")] = None,
    env: Annotated[
        list[str] | None,
        Option("--env", "-e", metavar="KEY[=VALUE]", help="With no value, DSH passes it on when it starts."),
    ] = None,
    header: Annotated[
        list[str] | None, Option("--header", "-H", metavar="KEY=VALUE", help="A header to send to the URL.")
    ] = None,
    cwd: Annotated[str | None, Option("--cwd", metavar="FOLDER", help="Where the command runs.")] = None,
    force: Force = False,
) -> None:
    """Add a server by its command or its URL.

    DSH fills in ${env:NAME} in any value when it starts, so no secret is written down.

    $ dshpm mcp add notes --env NOTES_TOKEN -- npx -y notes-mcp
    $ dshpm mcp add docs --url https://example.com/mcp -H 'Api-Key=${env:KEY}'
    """
    variables = {}
    for text in env or []:
        key, sign, value = text.partition("=")
        variables[key] = value if sign else None
    headers = dict(_parse_header(text) for text in header or [])
    changed = operation.add_server(
        cli.session, name, words or [], url=url, env=variables, headers=headers, cwd=cwd, force=force
    )
    _show(cli, changed)


def _parse_header(text: str) -> tuple[str, str]:
    """Read KEY=VALUE, or `KEY: VALUE` as curl takes it."""
    match = re.fullmatch(r"(?s)([^=:]+)[=:] *(.*)", text)
    if not match:
        raise UsageError(_("write the value of --header as KEY=VALUE."))
    return match[1].strip(), match[2]


@mcp.command("import", CHANGES)
def import_servers(
    cli: Invocation,
    file: Annotated[
        Path, Argument(metavar="FILE", allow_dash=True, help="A JSON or TOML file, or - for standard input.")
    ],
    force: Force = False,
) -> None:
    """Add the servers from a README's JSON block, or from the settings of another client.

    $ dshpm mcp import claude_desktop_config.json --dry-run
    $ dshpm mcp import .vscode/mcp.json
    """
    source = read_input() if str(file) == "-" else file
    _show(cli, operation.import_servers(cli.session, source, force=force))


@mcp.command("remove", CHANGES)
def remove_servers(
    cli: Invocation,
    names: Annotated[
        list[str], Argument(metavar="NAME...", help="As mcp list shows.", autocompletion=complete_servers)
    ],
) -> None:
    """Remove servers.

    $ dshpm mcp remove notes
    """
    _show(cli, operation.remove_servers(cli.session, names))


def _show(cli: Invocation, changed: operation.Changed) -> None:
    cli.report.result["servers"] = changed.servers
    cli.show_change(changed.outcome)


@mcp.command("list", READS)
def list_servers(cli: Invocation) -> None:
    """List all servers, with those of bundles and presets.

    $ dshpm mcp list
    """
    servers = listing.list_servers(cli.session)
    cli.report.result["servers"] = servers
    cli.heading()
    cli.report.table([tables.server_row(server) for server in servers])
    if not servers:
        cli.report.say(_("No MCP servers. To add one: {command}").format(command="dshpm mcp add NAME -- COMMAND"))


@mcp.command("test", READS)
def test_server(
    cli: Invocation,
    name: Annotated[str, Argument(metavar="NAME", help="As mcp list shows.", autocompletion=complete_servers)],
    timeout: Annotated[
        int, Option("--timeout", metavar="SECONDS", min=1, max=3600, help="How long to wait for the server.")
    ] = operation.TIME_LIMIT_S,
) -> None:
    """Start or call a server as DSH would, and list its tools.

    $ dshpm mcp test notes
    """
    report = cli.report
    tested = operation.test_server(cli.session, name, seconds=timeout)
    report.result.update(servers=[tested.server], tools=tested.tools)
    cli.heading()
    report.tell(tested.findings)
    if tested.tools is None:
        cli.status = FAILED
        return
    summary = plural("{name} works, and has {count} tool.", "{name} works, and has {count} tools.", len(tested.tools))
    report.say(summary.format(name=name, count=len(tested.tools)))
    report.table([[f"  {tool['name']}", (_first_line(tool["description"]), "dim")] for tool in tested.tools])


def _first_line(text: str) -> str:
    """A description is written for the model, and may fill pages. It is cut at a word."""
    first, *others = wrapped(text.strip().partition("\n")[0], _WIDEST_DESCRIPTION) or [""]
    return f"{first}..." if others else first

"""dshpm mcp."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path

from dsh_pm.cli import complete
from dsh_pm.cli.command import Group, argument, option
from dsh_pm.cli.invocation import FAILED, Invocation
from dsh_pm.cli.options import CHANGES, READS
from dsh_pm.cli.report import clipped
from dsh_pm.cli.usage import UsageError, file_path, whole_number
from dsh_pm.language import _, plural
from dsh_pm.operations import mcp as operation

main = Group(
    "Add, import, test and remove MCP servers.\n\n\b\n"
    "Example:\n  dshpm mcp add memory -- npx -y @modelcontextprotocol/server-memory",
)

_FORCE = option("--force", help="Replace a server that has the same name and other values.")
_LONGEST_TEXT = 80


@main.command(
    "add",
    argument("name", help="Up to 32 letters, digits, '_' and '-'."),
    argument("words", many=True, required=False, metavar="[-- COMMAND...]", help="The command that starts the server."),
    option("--url", metavar="URL", help="A Streamable HTTP server."),
    option("--env", "-e", many=True, metavar="KEY[=VALUE]", help="With no value, DSH passes it on when it starts."),
    option("--header", "-H", many=True, metavar="KEY=VALUE", help="A header to send to the URL."),
    option("--cwd", metavar="FOLDER", help="Where the command runs."),
    _FORCE,
    shared=CHANGES,
)
def add_server(
    cli: Invocation,
    name: str,
    words: Sequence[str],
    url: str | None,
    env: Sequence[str],
    header: Sequence[str],
    cwd: str | None,
    force: bool,
) -> None:
    """Add a server by its command or its URL.

    DSH fills in ${env:NAME} in any value when it starts, so no secret is written down.

    \b
    Examples:
      dshpm mcp add notes --env NOTES_TOKEN -- npx -y notes-mcp
      dshpm mcp add docs --url https://example.com/mcp -H 'Api-Key=${env:KEY}'
    """
    variables = {key: value if sign else None for key, sign, value in (each.partition("=") for each in env)}
    headers = dict(map(_header, header))
    changed = operation.add_server(
        cli.session, name, words, url=url, env=variables, headers=headers, cwd=cwd, force=force
    )
    _show(cli, changed)


def _header(text: str) -> tuple[str, str]:
    """Also as curl takes it."""
    if not (found := re.fullmatch(r"(?s)([^=:]+)[=:] *(.*)", text)):
        raise UsageError(_("{name} is not valid: {cause}").format(name="--header", cause=_("write it as KEY=VALUE.")))
    return found[1].strip(), found[2]


@main.command(
    "import", argument("file", type=file_path, help="A JSON file, or - for standard input."), _FORCE, shared=CHANGES
)
def import_servers(cli: Invocation, file: Path, force: bool) -> None:
    """Add the servers in the JSON of a README or another client.

    \b
    Examples:
      dshpm mcp import claude_desktop_config.json --dry-run
      dshpm mcp import .vscode/mcp.json
    """
    source = sys.stdin.buffer.read() if str(file) == "-" else file
    _show(cli, operation.import_servers(cli.session, source, force=force))


@main.command(
    "remove",
    argument("names", many=True, metavar="NAME...", help="As mcp list shows.", complete=complete.servers),
    shared=CHANGES,
)
def remove_servers(cli: Invocation, names: Sequence[str]) -> None:
    """Remove servers.

    \b
    Example:
      dshpm mcp remove notes
    """
    _show(cli, operation.remove_servers(cli.session, names))


def _show(cli: Invocation, changed: operation.Changed) -> None:
    cli.report.result["servers"] = changed.servers
    cli.show_change(changed.outcome)


@main.command("list", shared=READS)
def list_servers(cli: Invocation) -> None:
    """List all servers, with those of bundles and presets.

    \b
    Example:
      dshpm mcp list
    """
    report, found = cli.report, operation.list_servers(cli.session)
    report.result["servers"] = found
    cli.heading()
    states = {True: (_("enabled"), "green"), False: (_("disabled"), "dim"), None: (_("conditional"), "yellow")}
    report.table(
        [
            [(each["name"], "bold"), states[each["enabled"]], each["source"], each["transport"] or "-", each["target"]]
            for each in found
        ]
    )
    if not found:
        report.say(_("No MCP servers. To add one: {command}").format(command="dshpm mcp add NAME -- COMMAND"))


@main.command(
    "test",
    argument("name", help="As mcp list shows.", complete=complete.servers),
    option(
        "--timeout",
        metavar="SECONDS",
        type=whole_number(1, 3600),
        default=operation.TIME_LIMIT_S,
        help="How long to wait for the server.",
    ),
    shared=READS,
)
def test_server(cli: Invocation, name: str, timeout: int) -> None:
    """Start or call a server as DSH would, and list its tools.

    \b
    Example:
      dshpm mcp test notes
    """
    report, tested = cli.report, operation.test_server(cli.session, name, seconds=timeout)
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
    return clipped(text.strip().partition("\n")[0], _LONGEST_TEXT)

"""dshpm config."""

from typing import Annotated

import typer

from dsh_pm.cli import complete, key_table, terminal
from dsh_pm.cli.arguments import Reveal, parse_value
from dsh_pm.cli.command import CHANGES, READS, command, group
from dsh_pm.cli.invocation import Invocation
from dsh_pm.edits import config_keys
from dsh_pm.formats import yaml_render
from dsh_pm.language import _
from dsh_pm.operations import config as operation

main = group(
    help="List, read or change the keys of a row's config.\n\n"
    "\b\nExample:\n  dshpm config set dsh-reminder thresholdMinutes 5"
)

Name = Annotated[
    str, typer.Argument(metavar="NAME", help="A package name, a row id, or PRESET/ROW.", autocompletion=complete.rows)
]
Key = Annotated[
    str, typer.Argument(metavar="KEY", help="With dots, as in presets.0.files.0.path.", autocompletion=complete.keys)
]


@main.command("keys")
@command(READS)
def list_keys(cli: Invocation, name: Name, reveal: Reveal = False) -> None:
    """List every key that a row accepts, with its type, default and value.

    For a plugin that is switched on, this imports its code once, in a scratch home.

    \b
    Examples:
      dshpm config keys webserver
      dshpm config keys dsh-reminder
    """
    listing = operation.list_keys(cli.session, name, reveal=reveal)
    cli.heading()
    cli.report.result["keys"] = [config_keys.as_fields(key) for key in listing.keys]
    key_table.show(cli.report, listing.keys)
    cli.report.tell(listing.notes)


@main.command("get")
@command(READS)
def get_value(
    cli: Invocation,
    name: Name,
    key: Annotated[
        str | None,
        typer.Argument(metavar="[KEY]", help="With dots. The whole config by default.", autocompletion=complete.keys),
    ] = None,
    reveal: Reveal = False,
) -> None:
    """Print the value that DSH will use.

    \b
    Example:
      dshpm config get dsh-reminder thresholdMinutes
    """
    found = operation.get_value(cli.session, name, key)
    cli.report.tell(found.findings)
    # Asking for one value by its key, as text, is asking to see it.
    is_asked = not cli.flags.json and not isinstance(found.value, (dict, list))
    cli.report.result["value"] = value = found.value if reveal or is_asked else found.masked
    if not cli.flags.json:
        terminal.say(value if isinstance(value, str) else yaml_render.dump(value).removesuffix("\n"))


@main.command("set", context_settings={"ignore_unknown_options": True})
@command(CHANGES)
def set_key(
    cli: Invocation,
    name: Name,
    key: Key,
    value: Annotated[str, typer.Argument(metavar="VALUE", help="YAML: 5, true, text, [a, b], {x: 1} or !!js code.")],
) -> None:
    """Set a key, and keep the row's other keys.

    \b
    Examples:
      dshpm config set dsh-reminder thresholdMinutes 5
      dshpm config set live-docs presets.0.files.0.path 'D:\\notes\\*.md'
      dshpm config set gitbash-executor timeoutMs 300000
    """
    if value.startswith("--") and value[2:3].isalpha():
        message = _("""'{value}' looks like an option. As a value, write "'{value}'".""")
        raise typer.BadParameter(message.format(value=value))
    cli.show_change(operation.set_key(cli.session, name, key, parse_value(value)))


@main.command("unset")
@command(CHANGES)
def unset_key(cli: Invocation, name: Name, key: Key) -> None:
    """Reset a key to the plugin's own value, or remove it.

    \b
    Example:
      dshpm config unset dsh-reminder thresholdMinutes
    """
    cli.show_change(operation.unset_key(cli.session, name, key))

"""dshpm config."""

from dsh_pm.cli import complete, key_table, terminal
from dsh_pm.cli.arguments import REVEAL, parse_value
from dsh_pm.cli.command import Group, argument
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import CHANGES, READS
from dsh_pm.cli.usage import UsageError
from dsh_pm.edits import config_keys
from dsh_pm.formats import yaml_render
from dsh_pm.language import _
from dsh_pm.operations import config as operation

main = Group(
    "List, read or change the keys of a row's config.\n\n"
    "\b\nExample:\n  dshpm config set dsh-reminder thresholdMinutes 5",
)

_NAME = argument("name", help="A package name, a row id, or PRESET/ROW.", complete=complete.rows)
_KEY = argument("key", help="With dots, as in presets.0.files.0.path.", complete=complete.keys)


@main.command("keys", _NAME, REVEAL, shared=READS)
def list_keys(cli: Invocation, name: str, reveal: bool) -> None:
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


@main.command(
    "get",
    _NAME,
    argument(
        "key", required=False, metavar="[KEY]", help="With dots. The whole config by default.", complete=complete.keys
    ),
    REVEAL,
    shared=READS,
)
def get_value(cli: Invocation, name: str, key: str | None, reveal: bool) -> None:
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


@main.command(
    "set",
    _NAME,
    _KEY,
    argument("value", help="YAML: 5, true, text, [a, b], {x: 1} or !!js code."),
    shared=CHANGES,
    takes_any_word=True,
)
def set_key(cli: Invocation, name: str, key: str, value: str) -> None:
    """Set a key, and keep the row's other keys.

    \b
    Examples:
      dshpm config set dsh-reminder thresholdMinutes 5
      dshpm config set live-docs presets.0.files.0.path 'D:\\notes\\*.md'
      dshpm config set gitbash-executor timeoutMs 300000
    """
    if value.startswith("--") and value[2:3].isalpha():
        message = _("""'{value}' looks like an option. As a value, write "'{value}'".""")
        raise UsageError(message.format(value=value))
    cli.show_change(operation.set_key(cli.session, name, key, parse_value(value)))


@main.command("unset", _NAME, _KEY, shared=CHANGES)
def unset_key(cli: Invocation, name: str, key: str) -> None:
    """Reset a key to the plugin's own value, or remove it.

    \b
    Example:
      dshpm config unset dsh-reminder thresholdMinutes
    """
    cli.show_change(operation.unset_key(cli.session, name, key))

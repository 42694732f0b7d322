"""config keys, get, set and unset."""

from typing import Annotated

import typer

from dsh_pm.cli import complete, key_table, terminal
from dsh_pm.cli.command import CHANGES, READS, command
from dsh_pm.cli.commands import values
from dsh_pm.cli.session import Session
from dsh_pm.edits import config, config_keys
from dsh_pm.edits import plan as plans
from dsh_pm.formats import yaml_render
from dsh_pm.formats.values import MISSING, Value, lookup
from dsh_pm.rules import overrides

app = typer.Typer(
    help="List, read or change the keys of a row's config.\n\n"
    "\b\nExample:\n  dshpm config set dsh-reminder thresholdMinutes 5",
    rich_markup_mode=None,
)

Name = Annotated[
    str,
    typer.Argument(metavar="NAME", help="A package name, a row id, or PRESET/ROW.", autocompletion=complete.rows),
]
Key = Annotated[
    str, typer.Argument(metavar="KEY", help="Dotted, as in presets.0.files.0.path.", autocompletion=complete.keys)
]
Reveal = Annotated[bool, typer.Option("--reveal", help="Do not mask secrets.")]


@app.command("keys")
@command(READS)
def keys(session: Session, name: Name, reveal: Reveal = False) -> None:
    """List every key that a row accepts, with its type, default and value.

    For a plugin that is switched on, this imports its code once, in a scratch home.

    \b
    Examples:
      dshpm config keys webserver
      dshpm config keys dsh-reminder
    """
    listing = config_keys.of_name(session.open().require_existing(), name, reveal)
    session.heading()
    session.report.result["keys"] = [config_keys.as_fields(key) for key in listing.keys]
    key_table.show(session.report, listing.keys)
    session.report.tell(listing.notes)


@app.command("get")
@command(READS)
def get(
    session: Session,
    name: Name,
    key: Annotated[
        str | None,
        typer.Argument(metavar="[KEY]", help="Dotted. The whole config by default.", autocompletion=complete.keys),
    ] = None,
    reveal: Reveal = False,
) -> None:
    """Print the value that DSH will use.

    \b
    Example:
      dshpm config get dsh-reminder thresholdMinutes
    """
    path = values.key(key) if key else ()
    profile = session.open().require_existing()
    session.report.tell(overrides.ignored_for_case(profile, config.find(profile.require_rows(), name).row.label))
    value = config.get(profile, name, path)
    # Asking for one value by its key, as text, is asking to see it.
    is_asked = not session.options.json and not isinstance(value, (dict, list))
    if not (reveal or is_asked):
        value = lookup(config_keys.masked(profile, name, config.get(profile, name, ())), path)
    session.report.result["value"] = value
    if not session.options.json:
        terminal.say(value if isinstance(value, str) else yaml_render.dump(value).removesuffix("\n"))


@app.command("set", context_settings={"ignore_unknown_options": True})
@command(CHANGES)
def set_key(
    session: Session,
    name: Name,
    key: Key,
    value: Annotated[str, typer.Argument(metavar="VALUE", help="YAML: 5, true, text, [a, b], {x: 1} or !!js code.")],
) -> None:
    """Set a key, and restate the row's other keys.

    \b
    Examples:
      dshpm config set dsh-reminder thresholdMinutes 5
      dshpm config set live-docs presets.0.files.0.path 'D:\\notes\\*.md'
      dshpm config set gitbash-executor timeoutMs 300000
    """
    if value.startswith("--") and value[2:3].isalpha():
        raise typer.BadParameter(f"""'{value}' looks like an option. As a value, write "'{value}'".""")
    _change(session, "set", name, key, values.value(value))


@app.command("unset")
@command(CHANGES)
def unset(session: Session, name: Name, key: Key) -> None:
    """Give a key the plugin's own value back, or drop it.

    \b
    Example:
      dshpm config unset dsh-reminder thresholdMinutes
    """
    _change(session, "unset", name, key, MISSING)


def _change(session: Session, verb: str, name: str, key: str, value: Value) -> None:
    path = values.key(key)
    # The summary is kept in the history, so it leaves the value out.
    session.change(
        f"config {verb} {name} {key}",
        lambda profile: plans.make(profile, config.set_key(profile.require_existing(), name, path, value)),
    )

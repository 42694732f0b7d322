"""dshpm config."""

import re
from typing import Annotated

from typer import Argument

from dsh_pm.changes import config as config_changes
from dsh_pm.cli import options, tables, terminal
from dsh_pm.cli.command import Command, Context, Group, is_known_option, is_option, needs_value, with_values
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import CHANGES, READS, UsageError, complete_keys, complete_rows, not_empty
from dsh_pm.diagnostics.finding import suggest
from dsh_pm.formats import yaml_render
from dsh_pm.language import _
from dsh_pm.operations import config as operation

commands = Group()
config = commands.group(
    "config",
    "List, read or change the keys of a row's config.\n\n"
    "\b\nExample:\n  dshpm config set dsh-reminder thresholdMinutes 5",
)

Name = Annotated[
    str, Argument(metavar="NAME", help="A package name, a row id, or PRESET/ROW.", autocompletion=complete_rows)
]
Key = Annotated[
    str, Argument(metavar="KEY", help="With dots, as in presets.0.files.0.path.", autocompletion=complete_keys)
]


@config.command("keys", READS)
def list_keys(cli: Invocation, name: Name, reveal: options.Reveal = False) -> None:
    """List every key that a row accepts, with its type, default and value.

    For a plugin that is switched on, this imports its code once, in a scratch home.

    \b
    Examples:
      dshpm config keys webserver
      dshpm config keys dsh-reminder
    """
    listing = operation.list_keys(cli.session, name, reveal=reveal)
    cli.heading()
    cli.report.result["keys"] = [config_changes.as_fields(key) for key in listing.keys]
    tables.show_keys(cli.report, listing.keys)
    cli.report.tell(listing.notes)


@config.command("get", READS)
def get_value(
    cli: Invocation,
    name: Name,
    key: Annotated[
        str | None,
        Argument(
            metavar="[KEY]",
            help="With dots. The whole config by default.",
            autocompletion=complete_keys,
            callback=not_empty,
        ),
    ] = None,
    reveal: options.Reveal = False,
) -> None:
    """Print the value that DSH will use.

    \b
    Example:
      dshpm config get dsh-reminder thresholdMinutes
    """
    result = operation.get_value(cli.session, name, key)
    cli.report.tell(result.findings)
    # Asking for one value by its key, as text, is asking to see it.
    is_asked = not cli.flags.json and not isinstance(result.value, (dict, list)) and not result.is_from_variable
    value = result.value if reveal or is_asked else result.masked
    cli.report.result["value"] = value
    if not cli.flags.json:
        terminal.say(value if isinstance(value, str) else yaml_render.dump(value).removesuffix("\n"))


class _SetCommand(Command):
    """A value may start with a dash, as -5 and -apple do. A name or a key may not, so a mistyped option makes no key."""

    def arrange(self, ctx: Context, words: list[str]) -> list[str]:
        flags: list[str] = []
        arguments: list[str] = []
        for word, *following in with_values(self, words):
            is_value = len(arguments) == 2 and not re.match("--[a-zA-Z]", word)
            if word == "--":
                arguments += following
            elif not is_option(word):
                arguments.append(word)
            elif needs_value(self, word) and not following:
                return [*flags, word]  # Typer reports the missing value.
            elif is_known_option(self, word):
                flags += [word, *following]
            elif is_value:
                arguments.append(word)
            elif not ctx.resilient_parsing:
                raise self._unknown_option(word)
        return [*flags, "--", *arguments]

    def _unknown_option(self, word: str) -> UsageError:
        """The word may be a secret value, so the message does not repeat it."""
        flags = [flag for parameter in self.params for flag in parameter.opts if flag.startswith("--")]
        message = _("a word starts with a dash, but is no option. {suggestion}If it is a value, write -- before it.")
        return UsageError(message.format(suggestion=suggest(word, flags)))


@config.command("set", CHANGES, cls=_SetCommand)
def set_keys(
    cli: Invocation,
    name: Name,
    key: Key,
    value: Annotated[
        str | None, Argument(metavar="[VALUE]", help="YAML: 5, true, text, [a, b], {x: 1} or !!js code.")
    ] = None,
    more: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE...]", help="In place of KEY VALUE, to set several keys.")
    ] = None,
) -> None:
    """Set keys, and keep the row's other keys.

    \b
    Examples:
      dshpm config set dsh-reminder thresholdMinutes 5
      dshpm config set live-docs presets.0.files.0.path 'D:\\notes\\*.md'
      dshpm config set webserver host=127.0.0.1 port=4000
    """
    words = [key] if value is None else [key, value, *(more or [])]
    settings = [(path, options.parse_value(text)) for path, text in _pairs(words)]
    cli.show_change(operation.set_keys(cli.session, name, settings))


def _pairs(words: list[str]) -> list[tuple[str, str]]:
    """Read KEY VALUE or KEY=VALUE.... No message repeats a word, since any of them may be a secret."""
    if len(words) == 2 and not options.split_setting(words[0].replace("＝", "=")):
        return [(words[0], words[1])]
    pairs: list[tuple[str, str]] = []
    for word in words:
        pair = options.split_setting(word)
        if "＝" in word.partition("=")[0]:
            raise UsageError(_("a key is followed by a full-width equals sign (＝, U+FF1D). Type the ASCII sign."))
        # In `token= c2VjcmV0==` the second word is a value that ends in padding, and must not become a key.
        is_stray_value = pairs and not pairs[-1][1] and word.endswith("=")
        if not pair or not pair[0] or pair[0].startswith("-") or is_stray_value:
            raise UsageError(_("give one KEY VALUE, or each key as KEY=VALUE with no space around the sign."))
        pairs.append(pair)
    return pairs


@config.command("unset", CHANGES)
def unset_key(cli: Invocation, name: Name, key: Key) -> None:
    """Reset a key to the plugin's own value, or remove it.

    \b
    Example:
      dshpm config unset dsh-reminder thresholdMinutes
    """
    cli.show_change(operation.unset_key(cli.session, name, key))

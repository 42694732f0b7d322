"""dshpm config."""

import os
import re
import shlex
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from dsh_pm.changes import config as config_changes
from dsh_pm.cli import options, tables, terminal
from dsh_pm.cli.command import Command, Context, Group, is_known_option, is_option, with_values
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import CHANGES, READS, UsageError, complete_keys, complete_rows, not_empty
from dsh_pm.diagnostics.finding import suggest
from dsh_pm.formats import yaml_render
from dsh_pm.language import _
from dsh_pm.operations import config as operation
from dsh_pm.system import context

commands = Group()
config = commands.group(
    "config",
    "List, read or change the keys of a row's config.",
    "dshpm config set dsh-reminder thresholdMinutes 5",
)

Name = Annotated[
    str, Argument(metavar="NAME", help="A package name, a row id, or PRESET/ROW.", autocompletion=complete_rows)
]
_KEY_HELP = "With dots, as in presets.0.files.0.path."
Key = Annotated[str, Argument(metavar="KEY", help=_KEY_HELP, autocompletion=complete_keys)]
OptionalKey = Annotated[str | None, Argument(metavar="[KEY]", help=_KEY_HELP, autocompletion=complete_keys)]


@config.command("keys", READS)
def list_keys(cli: Invocation, name: Name, reveal: options.Reveal = False) -> None:
    """List every key that a row accepts, with its type, default and value.

    For a plugin that is switched on, this imports its code once, in a scratch home.

    $ dshpm config keys webserver
    $ dshpm config keys dsh-reminder
    """
    listing = operation.list_keys(cli.session, name, reveal=reveal)
    cli.heading()
    cli.report.result["keys"] = [config_changes.as_fields(key) for key in listing.keys]
    tables.show_keys(cli.report, listing.keys)
    cli.report.tell(listing.notes)


@config.command("get", READS)
def get_value(cli: Invocation, name: Name, key: OptionalKey = None, reveal: options.Reveal = False) -> None:
    """Print the value that a row's config sets, or with no key the whole config.

    A single value is shown even if it is a secret. 'config keys' also shows the defaults of the schema.

    $ dshpm config get dsh-reminder thresholdMinutes
    """
    result = operation.get_value(cli.session, name, not_empty(key))
    cli.report.tell(result.findings)
    value = result.masked if cli.flags.json and not reveal else result.shown(reveal)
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
    key: OptionalKey = None,
    value: Annotated[
        str | None, Argument(metavar="[VALUE]", help="YAML: 5, true, text, [a, b], {x: 1} or !!js code.")
    ] = None,
    more: Annotated[
        list[str] | None, Argument(metavar="[KEY=VALUE...]", help="In place of KEY VALUE, to set several keys.")
    ] = None,
    file: Annotated[
        Path | None,
        Option("--from", metavar="FILE", help="Take the keys from a README or its YAML block. - is standard input."),
    ] = None,
) -> None:
    """Set keys, and keep the row's other keys.

    $ dshpm config set dsh-reminder thresholdMinutes 5
    $ dshpm config set dsh-otter notes.folder 'D:\\notes'
    $ dshpm config set webserver host=127.0.0.1 port=4000
    $ dshpm config set dsh-reminder --from block.yml
    """
    if file is not None and key is None:
        source = terminal.read_input() if str(file) == "-" else file
        cli.show_change(operation.set_from(cli.session, name, source))
        return
    if file is not None or key is None:
        raise UsageError(_("give either the keys with their values, or --from FILE."))
    words = [key] if value is None else [key, value, *(more or [])]
    settings = [(path, options.parse_value(text)) for path, text in _pairs(words)]
    cli.show_change(operation.set_keys(cli.session, name, settings))


def _pairs(words: list[str]) -> list[tuple[str, str]]:
    """Read KEY VALUE or KEY=VALUE.... No message repeats a word, since any of them may be a secret."""
    if len(words) == 2 and not re.fullmatch(options.SETTING, words[0].replace("＝", "=")):
        return [(words[0], words[1])]
    pairs: list[tuple[str, str]] = []
    for word in words:
        pair = re.fullmatch(options.SETTING, word)
        if "＝" in word.partition("=")[0]:
            raise UsageError(_("a key is followed by a full-width equals sign (＝, U+FF1D). Type the ASCII sign."))
        # In `token= c2VjcmV0==` the second word is a value that ends in padding, and must not become a key.
        is_stray_value = pairs and not pairs[-1][1] and word.endswith("=")
        if not pair or not pair["key"] or word.startswith("-") or is_stray_value:
            raise UsageError(_("give one KEY VALUE, or each key as KEY=VALUE with no space around the sign."))
        pairs.append((pair["key"], pair["value"]))
    return pairs


@config.command("edit", CHANGES)
def edit(
    cli: Invocation,
    name: Name,
    resume: Annotated[
        Path | None, Option("--resume", metavar="FILE", help="Go on with an edit that was not applied.")
    ] = None,
) -> None:
    """Open a row's config in your editor, check it, and apply it.

    The editor is that of VISUAL or EDITOR, or else the system's own.

    $ dshpm config edit dsh-reminder
    """
    open_editor = partial(_run_editor, _find_editor(), cli.flags.json)
    cli.show_change(operation.edit_in_file(cli.session, name, open_editor, resume))


def _find_editor() -> list[str]:
    setting = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()
    if setting:
        return editor_command(setting, is_windows=os.name == "nt")
    # Where nobody sits at a terminal, an editor would wait for ever.
    if terminal.can_ask():
        for name in ["notepad"] if os.name == "nt" else ["editor", "nano", "vi"]:
            program = context.which(name)
            if program:
                return [program]
    raise operation.NO_EDITOR.refusal()


def editor_command(setting: str, is_windows: bool) -> list[str]:
    """Split a setting such as `code --wait` into words. The program's path may have spaces, with or without quotes."""
    try:
        words = shlex.split(setting.replace("\\", "\\\\") if is_windows else setting)
    except ValueError:  # A path such as C:\Users\O'Neil has a quote that is never closed.
        words = setting.split(" ")
    for count in range(len(words), 0, -1):
        program = context.which(context.expand_user(" ".join(words[:count])))
        if program:
            return [os.path.abspath(program), *words[count:]]
    raise operation.EDITOR_NOT_FOUND.refusal(editor=setting)


def _run_editor(command: list[str], as_json: bool, file: Path) -> None:
    folder = None
    if command[0].lower().endswith((".cmd", ".bat")):
        # cmd.exe reads the arguments of a batch file, such as VS Code's, and would act on an & in the folder's name.
        folder = file.parent
        file = Path(file.name)
    if terminal.can_ask():
        context.announce(_("Waiting for your editor to close the file."))
    # With --json, standard output holds only the document.
    output = sys.__stderr__ if as_json else None
    status = subprocess.run([*command, file], cwd=folder, stdout=output).returncode
    if status:
        raise operation.EDITOR_FAILED.refusal(status=status)


@config.command("unset", CHANGES)
def unset_key(cli: Invocation, name: Name, key: Key) -> None:
    """Reset a key to the plugin's own value, or remove it.

    $ dshpm config unset dsh-reminder thresholdMinutes
    """
    cli.show_change(operation.unset_key(cli.session, name, key))

"""The `dshpm` command: its table of commands, its language, and failures outside any command."""

import gettext
import importlib
import locale
import os
import signal
import sys
from collections.abc import Callable, Mapping
from itertools import takewhile
from pathlib import Path

import typer

from dsh_pm import __version__, language
from dsh_pm.cli import invocation, terminal
from dsh_pm.cli.command import Command, Context, Group, printing_option, with_values
from dsh_pm.cli.options import UsageError
from dsh_pm.formats import secret_memory
from dsh_pm.language import _
from dsh_pm.system import context, process

DOMAIN = "dshpm"
LOCALE_FOLDER = Path(__file__).parent.parent / "locale"
_LANGUAGE_VARIABLES = ("DSHPM_LANG", "LANGUAGE", "LC_ALL", "LC_MESSAGES", "LANG")

# The commands that each module of commands/ declares. Where they use different operations, each imports its own.
FAMILIES = {
    "plugins": ["add", "remove", "update", "enable", "disable", "list", "show", "preset", "plugin"],
    "examine": ["search", "info", "audit", "try", "lint"],
    "repair": ["doctor", "rescue", "bisect", "migrate", "history", "undo", "restore"],
    "profiles": ["profile", "export", "sync"],
    "config": ["config"],
    "mcp": ["mcp"],
    "tool": ["explain", "cache", "completion"],
}
ALIASES = {"install": "add", "rm": "remove", "uninstall": "remove", "ls": "list", "upgrade": "update"}


class _Root(Group):
    """The root loads only the command that is named, since start-up is most of a quick run."""

    def sections(self) -> dict[str, list[str]]:
        return {
            _("Start here"): ["add", "remove", "list", "doctor", "undo"],
            _("Find plugins"): ["search", "info", "audit", "try"],
            _("Manage plugins"): ["update", "enable", "disable", "show", "config", "mcp", "preset"],
            _("Repair and go back"): ["rescue", "bisect", "history", "restore", "migrate", "explain"],
            _("Whole profiles"): ["profile", "export", "sync"],
            _("Other"): ["plugin", "lint", "cache", "completion"],
        }

    def load(self, name: str) -> Command | Group:
        family = next(family for family, names in FAMILIES.items() if name in names)
        group: Group = importlib.import_module(f"dsh_pm.cli.commands.{family}").commands
        return group.load(name)

    def command_first(self, ctx: Context, words: list[str]) -> list[str]:
        if not words and not ctx.resilient_parsing:
            return ["--help"]
        words = super().command_first(ctx, words)
        if words[:1] == ["plugin"]:
            return self._from_dsh_plugin(ctx, words)
        if words[:1] != ["help"]:
            return words
        if ctx.resilient_parsing:
            return words[1:]
        # Only plain words stay: after -- or an option, --help could be a value, and the command would run.
        names = [word for word, *_rest in with_values(self, words[1:]) if not word.startswith("-")]
        return [*names, "--help"]

    def _from_dsh_plugin(self, ctx: Context, words: list[str]) -> list[str]:
        from dsh_pm.cli.commands import plugins

        try:
            words, ctx.obj = plugins.translate_dsh_plugin(words[1:])
        except UsageError as error:
            if not ctx.resilient_parsing:
                error.command = "dshpm plugin"
                raise
        return words


root = _Root(
    "Manage the plugins of DeepSeek Harness profiles: see every change first, and undo any.\n\n"
    "'dshpm help COMMAND' shows a command's options.\n\n"
    "$ dshpm add @icelily/dsh-gitbash-preset --dry-run",
    aliases=ALIASES,
)
root.params.insert(0, printing_option(["--version", "-V"], "Print the version.", lambda _ctx: f"dshpm {__version__}"))


def dispatch(words: list[str]) -> int:
    """Run a command line, and return its exit status. A mistake in the line raises UsageError."""
    if os.environ.get("_DSHPM_COMPLETE"):
        # Typer registers its shells as it makes these options, which dshpm does not offer.
        typer.main.get_install_completion_arguments()
    status: int = root.main(words, prog_name="dshpm", standalone_mode=False)
    return status


@context.use(context.Context(os.environ))
@secret_memory.remembering()
def run(words: list[str]) -> int:
    """Run a command line, report any failure, and return the exit status."""
    terminal.prepare_streams()
    _treat_signals_as_ctrl_c()
    as_json = "--json" in takewhile(lambda word: word != "--", words)
    if as_json:
        language.translator.set(str)
    else:
        encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
        language.translator.set(translator(os.environ, encoding))
    try:
        return dispatch(words)
    except Exception as error:
        return invocation.fail_early(error, as_json)


def _treat_signals_as_ctrl_c() -> None:
    for number in process.STOP_SIGNALS:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def translator(env: Mapping[str, str], encoding: str) -> Callable[[str], str]:
    """Return the function that puts a text into the user's language."""
    if not _language_name(env).lower().startswith(("zh", "chinese")):
        return str
    if not "中".encode(encoding, "ignore"):
        return str  # English is easier to read than escapes.
    translation = gettext.translation(DOMAIN, LOCALE_FOLDER, ["zh"])
    return lambda text: text and translation.gettext(text)


def _language_name(env: Mapping[str, str]) -> str:
    for variable in _LANGUAGE_VARIABLES:
        if env.get(variable):
            return env[variable]
    if os.name == "nt":
        # Windows has none of the variables, and calls the language "Chinese (Simplified)_China".
        return locale.setlocale(locale.LC_CTYPE)
    return ""

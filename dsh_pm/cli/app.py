"""The table of commands. Only the command that was asked for is loaded, since start-up is most of a quick run."""

import importlib
import keyword
import os
import signal
import sys
from itertools import takewhile

import click
from click import Command, Context

from dsh_pm import __version__, language
from dsh_pm.cli import completion, help, invocation, terminal, translation
from dsh_pm.cli.command import Group
from dsh_pm.language import _
from dsh_pm.system import context

ALIASES = {"install": "add", "rm": "remove", "uninstall": "remove", "ls": "list", "upgrade": "update"}


def sections() -> dict[str, list[str]]:
    """Each command is `main` in the module of its name in `commands/`."""
    return {
        _("Start here"): ["add", "remove", "list", "doctor", "undo"],
        _("Find plugins"): ["search", "info", "audit", "try"],
        _("Manage plugins"): ["update", "enable", "disable", "show", "config", "mcp", "preset"],
        _("Repair and go back"): ["rescue", "bisect", "history", "restore", "migrate", "explain"],
        _("Whole profiles"): ["profile", "export", "sync"],
        _("Other"): ["lint", "cache", "completion"],
    }


def _module(name: str) -> str:
    return f"dsh_pm.cli.commands.{name}_" if keyword.iskeyword(name) else f"dsh_pm.cli.commands.{name}"


class _Context(Context):
    def get_help(self) -> str:
        return help.page(self, None if self.parent else sections())


def _with_own_help(command: Command) -> Command:
    for each in (command, *getattr(command, "commands", {}).values()):
        each.context_class = _Context
    return command


class _Root(Group):
    context_class = _Context
    aliases = ALIASES

    def list_commands(self, ctx: Context) -> list[str]:
        return [name for names in sections().values() for name in names]

    def get_command(self, ctx: Context, cmd_name: str) -> Command | None:
        name = ALIASES.get(cmd_name, cmd_name)
        if name not in self.list_commands(ctx):
            return None
        return _with_own_help(importlib.import_module(_module(name)).main)

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [*args[1:], "--help"] if args[:1] == ["help"] else args)


@click.group("dshpm", cls=_Root, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "--version", "-V", message="dshpm %(version)s", help="Print the version.")
def root() -> None:
    """Manage the plugins of DeepSeek Harness profiles: see every change first, and undo any.

    'dshpm help COMMAND' shows a command's options.

    \b
    Example:
      dshpm add @icelily/dsh-gitbash-preset --dry-run
    """


def _interrupt(*_arguments: object) -> None:
    raise KeyboardInterrupt


@context.use(context.Context(os.environ))
def run(arguments: list[str]) -> int:
    """Return the exit status."""
    terminal.prepare_streams()
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), _interrupt)
    as_json = "--json" in takewhile("--".__ne__, arguments)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    language.translator.set(str if as_json else translation.translator(os.environ, encoding))
    try:
        if request := os.environ.get("_DSHPM_COMPLETE"):  # PowerShell's script leaves it empty.
            return completion.answer(root, request, os.environ)
        status = root.main(arguments or ["--help"], "dshpm", standalone_mode=False, windows_expand_args=False)
    except click.Abort:
        return 130
    except Exception as error:
        return invocation.fail_early(error, as_json)
    return status or 0

"""The table of commands. Only the command that was asked for is loaded, since start-up is most of a quick run."""

import importlib
import keyword
import os
import signal
import sys
from itertools import takewhile
from typing import Annotated

import typer
from typer._click import Command, Context

from dsh_pm import __version__, language
from dsh_pm.cli import completion, help, invocation, terminal, translation
from dsh_pm.cli.command import Group
from dsh_pm.diagnostics import finding
from dsh_pm.language import _
from dsh_pm.system import context

ALIASES = {"install": "add", "rm": "remove", "uninstall": "remove", "ls": "list", "upgrade": "update"}
COMPLETE_VARIABLE = "_DSHPM_COMPLETE"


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

    def list_commands(self, ctx: Context) -> list[str]:
        return [name for names in sections().values() for name in names]

    def get_command(self, ctx: Context, cmd_name: str) -> Command | None:
        name = ALIASES.get(cmd_name, cmd_name)
        if name not in self.list_commands(ctx):
            return None
        target = importlib.import_module(_module(name)).main
        if isinstance(target, typer.Typer):
            return _with_own_help(typer.main.get_group(target))
        app = typer.Typer(add_completion=False, rich_markup_mode=None)
        app.command(name, cls=getattr(target, "command_class", None))(target)
        return _with_own_help(typer.main.get_command(app))

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, [*args[1:], "--help"] if args[:1] == ["help"] else args)

    def resolve_command(self, ctx: Context, args: list[str]) -> tuple[str | None, Command | None, list[str]]:
        name, known = args[0], self.list_commands(ctx)
        if not (name in known or name in ALIASES or name.startswith("-") or ctx.resilient_parsing):
            message = _("there is no command '{name}'. {suggestion}")
            ctx.fail(message.format(name=name, suggestion=finding.suggest(name, [*known, *ALIASES], 0.6)).strip())
        return super().resolve_command(ctx, args)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dshpm {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", "-V", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Manage the plugins of DeepSeek Harness profiles: see every change first, and undo any.

    'dshpm help COMMAND' shows a command's options.

    \b
    Example:
      dshpm add @icelily/dsh-gitbash-preset --dry-run
    """


def build() -> Group:
    settings = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(cls=_Root, add_completion=False, rich_markup_mode=None, context_settings=settings)
    app.callback()(_root)
    root = typer.main.get_group(app)
    assert isinstance(root, Group)
    return root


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
    if COMPLETE_VARIABLE in os.environ:
        completion.prepare()
    try:
        status = build().main(
            arguments or ["--help"], "dshpm", COMPLETE_VARIABLE, standalone_mode=False, windows_expand_args=False
        )
    except typer.Abort:
        return 130
    except Exception as error:
        return invocation.fail_early(error, as_json)
    return status or 0

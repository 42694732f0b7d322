"""The table of commands. Only the command that was asked for is loaded, since start-up is most of a quick run."""

import importlib
import keyword
import os
import signal
import sys
from functools import partial
from itertools import takewhile
from typing import cast

from dsh_pm import __version__, language
from dsh_pm.cli import completion, help, invocation, parser, terminal, translation
from dsh_pm.cli.command import HELP, Command, Group, option
from dsh_pm.cli.usage import UsageError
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


class _Root(Group):
    def names(self) -> list[str]:
        return [name for names in sections().values() for name in names]

    def get(self, name: str) -> Command | Group:
        return cast(Command | Group, importlib.import_module(_module(name)).main)


_VERSION = option("--version", "-V", help="Print the version.")
root = _Root(
    "Manage the plugins of DeepSeek Harness profiles: see every change first, and undo any.\n\n"
    "'dshpm help COMMAND' shows a command's options.\n\n"
    "\b\nExample:\n  dshpm add @icelily/dsh-gitbash-preset --dry-run",
    parameters=(_VERSION, HELP),
    aliases=ALIASES,
)


def dispatch(words: list[str]) -> int:
    """Return the exit status. Raises UsageError."""
    words = [*words[1:], "--help"] if words[:1] in ([], ["help"]) else words
    line = parser.find(parser.Line(("dshpm",), root, words))
    try:
        return _run(line)
    except UsageError as error:
        error.path = line.path
        raise


def _run(line: parser.Line) -> int:
    command, (typed, extra) = line.command, parser.read(line)
    if HELP in typed:
        print(help.page(line.path, command, sections() if command is root else None))
    elif _VERSION in typed:
        print(f"dshpm {__version__}")
    elif isinstance(command, Group):
        raise UsageError(_("a command is missing."))
    else:
        own, shared = parser.values(command.own, typed), parser.values(command.shared, typed)
        if extra:
            raise UsageError(_("there are too many arguments: {words}").format(words=" ".join(extra)))
        cli = invocation.Invocation(invocation.Flags(**shared), is_change="check" in shared)
        return cli.run(partial(command.function, cli, **own))
    return 0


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
        return dispatch(arguments)
    except BrokenPipeError:
        return 1
    except Exception as error:
        return invocation.fail_early(error, as_json)

"""The entry point. It loads only the command that was asked for, since start-up is most of a quick run."""

import atexit
import importlib
import os
import signal
import sys
from contextlib import suppress
from typing import Annotated

import typer

from dsh_pm import __version__
from dsh_pm.cli import terminal
from dsh_pm.system import progress

COMMANDS = {
    "add": "install:add",
    "remove": "switch:remove",
    "uninstall": "switch:remove",
    "update": "install:update",
    "enable": "switch:enable",
    "disable": "switch:disable",
    "list": "look:list_plugins",
    "show": "look:show",
    "config": "config:app",
    "preset": "preset:app",
    "doctor": "diagnose:doctor",
    "bisect": "diagnose:bisect",
    "history": "past:history",
    "undo": "past:undo",
    "export": "setup:export",
    "sync": "setup:sync",
    "search": "search:search",
    "audit": "audit:audit",
    "cache": "cache:app",
}
COMPLETE_VARIABLE = "_DSHPM_COMPLETE"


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

    \b
    Example:
      dshpm add @icelily/dsh-gitbash-preset --dry-run
    """


def build(only: str | None = None) -> typer.Typer:
    settings = {"help_option_names": ["-h", "--help"]}
    app = typer.Typer(
        add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False, context_settings=settings
    )
    app.callback()(_root)
    for name in [only] if only in COMMANDS else COMMANDS:
        module, _, attribute = COMMANDS[str(name)].partition(":")
        target = getattr(importlib.import_module(f"dsh_pm.cli.commands.{module}"), attribute)
        if isinstance(target, typer.Typer):
            app.add_typer(target, name=name)
        else:
            app.command(name, hidden=name == "uninstall")(target)
    return app


def _interrupt(*_: object) -> None:
    raise KeyboardInterrupt


def _wrong_usage(error: typer.TyperException, arguments: list[str]) -> int:
    from dsh_pm.cli.report import Report
    from dsh_pm.diagnostics.finding import Finding

    context = getattr(error, "ctx", None)
    hint = f"'{context.command_path if context else 'dshpm'} --help' shows the usage, with an example."
    report = Report(as_json="--json" in arguments)
    report.tell([Finding("usage", error.format_message(), hint)])
    report.finish(ok=False)
    return 2


def _exit_at_once(status: int) -> None:
    """Skip the interpreter's tearing down of every module, which is a twentieth of a quick run."""
    atexit._run_exitfuncs()
    with suppress(OSError):
        sys.stdout.flush()
        sys.stderr.flush()
    os._exit(status)


def main() -> None:
    arguments = sys.argv[1:] or ["--help"]
    terminal.prepare_streams()
    progress.listener = terminal
    for name in ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), _interrupt)
    if COMPLETE_VARIABLE in os.environ:
        from typer._completion_classes import completion_init

        completion_init()
    try:
        status = typer.main.get_command(build(arguments[0])).main(
            arguments, "dshpm", COMPLETE_VARIABLE, standalone_mode=False, windows_expand_args=False
        )
    except typer.TyperException as error:
        status = _wrong_usage(error, arguments)
    except (KeyboardInterrupt, typer.Abort):
        status = 130
    _exit_at_once(status or 0)

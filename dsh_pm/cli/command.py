"""The options that commands share, and how a function becomes a command."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer._click import Context
from typer.core import TyperCommand, TyperGroup

from dsh_pm.cli import complete, invocation

Command = Callable[..., None]

_OPTIONS: dict[str, Any] = {
    "allow_build": Annotated[
        list[str] | None,
        typer.Option("--allow-build", metavar="NAME", help="Let this package run its install scripts."),
    ],
    "deny_build": Annotated[
        list[str] | None, typer.Option("--deny-build", metavar="NAME", help="Install this package without its scripts.")
    ],
    "dry_run": Annotated[bool, typer.Option("--dry-run", help="Show the change, and write nothing.")],
    "check": Annotated[bool, typer.Option("--check", help="A dry run that exits 3 if something would change.")],
    "diff": Annotated[bool, typer.Option("--diff", help="Show the whole diff.")],
    "boot": Annotated[bool, typer.Option("--boot", help="Start DSH on a copy to test it. Runs plugin code.")],
    "profile": Annotated[
        str | None,
        typer.Option(
            "--profile",
            "-p",
            metavar="NAME",
            help="The profile. Default: DSHPM_PROFILE, or web.",
            autocompletion=complete.profiles,
        ),
    ],
    "dsh": Annotated[str | None, typer.Option("--dsh", metavar="PATH", help="DSH's executable. Default: DSHPM_DSH.")],
    "dsh_version": Annotated[
        str | None, typer.Option("--dsh-version", metavar="V", help="Check against this DSH version, installed or not.")
    ],
    "strict": Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")],
    "json": Annotated[bool, typer.Option("--json", help="Print one JSON document.")],
    "quiet": Annotated[bool, typer.Option("--quiet", "-q", help="Print only warnings and errors.")],
    "verbose": Annotated[bool, typer.Option("--verbose", "-v", help="Show each program that dshpm runs.")],
}
All = Annotated[bool, typer.Option("--all", help="Do this for every profile.")]
PRINTS = ("json", "quiet", "verbose")
READS = ("profile", "dsh", "dsh_version", "strict", *PRINTS)
CHANGES = ("dry_run", "check", "diff", "boot", *READS)
INSTALLS = ("allow_build", "deny_build", *CHANGES)

_WITH_VALUE = ("--allow-build", "--deny-build", "--profile", "-p", "--dsh", "--dsh-version")
_OF_GROUPS = ("--", "--help", "-h", "--version", "-V")


def command(shared: Sequence[str]) -> Callable[[Command], Command]:
    """Turn a function whose first parameter is the Invocation into one that typer can call."""

    def decorate(function: Command) -> Command:
        @functools.wraps(function)
        def run(**arguments: Any) -> None:
            flags = invocation.Flags(**{name: arguments.pop(name) for name in shared})
            cli = invocation.Invocation(flags, is_change="check" in shared)
            raise typer.Exit(cli.run(functools.partial(function, cli, **arguments)))

        keyword, defaults = inspect.Parameter.KEYWORD_ONLY, invocation.Flags()._asdict()
        own = list(inspect.signature(function).parameters.values())[1:]
        added = [inspect.Parameter(name, keyword, default=defaults[name], annotation=_OPTIONS[name]) for name in shared]
        vars(run)["__signature__"] = inspect.Signature([*own, *added])
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        return run

    return decorate


class Group(TyperGroup):
    """It hands the options that come before a command on to that command."""

    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        count = 0
        while count < len(args) and args[count].startswith("-") and args[count] not in _OF_GROUPS:
            count += 2 if args[count] in _WITH_VALUE else 1
        options, name, rest = args[:count], args[count : count + 1], args[count + 1 :]
        return super().parse_args(ctx, [*name, *options, *rest] if name else args)


class _PassingOn(TyperCommand):
    def parse_args(self, ctx: Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        super().parse_args(ctx, args[:end])
        ctx.args = args[end + 1 :]
        return ctx.args

    def collect_usage_pieces(self, ctx: Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- DSH-ARGS]"]


def passes_on_to_dsh(function: Command) -> Command:
    """What follows `--` is not parsed, and is in `ctx.args`."""
    vars(function)["command_class"] = _PassingOn
    return function


def group(help: str) -> typer.Typer:
    """A command that has commands of its own."""
    return typer.Typer(cls=Group, help=help, add_completion=False, rich_markup_mode=None)

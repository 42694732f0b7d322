"""The options that commands share, and how a function becomes a command."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import click

from dsh_pm.cli import complete, invocation

Function = Callable[..., None]

_OPTIONS = {
    "allow_build": click.option(
        "--allow-build", multiple=True, metavar="NAME", help="Let this package run its install scripts."
    ),
    "deny_build": click.option(
        "--deny-build", multiple=True, metavar="NAME", help="Install this package without its scripts."
    ),
    "dry_run": click.option("--dry-run", is_flag=True, help="Show the change, and write nothing."),
    "check": click.option("--check", is_flag=True, help="A dry run that exits 3 if something would change."),
    "diff": click.option("--diff", is_flag=True, help="Show the whole diff."),
    "boot": click.option("--boot", is_flag=True, help="Start DSH on a copy to test it. Runs plugin code."),
    "profile": click.option(
        "--profile",
        "-p",
        metavar="NAME",
        help="The profile. Default: DSHPM_PROFILE, or web.",
        shell_complete=complete.profiles,
    ),
    "dsh": click.option("--dsh", metavar="PATH", help="DSH's executable. Default: DSHPM_DSH."),
    "dsh_version": click.option("--dsh-version", metavar="V", help="Check against this DSH version, installed or not."),
    "strict": click.option("--strict", is_flag=True, help="Fail on warnings too."),
    "json": click.option("--json", is_flag=True, help="Print one JSON document."),
    "quiet": click.option("--quiet", "-q", is_flag=True, help="Print only warnings and errors."),
    "verbose": click.option("--verbose", "-v", is_flag=True, help="Show each program that dshpm runs."),
}
ALL = click.option("--all", "for_all", is_flag=True, help="Do this for every profile.")
PRINTS = ("json", "quiet", "verbose")
READS = ("profile", "dsh", "dsh_version", "strict", *PRINTS)
CHANGES = ("dry_run", "check", "diff", "boot", *READS)
INSTALLS = ("allow_build", "deny_build", *CHANGES)

_WITH_VALUE = ("--allow-build", "--deny-build", "--profile", "-p", "--dsh", "--dsh-version")
_OF_GROUPS = ("--", "--help", "-h", "--version", "-V")


def with_options(shared: Sequence[str]) -> Callable[[Function], Function]:
    """Give a command these options. Its function gets them as its first argument, an Invocation."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def run(**arguments: Any) -> None:
            flags = invocation.Flags(**{name: arguments.pop(name) for name in shared})
            cli = invocation.Invocation(flags, is_change="check" in shared)
            raise click.exceptions.Exit(cli.run(functools.partial(function, cli, **arguments)))

        return functools.reduce(lambda inner, name: _OPTIONS[name](inner), reversed(shared), run)

    return decorate


class Group(click.Group):
    """It hands the options that come before a command on to that command."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        count = 0
        while count < len(args) and args[count].startswith("-") and args[count] not in _OF_GROUPS:
            count += 2 if args[count] in _WITH_VALUE else 1
        options, name, rest = args[:count], args[count : count + 1], args[count + 1 :]
        return super().parse_args(ctx, [*name, *options, *rest] if name else args)


class PassingOn(click.Command):
    """What follows `--` is for DSH. It is not parsed, and is in `ctx.args`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        super().parse_args(ctx, args[:end])
        ctx.args = args[end + 1 :]
        return ctx.args

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- DSH-ARGS]"]

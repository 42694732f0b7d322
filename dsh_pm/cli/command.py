"""Commands as data, for the parser, the help pages and Tab."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from dsh_pm.dataclasses import dataclass, field

Function = Callable[..., None]


@dataclass(frozen=True, eq=False)
class Parameter:
    """An argument or an option."""

    name: str
    """Of the function's parameter that gets the value."""
    help: str
    flags: tuple[str, ...] = ()
    """Empty for an argument."""
    metavar: str | None = None
    """What help shows for the value. An option without it is on or off."""
    many: bool = False
    required: bool = False
    type: Callable[[str], object] = str
    """It raises ValueError, with the cause."""
    default: object = None
    complete: Callable[[Mapping[str, Any], str], list[str]] | None = None
    """What Tab offers, from the values so far and the start of the word."""
    after_dashes: bool = False
    """It gets all that follows `--`, and nothing else."""


def argument(name: str, *, metavar: str | None = None, required: bool = True, **details: Any) -> Parameter:
    return Parameter(name, metavar=metavar or name.upper(), required=required, **details)


def option(*flags: str, name: str | None = None, **details: Any) -> Parameter:
    return Parameter(name or flags[0].removeprefix("--").replace("-", "_"), flags=flags, **details)


HELP = option("--help", "-h", help="Show this help.")


@dataclass(frozen=True, eq=False)
class Command:
    """Its function gets an Invocation, made from the shared options, and then its own parameters by name."""

    function: Function
    own: Sequence[Parameter]
    shared: Sequence[Parameter]
    takes_any_word: bool = False
    """A word that starts with a dash and is no option is an argument, such as -5."""

    @property
    def help(self) -> str:
        return self.function.__doc__ or ""

    @property
    def parameters(self) -> list[Parameter]:
        return [*self.own, *self.shared, HELP]


def command(*own: Parameter, shared: Sequence[Parameter]) -> Callable[[Function], Command]:
    return partial(Command, own=own, shared=shared)


@dataclass(frozen=True, eq=False)
class Group:
    help: str
    commands: dict[str, Command] = field(default_factory=dict)
    parameters: Sequence[Parameter] = (HELP,)
    aliases: Mapping[str, str] = field(default_factory=dict)

    def names(self) -> Iterable[str]:
        return self.commands

    def get(self, name: str) -> Command | Group:
        return self.commands[name]

    def command(
        self, name: str, *own: Parameter, shared: Sequence[Parameter], takes_any_word: bool = False
    ) -> Callable[[Function], Command]:
        return lambda function: self.commands.setdefault(name, Command(function, own, shared, takes_any_word))

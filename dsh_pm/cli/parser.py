"""From the words of a command line to a command and its values.

It reads words as Click does, which the first release used, and a test holds the two together. Click itself loads
slowly, and its messages cannot be translated. argparse reads `--config -x` and `--` in other ways.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dsh_pm.cli.command import Command, Group, Parameter
from dsh_pm.cli.options import INSTALLS
from dsh_pm.cli.usage import UnknownOption, UsageError
from dsh_pm.dataclasses import dataclass
from dsh_pm.diagnostics import finding
from dsh_pm.language import _

Typed = dict[Parameter, list[str]]
"""The words that each parameter got. An option that is on or off gets an empty one."""

_WITH_VALUE = {flag for option in INSTALLS if option.metavar for flag in option.flags}


@dataclass(frozen=True, eq=False)
class Line:
    """A command line, split at its command. It is a group if the line names none of its commands."""

    path: tuple[str, ...]
    command: Command | Group
    words: Sequence[str]


def find(line: Line) -> Line:
    """Options that come before a command are handed on to it."""
    group, words, index = line.command, line.words, 0
    if not isinstance(group, Group):
        return line
    while index < len(words) and _is_option(words[index]):
        if any(words[index] in option.flags for option in group.parameters):
            return Line(line.path, group, words[: index + 1])
        index += 2 if words[index] in _WITH_VALUE else 1
    options, rest = words[:index], words[index + 1 :] if "--" in words[index : index + 1] else words[index:]
    if not rest:
        return line
    if (name := group.aliases.get(rest[0], rest[0])) not in group.names():
        near = finding.suggest(name, [*group.names(), *group.aliases], 0.6)
        text = _("there is no command '{name}'. {suggestion}").format(name=name, suggestion=near)
        raise UsageError(text.strip(), line.path)
    return find(Line((*line.path, rest[0]), group.get(name), [*options, *rest[1:]]))


def read(line: Line, takes_any_word: bool = False) -> tuple[Typed, list[str]]:
    """What each parameter got, and the words that are left over."""
    command, words = line.command, list(line.words)
    parameters = [*command.parameters, *(INSTALLS if isinstance(command, Group) else ())]
    options = {flag: each for each in parameters for flag in each.flags}
    arguments, typed, plain = [each for each in parameters if not each.flags], Typed(), list[str]()
    if arguments and arguments[-1].after_dashes and "--" in words:
        words, typed[arguments[-1]] = words[: words.index("--")], words[words.index("--") + 1 :]
    for word in (rest := iter(words)):
        if word == "--":
            plain += rest
            continue
        try:
            found = _options(word, rest, options) if _is_option(word) else []
        except UnknownOption:
            if not (takes_any_word or (isinstance(command, Command) and command.takes_any_word)):
                raise
            found = []
        for option, value in found:
            typed.setdefault(option, []).append(value)
        plain += [] if found else [word]
    for each in arguments:
        if plain and not each.after_dashes:
            typed[each], plain = (plain, []) if each.many else (plain[:1], plain[1:])
    return typed, plain


def _is_option(word: str) -> bool:
    return word.startswith("-") and word not in ("-", "--")


def _options(word: str, rest: Iterator[str], options: Mapping[str, Parameter]) -> list[tuple[Parameter, str]]:
    """The options in one word: `--name`, `--name=value`, or letters, as in `-qpweb`. A value may be the next word."""
    if word.startswith("--"):
        flag, has_value, value = word.partition("=")
        option = _known(flag, options)
        if has_value and not option.metavar:
            raise UsageError(_("{name} takes no value.").format(name=flag))
        return [(option, _next_value(flag, rest) if option.metavar and not has_value else value)]
    option, more = _known(word[:2], options), word[2:]
    if option.metavar:
        return [(option, more or _next_value(word, rest))]
    if more.startswith("-"):
        raise _unknown(word)
    return [(option, ""), *(_options(f"-{more}", rest, options) if more else ())]


def _known(flag: str, options: Mapping[str, Parameter]) -> Parameter:
    if flag not in options:
        raise _unknown(flag, finding.suggest(flag, [each for each in options if each[:2] == flag[:2]], 0.7))
    return options[flag]


def _unknown(flag: str, suggestion: str = "") -> UnknownOption:
    return UnknownOption(_("there is no option {name}. {suggestion}").format(name=flag, suggestion=suggestion).strip())


def _next_value(flag: str, rest: Iterator[str]) -> str:
    if (value := next(rest, None)) is None:
        raise UsageError(_("{name} needs a value.").format(name=flag))
    return value


def values(parameters: Sequence[Parameter], typed: Typed) -> dict[str, Any]:
    return {each.name: _value(each, typed.get(each, [])) for each in parameters}


def _value(parameter: Parameter, words: Sequence[str]) -> object:
    if not parameter.metavar:
        return bool(words)
    name = f"'{parameter.flags[0] if parameter.flags else parameter.metavar}'"
    if parameter.required and not words:
        raise UsageError(_("{name} is missing.").format(name=name))
    try:
        if parameter.many:
            return tuple(map(parameter.type, words))
        return parameter.type(words[-1]) if words else parameter.default
    except ValueError as error:
        raise UsageError(_("{name} is not valid: {cause}").format(name=name, cause=error)) from None

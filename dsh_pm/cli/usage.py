"""Mistakes in a command line, in dshpm's own words, since Click's cannot be translated."""

import re

import click

from dsh_pm.diagnostics import finding
from dsh_pm.language import _


def cause(error: click.ClickException) -> str:
    if isinstance(error, click.NoSuchOption):
        near = finding.suggest(error.option_name, error.possibilities or (), 0.5)
        return _("there is no option {name}. {suggestion}").format(name=error.option_name, suggestion=near).strip()
    if isinstance(error, click.NoSuchCommand):
        near = finding.suggest(error.command_name, _commands(error.ctx), 0.6)
        return _("there is no command '{name}'. {suggestion}").format(name=error.command_name, suggestion=near).strip()
    if isinstance(error, click.BadOptionUsage):
        text = _("{name} needs a value.") if "requires" in error.message else _("{name} takes no value.")
        return text.format(name=error.option_name)
    if isinstance(error, click.BadParameter):
        return _of_parameter(error)
    if extra := re.fullmatch(r"(?s)Got unexpected extra arguments? \((.*)\)", error.message):
        return _("there are too many arguments: {words}").format(words=extra[1])
    return _("a command is missing.") if _lacks_command(error) else error.format_message()


def _lacks_command(error: click.ClickException) -> bool:
    return isinstance(error, click.exceptions.NoArgsIsHelpError) or error.message == "Missing command."


def _commands(ctx: click.Context | None) -> list[str]:
    if not (ctx and isinstance(ctx.command, click.Group)):
        return []
    return [*ctx.command.list_commands(ctx), *getattr(ctx.command, "aliases", ())]


def _of_parameter(error: click.BadParameter) -> str:
    name = error.param_hint or (error.param and error.ctx and error.param.get_error_hint(error.ctx))
    if isinstance(error, click.MissingParameter):
        return _("{name} is missing.").format(name=name)
    return (
        _("{name} is not valid: {cause}").format(name=name, cause=_of_value(error.message)) if name else error.message
    )


def _of_value(message: str) -> str:
    wordings = {
        r"(?P<value>.*) is not a valid integer( range)?\.": _("{value} is not a whole number."),
        r"(?P<value>.*) is not in the range x>=(?P<low>\d+)\.": _("{value} is less than {low}."),
        r"(?P<value>.*) is not in the range (?P<low>\d+)<=x<=(?P<high>\d+)\.": _(
            "{value} is not from {low} to {high}."
        ),
        r"(?P<value>.*) is not one of (?P<choices>.*)\.": _("{value} is not one of {choices}."),
    }
    for pattern, text in wordings.items():
        if found := re.fullmatch(pattern, message):
            return text.format_map(found.groupdict())
    return message

"""Mistakes in a command line, in dshpm's own words, since Click's cannot be translated."""

import re

import typer
from typer._click import exceptions

from dsh_pm.diagnostics import finding
from dsh_pm.language import _


def cause(error: typer.TyperException) -> str:
    if isinstance(error, exceptions.NoSuchOption):
        near = finding.suggest(error.option_name, error.possibilities or (), 0.5)
        return _("there is no option {name}. {suggestion}").format(name=error.option_name, suggestion=near).strip()
    if isinstance(error, exceptions.BadOptionUsage):
        text = _("{name} needs a value.") if "requires" in error.message else _("{name} takes no value.")
        return text.format(name=error.option_name)
    if isinstance(error, exceptions.BadParameter):
        return _of_parameter(error)
    if extra := re.fullmatch(r"(?s)Got unexpected extra argument\(s\) \((.*)\)", error.message):
        return _("there are too many arguments: {words}").format(words=extra[1])
    return _("a command is missing.") if error.message == "Missing command." else error.format_message()


def _of_parameter(error: exceptions.BadParameter) -> str:
    name = error.param_hint or (error.param and error.ctx and error.param.get_error_hint(error.ctx))
    if isinstance(error, exceptions.MissingParameter):
        return _("{name} is missing.").format(name=name)
    return (
        _("{name} is not valid: {cause}").format(name=name, cause=_of_value(error.message)) if name else error.message
    )


def _of_value(message: str) -> str:
    wordings = {
        r"(?P<value>.*) is not a valid int( range)?\.": _("{value} is not a whole number."),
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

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
    return _("{name} is not valid: {cause}").format(name=name, cause=error.message) if name else error.message

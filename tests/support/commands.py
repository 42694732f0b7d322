"""Every command of the command line, by its words."""

from typer.core import TyperOption

from dsh_pm.cli import app
from dsh_pm.cli.command import Group


def commands(group=app.root, path=(), aliases=False):
    names = group.list_commands(None)
    if aliases:
        names += group.aliases
    for name in names:
        command = group.get_command(None, name)
        yield (*path, name), command
        if isinstance(command, Group):
            yield from commands(command, (*path, name), aliases)


def flags(command):
    """Each flag of a command, with whether it takes a value."""
    options = [parameter for parameter in command.params if isinstance(parameter, TyperOption)]
    return {flag: not option.is_flag for option in options for flag in option.opts}


def parse(words):
    """The command that a line names, and its values. The command does not run."""
    command = app.root
    path = []
    while isinstance(command, Group):
        context = command.context_class(command)
        name, *words = command.command_first(context, list(words))
        command = command.get_command(context, name)
        path.append(name)
    return " ".join(path), command.make_context(name, words).params

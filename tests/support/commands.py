"""Every command of the command line, by its words."""

from dsh_pm.cli import app
from dsh_pm.cli.command import Group


def commands(group=app.root, path=(), aliases=False):
    for name in [*group.names(), *(group.aliases if aliases else ())]:
        yield (*path, name), (command := group.get(group.aliases.get(name, name)))
        yield from commands(command, (*path, name)) if isinstance(command, Group) else ()

"""Every command of the command line, by its words."""

from dsh_pm.cli import app


def commands(group=None, path=(), aliases=False):
    group = group or app.root
    context = group.make_context("dshpm", [], resilient_parsing=True)
    for name in [*group.list_commands(context), *(app.ALIASES if aliases else ())]:
        if command := group.get_command(context, name):
            yield (*path, name), command
            yield from commands(command, (*path, name)) if hasattr(command, "commands") else ()

"""dshpm enable."""

from collections.abc import Sequence

import click

from dsh_pm.cli.arguments import NAMES
from dsh_pm.cli.command import CHANGES, with_options
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import enable as operation


@click.command("enable")
@NAMES
@with_options(CHANGES)
def main(cli: Invocation, names: Sequence[str]) -> None:
    """Switch plugins or rows on, each in its old place.

    \b
    Example:
      dshpm enable dsh-mnemon
    """
    cli.show_change(operation.enable(cli.session, names))

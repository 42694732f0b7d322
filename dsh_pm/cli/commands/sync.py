"""dshpm sync."""

from pathlib import Path
from typing import Annotated

import typer

from dsh_pm.cli.command import INSTALLS, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.language import _
from dsh_pm.operations import sync as operation
from dsh_pm.operations import sync_base


@command(INSTALLS)
def main(
    cli: Invocation,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A set-up file, as export writes it.")],
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove plugins, rows and presets that it does not name.")
    ] = False,
    locked: Annotated[bool, typer.Option("--locked", help="Take every version from the lock file beside it.")] = False,
    base: Annotated[
        Path | None,
        typer.Option("--base", metavar="FILE", help="Compare with this set-up file, and not with the profile."),
    ] = None,
) -> None:
    """Make the profile match a set-up file, as one change.

    \b
    Examples:
      dshpm sync dshpm.yml
      dshpm sync dshpm.yml --prune --check
      dshpm sync dshpm.yml --base old.yml --dry-run
    """
    if base is None:
        cli.show_change(operation.sync(cli.session, file, prune=prune, locked=locked))
    elif cli.session.options.dry_run:
        cli.show_change(sync_base.preview(cli.session, file, base, locked=locked))
    else:
        raise typer.BadParameter(_("--base only previews. Add --dry-run or --check."))

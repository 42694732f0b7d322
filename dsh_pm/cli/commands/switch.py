"""remove, enable and disable."""

from functools import reduce
from typing import Annotated

import typer

from dsh_pm.cli import complete
from dsh_pm.cli.command import CHANGES, command
from dsh_pm.cli.session import Session
from dsh_pm.diagnostics.finding import Finding
from dsh_pm.edits import plan as plans
from dsh_pm.edits import toggle

Names = Annotated[
    list[str], typer.Argument(metavar="NAME...", help="Package names or row ids.", autocompletion=complete.plugins)
]


@command(CHANGES)
def remove(
    session: Session,
    names: Names,
    keep_config: Annotated[bool, typer.Option("--keep-config", help="Leave its overrides for a later add.")] = False,
) -> None:
    """Take out plugins with their rows, overrides and presets.

    It is also called uninstall, and works on a broken profile.

    \b
    Example:
      dshpm remove dsh-mnemon --dry-run
    """
    from dsh_pm.edits.remove import remove as remove_plugins

    session.change(
        f"remove {' '.join(names)}",
        lambda profile: plans.make(profile, remove_plugins(profile.require_existing(), names, keep_config)),
    )


@command(CHANGES)
def enable(session: Session, names: Names) -> None:
    """Switch plugins or rows on, each in its old place.

    \b
    Example:
      dshpm enable dsh-mnemon
    """
    session.change(
        f"enable {' '.join(names)}",
        lambda profile: plans.make(profile, reduce(toggle.enable, names, profile.require_existing())),
    )


@command(CHANGES)
def disable(
    session: Session,
    names: Names,
    accept_risk: Annotated[
        bool, typer.Option("--accept-risk", help="Switch off a row that DSH's own rows wait for.")
    ] = False,
) -> None:
    """Switch plugins or rows off, and keep them installed.

    \b
    Example:
      dshpm disable dsh-mnemon
    """

    def blocks(finding: Finding) -> bool:
        return finding.code == "needed-row-off" and not accept_risk

    session.change(
        f"disable {' '.join(names)}",
        lambda profile: plans.make(profile, reduce(toggle.disable, names, profile.require_existing()), blocks),
    )

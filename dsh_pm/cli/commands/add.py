"""dshpm add."""

from functools import partial
from typing import Annotated

import typer

from dsh_pm.cli import audit_table
from dsh_pm.cli.arguments import parse_setting
from dsh_pm.cli.command import INSTALLS, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import add as operation


@command(INSTALLS)
def main(
    cli: Invocation,
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="npm names, git sources, folders or archives.")
    ],
    force: Annotated[bool, typer.Option("--force", help="Reinstall, and rewrite its presets' packaged files.")] = False,
    config: Annotated[list[str] | None, typer.Option("--config", metavar="KEY=VALUE", help="Set a config key.")] = None,
    accept_risk: Annotated[
        bool, typer.Option("--accept-risk", help="Install a plugin that may not work on this DSH.")
    ] = False,
    audit: Annotated[
        bool, typer.Option("--audit", help="Audit first; stop on an unmet requirement or a high risk.")
    ] = False,
) -> None:
    """Install plugins and switch them on.

    It installs all of them, or none. It is also called install.

    \b
    Examples:
      dshpm add @icelily/dsh-gitbash-preset
      dshpm add github:owner/repo#v1.2.0 --dry-run
      dshpm add ./my-plugin ./toolkit-v1.zip -p desktop
      dshpm add dsh-reminder --config thresholdMinutes=5
    """
    settings = [parse_setting(text) for text in config or ()]
    on_audit = partial(audit_table.show, cli.report) if audit else None
    cli.show_change(
        operation.add(cli.session, sources, settings, force=force, accept_risk=accept_risk, on_audit=on_audit)
    )

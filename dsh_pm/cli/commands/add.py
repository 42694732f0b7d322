"""dshpm add."""

from functools import partial
from typing import Annotated

import typer

from dsh_pm.cli import audit_table
from dsh_pm.cli.arguments import AcceptRisk, Audit, Settings, Sources, parse_setting
from dsh_pm.cli.command import INSTALLS, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.operations import add as operation


@command(INSTALLS)
def main(
    cli: Invocation,
    sources: Sources,
    force: Annotated[bool, typer.Option("--force", help="Reinstall, and rewrite its presets' packaged files.")] = False,
    config: Settings = None,
    accept_risk: AcceptRisk = False,
    audit: Audit = False,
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

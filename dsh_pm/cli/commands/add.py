"""dshpm add."""

from collections.abc import Sequence
from functools import partial

from dsh_pm.cli import audit_table
from dsh_pm.cli.arguments import ACCEPT_RISK, AUDIT, SETTINGS, SOURCES, parse_setting
from dsh_pm.cli.command import command, option
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import INSTALLS
from dsh_pm.operations import add as operation


@command(
    SOURCES,
    option("--force", help="Reinstall, and rewrite its presets' packaged files."),
    SETTINGS,
    ACCEPT_RISK,
    AUDIT,
    shared=INSTALLS,
)
def main(
    cli: Invocation, sources: Sequence[str], force: bool, config: Sequence[str], accept_risk: bool, audit: bool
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
    settings = [parse_setting(text) for text in config]
    on_audit = partial(audit_table.show, cli.report) if audit else None
    cli.show_change(
        operation.add(cli.session, sources, settings, force=force, accept_risk=accept_risk, on_audit=on_audit)
    )

"""dshpm lint."""

import click

from dsh_pm.cli import fit_table
from dsh_pm.cli.command import PRINTS, with_options
from dsh_pm.cli.invocation import FAILED, Invocation
from dsh_pm.language import _
from dsh_pm.operations import lint as operation


@click.command("lint")
@click.argument("folder", metavar="[FOLDER]", default=".", help="The plugin's folder.")
@with_options(("allow_build", "deny_build", "dsh", "dsh_version", "strict", *PRINTS))
def main(cli: Invocation, folder: str) -> None:
    """Check a plugin before you publish it, against every known DSH.

    It reads the files that would be published, and runs none of them. It needs no DSH and no profile. It exits 1 if
    the plugin fails on a DSH that its range includes.

    \b
    Examples:
      dshpm lint
      dshpm lint packages/plugin --strict
    """
    package, fits, findings = operation.lint(cli.session, folder)
    cli.report.result.update(name=package.name, version=package.version)
    cli.report.say((_("{package}, as it would be published").format(package=package), "bold"))
    fit_table.show(cli.report, [fit.fields() for fit in fits])
    cli.report.tell(findings)
    if any(finding.is_error for finding in findings):
        cli.status = FAILED

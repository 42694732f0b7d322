"""dshpm lint."""

from dsh_pm.cli import fit_table
from dsh_pm.cli.command import argument, command
from dsh_pm.cli.invocation import FAILED, Invocation
from dsh_pm.cli.options import BUILDS, DSH, DSH_VERSION, PRINTS, STRICT
from dsh_pm.language import _
from dsh_pm.operations import lint as operation


@command(
    argument("folder", metavar="[FOLDER]", required=False, default=".", help="The plugin's folder."),
    shared=(*BUILDS, DSH, DSH_VERSION, STRICT, *PRINTS),
)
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

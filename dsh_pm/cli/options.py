"""The options that commands share. `invocation.Flags` holds their values."""

from dsh_pm.cli import complete
from dsh_pm.cli.command import option

PROFILE = option(
    "--profile", "-p", metavar="NAME", help="The profile. Default: DSHPM_PROFILE, or web.", complete=complete.profiles
)
DRY_RUN = option("--dry-run", help="Show the change, and write nothing.")
DIFF = option("--diff", help="Show the whole diff.")
BOOT = option("--boot", help="Start DSH on a copy to test it. Runs plugin code.")

BUILDS = (
    option("--allow-build", many=True, metavar="NAME", help="Let this package run its install scripts."),
    option("--deny-build", many=True, metavar="NAME", help="Install this package without its scripts."),
)
PRINTS = (
    option("--json", help="Print one JSON document."),
    option("--quiet", "-q", help="Print only warnings and errors."),
    option("--verbose", "-v", help="Show each program that dshpm runs."),
)
DSH = option("--dsh", metavar="PATH", help="DSH's executable. Default: DSHPM_DSH.")
DSH_VERSION = option("--dsh-version", metavar="V", help="Check against this DSH version, installed or not.")
STRICT = option("--strict", help="Fail on warnings too.")
READS = (PROFILE, DSH, DSH_VERSION, STRICT, *PRINTS)
CHANGES = (
    DRY_RUN,
    option("--check", help="A dry run that exits 3 if something would change."),
    DIFF,
    BOOT,
    *READS,
)
INSTALLS = (*BUILDS, *CHANGES)

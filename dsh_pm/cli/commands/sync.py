"""dshpm sync."""

from pathlib import Path

from dsh_pm.cli.command import argument, command, option
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import INSTALLS
from dsh_pm.cli.usage import UsageError, file_path
from dsh_pm.language import _
from dsh_pm.operations import sync as operation
from dsh_pm.operations import sync_base


@command(
    argument("file", type=file_path, help="A set-up file, as export writes it."),
    option("--prune", help="Remove plugins, rows and presets that it does not name."),
    option("--locked", help="Take every version from the lock file beside it."),
    option("--base", metavar="FILE", type=file_path, help="Compare with this set-up file, and not with the profile."),
    shared=INSTALLS,
)
def main(cli: Invocation, file: Path, prune: bool, locked: bool, base: Path | None) -> None:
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
        raise UsageError(_("--base only previews. Add --dry-run or --check."))

"""dshpm cache."""

from dsh_pm.cli.command import Group
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import DRY_RUN, READS
from dsh_pm.language import _, plural
from dsh_pm.operations import cache as operation
from dsh_pm.system import cache

main = Group("Show or clear dshpm's cache.\n\n\b\nExample:\n  dshpm cache clean")


@main.command("dir", shared=READS)
def show_folder(cli: Invocation) -> None:
    """Print the path of the cache. DSHPM_CACHE_DIR sets it.

    \b
    Example:
      dshpm cache dir
    """
    cli.report.result["folder"] = folder = str(cache.folder())
    cli.report.say(folder)


@main.command("clean", shared=(DRY_RUN, *READS))
def clean(cli: Invocation) -> None:
    """Remove what dshpm has cached.

    Other files in that folder stay, and so does pnpm's store.

    \b
    Example:
      dshpm cache clean
    """
    report, folder, paths = cli.report, cache.folder(), operation.clean(cli.session)
    report.changed, count = bool(paths), len(paths)
    report.result.update(folder=str(folder), removed=[str(path) for path in paths])
    if not paths:
        text = _("There is nothing to remove in {folder}")
    elif cli.flags.dry_run:
        report.table([[f" - {path}"] for path in paths])
        text = plural("Would remove {count} entry from {folder}", "Would remove {count} entries from {folder}", count)
    else:
        text = plural("Removed {count} entry from {folder}", "Removed {count} entries from {folder}", count)
    report.say(text.format(count=count, folder=folder))

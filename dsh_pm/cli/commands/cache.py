"""cache dir and cache clean."""

from contextlib import suppress
from typing import Annotated

import typer

from dsh_pm.cli.command import command
from dsh_pm.cli.session import Session
from dsh_pm.language import _, plural
from dsh_pm.system import cache, filesystem

app = typer.Typer(
    help="Show or clear dshpm's cache.\n\n\b\nExample:\n  dshpm cache clean",
    rich_markup_mode=None,
)


@app.command("dir")
@command(("json",))
def show_dir(session: Session) -> None:
    """Print the path of the cache. DSHPM_CACHE_DIR sets it.

    \b
    Example:
      dshpm cache dir
    """
    session.report.result["folder"] = folder = str(cache.folder())
    session.report.say(folder)


@app.command("clean")
@command(("json",))
def clean(
    session: Session,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List what would be removed, and remove nothing.")] = False,
) -> None:
    """Remove what dshpm has cached. Other files in that folder stay, and so does pnpm's store.

    \b
    Example:
      dshpm cache clean
    """
    report, folder, paths = session.report, cache.folder(), cache.removable()
    report.dry_run, report.changed = dry_run, bool(paths)
    report.result.update(folder=str(folder), removed=[str(path) for path in paths])
    for path in paths:
        if dry_run:
            report.say(f" - {path}")
            continue
        filesystem.delete(path)
        if path.parent != folder:
            with suppress(OSError):
                path.parent.rmdir()
    if not paths:
        text = _("There is nothing to remove in {folder}")
    elif dry_run:
        text = plural(
            "Would remove {count} entry from {folder}", "Would remove {count} entries from {folder}", len(paths)
        )
    else:
        text = plural("Removed {count} entry from {folder}", "Removed {count} entries from {folder}", len(paths))
    report.say(text.format(count=len(paths), folder=folder))

"""search."""

from pathlib import Path
from typing import Annotated

import typer

from dsh_pm.cli.command import READS, command
from dsh_pm.cli.session import Session
from dsh_pm.diagnostics.finding import Refusal
from dsh_pm.profile.files import JsonFile
from dsh_pm.profile.manifest import Manifest
from dsh_pm.sources import catalog, spec
from dsh_pm.sources.spec import Git, Npm, Source


@command(READS)
def search(
    session: Session,
    words: Annotated[list[str], typer.Argument(metavar="WORDS...", help="In English or Chinese.")],
    limit: Annotated[int, typer.Option("--limit", metavar="N", min=1, help="How many matches to show.")] = 20,
) -> None:
    """Search the community plugin index, best match first.

    \b
    Examples:
      dshpm search git bash
      dshpm search 记忆
    """
    index, report = catalog.load(), session.report
    found = index.search(words)
    specs = Manifest(JsonFile.read(session.layout.manifest).fields).specs
    installed = {_identity(spec.recorded(name, text, session.layout.folder)) for name, text in specs.items()} - {None}
    is_chinese = not "".join(words).isascii()
    report.result.update(total=len(found), matches=[])
    for entry in found[:limit]:
        is_installed = entry.npm in specs or _identity(_parsed(entry.source)) in installed
        about = (entry.zh or entry.en) if is_chinese else (entry.en or entry.zh)
        match = {
            "name": entry.name,
            "source": entry.source,
            "description": about,
            "stars": entry.stars,
            "url": entry.url,
        }
        report.result["matches"].append({**match, "installed": is_installed})
        report.say((entry.name, "bold"), (f"  {entry.stars} stars", "dim"), ("  [installed]" * is_installed, "green"))
        quote = '"' * any(mark in entry.source for mark in "&^%")
        report.say(f"  {' '.join(about.split())}")
        report.say("  ", (f"dshpm add {quote}{entry.source}{quote}" if entry.source else "", "cyan"))
    if not found or len(found) > limit:
        report.say(f"{len(found) - limit} more; --limit shows them." if found else "No plugin in the index matches.")
    report.tell(index.notes)


def _parsed(text: str) -> Source | None:
    try:
        return spec.parse(text, Path.cwd(), bare_folders=False)
    except Refusal:
        return None


def _identity(source: Source | None) -> object:
    if isinstance(source, Git):
        return source.url.lower(), source.folder
    return source.name if isinstance(source, Npm) else None

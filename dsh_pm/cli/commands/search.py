"""dshpm search."""

from collections.abc import Sequence

import click

from dsh_pm.cli.command import READS, with_options
from dsh_pm.cli.invocation import Invocation
from dsh_pm.language import _, plural
from dsh_pm.operations import search as operation


@click.command("search")
@click.argument("words", nargs=-1, required=True, metavar="WORDS...", help="In English or Chinese.")
@click.option("--limit", metavar="N", type=click.IntRange(1), default=20, help="How many matches to show.")
@with_options(READS)
def main(cli: Invocation, words: Sequence[str], limit: int) -> None:
    """Search the community plugin index, best match first.

    \b
    Examples:
      dshpm search git bash
      dshpm search 记忆
    """
    report, (total, matches, findings) = cli.report, operation.search(cli.session, words, limit=limit)
    report.result.update(total=total, matches=matches)
    for match in matches:
        stars = plural("{count} star", "{count} stars", match["stars"]).format(count=match["stars"])
        mark = "  " + _("[installed]") if match["installed"] else ""
        report.say((match["name"], "bold"), (f"  {stars}" if match["stars"] else "", "dim"), (mark, "green"))
        report.say(f"  {' '.join(match['description'].split())}")
        source = f'"{match["source"]}"' if set("&^%") & set(match["source"]) else match["source"]
        report.say("  ", (f"dshpm add {source}" if source else "", "cyan"))
    if not matches:
        report.say(_("No plugin in the index matches."))
    elif total > limit:
        report.say(_("{count} more; --limit shows them.").format(count=total - limit))
    report.tell(findings)

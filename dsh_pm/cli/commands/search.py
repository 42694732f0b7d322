"""dshpm search."""

from collections.abc import Sequence

from dsh_pm.cli.command import argument, command, option
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import READS
from dsh_pm.cli.usage import whole_number
from dsh_pm.language import _, plural
from dsh_pm.operations import search as operation


@command(
    argument("words", many=True, metavar="WORDS...", help="In English or Chinese."),
    option("--limit", metavar="N", type=whole_number(1), default=20, help="How many matches to show."),
    shared=READS,
)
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

"""dshpm info."""

from dsh_pm.cli import fit_table
from dsh_pm.cli.command import argument, command
from dsh_pm.cli.invocation import Invocation
from dsh_pm.cli.options import READS
from dsh_pm.language import _
from dsh_pm.operations import info as operation

_SHOWN = 8


@command(argument("source", help="Whatever add takes."), shared=READS)
def main(cli: Invocation, source: str) -> None:
    """Show a plugin before you install it, and which DSH versions load it.

    It runs none of the plugin's code, and needs no profile.

    \b
    Examples:
      dshpm info dsh-mnemon
      dshpm info github:owner/repo
    """
    fields, fits = operation.info(cli.session, source)
    cli.tell_notices()
    report = cli.report
    report.result.update(fields)
    report.say((f"{fields['name']} {fields['version'] or ''}".strip(), "bold"))
    if fields["description"]:
        report.say(fields["description"])
    scripts = [f"{each['package']} {each['name']}: {each['command']}" for each in fields["scripts"]]
    ranges = [f"{field} {wanted}" for field, wanted in fields["ranges"].items()]
    lines = [
        [_("source"), fields["source"]],
        [_("homepage"), fields["homepage"] or ""],
        [_("license"), fields["license"] or ""],
        [_("versions"), _some(fields["versions"])],
        [_("tags"), _some([f"{tag} {version}" for tag, version in fields["tags"].items()])],
        [_("rows"), _some([row["id"] or row["module"] for row in fields["rows"]]) or _("none")],
        [_("presets"), _some(fields["presets"])],
        *([_("install script"), script] for script in scripts or [_("none")]),
        [_("DSH range"), _some(ranges) or _("none")],
    ]
    report.say()
    report.table([line for line in lines if line[1]])
    report.say()
    host = cli.session.host
    fit_table.show(report, fits, yours=host.version if host.command else None)


def _some(items: list[str]) -> str:
    shown = ", ".join(items[:_SHOWN])
    return _("{items} and {count} more").format(items=shown, count=len(items) - _SHOWN) if items[_SHOWN:] else shown
